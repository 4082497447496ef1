#include "cli/mcp/calls.h"

#include <sys/queue.h>
#include <time.h>

#include "clients/c/interrupt.h"
#include "common/background.h"
#include "common/mcp_progress.h"

enum { POLL_MS = 10, TICK_NS = 50 * 1000 * 1000 };

struct call {
    json_t *request;
    bool flags_errors;
    int64_t seconds; /* as the last progress gave them */
    TAILQ_ENTRY(call) link;
};

struct calls {
    struct relay *relay;
    pthread_t runner, ticker;
    pthread_mutex_t lock; /* for all below */
    pthread_cond_t changed;
    TAILQ_HEAD(, call) all;
    struct call *running; /* the first; or NULL */
    bool is_cancelled, is_closed;
};

void message_print(json_t *message)
{
    flockfile(stdout);
    json_dumpf(message, stdout, JSON_COMPACT);
    putchar('\n');
    fflush(stdout);
    funlockfile(stdout);
    json_decref(message);
}

static void call_remove(struct calls *calls, struct call *call)
{
    TAILQ_REMOVE(&calls->all, call, link);
    json_decref(call->request);
    free(call);
}

/* Called with the lock, which it gives up meanwhile. */
static void call_run_next(struct calls *calls)
{
    struct call *call = TAILQ_FIRST(&calls->all);
    scoped_json *request = json_deep_copy(call->request); /* the relay changes it */

    calls->running = call;
    pthread_mutex_unlock(&calls->lock);
    json_t *reply = relay_call(calls->relay, request);
    pthread_mutex_lock(&calls->lock);

    if (!call->flags_errors)
        json_object_set_new(json_object_get(reply, "result"), "isError", json_false());
    if (calls->is_cancelled) {
        interrupt_take();
        json_decref(reply);
    } else {
        message_print(reply);
    }
    call_remove(calls, call);
    calls->running = NULL;
    calls->is_cancelled = false;
    pthread_cond_broadcast(&calls->changed);
}

static void *calls_run(void *arg)
{
    struct calls *calls = arg;

    pthread_mutex_lock(&calls->lock);
    while (!calls->is_closed) {
        if (!TAILQ_EMPTY(&calls->all))
            call_run_next(calls);
        else
            pthread_cond_wait(&calls->changed, &calls->lock);
    }
    pthread_mutex_unlock(&calls->lock);
    return NULL;
}

static void progress_print(const struct calls *calls)
{
    struct call *call;

    TAILQ_FOREACH(call, &calls->all, link) {
        bool is_running = call == calls->running;
        if (mcp_progress_token(call->request) && !(is_running && calls->is_cancelled))
            message_print(mcp_progress_new(call->request, ++call->seconds,
                                           is_running ? "Running" : "Waiting for an earlier call"));
    }
}

static void *calls_tick(void *arg)
{
    struct calls *calls = arg;
    int64_t due_ms = 0;

    pthread_mutex_lock(&calls->lock);
    while (!calls->is_closed) {
        if (TAILQ_EMPTY(&calls->all)) {
            due_ms = 0;
            pthread_cond_wait(&calls->changed, &calls->lock);
        } else if (monotonic_ms() >= due_ms) {
            if (due_ms)
                progress_print(calls);
            due_ms = monotonic_ms() + MCP_PROGRESS_MS;
        } else {
            /* A timed wait would follow the wall clock. */
            pthread_mutex_unlock(&calls->lock);
            nanosleep(&(struct timespec){.tv_nsec = TICK_NS}, NULL);
            pthread_mutex_lock(&calls->lock);
        }
    }
    pthread_mutex_unlock(&calls->lock);
    return NULL;
}

struct calls *calls_start(struct relay *relay)
{
    struct calls *calls = xcalloc(1, sizeof *calls);

    *calls = (struct calls){
        .relay = relay, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&calls->all);
    calls->runner = background_start(calls_run, calls);
    calls->ticker = background_start(calls_tick, calls);
    return calls;
}

void calls_add(struct calls *calls, json_t *request, bool flags_errors)
{
    struct call *call = xcalloc(1, sizeof *call);

    *call = (struct call){.request = json_deep_copy(request), .flags_errors = flags_errors};
    pthread_mutex_lock(&calls->lock);
    TAILQ_INSERT_TAIL(&calls->all, call, link);
    pthread_cond_broadcast(&calls->changed);
    pthread_mutex_unlock(&calls->lock);
}

/* With the lock. The interrupt would fail the reader's own requests too, so this waits it out. */
static void running_stop(struct calls *calls)
{
    calls->is_cancelled = true;
    interrupt_raise();
    while (calls->is_cancelled)
        pthread_cond_wait(&calls->changed, &calls->lock);
}

static bool call_has_id(const struct call *call, const json_t *id)
{
    return call && json_equal(json_object_get(call->request, "id"), id);
}

void calls_cancel(struct calls *calls, const json_t *id)
{
    pthread_mutex_lock(&calls->lock);
    for (struct call *call = TAILQ_FIRST(&calls->all), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        if (call != calls->running && call_has_id(call, id))
            call_remove(calls, call);
    }
    if (call_has_id(calls->running, id))
        running_stop(calls);
    pthread_mutex_unlock(&calls->lock);
}

static bool calls_are_busy(struct calls *calls)
{
    pthread_mutex_lock(&calls->lock);
    bool busy = !TAILQ_EMPTY(&calls->all);
    pthread_mutex_unlock(&calls->lock);
    return busy;
}

void calls_finish(struct calls *calls, int64_t grace_ms)
{
    int64_t end_ms = monotonic_ms() + grace_ms;

    while (calls_are_busy(calls) && monotonic_ms() < end_ms && interrupt_sleep(POLL_MS))
        continue;
    pthread_mutex_lock(&calls->lock);
    calls->is_closed = true;
    if (calls->running)
        running_stop(calls);
    pthread_cond_broadcast(&calls->changed);
    pthread_mutex_unlock(&calls->lock);
    pthread_join(calls->runner, NULL);
    pthread_join(calls->ticker, NULL);
    for (struct call *call = TAILQ_FIRST(&calls->all), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        call_remove(calls, call);
    }
    free(calls);
}
