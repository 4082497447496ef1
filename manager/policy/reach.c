#include "manager/policy/reach.h"

#include "common/spelling.h"

enum { LONGEST_PHRASE_IN_ERROR = 400 };

static bool any_covers(struct endpoints rules, const struct endpoint *endpoint)
{
    for (size_t i = 0; i < rules.count; i++) {
        if (rule_covers(&rules.items[i], endpoint))
            return true;
    }
    return false;
}

static void endpoints_add(struct endpoints *rules, const struct endpoint *rule)
{
    rules->items = xrealloc(rules->items, (rules->count + 1) * sizeof *rules->items);
    rules->items[rules->count++] = *rule;
}

/* What both allow, if anything. `wanted` may have no port. */
static bool rules_meet(const struct endpoint *given, struct endpoint wanted, struct endpoint *both)
{
    if (wanted.port == ANY_PORT)
        wanted.port = given->port;
    if (rule_covers(&wanted, given)) {
        *both = *given;
        return true;
    }
    *both = wanted;
    return rule_covers(given, &wanted) && !rule_crossed_suffix(given, wanted.host);
}

/* False if the policy allows none of it. */
static bool allowed_add(struct reach *reach, const struct endpoint *wanted)
{
    const struct network *network = reach->policy->network;
    bool has_met = false;
    struct endpoint both;

    for (size_t i = 0; network && i < network->allow.count; i++) {
        if (!rules_meet(&network->allow.items[i], *wanted, &both))
            continue;
        has_met = true;
        if (!any_covers(reach->denied, &both) && reach->allowed.count < MOST_RULES)
            endpoints_add(&reach->allowed, &both);
    }
    return has_met;
}

static bool denied_add(struct reach *reach, const char *text, struct error *err)
{
    struct ranges *ranges = &reach->denied_ranges;
    struct endpoint rule;
    struct range range;

    if (range_parse(text, &range, err)) {
        ranges->items = xrealloc(ranges->items, (ranges->count + 1) * sizeof *ranges->items);
        ranges->items[ranges->count++] = range;
        return true;
    }
    if (!rule_parse(text, ANY_PORT, &rule, err))
        return false;
    endpoints_add(&reach->denied, &rule);
    return true;
}

static const char *entry_at(const json_t *list, size_t index)
{
    return json_string_value(json_array_get(list, index));
}

struct reach reach_of(const struct policy *policy, const json_t *narrowing)
{
    const json_t *allow = json_object_get(narrowing, "allow");
    const json_t *deny = json_object_get(narrowing, "deny");
    const json_t *services = json_object_get(narrowing, "services");
    const struct network *network = policy ? policy->network : NULL;
    struct reach reach = {.policy = policy ? policy_retain((struct policy *)policy) : NULL};
    struct endpoint wanted;
    struct error ignored; /* narrowing_check() has passed them */

    if (!network)
        return reach;
    for (size_t i = 0; i < json_array_size(deny); i++)
        denied_add(&reach, entry_at(deny, i), &ignored);
    for (size_t i = 0; i < json_array_size(allow); i++) {
        if (rule_parse(entry_at(allow, i), ANY_PORT, &wanted, &ignored))
            allowed_add(&reach, &wanted);
    }
    for (size_t i = 0; !allow && i < network->allow.count; i++) {
        if (!any_covers(reach.denied, &network->allow.items[i]))
            endpoints_add(&reach.allowed, &network->allow.items[i]);
    }
    for (size_t i = 0; i < network->service_count; i++) {
        const struct service *service = &network->services[i];
        if ((!services || json_list_has(services, service->name)) &&
            !json_list_has(deny, service->name) &&
            !any_covers(reach.denied, &service->url.endpoint))
            reach.services[reach.service_count++] = service;
    }
    return reach;
}

void reach_clear(struct reach *reach)
{
    policy_release(reach->policy);
    free(reach->allowed.items);
    free(reach->denied.items);
    free(reach->denied_ranges.items);
}

char *reach_hosts_phrase(const struct reach *reach, size_t size)
{
    char *phrase = xstrdup(reach->allowed.count > 0 ? "" : "none");

    for (size_t i = 0; i < reach->allowed.count; i++) {
        scoped_free char *before = phrase;
        if (strlen(before) > size)
            return xasprintf("%s and %zu more", before, reach->allowed.count - i);
        phrase = xasprintf("%s%s%s", before, i ? ", " : "",
                           endpoint_text(&reach->allowed.items[i], HTTPS_PORT).text);
    }
    return phrase;
}

static bool wanted_host_check(const struct reach *whole, const char *text, struct error *err)
{
    scoped_reach alone = {.policy = policy_retain(whole->policy)};
    struct endpoint wanted;

    if (!rule_parse(text, ANY_PORT, &wanted, err))
        return false;
    if (allowed_add(&alone, &wanted))
        return true;
    scoped_free char *hosts = reach_hosts_phrase(whole, LONGEST_PHRASE_IN_ERROR);
    return error_set(err, ERR_INVALID,
                     "policy %s does not allow %s, and a request can only narrow its hosts, which "
                     "are: %s",
                     whole->policy->name, endpoint_text(&wanted, ANY_PORT).text, hosts);
}

static bool entry_check(struct reach *whole, const char *list, const char *text, struct error *err)
{
    if (equal(list, "allow"))
        return wanted_host_check(whole, text, err);
    if (equal(list, "deny"))
        return denied_add(whole, text, err);
    const char *names[MOST_SERVICES + 1] = {0};
    for (size_t i = 0; i < whole->service_count; i++)
        names[i] = whole->services[i]->name;
    return network_service(whole->policy->network, text) ||
           error_set(err, ERR_INVALID, "policy %s has no service \"%.80s\"; %s",
                     whole->policy->name, text,
                     *names ? spelling_advice(text, names).text : "leave it out");
}

bool narrowing_check(const struct policy *policy, json_t *narrowing, struct error *err)
{
    static const char *const lists[] = {"allow", "deny", "services"};
    enum { MOST_ENTRIES = 100 };
    const char *key;
    json_t *list;

    if (!narrowing)
        return true;
    scoped_reach whole = reach_of(policy, NULL);
    json_object_foreach(narrowing, key, list) {
        if (name_index(lists, COUNT_OF(lists), key, -1) < 0)
            return error_set(err, ERR_INVALID,
                             "network has no field \"%.40s\"; use allow, deny or services", key);
        if (!json_is_array(list) || json_array_size(list) > MOST_ENTRIES)
            return error_set(err, ERR_INVALID, "network's %s must be a list of at most %d strings",
                             key, MOST_ENTRIES);
        for (size_t i = 0; i < json_array_size(list); i++) {
            const char *text = entry_at(list, i);
            if (!text || strlen(text) != json_string_length(json_array_get(list, i)))
                return error_set(err, ERR_INVALID, "item %zu of network's %s must be a name", i + 1,
                                 key);
            if (!entry_check(&whole, key, text, err))
                return false;
        }
    }
    return true;
}

static const struct network *network_of(const struct reach *reach)
{
    static const struct network none;

    return reach->policy && reach->policy->network ? reach->policy->network : &none;
}

bool reach_has_proxy(const struct reach *reach)
{
    return network_of(reach)->allow.count > 0;
}

enum previews reach_previews(const struct reach *reach)
{
    return network_of(reach)->previews;
}

const struct service *reach_service_at(const struct reach *reach, int local_port)
{
    for (size_t i = 0; i < reach->service_count; i++) {
        if (reach->services[i]->local_port == local_port)
            return reach->services[i];
    }
    return NULL;
}

bool reach_allows_host(const struct reach *reach, const struct endpoint *host, struct error *err)
{
    const char *suffix = NULL;

    if (any_covers(reach->denied, host))
        return error_set(err, ERR_FORBIDDEN, "this session was opened with that host denied");
    for (size_t i = 0; i < reach->allowed.count; i++) {
        if (!rule_covers(&reach->allowed.items[i], host))
            continue;
        suffix = rule_crossed_suffix(&reach->allowed.items[i], host->host);
        if (!suffix)
            return true;
    }
    if (suffix)
        return error_set(err, ERR_FORBIDDEN,
                         "a wildcard does not reach into %s, where names have many owners; the "
                         "operator can allow this host by name",
                         suffix);
    scoped_free char *hosts = reach_hosts_phrase(reach, LONGEST_PHRASE_IN_ERROR);
    return error_set(err, ERR_FORBIDDEN,
                     "it is not allowed. Allowed hosts (port 443 unless named): %s", hosts);
}

bool reach_allows_address(const struct reach *reach, const struct address *address, bool is_service,
                          struct error *err)
{
    if (ranges_hold(reach->denied_ranges, address))
        return error_set(err, ERR_FORBIDDEN, "this session was opened with its address denied");
    return is_service || address_judge(address, network_of(reach)->private_ranges, err);
}
