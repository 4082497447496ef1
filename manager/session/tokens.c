#include "manager/session/tokens.h"

#include <sodium.h>

#include "common/values.h"
#include "manager/session/internal.h"
#include "manager/tenant/session_token.h"

enum { PROOF_DIGITS = 48, MOST_TOKEN_KEYS = 64 };

char *token_issue_expiring(struct session *session, const struct caller *caller, int64_t expires_ms,
                           struct error *err)
{
    if (!session_is_open_to(session, caller, err) || !session_is_live(session, err))
        return NULL;
    session_audit(session, caller->key_id, "token.create", "ok",
                  json_pack("{s:o}", "expires_at", json_time(expires_ms)));
    return session_token_make(session->sessions->tenants, caller, session->id, expires_ms);
}

static char *token_make(const struct sessions *sessions, const char *session_id, const char *key_id)
{
    scoped_free char *subject = xasprintf("e2b/%s/%s", key_id, session_id);

    return xasprintf("%s.%s", key_id,
                     tenants_derive(sessions->tenants, subject, PROOF_DIGITS).text);
}

static json_t *session_tokens(struct session *session)
{
    const char *key_id;
    json_t *unused;

    if (session->tokens)
        return session->tokens;
    session->tokens = json_object();
    json_object_foreach(session->token_keys, key_id, unused) {
        scoped_free char *token = token_make(session->sessions, session->id, key_id);
        json_object_set_new(session->tokens, key_id, json_string(token));
    }
    return session->tokens;
}

const char *token_issue(struct session *session, const struct caller *caller)
{
    if (!json_object_get(session->token_keys, caller->key_id)) {
        if (!session->token_keys)
            session->token_keys = json_object();
        json_set_remember(session->token_keys, caller->key_id, MOST_TOKEN_KEYS);
        json_decref(session->tokens);
        session->tokens = NULL;
        session_save(session, NULL, NULL);
    }
    return json_get_text(session_tokens(session), caller->key_id, "");
}

static bool grant_make(struct sessions *sessions, const char *session_id, const char *key_id,
                       struct token_grant *grant, struct error *err)
{
    copy_text(grant->session_id.text, sizeof grant->session_id.text, session_id);
    return tenants_vouch(sessions->tenants, key_id, &grant->caller, err);
}

bool token_check(struct sessions *sessions, const char *session_id, const char *token,
                 struct token_grant *grant, struct error *err)
{
    scoped_free char *id = xstrndup(session_id, sizeof grant->session_id.text - 1);
    scoped_free char *key_id =
        xstrndup(token, MIN(strcspn(token, "."), sizeof grant->caller.key_id));
    scoped_free char *expected = token_make(sessions, id, key_id);

    if (strlen(expected) != strlen(token) || sodium_memcmp(expected, token, strlen(token)) != 0)
        return error_set(err, ERR_UNAUTHORIZED,
                         "that is not this sandbox's access token; connect to the sandbox for one");
    return grant_make(sessions, id, key_id, grant, err);
}

/* There may be very many asleep, and most of them need a key to wake them. */
static bool could_be_used(const struct session *session)
{
    return session_is_alive(session) &&
           (!session_is_asleep(session) || session->name || session->deadlines.wakes_on_use);
}

bool token_search(struct sessions *sessions, bool (*matches)(const char *token, void *arg),
                  void *arg, struct token_grant *grant, struct error *err)
{
    const char *key_id;
    json_t *token;

    for (struct session *session = sessions->table; session; session = session->hh.next) {
        if (!session->token_keys || !could_be_used(session))
            continue;
        json_object_foreach(session_tokens(session), key_id, token) {
            if (matches(json_string_value(token), arg))
                return grant_make(sessions, session->id, key_id, grant, err);
        }
    }
    return error_set(err, ERR_NOT_FOUND, "no live session has such a token");
}
