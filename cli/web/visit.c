/* One request of the page, and its reply. */
#include <event2/buffer.h>

#include "cli/web/web.h"

#define NO_PAGE "sandbox; default-src 'none'"

const char *visit_query(const struct visit *visit, const char *name)
{
    const char *value = evhttp_find_header(&visit->query, name);

    return value ? value : "";
}

int64_t visit_number(const struct visit *visit, const char *name)
{
    return MAX(strtoll(visit_query(visit, name), NULL, 10), 0);
}

struct span visit_body(const struct visit *visit)
{
    struct evbuffer *body = evhttp_request_get_input_buffer(visit->http);
    size_t size = evbuffer_get_length(body);

    return (struct span){size ? (const char *)evbuffer_pullup(body, -1) : "", size};
}

struct thread *visit_thread(const struct visit *visit, struct error *err)
{
    return thread_read(visit_query(visit, "thread"), err);
}

bool visit_reply(struct visit *visit, int status, const char *type, const char *policy,
                 struct span body)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(visit->http);

    evhttp_add_header(headers, "Content-Type", type);
    evhttp_add_header(headers, "Content-Security-Policy", policy ? policy : NO_PAGE);
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Referrer-Policy", "no-referrer");
    evhttp_add_header(headers, "Cache-Control", "no-store");
    evbuffer_add(evhttp_request_get_output_buffer(visit->http), body.bytes, body.size);
    evhttp_send_reply(visit->http, status, NULL, NULL);
    return true;
}

bool visit_reply_json(struct visit *visit, int status, json_t *body)
{
    scoped_free char *text = json_dumps(body, JSON_COMPACT);

    json_decref(body);
    return visit_reply(visit, status, "application/json", NULL, span_of_text(text));
}

bool visit_reply_file(struct visit *visit, struct span contents)
{
    return visit_reply(visit, HTTP_OK, "application/octet-stream", NULL, contents);
}
