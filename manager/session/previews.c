#include "manager/session/previews.h"

#include <sodium.h>

#include "common/units.h"
#include "manager/session/connections.h"
#include "manager/session/internal.h"
#include "manager/session/tokens.h"

enum { PROOF_DIGITS = 40, MOST_PUBLIC_PORTS = 64, NEVER = 0 };

static bool previews_allowed(const struct sessions *sessions, const char *policy,
                             enum previews allowed, bool is_public, struct error *err)
{
    if (allowed < (is_public ? PREVIEWS_PUBLIC : PREVIEWS_PRIVATE))
        return error_set(
            err, ERR_FORBIDDEN,
            "policy %s allows no %spreviews; use one that does, or ask the operator to "
            "add \"network: {previews: %s}\"",
            policy, is_public ? "public " : "", is_public ? "public" : "private");
    return sessions->previews ||
           error_set(err, ERR_UNSUPPORTED,
                     "this daemon has no listener for previews; the operator can start it with "
                     "--preview-listen 127.0.0.1:7411");
}

bool previews_check(const struct sessions *sessions, const struct policy *policy, bool is_public,
                    struct error *err)
{
    return previews_allowed(sessions, policy->name,
                            policy->network ? policy->network->previews : PREVIEWS_NONE, is_public,
                            err);
}

/* A port that leads out of the sandbox would lend a visitor the policy's services. */
static bool session_may_show(const struct session *session, int port, bool is_public,
                             struct error *err)
{
    scoped_reach reach = session_reach(session);

    if (!previews_allowed(session->sessions, session->policy, reach_previews(&reach), is_public,
                          err))
        return false;
    return !(reach_service_at(&reach, port) || (port == PROXY_PORT && reach_has_proxy(&reach))) ||
           error_set(err, ERR_FORBIDDEN, "port %d leads out of the sandbox; choose another", port);
}

static char *credential_make(const struct session *session, const char *key_id, int port,
                             int64_t expires_s)
{
    scoped_free char *subject = xasprintf(
        "preview/%s/%s/%lld/%lld/%d/%lld", key_id, session->id, (long long)session->created_ms,
        (long long)session->previews.revocations, port, (long long)expires_s);

    return xasprintf("%s.%lld.%s", key_id, (long long)expires_s,
                     tenants_derive(session->sessions->tenants, subject, PROOF_DIGITS).text);
}

static void public_ports_prune(json_t *ports)
{
    const char *port;
    json_t *entry;
    void *next;

    json_object_foreach_safe(ports, next, port, entry) {
        int64_t expires_s = json_get_integer(entry, "expires_s", NEVER);
        if (expires_s != NEVER && expires_s * 1000 <= wall_ms())
            json_object_del(ports, port);
    }
}

static bool public_port_add(struct session *session, const char *key_id, int port,
                            int64_t expires_s, struct error *err)
{
    scoped_free char *name = xasprintf("%d", port);

    if (!session->previews.public_ports)
        session->previews.public_ports = json_object();
    json_t *ports = session->previews.public_ports;

    public_ports_prune(ports);
    if (!json_object_get(ports, name) && json_object_size(ports) >= MOST_PUBLIC_PORTS)
        return error_set(err, ERR_LIMIT, "a session may have %d public previews; revoke them first",
                         MOST_PUBLIC_PORTS);
    json_object_set_new(ports, name,
                        json_pack("{s:s,s:I}", "key", key_id, "expires_s", (json_int_t)expires_s));
    return true;
}

static const char *url_make(const struct session *session, int port, const char *credential,
                            struct arena *arena)
{
    struct preview_address address = {.port = port};

    copy_text(address.session, sizeof address.session, session->id);
    scoped_free char *origin =
        preview_origin(preview_server_base(session->sessions->previews), &address);
    return arena_adopt(arena, credential
                                  ? xasprintf("%s/?" CREDENTIAL_NAME "=%s", origin, credential)
                                  : xasprintf("%s/", origin));
}

bool preview_make(struct session *session, const struct caller *caller,
                  const struct preview_request *wanted, struct preview *preview,
                  struct arena *arena, session_done_fn *done, void *arg, struct error *err)
{
    int64_t expires_s = (wall_ms() + wanted->ttl_ms + 999) / 1000;

    if (!session_can_change(session, caller, err) ||
        !session_may_show(session, wanted->port, wanted->is_public, err) ||
        (wanted->is_public &&
         !public_port_add(session, caller->key_id, wanted->port, expires_s, err)))
        return false;
    *preview = (struct preview){.expires_ms = expires_s * 1000};
    if (!wanted->is_public)
        preview->credential =
            arena_adopt(arena, credential_make(session, caller->key_id, wanted->port, expires_s));
    preview->url = url_make(session, wanted->port, preview->credential, arena);
    session_audit(session, caller->key_id, "preview.create", "ok",
                  json_pack("{s:i,s:b,s:I}", "port", wanted->port, "public", wanted->is_public,
                            "ttl_s", (json_int_t)(wanted->ttl_ms / 1000)));
    session_save(session, done, arg);
    return true;
}

bool previews_revoke(struct session *session, const struct caller *caller, session_done_fn *done,
                     void *arg, struct error *err)
{
    if (!session_can_change(session, caller, err))
        return false;
    session->previews.revocations++;
    json_object_clear(session->previews.public_ports);
    session_audit(session, caller->key_id, "preview.revoke", "ok", NULL);
    session_save(session, done, arg);
    return true;
}

char *preview_domain(const struct session *session)
{
    struct error none;

    return session_may_show(session, ANY_PORT, false, &none)
               ? xstrdup(url_authority(preview_server_base(session->sessions->previews)).text)
               : NULL;
}

static bool public_port_find(const struct session *session, int port, struct admission *admission,
                             int64_t *expires_s)
{
    scoped_free char *name = xasprintf("%d", port);
    const json_t *entry = json_object_get(session->previews.public_ports, EVERY_PORT);

    if (!entry)
        entry = json_object_get(session->previews.public_ports, name);
    copy_text(admission->key_id, sizeof admission->key_id, json_get_text(entry, "key", ""));
    admission->is_public = true;
    *expires_s = json_get_integer(entry, "expires_s", NEVER);
    return entry != NULL;
}

static bool credential_check(const struct session *session, int port, const char *credential,
                             struct admission *admission, int64_t *expires_s)
{
    scoped_free char *copy = xstrdup(credential);
    char *rest = copy;
    struct token_grant grant;
    struct error ignored;

    copy_text(admission->key_id, sizeof admission->key_id, strsep(&rest, "."));
    if (token_check(session->sessions, session->id, credential, &grant, &ignored))
        return true;
    if (!rest || !integer_parse(strsep(&rest, "."), 1, INT64_MAX / 1000, expires_s))
        return false;
    scoped_free char *expected = credential_make(session, admission->key_id, port, *expires_s);
    return strlen(expected) == strlen(credential) &&
           sodium_memcmp(expected, credential, strlen(expected)) == 0;
}

/* A stranger is not told whether the session exists. */
static bool visitor_admit(const struct preview_address *address, const char *credential,
                          struct admission *admission, struct error *err, void *arg)
{
    struct sessions *sessions = arg;
    const struct session *session = session_lookup(sessions, address->session);
    struct admission found = {0};
    struct caller maker;
    int64_t expires_s = NEVER;

    if (!session || !session_has_begun(session) ||
        !(credential ? credential_check(session, address->port, credential, &found, &expires_s)
                     : public_port_find(session, address->port, &found, &expires_s)))
        return error_set(err, ERR_UNAUTHORIZED,
                         "this preview is private, or is over; open the whole URL that you were "
                         "given, or ask for a new one");
    found.ttl_ms = expires_s == NEVER ? LONGEST_PREVIEW_MS : expires_s * 1000 - wall_ms();
    if (found.ttl_ms <= 0)
        return error_set(err, ERR_UNAUTHORIZED, "this preview has expired; ask for a new URL");
    if (!tenants_vouch(sessions->tenants, found.key_id, &maker, err))
        return error_prefix(err, "this preview ended with the key that made it");
    if (!session_is_live(session, err) ||
        !session_may_show(session, address->port, found.is_public, err))
        return false;
    *admission = found;
    return true;
}

/* To wake one that is asleep would not bring its server back. */
static bool session_prepare_visit(struct session *session, const char *key_id, struct error *err)
{
    struct caller maker;

    if (!session_is_settled(session))
        return error_set(err, ERR_UNAVAILABLE,
                         "this session is asleep, and a server does not outlast that; start it "
                         "again in the session, and reload this page");
    if (!pace_take(&session->residence->visits))
        return error_set(err, ERR_LIMIT,
                         "a session's previews serve %d requests a second; try again",
                         CONNECTIONS_PER_S);
    session->deadlines.active_ms = monotonic_ms();
    return tenants_vouch(session->sessions->tenants, key_id, &maker, err) &&
           session_resume(session, &maker, NULL, NULL, err);
}

static struct tunnel *visitor_connect(const struct preview_address *address,
                                      const struct admission *admission, tunnel_opened_fn *opened,
                                      void *opened_arg, struct error *err, void *arg)
{
    struct sessions *sessions = arg;
    struct session *session = session_lookup(sessions, address->session);
    struct tunnel *tunnel =
        session_prepare_visit(session, admission->key_id, err)
            ? tunnel_connect(session_sandbox(session), address->port, opened, opened_arg, err)
            : NULL;

    if (!tunnel ||
        tunnel_charge(tunnel, tenants_share(sessions->tenants, session->owner.tenant), err))
        return tunnel;
    duplex_close(tunnel_duplex(tunnel));
    return NULL;
}

/* Anyone can be refused, at any rate, and that must not fill the audit log. */
static void visit_reported(const struct preview_address *address, const struct admission *admission,
                           const struct connection_report *report, void *arg)
{
    struct sessions *sessions = arg;
    struct session *session = session_lookup(sessions, address->session);

    if (!session || !session_has_begun(session))
        return;
    if (!report->problem || pace_take(&sessions->refused_visits))
        connection_account(session, *admission->key_id ? admission->key_id : NULL, report);
    else
        statistics_note_connection(sessions->statistics, session->policy, report);
}

void sessions_serve_previews(struct sessions *sessions, const struct preview_options *options)
{
    static const struct preview_host host = {visitor_admit, visitor_connect, visit_reported};

    sessions->previews = preview_server_new(sessions->base, options, &host, sessions);
}
