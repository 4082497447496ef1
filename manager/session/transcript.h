/* What a cell has produced so far, and who is watching it. */
#pragma once

#include <event2/buffer.h>
#include <sys/queue.h>

#include "manager/session/execution.h"

struct execution_watch {
    struct transcript *transcript;
    struct execution *execution;
    const struct execution_handler *handler;
    void *arg;
    struct event *catch_up; /* set while it has yet to be told what it missed */
    TAILQ_ENTRY(execution_watch) link;
};

struct transcript {
    struct evbuffer *outputs[2];
    json_t *results;
    size_t main_result; /* its index plus one; or 0 */
    bool dropped_result;
    TAILQ_HEAD(, execution_watch) watches;
};

void transcript_init(struct transcript *transcript);

struct execution_watch *transcript_watch(struct transcript *transcript, struct event_base *base,
                                         const struct execution_handler *handler, void *arg);
void watch_free(struct execution_watch *watch);

size_t transcript_output_size(const struct transcript *transcript, bool is_stderr);
void transcript_add_output(struct transcript *transcript, bool is_stderr, const char *bytes,
                           size_t size);

/* `event` is the guest's {main, bundle}, or NULL for one that could not be read. */
void transcript_add_result(struct transcript *transcript, const json_t *event);

/* Takes `outcome`, which is NULL when `err` is set. Tells every watcher, and frees the contents. */
void transcript_finish(struct transcript *transcript, const char *id, json_t *outcome,
                       const struct error *err);
