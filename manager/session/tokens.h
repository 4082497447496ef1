/* Tokens open only one session, are never stored, and die with the key that asked. An access token,
 * "KEY_ID.PROOF", has no expiry; the two checks below are how its request comes by a caller. */
#pragma once

#include "manager/session/session.h"

struct token_grant {
    struct caller caller;
    struct token session_id;
};

/* One that expires, and is sent as a key is: see tenant/session_token.h. The caller frees it. */
char *token_issue_expiring(struct session *session, const struct caller *caller, int64_t expires_ms,
                           struct error *err);

/* An access token. It lasts until the loop next turns. */
const char *token_issue(struct session *session, const struct caller *caller);

/* The session need not be there any more. */
bool token_check(struct sessions *sessions, const char *session_id, const char *token,
                 struct token_grant *grant, struct error *err);

/* For proof that names no session: tries each live session's tokens, of the last 64 keys that were
 * given one. ERR_NOT_FOUND if none matches. Anyone can cause this, so `matches` must be cheap. */
bool token_search(struct sessions *sessions, bool (*matches)(const char *token, void *arg),
                  void *arg, struct token_grant *grant, struct error *err);
