/* A session may be opened for a client that knows itself by an id of its own, and never learns the
 * session's. When that session has ended, the client may be given another. */
#pragma once

#include "manager/session/session.h"

/* Its newest, live or ended; or NULL. */
struct session *client_session(struct sessions *sessions, const struct caller *caller,
                               const char *client);

/* Ends its session. False if it has none, and then `done` does not run. */
bool client_leave(struct sessions *sessions, const struct caller *caller, const char *client,
                  session_done_fn *done, void *arg);

/* Of those that never had a session, only the latest are remembered, and not across a restart. */
bool client_has_left(struct sessions *sessions, const struct caller *caller, const char *client);
