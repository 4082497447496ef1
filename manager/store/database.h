/* The synchronous side of the store. One thread uses it at a time. */
#pragma once

#include "manager/store/store.h"

struct statement_text {
    const char *sql;
    bool durable; /* it must survive a power cut; a session need not, as its container would not */
    bool scans;   /* it only reads, and may take long */
};

extern const struct statement_text statements[STATEMENT_COUNT];

/* Entry N takes a database from version N to N + 1. A released entry never changes. */
extern const char *const migrations[];
extern const int migration_count;

struct database;

struct database *database_open(const char *path, struct error *err);
/* A second connection, that only reads, to one that is open. */
struct database *database_open_reader(const char *path, struct error *err);
bool database_is_new(const struct database *database);
void database_close(struct database *database);

bool database_writes(const struct database *database, enum statement statement);

bool database_begin(struct database *database, bool durable, struct error *err);
json_t *database_run(struct database *database, enum statement statement, const json_t *parameters,
                     struct error *err);
bool database_commit(struct database *database, struct error *err);
void database_rollback(struct database *database);
