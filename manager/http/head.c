/* A request's line and headers: copying them, and refusing those that have no single meaning. It
 * all happens before a key is checked, so its cost is bounded first. */
#include <ctype.h>
#include <strings.h>

#include "common/units.h"
#include "manager/http/internal.h"

enum { LARGEST_HEAD = 32 * 1024, MOST_FIELDS = 256 };

static const enum MHD_ValueKind field_kinds = MHD_HEADER_KIND | MHD_GET_ARGUMENT_KIND;

static void lower_case(char *text)
{
    for (; *text; text++)
        *text = (char)tolower((unsigned char)*text);
}

/* What is not UTF-8 is Latin-1, as Python's and JavaScript's clients send it. To repair it instead
 * would give two users' names, or two idempotency keys, one spelling. The caller frees it. */
static char *header_decode(const char *value)
{
    if (utf8_is_valid(value, strlen(value)))
        return xstrdup(value);
    char *text = xcalloc(strlen(value) + 1, 2), *end = text;
    for (const unsigned char *c = (const unsigned char *)value; *c; c++) {
        if (*c >= 0x80)
            *end++ = (char)(0xC0 | *c >> 6);
        *end++ = (char)(*c >= 0x80 ? 0x80 | (*c & 0x3F) : *c);
    }
    return text;
}

/* A repeated name reads as a comma-separated list, so that no value hides another. */
static void header_add(json_t *headers, const char *name, const char *sent)
{
    scoped_free char *key = xstrdup(name), *value = header_decode(sent);

    lower_case(key);
    const char *earlier = json_get_text(headers, key, NULL);
    scoped_free char *list =
        earlier && !equal(earlier, value) ? xasprintf("%s, %s", earlier, value) : xstrdup(value);
    json_object_set_new(headers, key, json_string(list));
}

static bool parameter_add(struct http_request *request, const char *name, const char *value)
{
    scoped_free char *key = percent_decode(name, strlen(name));
    scoped_free char *text = percent_decode(value, strlen(value));

    if (!key || !text)
        return false;
    const char *earlier = json_get_text(request->query, key, NULL);
    if (!earlier)
        json_object_set_new(request->query_lists, key, json_array());
    json_array_append_new(json_object_get(request->query_lists, key), json_string(text));
    json_object_set_new(request->query, key,
                        earlier ? json_sprintf("%s,%s", earlier, text) : json_string(text));
    return true;
}

static enum MHD_Result field_copy(void *arg, enum MHD_ValueKind kind, const char *name,
                                  const char *value)
{
    struct http_request *request = arg;

    if (kind == MHD_HEADER_KIND)
        header_add(request->headers, name, value ? value : "");
    else if (!parameter_add(request, name, value ? value : ""))
        request->is_undecodable = true;
    return MHD_YES;
}

/* If MHD, a proxy and we could differ on where the body ends, its bytes could pass for a request.
 */
static bool body_length_read(struct http_request *request, struct error *err)
{
    const char *length = http_header(request, "Content-Length");
    const char *coding = http_header(request, "Transfer-Encoding");

    if (length && coding)
        return error_set(err, ERR_INVALID, "send Content-Length or Transfer-Encoding, not both");
    if (coding && strcasecmp(coding, "chunked") != 0)
        return error_set(err, ERR_INVALID, "Transfer-Encoding must be \"chunked\", or left out");
    if (length && !integer_parse(length, 0, INT64_MAX, &request->body_length))
        return error_set(err, ERR_INVALID,
                         "Content-Length must be one whole number, not \"%.80s\"; send it once",
                         length);
    if (!length)
        request->body_length = coding ? -1 : 0;
    return true;
}

bool head_read(struct http_request *request)
{
    size_t size =
        MHD_get_connection_info(request->mhd, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)->header_size;
    int status = MHD_HTTP_BAD_REQUEST;
    struct error err;

    if (size > LARGEST_HEAD ||
        MHD_get_connection_values(request->mhd, field_kinds, NULL, NULL) > MOST_FIELDS) {
        status = MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE;
        error_set(&err, ERR_TOO_LARGE,
                  "a request's URL and headers may total at most %s, in %d parameters and headers",
                  size_text(LARGEST_HEAD).text, MOST_FIELDS);
    } else {
        MHD_get_connection_values(request->mhd, field_kinds, field_copy, request);
        if (body_length_read(request, &err))
            return true;
    }
    request->body_length = -1; /* unknown, so the reply comes in its place and closes */
    request_refuse(request, status, &err);
    return false;
}

static bool is_among(const char *word, const char *words)
{
    for (size_t length; words && *words; words += length + (words[length] == ' ')) {
        length = strcspn(words, " ");
        if (length == strlen(word) && strncmp(word, words, length) == 0)
            return true;
    }
    return false;
}

static bool query_check(struct http_request *request, struct error *err)
{
    const struct http_query_rule *rule = &request->route->query;
    const char *name;
    json_t *value;

    json_object_foreach(request->query, name, value) {
        if (!*name || is_among(name, rule->names))
            continue;
        if (!rule->is_lenient)
            return error_set(err, ERR_INVALID,
                             "this route takes no query parameter \"%.80s\"; leave it out", name);
        http_note_ignored(request, name);
    }
    return true;
}

/* To ignore one of these would store a part as the whole, or overwrite what was to be spared. */
static bool write_check(const struct http_request *request, struct error *err)
{
    static const char *const qualifiers[] = {"Content-Range", "If-Match", "If-None-Match",
                                             "If-Unmodified-Since"};

    for (size_t i = 0; request->route->body == BODY_STREAM && i < COUNT_OF(qualifiers); i++) {
        if (http_header(request, qualifiers[i]))
            return error_set(err, ERR_INVALID,
                             "an upload always replaces the whole file; send all of it in one "
                             "request, without %s",
                             qualifiers[i]);
    }
    return true;
}

bool head_check_for_route(struct http_request *request, struct error *err)
{
    return write_check(request, err) && query_check(request, err);
}

const char *http_query(const struct http_request *request, const char *name)
{
    return json_get_text(request->query, name, NULL);
}

const json_t *http_query_list(const struct http_request *request, const char *name)
{
    return json_object_get(request->query_lists, name);
}

const char *http_header(const struct http_request *request, const char *name)
{
    char key[64];

    copy_text(key, sizeof key, name);
    lower_case(key);
    return json_get_text(request->headers, key, NULL);
}

json_t *http_headers(const struct http_request *request)
{
    return request->headers;
}

int64_t http_body_length(const struct http_request *request)
{
    return request->body_length;
}
