#include "manager/session/transcript.h"

#include "manager/session/internal.h"

static void transcript_free(struct transcript *transcript)
{
    TAILQ_REMOVE(transcript->list, transcript, link);
    claim_set(&transcript->claim, 0);
    event_free(transcript->delivery);
    cell_reply_release(transcript->reply);
    free(transcript->stretches);
    free(transcript);
}

static bool reply_has_room(const struct transcript *transcript)
{
    struct claim reply = {.share = transcript->claim.share, .stage = STAGE_REPLY};

    return claim_has_room(&reply, transcript->claim.bytes);
}

/* Whether it has something to be shown, which is then in its present stretch. */
static bool watch_is_behind(struct execution_watch *watch)
{
    const struct transcript *transcript = watch->transcript;

    if (!watch->handler->output || transcript->stretch_count == 0)
        return false;
    for (;; watch->stretch++) {
        const struct stretch *stretch = &transcript->stretches[watch->stretch];
        if (watch->shown[stretch->part] < stretch->end)
            return true;
        if (watch->stretch + 1 == transcript->stretch_count)
            return false;
    }
}

static void watch_show_next(struct execution_watch *watch)
{
    struct transcript *transcript = watch->transcript;
    const struct stretch *stretch = &transcript->stretches[watch->stretch];
    bool is_stderr = stretch->part == PART_STDERR;
    size_t from = watch->shown[stretch->part];

    if (stretch->part == PART_RESULTS) {
        watch->shown[PART_RESULTS]++;
        watch->handler->result(&transcript->reply->results[from], watch->arg);
    } else {
        watch->shown[stretch->part] = stretch->end;
        watch->handler->output(is_stderr, transcript->reply->outputs[is_stderr].bytes + from,
                               stretch->end - from, watch->arg);
    }
}

static void watch_conclude(struct execution_watch *watch)
{
    const struct transcript *transcript = watch->transcript;
    const struct execution_handler *handler = watch->handler;
    void *arg = watch->arg;

    watch_free(watch);
    if (transcript->failure.kind)
        handler->done(NULL, &transcript->failure, arg);
    else
        handler->done(transcript->reply, NULL, arg);
}

/* False if it stopped for lack of room. */
static bool transcript_deliver(struct transcript *transcript, bool heeds_room)
{
    struct execution_watch *watch = TAILQ_FIRST(&transcript->watches);

    while (watch) {
        bool is_behind = watch_is_behind(watch);
        if (!is_behind && transcript->execution) {
            watch = TAILQ_NEXT(watch, link);
        } else if (heeds_room && !reply_has_room(transcript)) {
            return false;
        } else if (is_behind) {
            watch_show_next(watch);
        } else {
            watch_conclude(watch); /* which may cancel others */
            watch = TAILQ_FIRST(&transcript->watches);
        }
    }
    if (!transcript->execution)
        transcript_free(transcript);
    return true;
}

static void delivery_due(evutil_socket_t fd, short what, void *arg)
{
    struct transcript *transcript = arg;

    if (!transcript_deliver(transcript, true))
        timer_start(transcript->delivery, ROOM_POLL_MS);
}

void transcripts_flush(struct transcripts *list)
{
    while (!TAILQ_EMPTY(list))
        transcript_deliver(TAILQ_FIRST(list), false);
}

struct transcript *transcript_new(struct session *session, struct execution *execution,
                                  const char *id)
{
    struct transcript *transcript = xcalloc(1, sizeof *transcript);

    *transcript = (struct transcript){.list = &session->sessions->transcripts,
                                      .execution = execution,
                                      .claim = session_claim(session, STAGE_RESULT),
                                      .reply = cell_reply_new(id)};
    copy_text(transcript->session_id.text, sizeof transcript->session_id.text, session->id);
    transcript->delivery = evtimer_new(session->sessions->base, delivery_due, transcript);
    TAILQ_INIT(&transcript->watches);
    TAILQ_INSERT_TAIL(transcript->list, transcript, link);
    return transcript;
}

struct transcript *transcript_find_finished(const struct session *session, const char *id)
{
    struct transcript *transcript;

    TAILQ_FOREACH(transcript, &session->sessions->transcripts, link) {
        if (!transcript->execution && !transcript->failure.kind &&
            equal(transcript->reply->id.text, id) &&
            equal(transcript->session_id.text, session->id))
            break;
    }
    return transcript;
}

struct execution_watch *transcript_watch(struct transcript *transcript,
                                         const struct execution_handler *handler, void *arg)
{
    struct execution_watch *watch = xcalloc(1, sizeof *watch);

    *watch = (struct execution_watch){.transcript = transcript, .handler = handler, .arg = arg};
    TAILQ_INSERT_TAIL(&transcript->watches, watch, link);
    if (transcript->stretch_count > 0)
        event_schedule(transcript->delivery);
    return watch;
}

void watch_free(struct execution_watch *watch)
{
    TAILQ_REMOVE(&watch->transcript->watches, watch, link);
    free(watch);
}

static void transcript_grew(struct transcript *transcript, enum part part, size_t end)
{
    size_t count = transcript->stretch_count;

    if (count == transcript->stretch_capacity) {
        transcript->stretch_capacity = 2 * count + 4;
        transcript->stretches =
            xrealloc(transcript->stretches, transcript->stretch_capacity * sizeof(struct stretch));
    }
    if (count == 0 || transcript->stretches[count - 1].part != part)
        transcript->stretch_count++;
    transcript->stretches[transcript->stretch_count - 1] = (struct stretch){part, end};
    event_schedule(transcript->delivery);
}

void transcript_add_output(struct transcript *transcript, bool is_stderr, const char *bytes,
                           size_t size)
{
    scoped_free char *text = utf8_repair(bytes, size, &size); /* an honest guest has done so */

    cell_reply_add_output(transcript->reply, is_stderr, (struct span){text, size});
    transcript_grew(transcript, is_stderr ? PART_STDERR : PART_STDOUT,
                    transcript->reply->outputs[is_stderr].size);
}

void transcript_add_result(struct transcript *transcript, const struct cell_result *result)
{
    static const char notice[] =
        "[A result was dropped: it is malformed, or holds more values than "
        "the daemon has room for, at most a million. Save it to a file.]\n";

    if (!result) {
        if (!transcript->dropped_result)
            transcript_add_output(transcript, true, notice, strlen(notice));
        transcript->dropped_result = true;
        return;
    }
    cell_reply_add_result(transcript->reply, result);
    transcript_grew(transcript, PART_RESULTS, transcript->reply->result_count);
}

void transcript_finish(struct transcript *transcript, const struct outcome *outcome,
                       const struct error *err)
{
    if (outcome) {
        transcript->reply->outcome = *outcome;
        transcript->reply->outcome.truncated |= transcript->dropped_result;
    } else {
        transcript->failure = *err;
    }
    transcript->execution = NULL;
    event_schedule(transcript->delivery);
}
