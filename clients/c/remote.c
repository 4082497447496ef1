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

bool remote_begin(struct remote_session *session, const json_t *request, struct error *err)
{
    struct idempotency_key key = client_new_idempotency_key();
    struct client_call call = {
        .method = "POST", .path = "/api/v1/sessions", .body = request, .idempotency_key = key.text};

    remote_detach(session);
    scoped_json *document = client_send(session->client, &call, err);
    if (document)
        session->facts = session_facts_read(document);
    return document != NULL;
}

struct session_facts *remote_inspect(struct client *client, const char *id, struct error *err)
{
    scoped_free char *route = session_route(id, NULL, NULL);
    scoped_json *document = client_get(client, route, err);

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

json_t *remote_get(struct remote_session *session, const char *route, const char *path,
                   struct error *err)
{
    scoped_free char *url = remote_route(session, route, path);

    return client_get(session->client, url, err);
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
