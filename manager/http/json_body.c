/* A request's body as JSON, within bounds. */
#include "manager/http/internal.h"

enum { MOST_JSON_VALUES = 100000 };

/* Counts what a parse would allocate for: brackets and commas outside strings. */
static size_t json_values_count(const char *text, size_t size)
{
    size_t count = 1;
    bool quoted = false;

    for (size_t at = 0; at < size; at++) {
        if (text[at] == '\\')
            at++;
        else if (text[at] == '"')
            quoted = !quoted;
        else if (!quoted)
            count += text[at] == ',' || text[at] == '[' || text[at] == '{';
    }
    return count;
}

static json_t *body_parse(const char *text, size_t size, bool *is_malformed, struct error *err)
{
    size_t mark = utf8_mark_size(text, size); /* which an error could not even show */
    json_error_t problem = {0};

    text += mark;
    size -= mark;
    if (size > MOST_JSON_VALUES && json_values_count(text, size) > MOST_JSON_VALUES) {
        error_set(err, ERR_TOO_LARGE, "a JSON body may hold at most %d values", MOST_JSON_VALUES);
        return NULL;
    }
    json_t *json =
        size ? json_loadb(text, size, JSON_ALLOW_NUL | JSON_DECODE_ANY, &problem) : json_object();
    if (json_is_object(json))
        return json;
    *is_malformed = !json && json_error_code(&problem) != json_error_stack_overflow;
    if (json)
        error_set(err, ERR_INVALID, "the body must be a JSON object, in { }");
    else if (!*is_malformed)
        error_set(err, ERR_INVALID, "JSON may nest at most %d deep", JSON_PARSER_MAX_DEPTH);
    else
        error_set(err, ERR_INVALID, "the body is not valid JSON: %s, at line %d, column %d",
                  problem.text, problem.line, problem.column);
    json_decref(json);
    return NULL;
}

json_t *http_parse_json(const char *text, size_t size, struct error *err)
{
    bool is_malformed;

    return body_parse(text, size, &is_malformed, err);
}

bool request_read_json(struct http_request *request, struct error *err)
{
    size_t size;
    const char *text = http_bytes(request, &size);

    request->json = body_parse(text, size, &request->json_is_malformed, err);
    evbuffer_drain(request->body, size);
    claim_set(&request->body_claim, json_weight(request->json));
    return request->json != NULL;
}

bool http_json_is_malformed(const struct http_request *request)
{
    return request->json_is_malformed;
}
