#include "manager/store/database.h"

/* Times are milliseconds since 1970. */
const char *const migrations[] = {
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;"

    "CREATE TABLE sessions (id TEXT PRIMARY KEY, created_ms INTEGER NOT NULL,"
    "  record TEXT NOT NULL);"

    "CREATE TABLE replies (session TEXT PRIMARY KEY, at_ms INTEGER NOT NULL, record TEXT);"
    "CREATE INDEX replies_by_time ON replies (at_ms);"

    "CREATE TABLE keys (id TEXT PRIMARY KEY, hash TEXT NOT NULL UNIQUE, tenant TEXT NOT NULL,"
    "  name TEXT, created_ms INTEGER NOT NULL, expires_ms INTEGER, revoked_ms INTEGER);"

    "CREATE TABLE audit (id INTEGER PRIMARY KEY AUTOINCREMENT, at_ms INTEGER NOT NULL,"
    "  tenant TEXT, key TEXT, action TEXT NOT NULL, session TEXT, policy TEXT, result TEXT,"
    "  record TEXT);"
    "CREATE INDEX audit_by_time ON audit (at_ms);"

    "CREATE TABLE usage (day TEXT NOT NULL, tenant TEXT NOT NULL, sessions INTEGER NOT NULL,"
    "  executions INTEGER NOT NULL, execution_ms INTEGER NOT NULL, session_ms INTEGER NOT NULL,"
    "  cpu_ms INTEGER NOT NULL, uploaded_bytes INTEGER NOT NULL,"
    "  downloaded_bytes INTEGER NOT NULL, PRIMARY KEY (day, tenant)) WITHOUT ROWID;",
};

const int migration_count = COUNT_OF(migrations);
