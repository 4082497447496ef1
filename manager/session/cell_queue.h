/* A session's executions, from their arrival until their outcome is in their transcript. Each
 * context's cells are sent to the guest one at a time, under a watchdog. */
#pragma once

#include "manager/session/internal.h"

enum { EXECUTION_ID_DIGITS = 16 };

enum execution_role {
    ROLE_RUN,     /* we send its code */
    ROLE_ADOPTED, /* it was running when we reached its guest again */
    ROLE_REPLAY,  /* it is read from the guest's history: it waits for nothing, and costs nothing */
};

struct execution {
    struct session *session;
    enum execution_role role;
    struct token id;
    char *context; /* NULL for a replay */
    json_t *request;
    char *code; /* until it is sent */
    size_t code_size;
    struct claim code_claim;
    bool may_be_retried;
    char key_id[sizeof((struct caller *)0)->key_id];
    struct token code_hash;
    struct call *call; /* NULL while it is queued */
    int64_t timeout_ms;
    struct event *watchdog;
    int64_t sent_ms, watchdog_at_ms; /* by session_running_ms() */
    bool overdue;
    struct transcript *transcript;
    struct activity activity;
    TAILQ_ENTRY(execution) link;
};

bool is_execution_id(const char *id);

/* One that is queued or running; or NULL. */
struct execution *cell_queue_find(const struct session *session, const char *id);

/* Whether a cell with an idempotency key has run under this id, as far as the guest remembers. */
bool cell_queue_has_run(const struct session *session, const char *id);

bool cell_queue_has_room(const struct session *session, size_t code_size, struct error *err);

/* Puts one at the end of the queue. Fill it in, and then call execution_begin(). */
struct execution *cell_queue_add(struct session *session, enum execution_role role, const char *id,
                                 const char *context);

/* Copies the code. */
void execution_keep_code(struct execution *execution, struct span code);

/* Sends it now if the session is settled and nothing is ahead of it. If that fails, it is gone, and
 * this returns false. */
bool execution_begin(struct execution *execution, struct error *err);

/* One that is still queued is gone at once. */
void execution_stop(struct execution *execution);

/* Follows the cells that a guest says it is running. */
void cell_queue_adopt(struct session *session, const struct context_list *contexts);

void cell_queue_fail(struct session *session, const struct error *err);
