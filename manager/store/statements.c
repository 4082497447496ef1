#include "manager/store/database.h"

#define AUDIT_FILTER                                                                               \
    " (:tenant IS NULL OR tenant = :tenant) AND (:session IS NULL OR session = :session)"          \
    " AND (:action IS NULL OR action = :action) AND id > ifnull(:after, 0)"                        \
    " AND (:since_ms IS NULL OR id >= (SELECT id FROM audit WHERE at_ms >= :since_ms"              \
    "                                  ORDER BY at_ms, id LIMIT 1))"

#define USAGE_TOTALS                                                                               \
    " sum(sessions) AS sessions, sum(executions) AS executions,"                                   \
    " sum(execution_ms) AS execution_ms, sum(session_ms) AS session_ms, sum(cpu_ms) AS cpu_ms,"    \
    " sum(uploaded_bytes) AS uploaded_bytes, sum(downloaded_bytes) AS downloaded_bytes"            \
    " FROM usage WHERE day BETWEEN ifnull(:since, '') AND ifnull(:until, '9999')"                  \
    " AND (:tenant IS NULL OR tenant = :tenant)"

/* A column named `record` holds JSON. */
const struct statement_text statements[STATEMENT_COUNT] = {
    [CATCH_UP] = {.sql = "SELECT 1 WHERE 0"},

    [SETTING_GET] = {.sql = "SELECT value FROM settings WHERE name = :name"},
    [SETTING_ADD] = {.sql = "INSERT OR IGNORE INTO settings VALUES (:name, :value)",
                     .durable = true},

    [SESSION_PUT] = {.sql = "INSERT OR REPLACE INTO sessions VALUES (:id, :created_ms, :record)"},
    [SESSION_DELETE] = {.sql = "DELETE FROM sessions WHERE id = :id"},
    [SESSION_LIST] = {.sql = "SELECT record FROM sessions ORDER BY created_ms, id"},

    [REPLY_PUT] = {.sql = "INSERT OR IGNORE INTO replies VALUES (:session, :at_ms, :record)"},
    [REPLY_GET] = {.sql = "SELECT record FROM replies WHERE session = :session"},
    [REPLY_PRUNE] = {.sql = "DELETE FROM replies WHERE at_ms < :before_ms"},

    [KEY_ADD] = {.sql = "INSERT INTO keys VALUES"
                        " (:id, :hash, :tenant, :name, :created_ms, :expires_ms, NULL)",
                 .durable = true},
    [KEY_REVOKE] = {.sql = "UPDATE keys SET revoked_ms = :revoked_ms WHERE id = :id",
                    .durable = true},
    [KEY_LIST] = {.sql = "SELECT * FROM keys ORDER BY created_ms"},

    [AUDIT_ADD] = {.sql = "INSERT INTO audit VALUES (NULL, :at_ms, :tenant, :key, :action,"
                          " :session, :policy, :result, :record)"},
    [AUDIT_AFTER] = {.sql = "SELECT * FROM audit WHERE" AUDIT_FILTER " ORDER BY id LIMIT :limit",
                     .scans = true},
    [AUDIT_NEWEST] = {.sql =
                          "SELECT * FROM audit WHERE" AUDIT_FILTER " ORDER BY id DESC LIMIT :limit",
                      .scans = true},
    /* In slices, so that a new session never waits behind a month's rows. */
    [AUDIT_PRUNE] = {.sql = "DELETE FROM audit WHERE id IN"
                            " (SELECT id FROM audit WHERE at_ms < :before_ms LIMIT :limit)"
                            " RETURNING id"},

    [USAGE_ADD] = {.sql =
                       "INSERT INTO usage VALUES (:day, :tenant, :sessions, :executions,"
                       " :execution_ms, :session_ms, :cpu_ms, :uploaded_bytes, :downloaded_bytes)"
                       " ON CONFLICT DO UPDATE SET sessions = sessions + :sessions,"
                       " executions = executions + :executions,"
                       " execution_ms = execution_ms + :execution_ms,"
                       " session_ms = session_ms + :session_ms, cpu_ms = cpu_ms + :cpu_ms,"
                       " uploaded_bytes = uploaded_bytes + :uploaded_bytes,"
                       " downloaded_bytes = downloaded_bytes + :downloaded_bytes"},
    [USAGE_BY_TENANT] = {.sql = "SELECT tenant," USAGE_TOTALS " GROUP BY tenant ORDER BY tenant",
                         .scans = true},
    [USAGE_BY_DAY] = {.sql = "SELECT tenant, day," USAGE_TOTALS
                             " GROUP BY day, tenant ORDER BY day, tenant",
                      .scans = true},
};
