#include "manager/policy/network.h"

#include <ctype.h>
#include <strings.h>

#include "common/paths.h"

enum { LARGEST_HEADERS_FILE = 16 * 1024 };

const char *const previews_names[PREVIEWS_COUNT] = {NULL, "private", "public"};

struct network *network_retain(struct network *network)
{
    if (network)
        network->references++;
    return network;
}

void network_release(struct network *network)
{
    if (!network || --network->references > 0)
        return;
    for (size_t i = 0; i < network->service_count; i++) {
        free(network->services[i].name);
        free(network->services[i].description);
        free(network->services[i].url_text);
        free(network->services[i].headers_file);
    }
    free(network->allow.items);
    free(network->private_ranges.items);
    free(network);
}

const struct service *network_service(const struct network *network, const char *name)
{
    for (size_t i = 0; network && i < network->service_count; i++) {
        if (equal(network->services[i].name, name))
            return &network->services[i];
    }
    return NULL;
}

const struct service *network_service_of(const struct network *network, const struct url *url)
{
    const struct service *nearest = NULL;

    for (size_t i = 0; network && i < network->service_count; i++) {
        const struct service *service = &network->services[i];
        if (service->url_text && url_below(&service->url, url) &&
            (!nearest || strlen(service->url.rest) > strlen(nearest->url.rest)))
            nearest = service;
    }
    return nearest;
}

char *service_variable(const struct service *service)
{
    char *variable = xasprintf("PADDOCK_SERVICE_%s", service->name);

    for (char *at = variable; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    return variable;
}

bool is_http_token(const char *text)
{
    for (const char *at = text; *at; at++) {
        if (!isalnum((unsigned char)*at) && !strchr("!#$%&'*+-.^_`|~", *at))
            return false;
    }
    return *text;
}

static char *trimmed(char *text)
{
    for (size_t length = strlen(text); length > 0 && strchr(" \t\r", text[length - 1]);)
        text[--length] = '\0';
    return text + strspn(text, " \t");
}

/* Returns what is wrong with the line, or NULL. */
static const char *header_read(char *line, struct pair *header)
{
    static const char *const framing[] = {"Connection", "Content-Length", "Host",
                                          "Transfer-Encoding", "Upgrade"};
    const char *name = strsep(&line, ":");

    if (!line || !is_http_token(name))
        return "write one header on each line, as in \"Authorization: Bearer SECRET\"";
    *header = (struct pair){name, span_of_text(trimmed(line))};
    for (size_t i = 0; i < COUNT_OF(framing); i++) {
        if (strcasecmp(name, framing[i]) == 0)
            return "that header is made for each request; leave it out";
    }
    for (const char *at = header->value.bytes; *at; at++) {
        if (*at < ' ' || *at > '~')
            return "its value has a character that is not visible ASCII; type it again";
    }
    return header->value.size > 0 ? NULL : "that header has no value; give it one";
}

bool service_headers(const struct service *service, struct pairs *headers, struct arena *arena,
                     struct error *err)
{
    const char *path = service->headers_file;
    size_t size;

    *headers = (struct pairs){0};
    if (!path)
        return true;
    char *text = arena_adopt(arena, path_read(path, LARGEST_HEADERS_FILE, &size, err));
    if (!text)
        return false;
    if (strlen(text) != size)
        return error_set(err, ERR_INVALID, "%s is not UTF-8 text; save it as that", path);
    text += utf8_mark_size(text, strlen(text));
    headers->items = arena_array(arena, size / 2 + 1, sizeof *headers->items);
    for (int number = 1; text; number++) {
        char *line = trimmed(strsep(&text, "\n"));
        const char *problem =
            *line && *line != '#' ? header_read(line, &headers->items[headers->count++]) : NULL;
        if (problem)
            return error_set(err, ERR_INVALID, "%s:%d: %s", path, number, problem);
    }
    return headers->count > 0 ||
           error_set(err, ERR_INVALID, "%s has no header; add one, or leave out headers_file",
                     path);
}

bool service_check_headers(const struct service *service, struct error *err)
{
    scoped_arena arena = {0};
    struct pairs headers;

    if (service_headers(service, &headers, &arena, err))
        return true;
    err->kind = ERR_INVALID;
    return error_prefix(err, "the headers_file of service %s", service->name);
}
