/* What this door's handlers share. */
#include "manager/api/native/native.h"

json_t *native_error(const struct error *err)
{
    return json_pack("{s:{s:s,s:s}}", "error", "code", error_code(err->kind), "message", err->text);
}

struct session *native_session(struct http_request *request)
{
    return api_session(request, http_parameter(request, "id"));
}

bool native_seconds_read(const json_t *body, const char *name, int64_t *ms, struct error *err)
{
    int64_t seconds = 0;
    bool valid = field_number(body, name, 1, LARGEST_NUMBER, &seconds, err);

    if (seconds)
        *ms = seconds * 1000;
    return valid;
}

bool native_page_read(const struct http_request *request, struct page_request *wanted,
                      struct error *err)
{
    const char *order = http_query(request, "order");

    *wanted = (struct page_request){.oldest_first = equal(order, "oldest"),
                                    .cursor = http_query(request, "cursor"),
                                    .limit = DEFAULT_PAGE};
    if (order && !wanted->oldest_first && !equal(order, "newest"))
        return error_set(err, ERR_INVALID, "order must be newest or oldest");
    return query_number(request, "limit", 1, LARGEST_PAGE, &wanted->limit, err);
}

bool native_session_options(struct http_request *request, struct session_options *options,
                            struct error *err)
{
    const json_t *body = http_json(request);
    int64_t memory_mb = 0;
    bool valid = field_string(body, "policy", &options->policy, err) &&
                 field_number(body, "memory_mb", 1, LARGEST_NUMBER, &memory_mb, err) &&
                 field_json(body, "allowed_imports", JSON_ARRAY,
                            &options->tightening.allowed_imports, err) &&
                 field_json(body, "network", JSON_OBJECT, &options->tightening.network, err) &&
                 field_json(body, "env", JSON_OBJECT, &options->env, err) &&
                 field_string(body, "user", &options->user, err) &&
                 api_act_for(request, options->user, err) &&
                 api_idempotency_key(request, &options->idempotency_key, err);

    options->tightening.memory = memory_mb * MIB;
    return valid;
}

bool native_wants_events(const struct http_request *request)
{
    const char *accepted = http_header(request, "Accept");

    return accepted && strstr(accepted, "text/event-stream");
}

void native_begin_events(struct http_request *request, void (*sent)(size_t size, void *arg),
                         void *arg)
{
    if (!http_stream_has_begun(request))
        http_stream_begin(request, 200,
                          &(struct http_stream){.content_type = "text/event-stream",
                                                .length = -1,
                                                .keep_alive = ": waiting\n\n",
                                                .sent = sent,
                                                .arg = arg});
}

void native_send_event(struct http_request *request, const char *name, json_t *data)
{
    scoped_free char *head = xasprintf("event: %s\ndata: ", name);

    native_begin_events(request, NULL, NULL);
    http_stream_write(request, head, strlen(head));
    http_stream_write_json(request, data);
    http_stream_write(request, "\n\n", 2);
    json_decref(data);
}

void native_send_output(struct http_request *request, bool is_stderr, struct span text)
{
    native_send_event(request, is_stderr ? "stderr" : "stdout",
                      json_pack("{s:o}", "text", json_span(text)));
}

void native_end_events(struct http_request *request, const char *name, json_t *data,
                       const struct error *err)
{
    if (err && !http_stream_has_begun(request)) {
        http_reply_error(request, err);
        return;
    }
    native_send_event(request, err ? "error" : name, err ? native_error(err) : data);
    http_stream_end(request, true);
}

bool native_input_read(const json_t *body, struct span *bytes, struct arena *arena,
                       struct error *err)
{
    json_t *base64 = NULL;

    *bytes = span_of_text("");
    if (!field_json(body, "base64", JSON_STRING, &base64, err))
        return false;
    if (base64)
        bytes->bytes = arena_adopt(arena, json_base64_decode(base64, &bytes->size));
    return bytes->bytes ||
           error_set(err, ERR_INVALID, "base64 must be the input's bytes in base64, with padding");
}
