/* What a cell has produced so far, and who is watching it.
 *
 * It holds one copy, however many watch. Each watcher has its own place in it, and is moved on from
 * the loop, when the tenant's share has room for its reply. So a transcript can outlast its
 * execution, and even its session: it frees itself once it is finished and nobody watches. */
#pragma once

#include <sys/queue.h>

#include "manager/session/execution.h"

enum part { PART_STDOUT, PART_STDERR, PART_RESULTS, PART_COUNT };

struct execution_watch {
    struct transcript *transcript;
    const struct execution_handler *handler;
    void *arg;
    size_t stretch;           /* the one that it is in */
    size_t shown[PART_COUNT]; /* bytes of output, and results */
    TAILQ_ENTRY(execution_watch) link;
};

/* Keeps the order between the parts: `part` grew to `end` before another grew. */
struct stretch {
    enum part part;
    size_t end;
};

TAILQ_HEAD(transcripts, transcript);

struct transcript {
    struct transcripts *list;
    struct token session_id;
    struct execution *execution; /* NULL once it is finished */
    struct claim claim;
    struct cell_reply *reply;
    bool dropped_result;
    struct stretch *stretches;
    size_t stretch_count, stretch_capacity;
    struct error failure; /* of kind 0, unless it finished with no outcome */
    struct event *delivery;
    TAILQ_HEAD(, execution_watch) watches;
    TAILQ_ENTRY(transcript) link;
};

struct transcript *transcript_new(struct session *session, struct execution *execution,
                                  const char *id);

/* A finished one whose reply somebody still awaits; or NULL. */
struct transcript *transcript_find_finished(const struct session *session, const char *id);

struct execution_watch *transcript_watch(struct transcript *transcript,
                                         const struct execution_handler *handler, void *arg);
void watch_free(struct execution_watch *watch);

void transcript_add_output(struct transcript *transcript, bool is_stderr, const char *bytes,
                           size_t size);

/* NULL stands for one that could not be read. */
void transcript_add_result(struct transcript *transcript, const struct cell_result *result);

/* `outcome` borrows from the reply's arena, and is NULL when `err` is set. The transcript is then
 * no longer the caller's. */
void transcript_finish(struct transcript *transcript, const struct outcome *outcome,
                       const struct error *err);

/* For a stop, when all are finished: tells every watcher now, room or no room. */
void transcripts_flush(struct transcripts *list);
