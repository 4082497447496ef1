#include "manager/policy/network_file.h"

#include <ctype.h>
#include <strings.h>

/* Below the ports that the kernel hands out, and above those that servers are known by. */
enum { FIRST_SERVICE_PORT = 20000, SERVICE_PORTS = 7000, LONGEST_DESCRIPTION = 1000 };

/* Reads each of a list's texts with `parse`, into a new array of items of `size`. */
static void *items_read(struct document *document, const struct field *field, yaml_node_t *node,
                        size_t size, bool (*parse)(const char *, void *, struct error *),
                        size_t *count)
{
    scoped_json *list = NULL;
    struct error problem;

    if (!field_list(document, field, node, &list))
        return NULL;
    if (json_array_size(list) > MOST_RULES) {
        document_fail(document, node, "%s may have at most %d entries", field->key, MOST_RULES);
        return NULL;
    }
    char *items = xcalloc(json_array_size(list) + 1, size);
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!parse(json_string_value(json_array_get(list, i)), items + i * size, &problem)) {
            document_fail(document, document_node(document, node->data.sequence.items.start[i]),
                          "%s", problem.text);
            free(items);
            return NULL;
        }
    }
    *count = json_array_size(list);
    return items;
}

static bool allowed_host_parse(const char *text, void *rule, struct error *err)
{
    struct range range;

    if (strchr(text, '/') && range_parse(text, &range, err))
        return error_set(err, ERR_INVALID,
                         "%s is a range; name each host here, and put the range under "
                         "private_ranges if it is not public",
                         text);
    return rule_parse(text, HTTPS_PORT, rule, err);
}

static bool field_allow(struct document *document, const struct field *field, yaml_node_t *node,
                        void *place)
{
    struct endpoints *rules = place;

    rules->items =
        items_read(document, field, node, sizeof *rules->items, allowed_host_parse, &rules->count);
    return rules->items != NULL;
}

static bool private_range_parse(const char *text, void *range, struct error *err)
{
    if (!range_parse(text, range, err))
        return false;
    const char *what = range_why_barred(range);
    return !what || error_set(err, ERR_INVALID,
                              "%s is %s, which allowed hosts never reach; to reach something "
                              "there, name it under \"services\"",
                              text, what);
}

static bool field_ranges(struct document *document, const struct field *field, yaml_node_t *node,
                         void *place)
{
    struct ranges *ranges = place;

    ranges->items = items_read(document, field, node, sizeof *ranges->items, private_range_parse,
                               &ranges->count);
    return ranges->items != NULL;
}

static bool field_previews(struct document *document, const struct field *field, yaml_node_t *node,
                           void *place)
{
    const char *text = document_text(document, node, field->key);
    enum previews *previews = place;

    *previews = name_index(previews_names, PREVIEWS_COUNT, text, PREVIEWS_NONE);
    return text && (*previews != PREVIEWS_NONE ||
                    document_fail(document, node,
                                  "previews must be private or public, not \"%.40s\"; leave it out "
                                  "for none",
                                  text));
}

static const char *url_advice(const char *text)
{
    if (strstr(text, "://") && strncasecmp(text, "http", strlen("http")) != 0)
        return "; a database is a service with \"address: HOST:PORT\"";
    return strchr(text, '@') ? ", from a service's headers_file" : "";
}

bool field_url(struct document *document, const struct field *field, yaml_node_t *node, void *place)
{
    struct error problem;
    struct url url;

    if (!field_text(document, field, node, place))
        return false;
    char *text = *(char **)place;
    if (!url_parse(text, &url, &problem))
        return document_fail(document, node, "%s: %s%s", field->key, problem.text,
                             url_advice(text));
    for (size_t length = strlen(text); text[length - 1] == '/';)
        text[--length] = '\0';
    return !strpbrk(text, "?#") ||
           document_fail(document, node, "%s may not have a query or a fragment", field->key);
}

static bool field_address(struct document *document, const struct field *field, yaml_node_t *node,
                          void *place)
{
    const char *text = document_text(document, node, field->key);
    struct endpoint *endpoint = place;
    struct error problem;

    if (!text)
        return false;
    if (strpbrk(text, "/@")) /* it is not quoted, as it may hold a password */
        return document_fail(document, node,
                             "address must be only HOST:PORT, such as \"db.internal:5432\"; for "
                             "an HTTP service use url");
    if (!endpoint_parse(span_of_text(text), ANY_PORT, endpoint, &problem))
        return document_fail(document, node, "%s", problem.text);
    return endpoint->port != ANY_PORT ||
           document_fail(document, node, "address needs a port, as in \"%s:5432\"", text);
}

static bool service_name_is_valid(const char *name)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_");

    return isalpha((unsigned char)name[0]) && length < 64 && !name[length];
}

static bool service_name_check(struct document *document, const yaml_node_t *node,
                               const struct network *network, const struct service *service)
{
    scoped_free char *variable = service_variable(service);

    if (!service_name_is_valid(service->name))
        return document_fail(document, node,
                             "\"%.80s\" cannot name a service; begin with a letter, and use up to "
                             "63 lower-case letters, digits, '-' and '_'",
                             service->name);
    for (const struct service *other = network->services; other < service; other++) {
        scoped_free char *others = service_variable(other);
        if (equal(variable, others))
            return document_fail(document, node, "two services would be %s; rename one", variable);
    }
    return true;
}

static bool service_complete(struct document *document, const yaml_node_t *node,
                             struct service *service)
{
    struct error never; /* field_url has passed it */

    if (!service->url_text == !service->url.endpoint.port)
        return document_fail(document, node,
                             "service %s needs either an address, for TCP, or a url, for HTTP",
                             service->name);
    if (service->headers_file && !service->url_text)
        return document_fail(document, node,
                             "headers are added only to an HTTP service; give %s a url",
                             service->name);
    if (service->description && strlen(service->description) > LONGEST_DESCRIPTION)
        return document_fail(document, node, "a description may have at most %d bytes",
                             LONGEST_DESCRIPTION);
    return !service->url_text || url_parse(service->url_text, &service->url, &never);
}

/* A clash is refused and not worked round: a port that moved would take a saved connection string
 * to another service. */
static bool service_take_port(struct document *document, const yaml_node_t *node,
                              const struct network *network, struct service *service)
{
    uint32_t hash = 2166136261; /* FNV-1a */

    for (const char *at = service->name; *at; at++)
        hash = (hash ^ (uint8_t)*at) * 16777619;
    service->local_port = FIRST_SERVICE_PORT + (int)(hash % SERVICE_PORTS);
    for (const struct service *other = network->services; other < service; other++) {
        if (other->local_port == service->local_port)
            return document_fail(document, node,
                                 "a service's port in the sandbox comes from its name, and %s and "
                                 "%s would both get %d; rename one",
                                 other->name, service->name, service->local_port);
    }
    return true;
}

static bool field_services(struct document *document, const struct field *field, yaml_node_t *node,
                           void *place)
{
    static const struct field fields[] = {
        {.key = "address", .read = field_address, .offset = offsetof(struct service, url.endpoint)},
        {.key = "url", .read = field_url, .offset = offsetof(struct service, url_text)},
        {.key = "headers_file",
         .read = field_path,
         .offset = offsetof(struct service, headers_file)},
        {.key = "description", .read = field_text, .offset = offsetof(struct service, description)},
        {0},
    };
    struct network *network = place;

    if (node->type != YAML_MAPPING_NODE)
        return document_fail(document, node,
                             "services must give each a name, as in \"warehouse: {address: "
                             "db.internal:5432}\"");
    for (yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        yaml_node_t *key = document_node(document, pair->key);
        const char *name = document_text(document, key, "a service's name");
        if (!name)
            return false;
        if (network->service_count == MOST_SERVICES)
            return document_fail(document, key, "a policy may have at most %d services",
                                 MOST_SERVICES);
        struct service *service = &network->services[network->service_count++];
        service->name = xstrdup(name);
        if (!service_name_check(document, key, network, service) ||
            !document_read(document, document_node(document, pair->value), fields, service) ||
            !service_complete(document, key, service) ||
            !service_take_port(document, key, network, service))
            return false;
    }
    return true;
}

const struct field network_fields[] = {
    {.key = "allow", .read = field_allow, .offset = offsetof(struct network, allow)},
    {.key = "private_ranges",
     .read = field_ranges,
     .offset = offsetof(struct network, private_ranges)},
    {.key = "services", .read = field_services},
    {.key = "previews", .read = field_previews, .offset = offsetof(struct network, previews)},
    {0},
};

/* A rule that is an address can be judged now. */
static bool addresses_check(struct document *document, const yaml_node_t *node,
                            const struct network *network)
{
    struct address address;
    struct error problem;

    for (size_t i = 0; i < network->allow.count; i++) {
        if (address_parse(network->allow.items[i].host, &address) &&
            !address_judge(&address, network->private_ranges, &problem))
            return document_fail(document, node, "an allowed host would always be refused: %s",
                                 problem.text);
    }
    return true;
}

bool field_network(struct document *document, const struct field *field, yaml_node_t *node,
                   void *place)
{
    struct network *network = xcalloc(1, sizeof *network);

    *(struct network **)place = network_retain(network);
    return document_read(document, node, network_fields, network) &&
           addresses_check(document, document_find(document, node, "allow", node), network);
}

bool policy_check_index(const struct policy *policy, struct document *document)
{
    const struct network *network = policy->network;
    yaml_node_t *root = document_root(document);
    yaml_node_t *node =
        document_find(document, document_find(document, root, "python", root), "index", root);
    struct error never;
    struct url index;

    if (equal(policy->index, "https://pypi.org"))
        return document_fail(document, node, "PyPI's index is https://pypi.org/simple; write that");
    if (!policy->index || !url_parse(policy->index, &index, &never) ||
        network_service_of(network, &index))
        return true;
    for (size_t i = 0; network && i < network->allow.count; i++) {
        if (rule_covers(&network->allow.items[i], &index.endpoint))
            return true;
    }
    return document_fail(
        document, node,
        "index allows no host by itself; add %s%s to network.allow, or a service with its url",
        endpoint_text(&index.endpoint, HTTPS_PORT).text,
        equal(index.endpoint.host, "pypi.org") ? " and files.pythonhosted.org" : "");
}
