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

bool native_session_options(struct http_request *request, struct session_options *options,
                            struct error *err)
{
    const json_t *body = http_json(request);
    int64_t memory_mb = 0;
    bool valid = field_string(body, "policy", &options->policy, err) &&
                 field_number(body, "memory_mb", 1, LARGEST_NUMBER, &memory_mb, err) &&
                 field_json(body, "allowed_imports", JSON_ARRAY,
                            &options->tightening.allowed_imports, err) &&
                 field_json(body, "env", JSON_OBJECT, &options->env, err) &&
                 api_idempotency_key(request, &options->idempotency_key, err);

    options->tightening.memory = memory_mb * MIB;
    return valid;
}

bool native_wants_events(const struct http_request *request)
{
    const char *accepted = http_header(request, "Accept");

    return accepted && strstr(accepted, "text/event-stream");
}

void native_send_event(struct http_request *request, const char *name, json_t *data)
{
    static const struct http_stream events = {
        .content_type = "text/event-stream", .length = -1, .keep_alive = ": waiting\n\n"};
    scoped_free char *head = xasprintf("event: %s\ndata: ", name);

    if (!http_stream_has_begun(request))
        http_stream_begin(request, 200, &events);
    http_stream_write(request, head, strlen(head));
    http_stream_write_json(request, data);
    http_stream_write(request, "\n\n", 2);
    json_decref(data);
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
