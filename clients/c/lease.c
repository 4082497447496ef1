#include "clients/c/lease.h"

#include <errno.h>
#include <sys/stat.h>

#include "clients/c/interrupt.h"
#include "clients/c/url.h"
#include "common/units.h"

const char *lease_id(const struct lease *lease)
{
    return json_get_text(lease->session, "id", "");
}

int64_t lease_limit(const struct lease *lease, const char *name)
{
    return json_get_integer(json_object_get(lease->session, "limits"), name, 0);
}

const char *lease_relative_path(const char *path)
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
        url_add_path(&url, lease_relative_path(path));
    }
    return text_take(&url);
}

char *lease_route(const struct lease *lease, const char *route, const char *path)
{
    return session_route(lease_id(lease), route, path);
}

char *lease_execution_route(const struct lease *lease, const char *execution, const char *route)
{
    scoped_free char *below = xasprintf("%s/%s", execution, route);

    return lease_route(lease, "executions", below);
}

bool lease_begin(struct lease *lease, const json_t *request, struct error *err)
{
    struct idempotency_key key = client_new_idempotency_key();
    struct client_call call = {
        .method = "POST", .path = "/api/v1/sessions", .body = request, .idempotency_key = key.text};

    lease_detach(lease);
    lease->session = client_send(lease->client, &call, err);
    return lease->session != NULL;
}

bool lease_resume(struct lease *lease, const char *id, struct error *err)
{
    scoped_free char *route = session_route(id, NULL, NULL);
    scoped_json *session = client_get(lease->client, route, err);

    if (!session)
        return false;
    if (equal(json_get_text(session, "state", NULL), "ended"))
        return error_set(err, ERR_ENDED, "%s",
                         json_get_text(json_object_get(session, "ended"), "message", "it ended"));
    lease_detach(lease);
    lease->session = json_incref(session);
    return true;
}

void lease_detach(struct lease *lease)
{
    json_decref(lease->session);
    lease->session = NULL;
}

void lease_end(struct lease *lease)
{
    if (!lease->session)
        return;
    struct error ignored;
    bool interrupted = interrupt_take();
    scoped_free char *route = lease_route(lease, NULL, NULL);
    struct client_call call = {.method = "DELETE", .path = route, .impatient = interrupted};

    json_decref(client_send(lease->client, &call, &ignored));
    lease_detach(lease);
    if (interrupted)
        interrupt_raise();
}

json_t *lease_get(struct lease *lease, const char *route, const char *path, struct error *err)
{
    scoped_free char *url = lease_route(lease, route, path);

    return client_get(lease->client, url, err);
}

bool lease_check_room(struct lease *lease, const char *what, int64_t size, struct error *err)
{
    int64_t room = lease_limit(lease, "workspace_bytes"), best_room = INT64_MAX;

    if (size <= room)
        return true;
    scoped_json *listing = client_get(lease->client, "/api/v1/policies", err);
    const char *best = NULL;
    const json_t *policy;
    size_t i;

    json_array_foreach(json_object_get(listing, "policies"), i, policy) {
        int64_t offered = json_get_integer(json_object_get(policy, "limits"), "workspace_bytes", 0);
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
                     size_text(size).text, json_get_text(lease->session, "policy", ""),
                     size_text(room).text, advice);
}

bool lease_upload(struct lease *lease, const char *source, const char *path,
                  http_progress_fn *on_progress, void *arg, struct error *err)
{
    struct stat status;
    scoped_file *file = fopen(source, "rbe");

    if (!file || fstat(fileno(file), &status) != 0)
        return error_set(err, ERR_INVALID, "cannot read %s: %s", source, strerror(errno));

    scoped_free char *route = lease_route(lease, "files", path);
    struct client_call call = {.method = "PUT",
                               .path = route,
                               .upload = file,
                               .upload_size = status.st_size,
                               .on_progress = on_progress,
                               .arg = arg};
    scoped_json *reply = client_send(lease->client, &call, err);
    return reply || error_prefix(err, "cannot upload %s", source);
}
