/* Previews: URLs that lead to a server in a session's sandbox.
 *
 * A private one has a credential, "KEY_ID.EXPIRY.PROOF", which is derived and never stored. It
 * opens one port of one session, and nothing in the API. A public one is noted in the session.
 * Either dies with the key that made it, and no copy of the session inherits it. A session's own
 * access token (see tokens.h) opens each of its ports, since E2B's clients have no other. */
#pragma once

#include "manager/network/preview_server.h"
#include "manager/session/session.h"

#define LONGEST_PREVIEW_MS (INT64_C(30) * 24 * 3600 * 1000)

/* Until sessions_stop(). */
void sessions_serve_previews(struct sessions *sessions, const struct preview_options *options);

/* Whether a session of this policy could have one. */
bool previews_check(const struct sessions *sessions, const struct policy *policy, bool is_public,
                    struct error *err);

struct preview_request {
    int port;
    bool is_public;
    int64_t ttl_ms;
};

/* It belongs to the arena. */
struct preview {
    const char *url;
    const char *credential; /* also in `url`; NULL if it is public */
    int64_t expires_ms;
};

/* `done` runs once the preview is stored. */
bool preview_make(struct session *session, const struct caller *caller,
                  const struct preview_request *wanted, struct preview *preview,
                  struct arena *arena, session_done_fn *done, void *arg, struct error *err);

/* Ends every one that has been made of it. It is as the calls at the end of session.h. */
bool previews_revoke(struct session *session, const struct caller *caller, session_done_fn *done,
                     void *arg, struct error *err);

/* For E2B, whose clients make up the host themselves. NULL unless the session may have previews.
 * The caller frees it. */
char *preview_domain(const struct session *session);
