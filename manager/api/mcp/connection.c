/* An Mcp-Session-Id is random digits, then a proof that this daemon gave them to this tenant. */
#include <sodium.h>

#include "manager/api/mcp/mcp.h"

enum { HALF_DIGITS = 24, MOST_CLOSED = 1024 };

static char *connection_for(const struct http_request *request, const char *digits)
{
    scoped_free char *subject =
        xasprintf("mcp/%s/%.*s", api_caller(request)->tenant, HALF_DIGITS, digits);

    return xasprintf("%.*s%s", HALF_DIGITS, digits,
                     tenants_derive(api_of(request)->tenants, subject, HALF_DIGITS).text);
}

char *mcp_connection_new(const struct http_request *request)
{
    return connection_for(request, token_random(HALF_DIGITS).text);
}

bool mcp_connection_is_open(const struct http_request *request)
{
    const char *given = mcp_connection(request);
    scoped_free char *expected = connection_for(request, given);

    if (strlen(given) != strlen(expected) || sodium_memcmp(given, expected, strlen(given)) != 0)
        return false;
    if (json_object_get(api_of(request)->mcp_closed, given))
        return false;
    const struct session *session = mcp_connection_session(request);
    return !session || !json_get_flag(session_door_notes(session), "mcp_closed");
}

static bool belongs_to(const struct session *session, void *arg)
{
    return equal(json_get_text(session_door_notes(session), "mcp", NULL), arg);
}

static json_t *id_describe(const struct session *session)
{
    return json_string(session_id(session));
}

struct session *mcp_connection_session(const struct http_request *request)
{
    struct sessions *sessions = api_of(request)->sessions;
    struct session_filter filter = {.live = true,
                                    .ended = true,
                                    .accepts = belongs_to,
                                    .arg = (void *)mcp_connection(request),
                                    .limit = 1};
    struct error none;
    scoped_json *page = sessions_list(sessions, api_caller(request), &filter, id_describe, &none);
    const char *id = json_string_value(json_array_get(json_object_get(page, "sessions"), 0));

    return id ? session_find(sessions, api_caller(request), id, &none) : NULL;
}

static void connection_closed(struct session *session, const struct error *err, void *arg)
{
    http_reply_empty(arg, 204);
}

/* With no session to note it in, only the latest are remembered, and not across a restart. */
static void closed_remember(const struct http_request *request)
{
    json_t *closed = api_of(request)->mcp_closed;

    if (json_object_size(closed) == MOST_CLOSED)
        json_object_del(closed, json_object_iter_key(json_object_iter(closed)));
    json_object_set_new(closed, mcp_connection(request), json_true());
}

void mcp_connection_close(struct http_request *request)
{
    struct session *session = mcp_connection_session(request);

    mcp_calls_cancel_waiting(request);
    if (session) {
        session_note(session, api_caller(request), "mcp_closed", json_true());
        session_end(session, api_caller(request), connection_closed, request);
    } else {
        closed_remember(request);
        connection_closed(NULL, NULL, request);
    }
}
