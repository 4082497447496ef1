#include "cli/network_explanation.h"

#include "cli/terminal.h"

enum { MAPPED_PREFIX_BITS = 96 };

static json_t *range_describe(const struct range *range)
{
    struct address_text first = address_text(&range->first);

    return json_sprintf("%s/%d", first.text,
                        range->bits - (strchr(first.text, ':') ? 0 : MAPPED_PREFIX_BITS));
}

void network_explanation_extend(json_t *described, const struct policy *policy)
{
    const struct network *network = policy->network;
    json_t *ranges = json_array(), *entry;
    size_t index;

    for (size_t i = 0; network && i < network->private_ranges.count; i++)
        json_array_append_new(ranges, range_describe(&network->private_ranges.items[i]));
    json_object_set_new(described, "private_ranges", ranges);
    json_array_foreach(json_object_get(described, "services"), index, entry) {
        const struct service *service = network_service(network, json_get_text(entry, "name", ""));
        struct endpoint_text address = endpoint_text(&service->url.endpoint, ANY_PORT);
        json_object_set_new(entry, "target",
                            json_string(service->url_text ? service->url_text : address.text));
        json_object_set_new(entry, "headers_file",
                            json_or_null(json_string(service->headers_file)));
    }
}

/* One on each line, since a cell of a table would cut a long list. */
static void list_print(const char *lead, const json_t *list)
{
    if (json_array_size(list) > 0)
        terminal_print(stdout, STYLE_PLAIN, "%s\n", lead);
    for (size_t i = 0; i < json_array_size(list); i++)
        terminal_print(stdout, STYLE_PLAIN, "  %s\n", json_string_value(json_array_get(list, i)));
}

static void services_print(const json_t *services)
{
    const json_t *service;
    size_t i;

    if (json_array_size(services) > 0)
        terminal_print(stdout, STYLE_PLAIN,
                       "network.services: code can do all that each of these lets it, which may "
                       "include storing data there.\n");
    json_array_foreach(services, i, service) {
        const char *headers = json_get_text(service, "headers_file", NULL);
        terminal_print(stdout, STYLE_PLAIN, "  %s: %s in the sandbox leads to %s%s%s\n",
                       json_get_text(service, "name", ""), json_get_text(service, "address", ""),
                       json_get_text(service, "target", ""),
                       headers ? ", with the headers in " : "", headers ? headers : "");
    }
}

void network_explanation_print(const json_t *described)
{
    const json_t *hosts = json_object_get(described, "allow");
    const json_t *services = json_object_get(described, "services");
    const char *index = json_get_text(described, "index", NULL);
    const char *previews = json_get_text(described, "previews", NULL);

    if (json_array_size(hosts) == 0 && json_array_size(services) == 0)
        terminal_print(stdout, STYLE_PLAIN,
                       "No network.allow or network.services: its code can connect to nothing.\n");
    list_print(
        "network.allow: code can reach these hosts. Data can leave through any of them: code "
        "can send there whatever it can read.",
        hosts);
    list_print("network.private_ranges: an allowed host may also have an address in these.",
               json_object_get(described, "private_ranges"));
    services_print(services);
    if (index)
        terminal_print(stdout, STYLE_PLAIN, "python.index: pip installs from %s.\n", index);
    if (previews)
        terminal_print(
            stdout, STYLE_PLAIN,
            "network.previews: a session's owner can get a URL for a web server in it%s. "
            "Data can leave through its pages. The daemon needs --preview-listen.\n",
            equal(previews, "public") ? ", and can open that to anyone" : "");
}
