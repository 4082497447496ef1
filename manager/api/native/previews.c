#include "manager/session/previews.h"

#include "manager/api/native/native.h"

enum { DEFAULT_TTL_S = 3600 };

/* It waits until the preview is stored. */
struct answer {
    struct http_request *request;
    json_t *body;
};

static void preview_stored(struct session *session, const struct error *err, void *arg)
{
    scoped_free struct answer *answer = arg;
    scoped_json *body = answer->body;

    if (!api_refused(answer->request, err))
        http_reply_json(answer->request, 201, json_incref(body));
}

static bool wish_read(json_t *body, struct preview_request *wanted, struct error *err)
{
    static const char *const names[] = {"port", "public", "ttl_s", NULL};
    int64_t port = 0, ttl_s = DEFAULT_TTL_S;
    bool is_valid = fields_known(body, names, err) && field_required(body, "port", err) &&
                    field_number(body, "port", 1, LAST_PORT, &port, err) &&
                    field_boolean(body, "public", &wanted->is_public, err) &&
                    field_number(body, "ttl_s", 1, LONGEST_PREVIEW_MS / 1000, &ttl_s, err);

    wanted->port = (int)port;
    wanted->ttl_ms = ttl_s * 1000;
    return is_valid;
}

void native_preview_create(struct http_request *request)
{
    struct session *session = native_session(request);
    struct preview_request wanted = {0};
    scoped_arena arena = {0};
    struct preview preview;
    struct error err;

    if (!session)
        return;
    struct answer *answer = xcalloc(1, sizeof *answer);
    if (!wish_read(http_json(request), &wanted, &err) ||
        !preview_make(session, api_caller(request), &wanted, &preview, &arena, preview_stored,
                      answer, &err)) {
        free(answer);
        http_reply_error(request, &err);
        return;
    }
    answer->request = request;
    answer->body = JSON_OBJECT_OF({
        {"url", json_string(preview.url)},
        {"token", json_or_null(json_string(preview.credential))},
        {"port", json_integer(wanted.port)},
        {"public", json_boolean(wanted.is_public)},
        {"expires_at", json_time(preview.expires_ms)},
    });
}

void native_previews_revoke(struct http_request *request)
{
    struct session *session = native_session(request);
    struct error err;

    if (session && !previews_revoke(session, api_caller(request), api_reply_stored, request, &err))
        http_reply_error(request, &err);
}
