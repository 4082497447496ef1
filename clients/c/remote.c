#include "clients/c/remote.h"

#include <errno.h>
#include <sys/stat.h>

#include "clients/c/interrupt.h"
#include "clients/c/url.h"
#include "common/units.h"

const char *remote_relative_path(const char *path)
{
    if (equal(path, SANDBOX_HOME))
        return "";
    if (starts_with(path, SANDBOX_HOME "/"))
        return path + strlen(SANDBOX_HOME "/");
    return starts_with(path, "./") || starts_with(path, "~/") ? path + 2 : path;
}

static char *session_route(const char *id, const char *route, const char *path)
{
    struct text url = {0};

    text_add(&url, "/api/v1/sessions/");
    url_add_segment(&url, id);
    if (route)
        text_format(&url, "/%s", route);
    if (path) {
        text_add(&url, "/");
        url_add_path(&url, remote_relative_path(path));
    }
    return text_take(&url);
}

char *remote_route(const struct remote_session *session, const char *route, const char *path)
{
    return session_route(session->facts->id, route, path);
}

char *remote_execution_route(const struct remote_session *session, const char *execution,
                             const char *route)
{
    scoped_free char *below = xasprintf("%s/%s", execution, route);

    return remote_route(session, "executions", below);
}

bool remote_find_keeping(struct client *client, const char *policy, enum keeping *keeping,
                         struct error *err)
{
    scoped_json *listing = client_get(client, "/api/v1/policies", err);
    const char *name = policy ? policy : json_get_text(listing, "default", NULL);
    const json_t *each;
    size_t i;

    *keeping = KEEPING_OFF;
    json_array_foreach(json_object_get(listing, "policies"), i, each) {
        const json_t *keep = json_object_get(each, "keep_ms");
        if (!keep)
            *keeping = KEEPING_TOO_OLD;
        else if (json_is_integer(keep) && equal(json_get_text(each, "name", NULL), name))
            *keeping = KEEPING_ON;
    }
    return listing != NULL;
}

static bool daemon_lacks_network(struct client *client)
{
    struct error ignored;
    scoped_json *listing = client_get(client, "/api/v1/policies", &ignored);
    const json_t *policy = json_array_get(json_object_get(listing, "policies"), 0);

    return policy && !json_object_get(policy, "network");
}

/* An older daemon would speak of an unknown field, which the user never typed. */
static void refusal_explain(struct client *client, const json_t *request, struct error *err)
{
    enum keeping keeping;
    struct error ignored;
    bool needs_saving = json_object_get(request, "name") || json_object_get(request, "checkpoint");

    if (needs_saving && err->kind == ERR_INVALID &&
        remote_find_keeping(client, NULL, &keeping, &ignored) && keeping == KEEPING_TOO_OLD)
        error_set(err, ERR_UNSUPPORTED, "the daemon at %s is too old to save sessions; upgrade it",
                  client->credentials.url);
    else if (json_object_get(request, "network") && err->kind == ERR_INVALID &&
             daemon_lacks_network(client))
        error_set(err, ERR_UNSUPPORTED,
                  "the daemon at %s is too old to give a sandbox any network, so there is none to "
                  "narrow; leave that out",
                  client->credentials.url);
}

bool remote_begin(struct remote_session *session, const json_t *request, struct error *err)
{
    struct idempotency_key key = client_new_idempotency_key();
    long status = 0;
    struct client_call call = {.method = "POST",
                               .path = "/api/v1/sessions",
                               .body = request,
                               .idempotency_key = key.text,
                               .status = &status};

    remote_detach(session);
    scoped_json *document = client_send(session->client, &call, err);
    if (!document) {
        refusal_explain(session->client, request, err);
        return false;
    }
    session->facts = session_facts_read(document);
    session->is_new = status == 201 || !session->facts->name;
    return true;
}

json_t *remote_request(struct client *client, const char *method, const char *id, const char *route,
                       const json_t *body, struct error *err)
{
    scoped_free char *path = session_route(id, route, NULL);

    return client_send(client, &(struct client_call){.method = method, .path = path, .body = body},
                       err);
}

struct session_facts *remote_inspect(struct client *client, const char *id, struct error *err)
{
    scoped_json *document = remote_request(client, "GET", id, NULL, NULL, err);

    return document ? session_facts_read(document) : NULL;
}

bool remote_resume(struct remote_session *session, const char *id, struct error *err)
{
    scoped_session_facts *facts = remote_inspect(session->client, id, err);

    if (!facts)
        return false;
    if (facts->has_ended)
        return error_set(err, ERR_ENDED, "%s", facts->end_message);
    remote_detach(session);
    session->facts = facts;
    facts = NULL;
    return true;
}

void remote_detach(struct remote_session *session)
{
    session_facts_release(&session->facts);
    session->is_new = false;
}

void remote_end(struct remote_session *session)
{
    if (!session->facts)
        return;
    struct error ignored;
    bool interrupted = interrupt_take();
    scoped_free char *route = remote_route(session, NULL, NULL);
    struct client_call call = {.method = "DELETE", .path = route, .impatient = interrupted};

    json_decref(client_send(session->client, &call, &ignored));
    remote_detach(session);
    if (interrupted)
        interrupt_raise();
}

void remote_leave(struct remote_session *session)
{
    if (session->is_new && !session->facts->name)
        remote_end(session);
    remote_detach(session);
}

json_t *remote_get(struct remote_session *session, const char *route, const char *path,
                   struct error *err)
{
    scoped_free char *url = remote_route(session, route, path);

    return client_get(session->client, url, err);
}

bool remote_listing_lacks(const json_t *listing, const char *name)
{
    const json_t *entry;
    size_t i;

    json_array_foreach(json_object_get(listing, "entries"), i, entry) {
        if (equal(json_get_text(entry, "name", NULL), name))
            return false;
    }
    return !json_get_flag(listing, "truncated");
}

bool remote_check_room(struct remote_session *session, const char *what, int64_t size,
                       struct error *err)
{
    int64_t room = session->facts->limits.workspace_bytes, best_room = INT64_MAX;

    if (size <= room)
        return true;
    scoped_json *listing = client_get(session->client, "/api/v1/policies", err);
    const char *best = NULL;
    const json_t *policy;
    size_t i;

    json_array_foreach(json_object_get(listing, "policies"), i, policy) {
        int64_t offered = session_limits_read(policy).workspace_bytes;
        if (offered >= size && offered < best_room) {
            best = json_get_text(policy, "name", NULL);
            best_room = offered;
        }
    }
    scoped_free char *advice =
        best ? xasprintf("run again with --policy %s, which holds %s", best,
                         size_text(best_room).text)
             : xstrdup("ask the operator for a policy with a larger workspace or a dataset mount");
    return error_set(err, ERR_TOO_LARGE, "%s needs %s, but policy %s holds %s of files; %s", what,
                     size_text(size).text, session->facts->policy, size_text(room).text, advice);
}

bool remote_upload(struct remote_session *session, const char *source, const char *path,
                   http_progress_fn *on_progress, void *arg, struct error *err)
{
    struct stat status;
    scoped_file *file = fopen(source, "rbe");

    if (!file || fstat(fileno(file), &status) != 0)
        return error_set(err, ERR_INVALID, "cannot read %s: %s", source, strerror(errno));

    scoped_free char *route = remote_route(session, "files", path);
    struct client_call call = {.method = "PUT",
                               .path = route,
                               .upload = file,
                               .upload_size = status.st_size,
                               .on_progress = on_progress,
                               .arg = arg};
    scoped_json *reply = client_send(session->client, &call, err);
    return reply || error_prefix(err, "cannot upload %s", source);
}
