#include "manager/store/database.h"

#define SESSION_ROW "INSERT OR REPLACE INTO sessions VALUES (:id, :created_ms, :record)"

#define AUDIT_FILTER                                                                               \
    " (:tenant IS NULL OR tenant = :tenant) AND (:session IS NULL OR session = :session)"          \
    " AND (:user IS NULL OR user = :user)"                                                         \
    " AND (:action IS NULL OR action = :action) AND id > ifnull(:after, 0)"                        \
    " AND (:since_ms IS NULL OR id >= (SELECT id FROM audit WHERE at_ms >= :since_ms"              \
    "                                  ORDER BY at_ms, id LIMIT 1))"

#define USAGE_TOTALS                                                                               \
    " sum(sessions) AS sessions, sum(executions) AS executions,"                                   \
    " sum(execution_ms) AS execution_ms, sum(session_ms) AS session_ms, sum(cpu_ms) AS cpu_ms,"    \
    " sum(uploaded_bytes) AS uploaded_bytes, sum(downloaded_bytes) AS downloaded_bytes,"           \
    " sum(saved_bytes) AS saved_bytes, sum(connections) AS connections,"                           \
    " sum(sent_bytes) AS sent_bytes, sum(received_bytes) AS received_bytes"                        \
    " FROM usage WHERE day BETWEEN ifnull(:since, '') AND ifnull(:until, '9999')"                  \
    " AND (:tenant IS NULL OR tenant = :tenant) AND (:user IS NULL OR user = :user)"

/* A column named `record` holds JSON. */
const struct statement_text statements[STATEMENT_COUNT] = {
    [CATCH_UP] = {.sql = "SELECT 1 WHERE 0"},

    [SETTING_GET] = {.sql = "SELECT value FROM settings WHERE name = :name"},
    [SETTING_ADD] = {.sql = "INSERT OR IGNORE INTO settings VALUES (:name, :value)",
                     .durable = true},

    [SESSION_PUT] = {.sql = SESSION_ROW},
    [SESSION_PUT_SYNCED] = {.sql = SESSION_ROW, .durable = true},
    [SESSION_DELETE] = {.sql = "DELETE FROM sessions WHERE id = :id"},
    [SESSION_LIST] = {.sql = "SELECT * FROM sessions WHERE (created_ms, id) > (:created_ms, :id)"
                             " ORDER BY created_ms, id LIMIT :limit"},

    /* Its record is what was asked for: {allowed_imports?, network?}. */
    [CHECKPOINT_PUT] = {.sql = "INSERT OR REPLACE INTO checkpoints VALUES (:id, :session, :tenant,"
                               " :policy, :user, :name, :memory, :record, :size, :keep_ms,"
                               " :created_ms, :used_ms)",
                        .durable = true},
    [CHECKPOINT_DELETE] = {.sql = "DELETE FROM checkpoints WHERE id = :id", .durable = true},
    [CHECKPOINT_LIST] = {.sql = "SELECT * FROM checkpoints ORDER BY created_ms, id"},

    [REPLY_PUT] = {.sql = "INSERT OR IGNORE INTO replies VALUES (:session, :at_ms, :record)"},
    [REPLY_GET] = {.sql = "SELECT record FROM replies WHERE session = :session"},
    [REPLY_PRUNE] = {.sql = "DELETE FROM replies WHERE at_ms < :before_ms"},

    [KEY_ADD] = {.sql = "INSERT INTO keys VALUES (:id, :hash, :tenant, :name, :created_ms,"
                        " :expires_ms, NULL, :user, :read_only, :asserts_users)",
                 .durable = true},
    [KEY_REVOKE] = {.sql = "UPDATE keys SET revoked_ms = :revoked_ms WHERE id = :id",
                    .durable = true},
    [KEY_LIST] = {.sql = "SELECT * FROM keys ORDER BY created_ms"},

    [AUDIT_ADD] = {.sql = "INSERT INTO audit VALUES (NULL, :at_ms, :tenant, :key, :action,"
                          " :session, :policy, :result, :record, :user)"},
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
                       "INSERT INTO usage VALUES (:user, :day, :tenant, :sessions, :executions,"
                       " :execution_ms, :session_ms, :cpu_ms, :uploaded_bytes, :downloaded_bytes,"
                       " :saved_bytes, :connections, :sent_bytes, :received_bytes)"
                       " ON CONFLICT DO UPDATE SET sessions = sessions + :sessions,"
                       " executions = executions + :executions,"
                       " execution_ms = execution_ms + :execution_ms,"
                       " session_ms = session_ms + :session_ms, cpu_ms = cpu_ms + :cpu_ms,"
                       " uploaded_bytes = uploaded_bytes + :uploaded_bytes,"
                       " downloaded_bytes = downloaded_bytes + :downloaded_bytes,"
                       " saved_bytes = saved_bytes + :saved_bytes,"
                       " connections = connections + :connections,"
                       " sent_bytes = sent_bytes + :sent_bytes,"
                       " received_bytes = received_bytes + :received_bytes"},
    [USAGE_BY_TENANT] = {.sql = "SELECT tenant," USAGE_TOTALS " GROUP BY tenant ORDER BY tenant",
                         .scans = true},
    [USAGE_BY_DAY] = {.sql = "SELECT tenant, day," USAGE_TOTALS
                             " GROUP BY day, tenant ORDER BY day, tenant",
                      .scans = true},
    [USAGE_BY_USER] = {.sql = "SELECT tenant, nullif(user, '') AS user," USAGE_TOTALS
                              " GROUP BY tenant, usage.user ORDER BY tenant, usage.user",
                       .scans = true},
};
