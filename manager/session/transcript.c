#include "manager/session/transcript.h"

#include "common/wire/timer.h"

void transcript_init(struct transcript *transcript)
{
    *transcript =
        (struct transcript){.outputs = {evbuffer_new(), evbuffer_new()}, .results = json_array()};
    TAILQ_INIT(&transcript->watches);
}

size_t transcript_output_size(const struct transcript *transcript, bool is_stderr)
{
    return evbuffer_get_length(transcript->outputs[is_stderr]);
}

static const char *output_text(struct transcript *transcript, bool is_stderr)
{
    return (const char *)evbuffer_pullup(transcript->outputs[is_stderr], -1);
}

static void watch_catch_up(evutil_socket_t fd, short what, void *arg)
{
    struct execution_watch *watch = arg;
    struct transcript *transcript = watch->transcript;

    if (!watch->catch_up)
        return;
    event_free(watch->catch_up);
    watch->catch_up = NULL;
    for (int is_stderr = 0; watch->handler->output && is_stderr < 2; is_stderr++) {
        size_t size = transcript_output_size(transcript, is_stderr);
        if (size > 0)
            watch->handler->output(is_stderr, output_text(transcript, is_stderr), size, watch->arg);
    }
    for (size_t i = 0; watch->handler->result && i < json_array_size(transcript->results); i++)
        watch->handler->result(json_array_get(transcript->results, i),
                               transcript->main_result == i + 1, watch->arg);
}

struct execution_watch *transcript_watch(struct transcript *transcript, struct event_base *base,
                                         const struct execution_handler *handler, void *arg)
{
    struct execution_watch *watch = xcalloc(1, sizeof *watch);

    *watch = (struct execution_watch){.transcript = transcript, .handler = handler, .arg = arg};
    TAILQ_INSERT_TAIL(&transcript->watches, watch, link);
    if (transcript_output_size(transcript, false) || transcript_output_size(transcript, true) ||
        json_array_size(transcript->results)) {
        watch->catch_up = evtimer_new(base, watch_catch_up, watch);
        event_schedule(watch->catch_up);
    }
    return watch;
}

void watch_free(struct execution_watch *watch)
{
    TAILQ_REMOVE(&watch->transcript->watches, watch, link);
    if (watch->catch_up)
        event_free(watch->catch_up);
    free(watch);
}

void transcript_add_output(struct transcript *transcript, bool is_stderr, const char *bytes,
                           size_t size)
{
    scoped_free char *text = utf8_repair(bytes, size, &size); /* an honest guest has done so */
    const struct execution_watch *watch;

    evbuffer_add(transcript->outputs[is_stderr], text, size);
    TAILQ_FOREACH(watch, &transcript->watches, link) {
        if (watch->handler->output && !watch->catch_up)
            watch->handler->output(is_stderr, text, size, watch->arg);
    }
}

void transcript_add_result(struct transcript *transcript, const json_t *event)
{
    static const char notice[] = "[A result was dropped: it is malformed, or holds over a million "
                                 "values. Save it to a file.]\n";
    json_t *bundle = json_object_get(event, "bundle");
    const struct execution_watch *watch;

    if (!json_is_object(bundle)) {
        if (!transcript->dropped_result)
            transcript_add_output(transcript, true, notice, strlen(notice));
        transcript->dropped_result = true;
        return;
    }
    json_array_append(transcript->results, bundle);
    if (json_get_flag(event, "main"))
        transcript->main_result = json_array_size(transcript->results);
    TAILQ_FOREACH(watch, &transcript->watches, link) {
        if (watch->handler->result && !watch->catch_up)
            watch->handler->result(bundle, json_get_flag(event, "main"), watch->arg);
    }
}

static json_t *output_json(struct transcript *transcript, bool is_stderr)
{
    size_t size = transcript_output_size(transcript, is_stderr);

    return json_stringn_nocheck(size ? output_text(transcript, is_stderr) : "", size);
}

void transcript_finish(struct transcript *transcript, const char *id, json_t *outcome,
                       const struct error *err)
{
    scoped_json *execution = NULL;

    if (outcome) {
        execution =
            json_pack("{s:s,s:O,s:o,s:o,s:O}", "id", id, "status",
                      json_object_get(outcome, "status"), "stdout", output_json(transcript, false),
                      "stderr", output_json(transcript, true), "results", transcript->results);
        json_object_update_new(execution, outcome);
        if (transcript->dropped_result)
            json_object_set_new(execution, "truncated", json_true());
    }
    for (struct execution_watch *watch; (watch = TAILQ_FIRST(&transcript->watches));) {
        const struct execution_handler *handler = watch->handler;
        void *arg = watch->arg;
        watch_catch_up(-1, 0, watch);
        watch_free(watch);
        handler->done(execution, err, arg);
    }
    evbuffer_free(transcript->outputs[0]);
    evbuffer_free(transcript->outputs[1]);
    json_decref(transcript->results);
}
