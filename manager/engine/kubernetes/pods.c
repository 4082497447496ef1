#include "manager/engine/kubernetes/pods.h"

#include <assert.h>

#include "common/log.h"
#include "common/wire/timer.h"
#include "manager/engine/kubernetes/manifest.h"

enum {
    PAGE_SIZE = 100, /* a page is parsed in one turn of the loop */
    PAGE_TIMEOUT_MS = 20000,
    WATCH_S = 300,
    FIRST_RETRY_MS = 250,
    LONGEST_RETRY_MS = 4000,
    REMEMBERED_MS = 300000,
};

struct pods {
    struct api *api;
    struct pod *by_name;
    TAILQ_HEAD(, pod) deleted; /* the earliest first */
    struct api_call *call;
    struct event *retry;
    int64_t retry_ms;
    char *version;      /* where the watch takes up; NULL calls for a list */
    int64_t list_count; /* how many have begun */
    struct followers renewal;
    struct error problem; /* kind 0 if there is none */
    int64_t problem_since_ms;
};

static void followers_tell(const struct followers *followers)
{
    const struct follower *follower;

    LIST_FOREACH(follower, followers, link)
        event_schedule(follower->event);
}

struct pod *pods_first(const struct pods *pods)
{
    return pods->by_name;
}

struct pod *pod_find(const struct pods *pods, const char *name)
{
    struct pod *pod;

    HASH_FIND_STR(pods->by_name, name, pod);
    return pod;
}

struct pod *pod_expect(struct pods *pods, const char *name)
{
    struct pod *pod = pod_find(pods, name);

    if (pod)
        return pod;
    pod = xcalloc(1, sizeof *pod);
    *pod = (struct pod){.name = xstrdup(name), .known_in_list = INT64_MAX};
    HASH_ADD_KEYPTR(hh, pods->by_name, pod->name, strlen(pod->name), pod);
    return pod;
}

static void pod_free(struct pod *pod)
{
    exec_untie(&pod->stream);
    pod_status_clear(&pod->status);
    free(pod->name);
    free(pod->instance);
    free(pod);
}

/* Takes `status`. The first word on how it ended stands. */
static void pod_advance(struct pod *pod, struct pod_status status)
{
    if (pod->status.stage == POD_ENDED || status.stage < pod->status.stage) {
        pod_status_clear(&status);
        return;
    }
    pod_status_clear(&pod->status);
    pod->status = status;
    if (status.stage == POD_ENDED)
        exec_cut(&pod->stream);
    followers_tell(&pod->followers);
}

static void deleted_forget(struct pods *pods)
{
    struct pod *pod, *next;

    TAILQ_FOREACH_REMOVING(pod, next, &pods->deleted, deletion) {
        if (monotonic_ms() - pod->deleted_ms < REMEMBERED_MS || !LIST_EMPTY(&pod->followers))
            return;
        assert(pods->by_name); /* the analyzer cannot tell that every pod is there */
        TAILQ_REMOVE(&pods->deleted, pod, deletion);
        HASH_DEL(pods->by_name, pod);
        pod_free(pod);
    }
}

static void pod_mark_deleted(struct pods *pods, struct pod *pod)
{
    if (pod->deleted_ms)
        return;
    pod_advance(pod, (struct pod_status){.stage = POD_ENDED, .state = CONTAINER_GONE});
    pod->deleted_ms = monotonic_ms();
    TAILQ_INSERT_TAIL(&pods->deleted, pod, deletion);
}

void pod_bury(struct pods *pods, const char *name)
{
    struct pod *pod = pod_find(pods, name);

    if (pod)
        pod_mark_deleted(pods, pod);
    deleted_forget(pods);
}

static void pod_update(struct pods *pods, const json_t *object, bool is_deleted)
{
    const json_t *metadata = json_object_get(object, "metadata");
    const char *name = json_get_text(json_object_get(metadata, "annotations"), NAME_ANNOTATION,
                                     json_get_text(metadata, "name", NULL));

    if (!name)
        return;
    struct pod *pod = pod_expect(pods, name);
    if (!pod->instance)
        pod->instance =
            xstrdup(json_get_text(json_object_get(metadata, "labels"), INSTANCE_LABEL, ""));
    pod->known_in_list = pods->list_count;
    pod_advance(pod, pod_status_read(object, is_deleted));
    if (is_deleted) {
        pod_bury(pods, name);
    } else if (pod->deleted_ms) { /* a create that was given up may land after its removal */
        TAILQ_REMOVE(&pods->deleted, pod, deletion);
        pod->deleted_ms = 0;
    }
}

void pod_observe(struct pods *pods, const json_t *object)
{
    pod_update(pods, object, false);
}

static void version_set(struct pods *pods, const json_t *object)
{
    free(pods->version);
    pods->version = xstrdup_or_null(
        json_get_text(json_object_get(object, "metadata"), "resourceVersion", NULL));
}

static void problem_note(struct pods *pods, const struct error *err)
{
    if (!pods->problem.kind) {
        pods->problem_since_ms = monotonic_ms();
        log_debug("engine.watch_lost", "problem", err->text);
    }
    error_set(&pods->problem, ERR_UNAVAILABLE, "%s", err->text);
}

static void retry_later(struct pods *pods)
{
    pods->retry_ms = MIN(MAX(pods->retry_ms * 2, FIRST_RETRY_MS), LONGEST_RETRY_MS);
    timer_start(pods->retry, pods->retry_ms);
}

static bool event_received(const json_t *event, void *arg)
{
    struct pods *pods = arg;
    const char *type = json_get_text(event, "type", NULL);
    const json_t *object = json_object_get(event, "object");

    if (!event) {
        pods->problem.kind = 0;
        return true;
    }
    if (equal(type, "ERROR")) { /* such as that the server no longer has our version */
        version_set(pods, NULL);
        return false;
    }
    pods->retry_ms = 0;
    version_set(pods, object);
    if (!equal(type, "BOOKMARK"))
        pod_update(pods, object, equal(type, "DELETED"));
    return true;
}

static void watch_ended(const struct api_reply *reply, void *arg)
{
    struct pods *pods = arg;

    pods->call = NULL;
    if (reply->status == 410 || reply->status == 504) /* our version is too old, or too new */
        version_set(pods, NULL);
    if (reply->err)
        problem_note(pods, reply->err);
    retry_later(pods);
}

/* `query` ends with the name of a parameter, and `value` is escaped for it. */
static void pods_ask(struct pods *pods, struct api_request request, const char *query,
                     const char *value, api_done_fn *done)
{
    scoped_free char *all = pods_path(pods, NULL);
    char *escaped = curl_easy_escape(NULL, value, 0);
    scoped_free char *path =
        xasprintf("%s?labelSelector=" INSTANCE_LABEL "&%s=%s", all, query, escaped);

    curl_free(escaped);
    request.method = "GET";
    request.path = path;
    pods->call = api_send(pods->api, request, done, pods);
}

static void watch_begin(struct pods *pods)
{
    scoped_free char *query =
        xasprintf("watch=true&allowWatchBookmarks=true&timeoutSeconds=%d&resourceVersion", WATCH_S);

    pods_ask(pods,
             (struct api_request){.timeout_ms = INT64_C(1000) * WATCH_S + PAGE_TIMEOUT_MS,
                                  .event = event_received},
             query, pods->version, watch_ended);
}

static void list_finish(struct pods *pods, const json_t *last_page)
{
    for (struct pod *pod = pods->by_name; pod; pod = pod->hh.next) {
        if (pod->known_in_list < pods->list_count)
            pod_mark_deleted(pods, pod);
    }
    version_set(pods, last_page);
    pods->problem.kind = 0;
    if (pods->version)
        watch_begin(pods);
    else
        retry_later(pods);
}

static api_done_fn page_received;

static void page_ask(struct pods *pods, const char *token)
{
    scoped_free char *query = xasprintf("limit=%d&continue", PAGE_SIZE);

    pods_ask(pods, (struct api_request){.timeout_ms = PAGE_TIMEOUT_MS}, query, token,
             page_received);
}

static void page_received(const struct api_reply *reply, void *arg)
{
    struct pods *pods = arg;
    const json_t *items = json_object_get(reply->body, "items");
    const char *token = json_get_text(json_object_get(reply->body, "metadata"), "continue", "");
    struct error err;

    pods->call = NULL;
    if (reply->err || !json_is_array(items)) {
        error_set(&err, ERR_UNAVAILABLE, "%s did not answer as Kubernetes does; check its address",
                  api_credentials(pods->api)->server);
        problem_note(pods, reply->err ? reply->err : &err);
        retry_later(pods);
        followers_tell(&pods->renewal);
        return;
    }
    for (size_t i = 0; i < json_array_size(items); i++)
        pod_observe(pods, json_array_get(items, i));
    if (*token) {
        page_ask(pods, token);
        return;
    }
    list_finish(pods, reply->body);
    followers_tell(&pods->renewal);
}

static void pods_resume(evutil_socket_t fd, short what, void *arg)
{
    struct pods *pods = arg;

    if (pods->version) {
        watch_begin(pods);
    } else {
        pods->list_count++;
        page_ask(pods, "");
    }
}

void pods_renew(struct pods *pods, struct follower *follower)
{
    LIST_INSERT_HEAD(&pods->renewal, follower, link);
    api_cancel(pods->call);
    evtimer_del(pods->retry);
    version_set(pods, NULL);
    pods_resume(-1, 0, pods);
}

const struct error *pods_problem(const struct pods *pods)
{
    return pods->problem.kind ? &pods->problem : NULL;
}

int64_t pods_problem_ms(const struct pods *pods)
{
    return pods->problem.kind ? monotonic_ms() - pods->problem_since_ms : 0;
}

char *pods_path(const struct pods *pods, const char *name)
{
    scoped_free char *pod = pod_name_of(name ? name : "");

    return xasprintf("/api/v1/namespaces/%s/pods%s%s", api_credentials(pods->api)->namespace,
                     name ? "/" : "", pod);
}

struct pods *pods_new(struct event_base *base, struct api *api)
{
    struct pods *pods = xcalloc(1, sizeof *pods);

    *pods = (struct pods){.api = api,
                          .retry = evtimer_new(base, pods_resume, pods),
                          .problem_since_ms = monotonic_ms()};
    error_set(&pods->problem, ERR_UNAVAILABLE, "Kubernetes has not listed its pods yet");
    TAILQ_INIT(&pods->deleted);
    return pods;
}

void pods_free(struct pods *pods)
{
    struct pod *pod = pods->by_name;

    HASH_CLEAR(hh, pods->by_name);
    for (struct pod *next; pod; pod = next) {
        next = pod->hh.next;
        pod_free(pod);
    }
    api_cancel(pods->call);
    event_free(pods->retry);
    free(pods->version);
    free(pods);
}
