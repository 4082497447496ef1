#include "manager/session/clients.h"

#include "manager/session/internal.h"

enum { MOST_DEPARTED = 1024 };

struct session *client_session(struct sessions *sessions, const struct caller *caller,
                               const char *client)
{
    struct session *newest = NULL;

    /* The table is in the order of creation. */
    for (struct session *session = sessions->table; session; session = session->hh.next) {
        if (equal(session->client, client) && session_is_visible(session, caller))
            newest = session;
    }
    return newest;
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
