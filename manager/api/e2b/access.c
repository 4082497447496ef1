/* Who may reach a sandbox. An access token is "KEY_ID.PROOF", derived from the sandbox's id and the
 * key that asked for it, so it needs no storing and dies with that key. A signed URL holds a hash
 * of a token. */
#include <sodium.h>
#include <strings.h>

#include "common/units.h"
#include "manager/api/e2b/e2b.h"

enum { PROOF_DIGITS = 48, MOST_SIGNING_KEYS = 64 };

static char *token_for(const struct http_request *request, const char *id, const char *key_id)
{
    scoped_free char *subject = xasprintf("e2b/%s/%s", key_id, id);

    return xasprintf("%s.%s", key_id,
                     tenants_derive(api_of(request)->tenants, subject, PROOF_DIGITS).text);
}

static bool secrets_match(const char *expected, const char *given)
{
    return strlen(expected) == strlen(given) && sodium_memcmp(expected, given, strlen(given)) == 0;
}

json_t *e2b_token_issue(struct http_request *request, struct session *session)
{
    const char *key_id = api_caller(request)->key_id;
    json_t *keys = json_object_get(session_door_notes(session), "keys");
    scoped_free char *token = token_for(request, session_id(session), key_id);

    if (!json_object_get(keys, key_id)) { /* a signature names no key, so each is tried */
        keys = keys ? json_copy(keys) : json_object();
        if (json_object_size(keys) == MOST_SIGNING_KEYS)
            json_object_del(keys, json_object_iter_key(json_object_iter(keys)));
        json_object_set_new(keys, key_id, json_true());
        session_note(session, "keys", keys);
    }
    return json_string(token);
}

/* What a token or a signature proves. */
struct grant {
    const struct http_request *request;
    char sandbox[64], key_id[64];
};

static const char *query_or_empty(const struct http_request *request, const char *name)
{
    const char *value = http_query(request, name);

    return value ? value : "";
}

static bool is_signed_with(const struct http_request *request, const char *token)
{
    const char *expiration = query_or_empty(request, "signature_expiration");
    scoped_free char *text =
        xasprintf("%s:%s:%s:%s%s%s", query_or_empty(request, "path"),
                  equal(http_method(request), "GET") ? "read" : "write",
                  query_or_empty(request, "username"), token, *expiration ? ":" : "", expiration);
    unsigned char hash[crypto_hash_sha256_BYTES];
    char expected[64] = "v1_";

    crypto_hash_sha256(hash, (const unsigned char *)text, strlen(text));
    sodium_bin2base64(expected + 3, sizeof expected - 3, hash, sizeof hash,
                      sodium_base64_VARIANT_ORIGINAL_NO_PADDING);
    return secrets_match(expected, query_or_empty(request, "signature"));
}

static bool signature_matches(const struct session *session, void *arg)
{
    struct grant *grant = arg;
    const char *key_id;
    json_t *unused;

    json_object_foreach(json_object_get(session_door_notes(session), "keys"), key_id, unused) {
        scoped_free char *token = token_for(grant->request, session_id(session), key_id);
        if (is_signed_with(grant->request, token)) {
            copy_text(grant->sandbox, sizeof grant->sandbox, session_id(session));
            copy_text(grant->key_id, sizeof grant->key_id, key_id);
            return true;
        }
    }
    return false;
}

static bool grant_from_signature(struct grant *grant, struct error *err)
{
    const char *expiration = query_or_empty(grant->request, "signature_expiration");
    int64_t end_s;

    if (!sessions_search(api_of(grant->request)->sessions, signature_matches, grant))
        return error_set(err, ERR_UNAUTHORIZED,
                         "no running sandbox signed this URL; ask the SDK for a new one");
    return !*expiration || integer_parse(expiration, wall_ms() / 1000, INT64_MAX, &end_s) ||
           error_set(err, ERR_UNAUTHORIZED, "signature is already expired");
}

static bool grant_find(const struct http_request *request, struct grant *grant, struct error *err)
{
    const char *id = http_header(request, "E2b-Sandbox-Id");
    const char *token = http_header(request, "X-Access-Token");

    *grant = (struct grant){.request = request};
    if (!token) /* the only one that the SDKs send with their calls about contexts */
        token = http_header(request, "E2B-Traffic-Access-Token");
    if (!token && equal(http_path(request), "/files") && http_query(request, "signature"))
        return grant_from_signature(grant, err);
    if (!token || !id)
        return error_set(err, ERR_UNAUTHORIZED,
                         "send the sandbox's id in E2b-Sandbox-Id and its token in X-Access-Token; "
                         "creating it or connecting to it gives both");
    copy_text(grant->sandbox, sizeof grant->sandbox, id);
    copy_text(grant->key_id, MIN(sizeof grant->key_id, strcspn(token, ".") + 1), token);

    scoped_free char *expected = token_for(request, grant->sandbox, grant->key_id);
    return secrets_match(expected, token) ||
           error_set(err, ERR_UNAUTHORIZED,
                     "that is not this sandbox's access token; connect to the sandbox for one");
}

bool e2b_admit(struct http_request *request, const struct http_route *route, struct error *err)
{
    struct tenants *tenants = api_of(request)->tenants;
    const char *key = http_header(request, "X-API-Key");
    struct caller caller;
    struct grant grant;
    bool known =
        route->access == ACCESS_TOKEN
            ? grant_find(request, &grant, err) && tenants_vouch(tenants, grant.key_id, &caller, err)
            : tenants_authenticate(tenants, key ? key : api_bearer_key(request), &caller, err);

    return known && api_admit_caller(request, route, &caller, err);
}

struct session *e2b_sandbox(struct http_request *request)
{
    struct session *session = api_session(request, http_parameter(request, "id"));
    struct error err;

    if (!session || session_is_live(session, &err))
        return session;
    http_reply_error(request, &err);
    return NULL;
}

/* A file transfer names its user in the query, and an RPC as "USER:" in basic authorization. */
static bool user_check(const struct http_request *request, struct error *err)
{
    const char *name = query_or_empty(request, "username");
    const char *basic = http_header(request, "Authorization");
    bool names_another = basic && strncasecmp(basic, "Basic ", strlen("Basic ")) == 0 &&
                         !equal(basic + strlen("Basic "), "dXNlcjo=");

    return ((!*name || equal(name, "user")) && !names_another) ||
           error_set(err, ERR_UNSUPPORTED,
                     "a Paddock sandbox has one account, \"user\", and no root; leave `user` out");
}

static bool session_wake(struct http_request *request, struct session *session, struct error *err)
{
    const json_t *notes = session_door_notes(session);
    int64_t timeout_s = MAX(json_get_integer(notes, "timeout_s", 0), DEFAULT_TIMEOUT_S);

    if (!json_get_flag(notes, "auto_resume") || equal(http_path(request), "/health"))
        return error_set(err, ERR_ENDED, "it is paused; connect to it to resume it");
    return session_extend(session, api_caller(request),
                          e2b_ttl_within_lifetime_ms(session, timeout_s), NULL, NULL, err);
}

struct session *e2b_running_sandbox(struct http_request *request)
{
    struct session *session = NULL;
    struct grant grant;
    struct error err;

    if (grant_find(request, &grant, &err) && user_check(request, &err) &&
        !(session =
              session_find(api_of(request)->sessions, api_caller(request), grant.sandbox, &err)))
        err.kind = ERR_ENDED; /* the token shows that there was one */
    if (session && session_is_live(session, &err) &&
        (!session_is_paused(session) || session_wake(request, session, &err)))
        return session;
    http_reply_error(request, &err);
    return NULL;
}

void e2b_health(struct http_request *request)
{
    if (e2b_running_sandbox(request))
        http_reply_empty(request, 204);
}
