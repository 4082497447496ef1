/* A token that stands in for a key, on one session and for a time. It is a proof of those three
 * facts, so nothing is stored, and it dies with its key. */
#pragma once

#include "manager/tenant/tenants.h"

#define SESSION_TOKEN_PREFIX "pdt_"

/* `by` must be able to see the session. The caller frees it. */
char *session_token_make(const struct tenants *tenants, const struct caller *by,
                         const char *session_id, int64_t expires_ms);

/* Both point into the token, and the session's id has no NUL after it. */
struct token_claim {
    const char *key_id, *session_id;
};

/* Checks its proof and its time, but not its key. */
bool session_token_read(const struct tenants *tenants, const char *token, struct token_claim *claim,
                        struct error *err);
