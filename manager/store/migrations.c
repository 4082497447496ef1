#include "manager/store/database.h"

#define OLD(key) "json_extract(record, '$." key "')"

/* Times are milliseconds since 1970. */
/* clang-format off */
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

    /* Version 2: a session's flags become states, and what the doors noted in it becomes its own. */
    "UPDATE sessions SET record = json_set(record,"
    "  '$.state', CASE WHEN " OLD("ended_ms") " THEN 'ended'"
    "    WHEN " OLD("paused") " THEN 'paused' ELSE 'running' END,"
    "  '$.kind', CASE WHEN NOT " OLD("one_shot") " THEN 'lasting'"
    "    WHEN " OLD("keyed") " THEN 'keyed_run' ELSE 'passing_run' END,"
    "  '$.expiry_rule', CASE WHEN " OLD("pause_on_expiry") " THEN 'pause_at_ttl'"
    "    WHEN " OLD("has_ttl") " THEN 'end_at_ttl' ELSE 'end_when_idle' END,"
    "  '$.resume_ttl_ms', ifnull(1000 * max(" OLD("door_notes.timeout_s") ", 300),"
    "    " OLD("has_ttl") " * (" OLD("expires_ms") " - created_ms)),"
    "  '$.wakes_on_use', json(iif(" OLD("door_notes.auto_resume") ", 'true', 'false')),"
    "  '$.policy_alias', " OLD("door_notes.template") ","
    "  '$.client', " OLD("door_notes.mcp") ","
    "  '$.client_left', json(iif(" OLD("door_notes.mcp_closed") ", 'true', 'false')),"
    "  '$.token_keys', json(ifnull(" OLD("token_keys") ", " OLD("door_notes.keys") ")),"
    "  '$.languages', json_array('python', 'bash'),"
    "  '$.usage', json((SELECT json_group_array(json_object("
    "      'at_ms', CAST(round(86400000 *"
    "        (julianday(json_extract(value, '$.timestamp')) - julianday('1970-01-01'))) AS INTEGER),"
    "      'cpu_percent', json(printf('%!.17g', json_extract(value, '$.cpuUsedPct'))),"
    "      'memory_bytes', json_extract(value, '$.memUsed'),"
    "      'workspace_bytes', json_extract(value, '$.diskUsed')))"
    "    FROM json_each(record, '$.door_notes.metrics'))))"
    "  WHERE json_valid(record);"
    "UPDATE sessions SET record = json_remove(record, '$.door_notes', '$.paused', '$.one_shot',"
    "  '$.keyed', '$.has_ttl', '$.pause_on_expiry') WHERE json_valid(record);",

    /* Version 3: sessions that sleep, checkpoints, and keys that are limited to a user. */
    "UPDATE sessions SET record = json_set(record, '$.moved_in_ms', created_ms)"
    "  WHERE json_valid(record);"
    "CREATE INDEX sessions_by_age ON sessions (created_ms, id);"

    "CREATE TABLE checkpoints (id TEXT PRIMARY KEY, session TEXT NOT NULL, tenant TEXT NOT NULL,"
    "  policy TEXT NOT NULL, user TEXT, name TEXT, memory INTEGER NOT NULL, record TEXT,"
    "  size INTEGER NOT NULL, keep_ms INTEGER NOT NULL, created_ms INTEGER NOT NULL,"
    "  used_ms INTEGER NOT NULL);"

    "ALTER TABLE keys ADD COLUMN user TEXT;"
    "ALTER TABLE usage ADD COLUMN saved_bytes INTEGER NOT NULL DEFAULT 0;",

    /* Version 4: connections. An older daemon would also forget what a session may not reach. */
    "UPDATE checkpoints SET record = json_object('allowed_imports', json(record))"
    "  WHERE record LIKE '[%';"
    "ALTER TABLE usage ADD COLUMN connections INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE usage ADD COLUMN sent_bytes INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE usage ADD COLUMN received_bytes INTEGER NOT NULL DEFAULT 0;",

    /* Version 5: who acted. An older daemon would also let a read-only key write. */
    "ALTER TABLE keys ADD COLUMN read_only INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE keys ADD COLUMN asserts_users INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE audit ADD COLUMN user TEXT;"

    /* The key's columns come first, or SQLite 3.40's quick_check calls the table damaged. */
    "CREATE TABLE usage_by_user (user TEXT NOT NULL, day TEXT NOT NULL, tenant TEXT NOT NULL,"
    "  sessions INTEGER NOT NULL, executions INTEGER NOT NULL, execution_ms INTEGER NOT NULL,"
    "  session_ms INTEGER NOT NULL, cpu_ms INTEGER NOT NULL, uploaded_bytes INTEGER NOT NULL,"
    "  downloaded_bytes INTEGER NOT NULL, saved_bytes INTEGER NOT NULL,"
    "  connections INTEGER NOT NULL, sent_bytes INTEGER NOT NULL, received_bytes INTEGER NOT NULL,"
    "  PRIMARY KEY (day, tenant, user)) WITHOUT ROWID;"
    "INSERT INTO usage_by_user SELECT '', * FROM usage;"
    "DROP TABLE usage;"
    "ALTER TABLE usage_by_user RENAME TO usage;",
};
/* clang-format on */

const int migration_count = COUNT_OF(migrations);
