/* Access tokens: "KEY_ID.PROOF", derived from a session's id and the key that asked. One opens only
 * that session, is never stored, and dies with its key. The two checks below are how a request with
 * no key comes by a caller. */
#pragma once

#include "manager/session/session.h"

struct token_grant {
    struct caller caller;
    struct token session_id;
};

/* It lasts until the loop next turns. */
const char *token_issue(struct session *session, const struct caller *caller);

/* The session need not be there any more. */
bool token_check(struct sessions *sessions, const char *session_id, const char *token,
                 struct token_grant *grant, struct error *err);

/* For proof that names no session: tries each live session's tokens, of the last 64 keys that were
 * given one. ERR_NOT_FOUND if none matches. Anyone can cause this, so `matches` must be cheap. */
bool token_search(struct sessions *sessions, bool (*matches)(const char *token, void *arg),
                  void *arg, struct token_grant *grant, struct error *err);
