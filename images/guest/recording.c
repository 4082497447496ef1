#include "images/guest/recording.h"

#include <event2/buffer.h>

#include "images/guest/journal.h"

/* They count against the session's memory. The newest is kept whatever its size. */
enum { MOST_FINISHED = 64, MOST_FINISHED_BYTES = 4 * 1024 * 1024 };

struct recording {
    struct evbuffer *outputs[2];
    size_t limit;
    bool has_dropped;
};

struct finished {
    pid_t pid;
    struct journal *journal;
    TAILQ_ENTRY(finished) link;
};

static TAILQ_HEAD(, finished) newest_first = TAILQ_HEAD_INITIALIZER(newest_first);

static const enum frame_type frame_types[] = {FRAME_DATA, FRAME_STDERR};

struct recording *recording_new(size_t limit)
{
    struct recording *recording = xcalloc(1, sizeof *recording);

    *recording = (struct recording){.outputs = {evbuffer_new(), evbuffer_new()}, .limit = limit};
    return recording;
}

void recording_add(struct recording *recording, int index, const char *bytes, size_t size)
{
    struct evbuffer *output = recording->outputs[index];

    evbuffer_add(output, bytes, size);
    if (evbuffer_get_length(output) > recording->limit) {
        evbuffer_drain(output, evbuffer_get_length(output) - recording->limit);
        recording->has_dropped = true;
    }
}

bool recording_is_whole(const struct recording *recording)
{
    return !recording->has_dropped;
}

bool recording_replay(const struct recording *recording, struct stream *stream, size_t sent[2])
{
    for (int index = 0; index < 2; index++) {
        const uint8_t *bytes = evbuffer_pullup(recording->outputs[index], -1);
        size_t size = evbuffer_get_length(recording->outputs[index]);

        while (sent[index] < size) {
            if (stream->credit <= 0)
                return false;
            size_t count = MIN(size - sent[index], (size_t)MIN(stream->credit, WIRE_MAX_PAYLOAD));
            stream_send(stream, frame_types[index], bytes + sent[index], count);
            sent[index] += count;
        }
    }
    return true;
}

static void finished_free(struct finished *finished)
{
    TAILQ_REMOVE(&newest_first, finished, link);
    journal_release(finished->journal);
    free(finished);
}

static void oldest_drop(void)
{
    struct finished *finished, *next;
    size_t count = 0, bytes = 0;

    TAILQ_FOREACH_REMOVING(finished, next, &newest_first, link) {
        count++;
        bytes += journal_size(finished->journal);
        if (count > MOST_FINISHED || (count > 1 && bytes > MOST_FINISHED_BYTES))
            finished_free(finished);
    }
}

void recording_finish(struct recording *recording, pid_t pid, json_t *first_event, json_t *reply)
{
    struct finished *finished = xcalloc(1, sizeof *finished);

    *finished = (struct finished){.pid = pid, .journal = journal_new()};
    journal_add_event(finished->journal, first_event);
    for (int index = 0; index < 2; index++) {
        struct evbuffer *output = recording->outputs[index];
        journal_add(finished->journal, frame_types[index],
                    (const char *)evbuffer_pullup(output, -1), evbuffer_get_length(output));
        evbuffer_free(output);
    }
    free(recording);
    journal_finish(finished->journal, reply);
    TAILQ_INSERT_HEAD(&newest_first, finished, link);
    oldest_drop();
}

static struct finished *finished_find(int64_t pid)
{
    struct finished *finished;

    TAILQ_FOREACH(finished, &newest_first, link) {
        if (finished->pid == pid)
            break;
    }
    return finished;
}

bool recordings_follow(int64_t pid, struct stream *stream)
{
    const struct finished *finished = finished_find(pid);

    if (finished)
        journal_follow(finished->journal, stream);
    return finished != NULL;
}

void recordings_forget(pid_t pid)
{
    struct finished *finished = finished_find(pid);

    if (finished)
        finished_free(finished);
}
