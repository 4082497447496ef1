/* The audit log and usage. */
#include "manager/tenant/ledger.h"

#include "common/units.h"
#include "manager/api/native/native.h"
#include "manager/session/statistics.h"

enum { DEFAULT_EVENTS = 100, MOST_EVENTS = 1000 };

static bool query_time(const struct http_request *request, const char *name, int64_t *ms,
                       struct error *err)
{
    const char *text = http_query(request, name);

    return !text || time_parse(text, ms) ||
           error_set(err, ERR_INVALID,
                     "%s must be a time such as 2026-01-31 or 2026-01-31T09:00:00Z", name);
}

static void audit_found(json_t *rows, const struct error *err, void *arg)
{
    if (err)
        http_reply_error(arg, err);
    else
        http_reply_json(arg, 200, json_pack("{s:o}", "events", audit_describe(rows)));
}

void native_audit(struct http_request *request)
{
    int64_t limit = DEFAULT_EVENTS, after = -1, since_ms = 0;
    struct error err;

    if (!query_number(request, "limit", 1, MOST_EVENTS, &limit, &err) ||
        !query_number(request, "after", 0, LARGEST_NUMBER, &after, &err) ||
        !query_time(request, "since", &since_ms, &err)) {
        http_reply_error(request, &err);
        return;
    }
    audit_query(api_of(request)->tenants,
                JSON_OBJECT_OF({
                    {"tenant", json_string(http_query(request, "tenant"))},
                    {"user", json_string(http_query(request, "user"))},
                    {"session", json_string(http_query(request, "session"))},
                    {"action", json_string(http_query(request, "action"))},
                    {"since_ms", since_ms ? json_integer(since_ms) : NULL},
                    {"after", after >= 0 ? json_integer(after) : NULL},
                    {"limit", json_integer(limit)},
                }),
                audit_found, request);
}

/* What is on the disk belongs to no day, so a tenant that used nothing may still have a row. */
static json_t *storage_describe(const struct http_request *request)
{
    const struct api *api = api_of(request);
    const struct config *config = tenants_config(api->tenants);
    const char *wanted = http_query(request, "tenant");
    json_t *rows = json_array();

    for (const struct tenant *tenant = config->tenants;
         tenant < config->tenants + config->tenant_count; tenant++) {
        struct holdings holdings = sessions_holdings(api->sessions, tenant->name);
        if ((wanted && !equal(wanted, tenant->name)) || holdings.bytes + holdings.asleep == 0)
            continue;
        json_array_append_new(
            rows,
            JSON_OBJECT_OF({
                {"tenant", json_string(tenant->name)},
                {"stored_bytes", json_integer(holdings.bytes)},
                {"limit_bytes", tenant->storage ? json_integer(tenant->storage) : json_null()},
                {"sessions_asleep", json_integer(holdings.asleep)},
                {"checkpoints", json_integer(holdings.checkpoints)},
            }));
    }
    return rows;
}

static void usage_found(json_t *rows, const struct error *err, void *arg)
{
    size_t index;
    json_t *row;

    if (api_refused(arg, err))
        return;
    json_array_foreach(rows, index, row) {
        const char *user = json_get_text(row, "user", NULL);
        if (user)
            json_object_set_new(
                row, "stored_bytes",
                json_integer(sessions_stored_bytes(api_of(arg)->sessions,
                                                   json_get_text(row, "tenant", ""), user)));
    }
    http_reply_json(arg, 200,
                    json_pack("{s:O,s:o}", "usage", rows, "storage", storage_describe(arg)));
}

static bool grouping_read(const char *by, enum usage_grouping *grouping, struct error *err)
{
    *grouping = equal(by, "day") ? BY_DAY : equal(by, "user") ? BY_USER : BY_TENANT;
    return *grouping != BY_TENANT || !by || equal(by, "tenant") ||
           error_set(err, ERR_INVALID, "by must be tenant or day, or user");
}

static json_t *day_or_nothing(int64_t ms)
{
    return ms == INT64_MIN ? NULL : json_stringn(time_text(ms).text, strlen("YYYY-MM-DD"));
}

void native_usage(struct http_request *request)
{
    int64_t since_ms = INT64_MIN, until_ms = INT64_MIN;
    enum usage_grouping grouping;
    struct error err;

    if (!query_time(request, "since", &since_ms, &err) ||
        !query_time(request, "until", &until_ms, &err) ||
        !grouping_read(http_query(request, "by"), &grouping, &err)) {
        http_reply_error(request, &err);
        return;
    }
    sessions_charge_time(api_of(request)->sessions);
    usage_query(api_of(request)->tenants,
                JSON_OBJECT_OF({
                    {"tenant", json_string(http_query(request, "tenant"))},
                    {"user", json_string(http_query(request, "user"))},
                    {"since", day_or_nothing(since_ms)},
                    {"until", day_or_nothing(until_ms)},
                }),
                grouping, usage_found, request);
}
