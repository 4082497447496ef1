/* Getting a session's files and variables out of its sandbox. Each file uses only those before it.
 */
#pragma once

#include "manager/session/notices.h"

enum save_purpose {
    SAVE_AUTOMATIC,
    SAVE_LAST,      /* before it sleeps */
    SAVE_REQUESTED, /* a use like any other, which wakes the session */
};

/* save.c: the stream of docs/channel.md. A guest gives one at a time, so saves take turns. */
struct save;

/* These run from the loop, and any of them may free the save. */
struct save_handler {
    void (*turn)(void *arg); /* save_ask() may follow, now or later */
    void (*data)(const char *bytes, size_t size, void *arg); /* more comes after save_grant() */
    void (*sent)(const struct save_report *report, void *arg);
    /* At any time until it is freed, which the callee must do. */
    void (*failed)(const struct error *err, void *arg);
};

struct save *save_new(struct session *session, enum save_purpose purpose,
                      const struct save_handler *handler, void *arg);
/* Both ids are the vault's, and may be NULL. `failed` may run before this returns. */
void save_ask(struct save *save, const char *id, const char *base_id);
void save_grant(struct save *save, size_t size);
void save_free(struct save *save);

/* The most that a stream may hold; how long its guest has for the variables; and how long we wait.
 */
int64_t save_most_bytes(const struct session *session);
int64_t save_time_limit_ms(const struct session *session);
int64_t save_patience_ms(const struct session *session);

/* deposit.c: a save that goes into the vault. */
struct deposit;

struct receipt {
    struct checkpoint_facts facts;
    struct save_report report;
};

/* Runs once, from the loop; the deposit is already gone. `receipt` is NULL when `err` is set. */
typedef void deposit_done_fn(const struct receipt *receipt, const struct error *err, void *arg);

/* `name` is in the session's lineage. Under its own id, that becomes what it wakes from. */
struct deposit *deposit_start(struct session *session, const char *name, enum save_purpose purpose,
                              deposit_done_fn *done, void *arg);
void deposit_cancel(struct deposit *deposit);

/* autosave.c. Each of these does nothing unless the session is durable and has a sandbox. */
/* Before work that may change it, so that a loss of that work is told even after a power cut. */
void autosave_expect_change(struct session *session);
void autosave_note_change(struct session *session);
/* Begins to save what has changed, if it can. */
void autosave_hurry(struct session *session);
/* Tells the session's next reply and the operator, unless the save before it failed too. */
void autosave_note_failure(struct session *session, const struct error *err);

/* sleep.c */
/* It must be settled, or saving already. `key_id` and `done` may be NULL. */
void sleep_begin(struct session *session, const char *key_id, session_done_fn *done, void *arg);
