#include "manager/http/route.h"

#include <ctype.h>

#include "common/wire/base.h"
#include "common/wire/utf8.h"

char *percent_decode(const char *text, size_t length)
{
    char *decoded = xcalloc(length + 1, 1);
    size_t size = 0;

    for (size_t at = 0; at < length; size++) {
        if (text[at] != '%') {
            decoded[size] = text[at++];
        } else if (length - at >= 3 && isxdigit((unsigned char)text[at + 1]) &&
                   isxdigit((unsigned char)text[at + 2])) {
            decoded[size] = (char)strtol((char[]){text[at + 1], text[at + 2], 0}, NULL, 16);
            at += 3;
        } else {
            at = length; /* which leaves a NUL, refused below */
        }
    }
    if (strlen(decoded) == size && utf8_is_valid(decoded, size))
        return decoded;
    free(decoded);
    return NULL;
}

void parameters_clear(struct parameters *parameters)
{
    for (size_t i = 0; i < parameters->count; i++) {
        free(parameters->items[i].name);
        free(parameters->items[i].value);
    }
    parameters->count = 0;
}

enum route_match route_match(const char *pattern, const char *path, struct parameters *parameters)
{
    bool decodable = true;

    parameters->count = 0;
    while (*pattern && (*pattern == '{' || *pattern == *path)) {
        if (*pattern++ != '{') {
            path++;
            continue;
        }
        size_t name_length = strcspn(pattern, ".}");
        bool takes_rest = pattern[name_length] == '.';
        size_t length = takes_rest ? strlen(path) : strcspn(path, "/");
        if ((length == 0 && !takes_rest) || parameters->count == MOST_PARAMETERS)
            break;
        char *value = percent_decode(path, length);
        decodable &= value != NULL;
        parameters->items[parameters->count].name = xstrndup(pattern, name_length);
        parameters->items[parameters->count++].value = value;
        pattern = strchr(pattern, '}') + 1;
        path += length;
    }
    if (!*pattern && !*path && decodable)
        return ROUTE_MATCHES;
    parameters_clear(parameters);
    return !*pattern && !*path ? ROUTE_UNDECODABLE : ROUTE_DIFFERS;
}
