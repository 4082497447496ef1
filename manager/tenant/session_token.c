#include "manager/tenant/session_token.h"

#include <sodium.h>

#include "common/units.h"

/* After the prefix: the session's id, the time in hex, the proof, and the key's id. */
enum { TIME_DIGITS = 12, PROOF_DIGITS = 40 };

static char *token_spell(const struct tenants *tenants, const char *key_id, const char *session_id,
                         int64_t expires_ms)
{
    scoped_free char *claim =
        xasprintf("%.*s%0*llx", SESSION_ID_DIGITS, session_id, TIME_DIGITS, (long long)expires_ms);
    scoped_free char *subject = xasprintf("token/%s/%s", claim, key_id);

    return xasprintf(SESSION_TOKEN_PREFIX "%s%s%s", claim,
                     tenants_derive(tenants, subject, PROOF_DIGITS).text, key_id);
}

char *session_token_make(const struct tenants *tenants, const struct caller *by,
                         const char *session_id, int64_t expires_ms)
{
    return token_spell(tenants, by->key_id, session_id, expires_ms);
}

static bool token_refuse(struct error *err)
{
    return error_set(err, ERR_UNAUTHORIZED,
                     "this daemon did not make that session token; copy all of it, or ask for a "
                     "new one");
}

bool session_token_read(const struct tenants *tenants, const char *token, struct token_claim *claim,
                        struct error *err)
{
    const char *session_id = token + strlen(SESSION_TOKEN_PREFIX);

    if (strlen(session_id) <= SESSION_ID_DIGITS + TIME_DIGITS + PROOF_DIGITS)
        return token_refuse(err);
    const char *key_id = session_id + SESSION_ID_DIGITS + TIME_DIGITS + PROOF_DIGITS;
    scoped_free char *time = xstrndup(session_id + SESSION_ID_DIGITS, TIME_DIGITS);
    int64_t expires_ms = strtoll(time, NULL, 16);
    scoped_free char *expected = token_spell(tenants, key_id, session_id, expires_ms);

    if (strlen(expected) != strlen(token) || sodium_memcmp(expected, token, strlen(token)) != 0)
        return token_refuse(err);
    if (wall_ms() >= expires_ms)
        return error_set(err, ERR_UNAUTHORIZED,
                         "that session token expired at %s; ask for a new one",
                         time_text(expires_ms).text);
    *claim = (struct token_claim){key_id, session_id};
    return true;
}
