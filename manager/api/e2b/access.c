/* Who may reach a sandbox: whoever has an API key, its access token, or a URL that was signed with
 * that token. */
#include <sodium.h>
#include <strings.h>

#include "common/units.h"
#include "manager/api/e2b/e2b.h"

enum { LONGEST_SIGNED_TEXT = 4096 };

static const char *query_or_empty(const struct http_request *request, const char *name)
{
    const char *value = http_query(request, name);

    return value ? value : "";
}

/* A hash of "PATH:OPERATION:USER:TOKEN[:EXPIRATION]". The URL names no sandbox, so every token has
 * to be tried; what comes before the token is hashed only once. */
struct signature {
    unsigned char hash[crypto_hash_sha256_BYTES];
    crypto_hash_sha256_state before_token;
    char after_token[24];
};

static void hash_add(crypto_hash_sha256_state *state, const char *text)
{
    crypto_hash_sha256_update(state, (const unsigned char *)text, strlen(text));
}

static bool is_signed_with(const char *token, void *arg)
{
    const struct signature *signature = arg;
    crypto_hash_sha256_state state = signature->before_token;
    unsigned char hash[sizeof signature->hash];

    hash_add(&state, token);
    hash_add(&state, signature->after_token);
    crypto_hash_sha256_final(&state, hash);
    return sodium_memcmp(hash, signature->hash, sizeof hash) == 0;
}

/* Refuses all that it can without trying any token. */
static bool signature_read(const struct http_request *request, struct signature *signature,
                           struct error *err)
{
    const char *given = http_query(request, "signature");
    const char *expiration = query_or_empty(request, "signature_expiration");
    scoped_free char *text = xasprintf("%s:%s:%s:", query_or_empty(request, "path"),
                                       equal(http_method(request), "GET") ? "read" : "write",
                                       query_or_empty(request, "username"));
    size_t size = 0;
    int64_t end_s;

    if (strlen(text) > LONGEST_SIGNED_TEXT)
        return error_set(err, ERR_UNAUTHORIZED, "no sandbox has so long a path; shorten it");
    if (*expiration && !integer_parse(expiration, wall_ms() / 1000, INT64_MAX, &end_s))
        return error_set(err, ERR_UNAUTHORIZED, "signature is already expired");
    if (!starts_with(given, "v1_") ||
        sodium_base642bin(signature->hash, sizeof signature->hash, given + 3, strlen(given + 3),
                          NULL, &size, NULL, sodium_base64_VARIANT_ORIGINAL_NO_PADDING) != 0 ||
        size != sizeof signature->hash)
        return error_set(err, ERR_UNAUTHORIZED,
                         "this URL's signature is damaged; ask the SDK for a new one");
    crypto_hash_sha256_init(&signature->before_token);
    hash_add(&signature->before_token, text);
    snprintf(signature->after_token, sizeof signature->after_token, "%s%s", *expiration ? ":" : "",
             expiration);
    return true;
}

static bool grant_from_signature(const struct http_request *request, struct token_grant *grant,
                                 struct error *err)
{
    struct signature signature;

    if (!signature_read(request, &signature, err))
        return false;
    if (token_search(api_of(request)->sessions, is_signed_with, &signature, grant, err))
        return true;
    if (err->kind == ERR_NOT_FOUND)
        error_set(err, ERR_UNAUTHORIZED,
                  "no running sandbox signed this URL; ask the SDK for a new one");
    return false;
}

static bool grant_find(const struct http_request *request, struct token_grant *grant,
                       struct error *err)
{
    const char *id = http_header(request, "E2b-Sandbox-Id");
    const char *token = http_header(request, "X-Access-Token");

    if (!token) /* the only one that the SDKs send with their calls about contexts */
        token = http_header(request, "E2B-Traffic-Access-Token");
    if (!token && equal(http_path(request), "/files") && http_query(request, "signature"))
        return grant_from_signature(request, grant, err);
    if (!token || !id)
        return error_set(err, ERR_UNAUTHORIZED,
                         "send the sandbox's id in E2b-Sandbox-Id and its token in X-Access-Token; "
                         "creating it or connecting to it gives both");
    return token_check(api_of(request)->sessions, id, token, grant, err);
}

bool e2b_admit(struct http_request *request, const struct http_route *route, struct error *err)
{
    const char *key = http_header(request, "X-API-Key");
    struct token_grant grant = {0};
    bool known =
        route->access == ACCESS_TOKEN
            ? grant_find(request, &grant, err)
            : tenants_authenticate(api_of(request)->tenants, key ? key : api_bearer_key(request),
                                   &grant.caller, err);

    return known && api_admit_grant(request, route, &grant, err);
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
static bool sandbox_user_check(const struct http_request *request, struct error *err)
{
    const char *name = query_or_empty(request, "username");
    const char *basic = http_header(request, "Authorization");
    bool names_another = basic && strncasecmp(basic, "Basic ", strlen("Basic ")) == 0 &&
                         !equal(basic + strlen("Basic "), "dXNlcjo=");

    return ((!*name || equal(name, "user")) && !names_another) ||
           error_set(err, ERR_UNSUPPORTED,
                     "a Paddock sandbox has one account, \"user\", and no root; leave `user` out");
}

static struct session *granted_session(const struct http_request *request, struct error *err)
{
    struct session *session = session_find(api_of(request)->sessions, api_caller(request),
                                           api_granted_session_id(request), err);

    if (!session)
        err->kind = ERR_ENDED; /* the token shows that there was one */
    return session && session_is_live(session, err) ? session : NULL;
}

bool e2b_is_paused(const struct session *session)
{
    return session_is_paused(session) || session_is_asleep(session);
}

/* A named session was never paused by its SDK, so that would not know to connect to it. */
static bool is_ready_for_use(const struct session *session)
{
    if (!e2b_is_paused(session))
        return true;
    struct session_info info = session_info(session);
    return info.wakes_on_use || (info.name && info.state == SESSION_ASLEEP);
}

/* To the SDKs, a paused sandbox is one that is not there. */
static bool paused_refuse(struct error *err)
{
    return error_set(err, ERR_ENDED, "it is paused; connect to it to resume it");
}

struct session *e2b_running_sandbox(struct http_request *request)
{
    struct error err;
    struct session *session =
        sandbox_user_check(request, &err) ? granted_session(request, &err) : NULL;

    if (session && (is_ready_for_use(session) || paused_refuse(&err)))
        return session;
    http_reply_error(request, &err);
    return NULL;
}

void e2b_health(struct http_request *request)
{
    const struct session *session = e2b_running_sandbox(request);
    struct error err;

    if (session)
        api_reply_no_content(!e2b_is_paused(session) || paused_refuse(&err) ? NULL : &err, request);
}
