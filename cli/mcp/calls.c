#include "cli/mcp/calls.h"

#include "clients/c/interrupt.h"
#include "common/background.h"

enum { POLL_MS = 10 };

struct calls {
    struct relay *relay;
    pthread_t thread;
    pthread_mutex_t lock; /* for all below */
    pthread_cond_t changed;
    json_t *waiting, *running_id;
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

/* Called with the lock, which it gives up meanwhile. */
static void call_run_next(struct calls *calls)
{
    scoped_json *request = json_incref(json_array_get(calls->waiting, 0));

    json_array_remove(calls->waiting, 0);
    calls->running_id = json_deep_copy(json_object_get(request, "id"));
    pthread_mutex_unlock(&calls->lock);
    json_t *reply = relay_call(calls->relay, request);
    pthread_mutex_lock(&calls->lock);

    if (calls->is_cancelled) {
        interrupt_take();
        json_decref(reply);
    } else {
        message_print(reply);
    }
    json_decref(calls->running_id);
    calls->running_id = NULL;
    calls->is_cancelled = false;
    pthread_cond_broadcast(&calls->changed);
}

static void *calls_run(void *arg)
{
    struct calls *calls = arg;

    pthread_mutex_lock(&calls->lock);
    while (!calls->is_closed) {
        if (json_array_size(calls->waiting) > 0)
            call_run_next(calls);
        else
            pthread_cond_wait(&calls->changed, &calls->lock);
    }
    pthread_mutex_unlock(&calls->lock);
    return NULL;
}

struct calls *calls_start(struct relay *relay)
{
    struct calls *calls = xcalloc(1, sizeof *calls);

    *calls = (struct calls){.relay = relay,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER,
                            .waiting = json_array()};
    calls->thread = background_start(calls_run, calls);
    return calls;
}

void calls_add(struct calls *calls, json_t *request)
{
    pthread_mutex_lock(&calls->lock);
    json_array_append_new(calls->waiting, json_deep_copy(request));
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

void calls_cancel(struct calls *calls, const json_t *id)
{
    pthread_mutex_lock(&calls->lock);
    for (size_t i = json_array_size(calls->waiting); i-- > 0;) {
        if (json_equal(json_object_get(json_array_get(calls->waiting, i), "id"), id))
            json_array_remove(calls->waiting, i);
    }
    if (json_equal(calls->running_id, id))
        running_stop(calls);
    pthread_mutex_unlock(&calls->lock);
}

static bool calls_are_busy(struct calls *calls)
{
    pthread_mutex_lock(&calls->lock);
    bool busy = calls->running_id || json_array_size(calls->waiting) > 0;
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
    if (calls->running_id)
        running_stop(calls);
    pthread_cond_broadcast(&calls->changed);
    pthread_mutex_unlock(&calls->lock);
    pthread_join(calls->thread, NULL);
    json_decref(calls->waiting);
    free(calls);
}
