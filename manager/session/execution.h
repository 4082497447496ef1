/* Running cells. An execution belongs to its session; a request only watches it.
 *
 * The cells of one context run in the order of their arrival. Whatever the code does, a watcher
 * gets one truthful execution. An error means that the cell was refused, or that the daemon lost
 * sight of it. The daemon holds a cell's capped output only until its watchers have it:
 * afterwards, the guest's history is the only copy. */
#pragma once

#include "manager/session/cell_reply.h"
#include "manager/session/session.h"

#define LARGEST_CODE (4 * MIB)

/* Read only during the call. All but the code may be zero or NULL. */
struct cell {
    const char *code;
    size_t code_size;
    int64_t timeout_ms;   /* at most the policy's, which is also the default */
    const char *context;  /* see contexts.h */
    const char *language; /* in place of a context: that language's own */
    /* In place of a context: that of this conversation and the language, made on first use. A
     * session keeps those of its latest chats, one for each 512 MiB of memory, from 2 to 16. */
    const char *chat;
    json_t *env;                 /* for this cell only */
    bool chart_data;             /* figures also carry their data, in E2B's form */
    bool accepts_input;          /* see cell_io.h; otherwise its standard input is empty */
    const char *idempotency_key; /* the same key never runs twice in one session */
};

struct execution_watch;

/* These run from the loop. A watcher that comes late first gets what it missed. `output` and
 * `result` may both be left out. Only `done` may cancel watches or end the session. */
struct execution_handler {
    void (*output)(bool is_stderr, const char *text, size_t size, void *arg); /* valid UTF-8 */
    void (*result)(const struct cell_result *result, void *arg);
    /* Runs once; the watch is already gone. `reply` is borrowed, and NULL when `err` is set. */
    void (*done)(struct cell_reply *reply, const struct error *err, void *arg);
};

/* Both return NULL, with `err` set, if they are refused at once. */
struct execution_watch *execution_start(struct session *session, const struct caller *caller,
                                        const struct cell *cell,
                                        const struct execution_handler *handler, void *arg,
                                        struct error *err);
struct execution_watch *execution_follow(struct session *session, const struct caller *caller,
                                         const char *id, const struct execution_handler *handler,
                                         void *arg, struct error *err);

const char *execution_watch_id(const struct execution_watch *watch);

/* No callback will run. With `interrupt` the cell is stopped too, or in a paused session once that
 * resumes; otherwise it runs on. */
void execution_watch_cancel(struct execution_watch *watch, bool interrupt);

/* Stops it if it is running or queued, as execution_watch_cancel() would. */
bool execution_interrupt(struct session *session, const struct caller *caller, const char *id,
                         struct error *err);

/* Interrupts the default context's running cell, if there is one. It waits for no answer, so it
 * gets through however many requests the session is serving. */
bool session_interrupt(struct session *session, const struct caller *caller, struct error *err);

/* What execution_start() checks of the cell itself. */
bool cell_check(const struct cell *cell, struct error *err);
