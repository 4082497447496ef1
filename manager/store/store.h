/* The state database: SQLite in WAL mode, on threads of its own, so that no write blocks the loop.
 *
 * Statements run in the order given, and those that arrive together share one transaction. A search
 * of the audit log or of usage sees all that came before it, but holds up nothing after it. Their
 * parameters are a JSON object, and their rows a JSON array of objects. An object or array is
 * stored as its text, in a column that is then read back parsed. */
#pragma once

#include <event2/event.h>

#include "common/error.h"
#include "common/json.h"
#include "common/tokens.h"

/* statements.c has the SQL, which names each one's parameters. A missing parameter is NULL. */
enum statement {
    CATCH_UP, /* does nothing, so its callback only says that all before it has run */
    SETTING_GET,
    SETTING_ADD,
    SESSION_PUT,
    SESSION_PUT_SYNCED,
    SESSION_DELETE,
    SESSION_LIST,
    CHECKPOINT_PUT,
    CHECKPOINT_DELETE,
    CHECKPOINT_LIST,
    REPLY_PUT,
    REPLY_GET,
    REPLY_PRUNE,
    KEY_ADD,
    KEY_REVOKE,
    KEY_LIST,
    AUDIT_ADD,
    AUDIT_AFTER,
    AUDIT_NEWEST,
    AUDIT_PRUNE,
    USAGE_ADD,
    USAGE_BY_TENANT,
    USAGE_BY_DAY,
    USAGE_BY_USER,
    STATEMENT_COUNT,
};

struct store;

/* Runs once, from the loop, after the commit. `rows` is borrowed, and NULL when `err` is set. */
typedef void store_done_fn(json_t *rows, const struct error *err, void *arg);

/* Locks the folder against a second daemon, then checks the database and brings it up to date. */
struct store *store_open(struct event_base *base, const char *folder, struct error *err);

/* Takes `parameters`, which nothing may change afterwards. With no callback, the statement may
 * wait a moment for company, and its failure is only logged. */
void store_submit(struct store *store, enum statement statement, json_t *parameters,
                  store_done_fn *done, void *arg);

/* The same, but it blocks, so it is only for start-up. Returns the new rows, or NULL. */
json_t *store_run_now(struct store *store, enum statement statement, json_t *parameters,
                      struct error *err);

/* A random value that is made once and then lasts as long as the database. It blocks too. */
bool store_identity(struct store *store, const char *name, size_t digits, struct token *value,
                    struct error *err);

/* Whether this start made the database. */
bool store_is_new(const struct store *store);

/* False while the latest write has failed. */
bool store_is_healthy(struct store *store, struct error *err);

/* Blocks until everything submitted has run, and runs the callbacks. */
void store_flush(struct store *store);

/* Flushes first. */
void store_close(struct store *store);
