#include "manager/store/database.h"

#include <fcntl.h>
#include <sqlite3.h>

enum { BUSY_TIMEOUT_MS = 2000, LARGEST_SCAN_MIB = 128 };

struct database {
    sqlite3 *sqlite;
    char *path;
    sqlite3_stmt *prepared[STATEMENT_COUNT];
    bool durable, is_new;
};

static bool database_fail(const struct database *database, struct error *err)
{
    int code = sqlite3_errcode(database->sqlite);
    const char *fix = "check that the disk is working and has free space";

    if (code == SQLITE_FULL)
        fix = "free some space on that disk";
    else if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR)
        fix = "it is damaged: restore it from a backup, or move it away to start with no keys, "
              "sessions or audit log";
    return error_set(err, ERR_UNAVAILABLE, "cannot use the state database %s (%s); %s",
                     database->path, sqlite3_errmsg(database->sqlite), fix);
}

static bool execute(struct database *database, const char *sql, struct error *err)
{
    return sqlite3_exec(database->sqlite, sql, NULL, NULL, NULL) == SQLITE_OK ||
           database_fail(database, err);
}

/* The first value of the first row, as text that the caller frees. */
static char *scalar(struct database *database, const char *sql, struct error *err)
{
    sqlite3_stmt *statement = NULL;
    char *value = NULL;

    if (sqlite3_prepare_v2(database->sqlite, sql, -1, &statement, NULL) == SQLITE_OK &&
        sqlite3_step(statement) == SQLITE_ROW)
        value = xstrdup((const char *)sqlite3_column_text(statement, 0));
    else
        database_fail(database, err);
    sqlite3_finalize(statement);
    return value;
}

static bool migrate(struct database *database, struct error *err)
{
    scoped_free char *stored = scalar(database, "PRAGMA user_version", err);
    long version = stored ? strtol(stored, NULL, 10) : 0;

    if (version > migration_count || version < 0)
        return error_set(err, ERR_INVALID,
                         "%s has format version %ld, and this release reads up to %d; run the "
                         "newer paddockd, or restore a backup from before the upgrade",
                         database->path, version, migration_count);
    database->is_new = version == 0;
    for (; stored && version < migration_count; version++) {
        scoped_free char *script = xasprintf("BEGIN; %s PRAGMA user_version = %ld; COMMIT;",
                                             migrations[version], version + 1);
        if (!execute(database, script, err))
            return false;
    }
    return stored != NULL;
}

static bool check(struct database *database, struct error *err)
{
    scoped_free char *verdict = scalar(database, "PRAGMA quick_check(1)", err);

    return verdict &&
           (equal(verdict, "ok") ||
            error_set(err, ERR_UNAVAILABLE,
                      "the state database %s is damaged; restore it from a backup, or move it away "
                      "to start with no keys, sessions or audit log",
                      database->path));
}

static bool prepare(struct database *database, struct error *err)
{
    for (int i = 0; i < STATEMENT_COUNT; i++) {
        if (sqlite3_prepare_v3(database->sqlite, statements[i].sql, -1, SQLITE_PREPARE_PERSISTENT,
                               &database->prepared[i], NULL) != SQLITE_OK)
            return database_fail(database, err);
    }
    return true;
}

struct database *database_open(const char *path, struct error *err)
{
    struct database *database = xcalloc(1, sizeof *database);
    int fd = open(path, O_CREAT | O_RDWR | O_CLOEXEC, 0600); /* SQLite would make it 0644 */

    fd_release(&fd);
    database->path = xstrdup(path);
    if ((sqlite3_open(path, &database->sqlite) == SQLITE_OK || database_fail(database, err)) &&
        sqlite3_busy_timeout(database->sqlite, BUSY_TIMEOUT_MS) == SQLITE_OK &&
        check(database, err) && migrate(database, err) &&
        execute(database, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL", err) &&
        prepare(database, err))
        return database;
    database_close(database);
    return NULL;
}

struct database *database_open_reader(const char *path, struct error *err)
{
    struct database *database = xcalloc(1, sizeof *database);

    database->path = xstrdup(path);
    if ((sqlite3_open_v2(path, &database->sqlite, SQLITE_OPEN_READONLY, NULL) == SQLITE_OK ||
         database_fail(database, err)) &&
        sqlite3_busy_timeout(database->sqlite, BUSY_TIMEOUT_MS) == SQLITE_OK &&
        prepare(database, err))
        return database;
    database_close(database);
    return NULL;
}

bool database_is_new(const struct database *database)
{
    return database->is_new;
}

void database_close(struct database *database)
{
    for (int i = 0; i < STATEMENT_COUNT; i++)
        sqlite3_finalize(database->prepared[i]);
    sqlite3_close(database->sqlite);
    free(database->path);
    free(database);
}

bool database_writes(const struct database *database, enum statement statement)
{
    return !sqlite3_stmt_readonly(database->prepared[statement]);
}

bool database_begin(struct database *database, bool durable, struct error *err)
{
    if (durable != database->durable &&
        !execute(database, durable ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL",
                 err))
        return false;
    database->durable = durable;
    return execute(database, "BEGIN IMMEDIATE", err);
}

bool database_commit(struct database *database, struct error *err)
{
    return execute(database, "COMMIT", err);
}

void database_rollback(struct database *database)
{
    sqlite3_exec(database->sqlite, "ROLLBACK", NULL, NULL, NULL);
}

static void parameter_bind(sqlite3_stmt *statement, int index, const json_t *value)
{
    if (json_is_integer(value))
        sqlite3_bind_int64(statement, index, json_integer_value(value));
    else if (json_is_string(value))
        sqlite3_bind_text(statement, index, json_string_value(value), -1, SQLITE_STATIC);
    else if (json_is_object(value) || json_is_array(value))
        sqlite3_bind_text(statement, index, json_dumps(value, JSON_COMPACT), -1, free);
}

static json_t *column_read(sqlite3_stmt *statement, int column)
{
    int type = sqlite3_column_type(statement, column);

    if (type == SQLITE_INTEGER)
        return json_integer(sqlite3_column_int64(statement, column));
    if (type != SQLITE_TEXT)
        return json_null();

    const char *text = (const char *)sqlite3_column_text(statement, column);
    if (!equal(sqlite3_column_name(statement, column), "record"))
        return json_text(text, strlen(text));
    json_t *record = json_loads(text, JSON_ALLOW_NUL, NULL);
    return record ? record : json_null();
}

json_t *database_run(struct database *database, enum statement statement, const json_t *parameters,
                     struct error *err)
{
    sqlite3_stmt *prepared = database->prepared[statement];
    json_t *rows = json_array();
    int64_t room = statements[statement].scans ? LARGEST_SCAN_MIB * MIB : INT64_MAX;
    int status;

    for (int index = 1; index <= sqlite3_bind_parameter_count(prepared); index++)
        parameter_bind(
            prepared, index,
            json_object_get(parameters, sqlite3_bind_parameter_name(prepared, index) + 1));
    for (status = sqlite3_step(prepared); status == SQLITE_ROW; status = sqlite3_step(prepared)) {
        json_t *row = json_object();
        for (int column = 0; column < sqlite3_column_count(prepared); column++)
            json_object_set_new(row, sqlite3_column_name(prepared, column),
                                column_read(prepared, column));
        json_array_append_new(rows, row);
        room -= json_weight(row);
        if (room < 0)
            break;
    }
    if (status != SQLITE_DONE) {
        if (room < 0)
            error_set(err, ERR_TOO_LARGE, "those records total over %d MiB; ask with a lower limit",
                      LARGEST_SCAN_MIB);
        else
            database_fail(database, err);
        json_decref(rows);
        rows = NULL;
    }
    sqlite3_reset(prepared);
    sqlite3_clear_bindings(prepared);
    return rows;
}
