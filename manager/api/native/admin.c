/* Pools, reloads and keys. */
#include "manager/api/native/native.h"
#include "manager/session/statistics.h"
#include "manager/tenant/keys.h"
#include "manager/tenant/ledger.h"

enum { LONGEST_KEY_NAME = 200 };

static json_t *leases_describe(const struct statistics *statistics, const char *policy)
{
    const struct policy_statistics *entry = statistics->first;

    while (entry && !equal(entry->policy, policy))
        entry = entry->next;
    return json_pack("{s:I,s:I}", "warm", (json_int_t)(entry ? entry->warm_leases : 0), "cold",
                     (json_int_t)(entry ? entry->cold_leases : 0));
}

static json_t *subpool_describe(const struct subpool_report *subpool,
                                const struct statistics *statistics)
{
    /* clang-format off */
    return json_pack("{s:s,s:s,s:I,s:I,s:I,s:I,s:I,s:I,s:o,s:s?,s:{s:b,s:s}}",
        "policy",      subpool->policy,
        "image",       subpool->image,
        "warm",        (json_int_t)subpool->warm,
        "warm_target", (json_int_t)subpool->warm_target,
        "starting",    (json_int_t)subpool->starting,
        "leased",      (json_int_t)subpool->leased,
        "max",         (json_int_t)subpool->max,
        "waiting",     (json_int_t)subpool->waiting,
        "leases",      leases_describe(statistics, subpool->policy),
        "problem",     subpool->problem.kind ? subpool->problem.text : NULL,
        "snapshot",    "in_use", subpool->uses_snapshot, "reason", subpool->snapshot_reason);
    /* clang-format on */
}

void native_pools(struct http_request *request)
{
    const struct api *api = api_of(request);
    scoped_free struct pool_report *report = api->report_pools(api->daemon);
    json_t *engine = json_pack("{s:s,s:b,s:s,s:s?}", "name", report->engine_name, "ready",
                               !report->engine_problem, "version", report->engine_version,
                               "problem", report->engine_problem);
    json_t *memory = json_pack("{s:I,s:I,s:I,s:I}", "host_bytes", (json_int_t)report->memory.host,
                               "available_bytes", (json_int_t)report->memory.available,
                               "committed_bytes", (json_int_t)report->memory.committed,
                               "budget_bytes", (json_int_t)report->memory.budget);
    json_t *pools = json_array();

    for (size_t i = 0; i < report->count; i++)
        json_array_append_new(
            pools, subpool_describe(&report->subpools[i], sessions_statistics(api->sessions)));
    http_reply_json(request, 200,
                    json_pack("{s:s,s:o,s:o,s:o}", "instance", report->instance, "engine", engine,
                              "memory", memory, "pools", pools));
}

void native_pool_drain(struct http_request *request)
{
    const struct api *api = api_of(request);
    const struct caller *caller = api_caller(request);
    const char *policy = http_parameter(request, "policy");
    int removed = api->drain_pool(api->daemon, policy);
    struct error err;

    if (removed < 0) {
        error_set(&err, ERR_NOT_FOUND, "there is no policy \"%.80s\"; `agentctl pool` lists them",
                  policy);
        http_reply_error(request, &err);
        return;
    }
    audit_record(api->tenants, &(struct audit_event){.tenant = caller->tenant,
                                                     .key_id = caller->key_id,
                                                     .action = "pool.drain",
                                                     .policy = policy,
                                                     .result = "ok"});
    http_reply_json(request, 200, json_pack("{s:i}", "removed", removed));
}

void native_reload(struct http_request *request)
{
    const struct api *api = api_of(request);
    struct error err;

    if (!api->reload(api->daemon, api_caller(request), &err)) {
        http_reply_error(request, &err);
        return;
    }
    const struct config *config = tenants_config(api->tenants);
    http_reply_json(request, 200,
                    json_pack("{s:i,s:i}", "policies", (int)config->policy_count, "tenants",
                              (int)config->tenant_count - config->has_tenants_file));
}

static void key_created(json_t *key, const struct error *err, void *arg)
{
    if (err)
        http_reply_error(arg, err);
    else
        http_reply_json(arg, 201, json_incref(key));
}

static bool key_request_read(json_t *body, struct key_request *wanted, struct error *err)
{
    static const char *const names[] = {"tenant",        "name",         "user", "read_only",
                                        "asserts_users", "expires_in_s", NULL};

    return fields_known(body, names, err) && field_string(body, "tenant", &wanted->tenant, err) &&
           field_string(body, "name", &wanted->name, err) &&
           (!wanted->name || strlen(wanted->name) <= LONGEST_KEY_NAME ||
            error_set(err, ERR_INVALID, "name may have at most %d bytes", LONGEST_KEY_NAME)) &&
           field_string(body, "user", &wanted->user, err) &&
           field_boolean(body, "read_only", &wanted->read_only, err) &&
           field_boolean(body, "asserts_users", &wanted->asserts_users, err) &&
           native_seconds_read(body, "expires_in_s", &wanted->lasts_ms, err);
}

void native_key_create(struct http_request *request)
{
    struct key_request wanted = {0};
    struct error err;

    if (!key_request_read(http_json(request), &wanted, &err) ||
        !key_create(api_of(request)->tenants, api_caller(request), &wanted, key_created, request,
                    &err))
        http_reply_error(request, &err);
}

void native_key_list(struct http_request *request)
{
    http_reply_json(request, 200,
                    json_pack("{s:o}", "keys", keys_describe(api_of(request)->tenants)));
}

static void key_revoked(json_t *key, const struct error *err, void *arg)
{
    api_reply_no_content(err, arg);
}

void native_key_revoke(struct http_request *request)
{
    struct error err;

    if (!key_revoke(api_of(request)->tenants, api_caller(request), http_parameter(request, "key"),
                    key_revoked, request, &err))
        http_reply_error(request, &err);
}
