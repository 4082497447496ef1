/* E2B's network options, as a narrowing of the policy. They never open what the policy does not. */
#include "manager/api/e2b/e2b.h"
#include "manager/session/connections.h"
#include "manager/session/previews.h"

#define ALL_TRAFFIC "0.0.0.0/0"

static bool policy_dials(const struct policy *policy)
{
    return policy->network &&
           (policy->network->allow.count > 0 || policy->network->service_count > 0);
}

static bool no_network(const struct policy *policy, const char *field, struct error *err)
{
    return error_set(
        err, ERR_UNSUPPORTED,
        "policy %s has no network, so its sandboxes reach no host; leave out %s, or use "
        "a template whose policy has one",
        policy->name, field);
}

static bool options_are_known(json_t *network, const char *extra, struct error *err)
{
    const char *name;
    const json_t *value;

    json_object_foreach(network, name, value) {
        if (value_asks_for_something(value) && !equal(name, "allowOut") &&
            !equal(name, "denyOut") && !equal(name, extra))
            return error_set(
                err, ERR_UNSUPPORTED,
                "a Paddock sandbox's network comes from its policy, which a request can "
                "only narrow; leave out %.40s",
                name);
    }
    return true;
}

/* To deny all traffic leaves only what is listed, which may be the names of services too. */
static json_t *narrowing_make(const struct policy *policy, const json_t *allow_out,
                              const json_t *deny_out, bool denies_all)
{
    json_t *hosts = json_array(), *services = json_array(), *denied = json_array(), *entry;
    size_t index;

    json_array_foreach(allow_out, index, entry)
        json_array_append(
            network_service(policy->network, json_string_value(entry)) ? services : hosts, entry);
    json_array_foreach(deny_out, index, entry) {
        if (!equal(json_string_value(entry), ALL_TRAFFIC) && policy_dials(policy))
            json_array_append(denied, entry);
    }
    json_t *narrowing =
        json_pack("{s:o,s:o,s:o}", "allow", hosts, "services", services, "deny", denied);
    if (!denies_all)
        json_object_del(narrowing, "services");
    if (!denies_all && json_array_size(allow_out) == 0)
        json_object_del(narrowing, "allow");
    return narrowing;
}

/* `*narrowing` is new, or is left NULL if nothing is asked. */
static bool narrowing_read(const struct policy *policy, const json_t *network,
                           const json_t *internet, json_t **narrowing, struct error *err)
{
    json_t *allow_out = NULL, *deny_out = NULL;

    if (!field_json(network, "allowOut", JSON_ARRAY, &allow_out, err) ||
        !field_json(network, "denyOut", JSON_ARRAY, &deny_out, err))
        return false;
    if (json_array_size(allow_out) > 0 && !policy_dials(policy))
        return no_network(policy, "allowOut", err);
    if (json_list_has(allow_out, ALL_TRAFFIC))
        return error_set(err, ERR_UNSUPPORTED,
                         "a request can only narrow its policy's hosts; name some in allowOut, or "
                         "leave it out for all of them");
    bool allows = json_array_size(allow_out) > 0, denies = json_array_size(deny_out) > 0;

    /* With nothing to reach, any denial is true already, however it is spelled. */
    bool denies_all = json_is_false(internet) || json_list_has(deny_out, ALL_TRAFFIC) ||
                      (denies && !policy_dials(policy));
    if (denies_all || allows || denies)
        *narrowing = narrowing_make(policy, allow_out, deny_out, denies_all);
    return true;
}

static bool internet_check(struct http_request *request, const struct policy *policy,
                           bool is_sent_unasked, struct error *err)
{
    if (!json_get_flag(http_json(request), "allow_internet_access"))
        return true;
    if (!policy_dials(policy) && !is_sent_unasked)
        return no_network(policy, "allow_internet_access", err);
    http_note_ignored(request, "allow_internet_access");
    return true;
}

/* SDKs before 2.51, which use the older route, ask whether or not their user did. So does the
 * OpenAI Agents SDK, whose only mark is that it always states a lifecycle too. */
static bool asks_for_internet_by_default(const struct http_request *request)
{
    return !starts_with(http_path(request), "/v2/") ||
           json_is_boolean(json_object_get(http_json(request), "autoPause"));
}

bool e2b_network_read(struct http_request *request, struct session_options *options,
                      struct error *err)
{
    const struct api *api = api_of(request);
    const struct policy *policy =
        tenants_policy_for(api->tenants, api_caller(request), options->policy, err);
    const json_t *body = http_json(request);
    json_t *network = NULL;

    if (!policy || !internet_check(request, policy, asks_for_internet_by_default(request), err) ||
        !field_json(body, "network", JSON_OBJECT, &network, err) ||
        !options_are_known(network, "allowPublicTraffic", err) ||
        !field_boolean(network, "allowPublicTraffic", &options->has_public_previews, err))
        return false;
    if (options->has_public_previews && !previews_check(api->sessions, policy, true, err)) {
        err->kind = ERR_UNSUPPORTED;
        return error_prefix(err, "this sandbox exposes no port to the public");
    }
    return narrowing_read(policy, network, json_object_get(body, "allow_internet_access"),
                          &options->tightening.network, err);
}

void e2b_set_network(struct http_request *request)
{
    struct session *session = e2b_sandbox(request);
    json_t *body = http_json(request);
    scoped_json *narrowing = NULL;
    struct error err;

    if (!session)
        return;
    const struct policy *policy = tenants_policy_for(api_of(request)->tenants, api_caller(request),
                                                     session_info(session).policy, &err);
    if (!policy || !internet_check(request, policy, false, &err) ||
        !options_are_known(body, "allow_internet_access", &err) ||
        !narrowing_read(policy, body, json_object_get(body, "allow_internet_access"), &narrowing,
                        &err) ||
        !session_narrow(session, api_caller(request), narrowing, api_reply_stored, request, &err))
        http_reply_error(request, &err);
}

void e2b_network_describe(const struct session *session, json_t *sandbox)
{
    scoped_reach reach = session_reach(session);
    scoped_free char *domain = preview_domain(session);
    scoped_json *description = reach_describe(&reach);

    if (domain)
        json_object_set_new(sandbox, "domain", json_string(domain));
    if (reach.allowed.count == 0)
        return;
    json_object_set_new(sandbox, "allowInternetAccess", json_true());
    json_object_set_new(sandbox, "network",
                        json_pack("{s:O,s:[s]}", "allowOut", json_object_get(description, "allow"),
                                  "denyOut", ALL_TRAFFIC));
}
