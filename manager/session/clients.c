#include "manager/session/clients.h"

#include "manager/session/internal.h"

enum { MOST_DEPARTED = 1024 };

struct session *client_session(struct sessions *sessions, const struct caller *caller,
                               const char *client)
{
    struct session *newest = session_of_client(sessions, caller->tenant, client);

    return newest && session_is_visible(newest, caller) ? newest : NULL;
}

bool client_leave(struct sessions *sessions, const struct caller *caller, const char *client,
                  session_done_fn *done, void *arg)
{
    struct session *session = client_session(sessions, caller, client);

    if (!session) {
        json_set_remember(sessions->departed_clients, client, MOST_DEPARTED);
        return false;
    }
    session->client_left = true;
    if (session_has_ended(session))
        session_save(session, NULL, NULL);
    session_end(session, caller, done, arg);
    return true;
}

bool client_has_left(struct sessions *sessions, const struct caller *caller, const char *client)
{
    const struct session *session = client_session(sessions, caller, client);

    return json_object_get(sessions->departed_clients, client) || (session && session->client_left);
}
