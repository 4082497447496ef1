#include "manager/sandbox/sandbox.h"

#include "common/log.h"
#include "manager/sandbox/calls.h"

enum {
    HELLO_TIMEOUT_MS = 5000,
    FIRST_RETRY_MS = 100,
    LONGEST_RETRY_MS = 5000,
    MOST_CALLS = 256,
};

enum sandbox_state { STARTING, ATTACHED, DIAGNOSING, DETACHED, CLOSED, REMOVING };

struct sandbox {
    struct engine *engine;
    char *name;
    enum sandbox_state state;
    struct channel *channel;
    struct calls calls;
    struct event *timer; /* the start's or the hello's deadline, or the next retry */
    int64_t retry_ms;
    int engine_calls, readings; /* under way */
    bool checking, has_disk_workspace, needs_loopback, awaits_snapshot;
    struct sandbox_baseline baseline;
    const struct sandbox_handler *handler;
    void (*removed)(void *arg);
    void *arg;
};

static void retry_later(struct sandbox *box)
{
    box->retry_ms = MIN(MAX(box->retry_ms * 2, FIRST_RETRY_MS), LONGEST_RETRY_MS);
    timer_start(box->timer, box->retry_ms);
}

/* The first line of every engine callback. False if the sandbox was closed meanwhile. A removal
 * waits for earlier calls, or it could overtake the launch. */
static bool engine_call_returned(struct sandbox *box)
{
    if (--box->engine_calls == 0 && box->state == REMOVING)
        event_schedule(box->timer);
    return box->state < CLOSED;
}

static void sandbox_end(struct sandbox *box, enum sandbox_fate fate, const struct error *why)
{
    box->handler->ended(box->state == STARTING ? SANDBOX_FAILED_TO_START : fate, why, box->arg);
}

static void sandbox_attached(struct sandbox *box)
{
    evtimer_del(box->timer);
    box->state = ATTACHED;
    box->retry_ms = 0;
    box->handler->attached(box->arg);
}

bool sandbox_unreachable(struct error *err)
{
    error_set(err, ERR_UNAVAILABLE,
              "the daemon cannot reach this session's sandbox now, and keeps trying; its variables "
              "and files are kept, so try again shortly");
    err->retry_after_s = 1;
    return false;
}

static void sandbox_detach(struct sandbox *box)
{
    struct error err;

    channel_disconnect(box->channel);
    retry_later(box);
    if (box->state == DETACHED)
        return;
    box->state = DETACHED;
    log_warn("sandbox.detached", "container", box->name);
    box->handler->detached(box->arg);
    sandbox_unreachable(&err);
    calls_fail(&box->calls, &err);
}

static void stream_discard(struct engine_stream *stream)
{
    if (stream)
        stream->close(stream);
}

static void reconnected(struct engine_stream *stream, const struct error *err, void *arg)
{
    struct sandbox *box = arg;

    if (!engine_call_returned(box)) {
        stream_discard(stream);
    } else if (err) {
        retry_later(box);
    } else {
        channel_connect(box->channel, stream, true);
        timer_start(box->timer, HELLO_TIMEOUT_MS);
    }
}

static enum sandbox_fate fate_explain(const struct engine *engine, struct container_fate fate,
                                      struct error *why)
{
    switch (fate.state) {
    case CONTAINER_KILLED:
        error_set(why, ERR_ENDED, "its container was killed or removed from outside Paddock");
        return SANDBOX_KILLED;
    case CONTAINER_OUT_OF_MEMORY:
        error_set(why, ERR_ENDED, "its whole container ran out of memory");
        return SANDBOX_OUT_OF_MEMORY;
    case CONTAINER_EVICTED:
        error_set(why, ERR_ENDED, "%s", fate.why);
        return SANDBOX_VANISHED;
    case CONTAINER_EXITED:
        if (fate.exit_code == WIRE_EXIT_DISK_FULL) {
            error_set(why, ERR_ENDED,
                      "its workspace kept growing though it was full (limits.workspace)");
            return SANDBOX_VANISHED;
        }
        if (fate.exit_code != 0) {
            error_set(why, ERR_ENDED, "its container stopped with status %d", fate.exit_code);
            return SANDBOX_VANISHED;
        }
        error_set(why, ERR_ENDED,
                  "it reached its idle or lifetime limit while the daemon was away");
        return SANDBOX_EXPIRED;
    default:
        error_set(why, ERR_ENDED,
                  "its container is gone: it was removed, %s or the host restarted, or the daemon "
                  "now has another --engine",
                  engine->name);
        return SANDBOX_VANISHED;
    }
}

static void inspected(struct container_fate fate, const struct error *err, void *arg)
{
    struct sandbox *box = arg;
    struct error why;

    if (!engine_call_returned(box))
        return;
    if (!err && fate.state != CONTAINER_RUNNING) {
        sandbox_end(box, fate_explain(box->engine, fate, &why), &why);
    } else if (err || box->state == DIAGNOSING) {
        sandbox_detach(box);
    } else {
        box->engine_calls++;
        box->engine->ops->connect(box->engine, box->name, reconnected, box);
    }
}

static void inspect(struct sandbox *box)
{
    box->engine_calls++;
    box->engine->ops->inspect(box->engine, box->name, inspected, box);
}

static bool disk_is_limited(const struct sandbox *box, struct error *err)
{
    return !box->has_disk_workspace || box->baseline.measures_disk ||
           error_set(err, ERR_UNAVAILABLE,
                     "its image is too old to limit a workspace on disk; rebuild it with "
                     "`agentctl image build`");
}

static bool loopback_suffices(const struct sandbox *box, struct error *err)
{
    return !box->needs_loopback || !box->baseline.lacks_loopback ||
           error_set(err, ERR_UNAVAILABLE,
                     "its policy's network needs loopback, which its kernel cannot give apart from "
                     "the pod's other interfaces; use Linux 5.14 or later, or a runtime whose pods "
                     "have only loopback");
}

static void kernel_ready(json_t *reply, const struct error *err, void *arg)
{
    struct sandbox *box = arg;
    struct error why;

    if (box->state != STARTING)
        return;
    if (err)
        sandbox_end(box, SANDBOX_FAILED_TO_START, err);
    else if (!reply_read_start(reply, &box->baseline, &why) || !disk_is_limited(box, &why) ||
             !loopback_suffices(box, &why))
        sandbox_end(box, SANDBOX_FAILED_TO_START, &why);
    else
        sandbox_attached(box);
}

static void kernel_await(struct sandbox *box)
{
    static const struct call_handler handler = {.done = kernel_ready};
    const char *snapshot =
        box->awaits_snapshot ? box->handler->choose_snapshot(sandbox_place(box), box->arg) : NULL;

    calls_open(&box->calls, json_pack("{s:s,s:s*}", "op", "context.ready", "snapshot", snapshot),
               &handler, box);
}

static void channel_synchronised(uint32_t guest_version, void *arg)
{
    struct sandbox *box = arg;
    struct error why;

    if (guest_version < WIRE_OLDEST_VERSION || guest_version > WIRE_VERSION) {
        error_set(&why, ERR_ENDED,
                  "its guest speaks channel version %u, and this daemon %d to %d; rebuild the "
                  "image with `agentctl image build`",
                  guest_version, WIRE_OLDEST_VERSION, WIRE_VERSION);
        sandbox_end(box, SANDBOX_MISBEHAVED, &why);
    } else if (box->state == STARTING) {
        kernel_await(box);
    } else {
        sandbox_attached(box);
    }
}

static void channel_received(const struct frame *frame, void *arg)
{
    calls_deliver(&((struct sandbox *)arg)->calls, frame);
}

static void channel_lost(const char *guest_errors, void *arg)
{
    struct sandbox *box = arg;
    struct error why;

    if (box->state == ATTACHED) {
        box->state = DIAGNOSING;
        inspect(box);
    } else if (box->state == DETACHED) {
        retry_later(box);
    } else {
        error_set(&why, ERR_UNAVAILABLE, "its guest exited%s%.*s", *guest_errors ? ": " : "",
                  (int)strlen(guest_errors) - ends_with(guest_errors, "\n"), guest_errors);
        sandbox_end(box, SANDBOX_FAILED_TO_START, &why);
    }
}

static void channel_broke_rules(const char *what, void *arg)
{
    struct sandbox *box = arg;
    struct error why;

    log_warn("sandbox.misbehaved", "container", box->name, "what", what);
    error_set(&why, ERR_ENDED, "its sandbox was destroyed because %s", what);
    sandbox_end(box, SANDBOX_MISBEHAVED, &why);
}

static void removal_answered(const struct error *err, void *arg)
{
    struct sandbox *box = arg;

    box->engine_calls--;
    if (err)
        retry_later(box);
    else
        box->removed(box->arg);
}

/* Waiting for room is no failure, and it is what makes a cluster add a node. */
static void start_overdue(struct sandbox *box)
{
    int64_t timeout_ms = box->engine->ops->capacity(box->engine).start_timeout_ms;
    struct error why;

    if (sandbox_place(box).shortage) {
        timer_start(box->timer, timeout_ms);
        return;
    }
    error_set(&why, ERR_UNAVAILABLE, "it was not ready within %d s", (int)(timeout_ms / 1000));
    sandbox_end(box, SANDBOX_FAILED_TO_START, &why);
}

static void timer_fired(evutil_socket_t fd, short what, void *arg)
{
    struct sandbox *box = arg;

    if (box->state == STARTING) {
        start_overdue(box);
    } else if (box->state == DETACHED) {
        channel_disconnect(box->channel); /* if a hello went unanswered */
        inspect(box);
    } else if (box->state == REMOVING && box->engine_calls == 0) {
        box->engine_calls++;
        box->engine->ops->remove(box->engine, box->name, removal_answered, box);
    }
}

static struct sandbox *sandbox_new(struct event_base *base, struct engine *engine, const char *name,
                                   const struct sandbox_handler *handler, void *arg)
{
    static const struct channel_handler channel_handler = {channel_synchronised, channel_received,
                                                           channel_lost, channel_broke_rules};
    struct sandbox *box = xcalloc(1, sizeof *box);

    *box =
        (struct sandbox){.engine = engine, .name = xstrdup(name), .handler = handler, .arg = arg};
    box->channel = channel_new(base, &channel_handler, box);
    calls_init(&box->calls, box->channel);
    box->timer = evtimer_new(base, timer_fired, box);
    return box;
}

static void launched(struct engine_stream *stream, const struct error *err, void *arg)
{
    struct sandbox *box = arg;

    if (!engine_call_returned(box))
        stream_discard(stream);
    else if (err)
        sandbox_end(box, SANDBOX_FAILED_TO_START, err);
    else
        channel_connect(box->channel, stream, false);
}

struct sandbox *sandbox_create(struct event_base *base, struct engine *engine,
                               const struct sandbox_spec *spec,
                               const struct sandbox_handler *handler, void *arg)
{
    struct sandbox *box = sandbox_new(base, engine, spec->name, handler, arg);
    struct engine_capacity capacity = engine->ops->capacity(engine);
    struct sandbox_plan plan = lockdown_plan(spec, capacity.millicpus);

    box->has_disk_workspace = plan.disk.at != NULL;
    box->needs_loopback = spec->policy->network != NULL;
    box->awaits_snapshot = spec->snapshot && spec->awaits_snapshot;
    timer_start(box->timer, capacity.start_timeout_ms);
    box->engine_calls++;
    engine->ops->launch(engine, &plan, launched, box);
    lockdown_plan_clear(&plan);
    return box;
}

struct sandbox *sandbox_adopt(struct event_base *base, struct engine *engine, const char *name,
                              const struct sandbox_handler *handler, void *arg)
{
    struct sandbox *box = sandbox_new(base, engine, name, handler, arg);

    box->state = DETACHED;
    inspect(box);
    return box;
}

void sandbox_set_handler(struct sandbox *box, const struct sandbox_handler *handler, void *arg)
{
    box->handler = handler;
    box->arg = arg;
}

const char *sandbox_name(const struct sandbox *box)
{
    return box->name;
}

const struct sandbox_baseline *sandbox_baseline(const struct sandbox *box)
{
    return &box->baseline;
}

struct container_place sandbox_place(const struct sandbox *box)
{
    struct engine *engine = box->engine;

    return engine->ops->locate ? engine->ops->locate(engine, box->name)
                               : (struct container_place){0};
}

bool sandbox_is_attached(const struct sandbox *box)
{
    return box->state == ATTACHED;
}

struct call *sandbox_call(struct sandbox *box, json_t *request, const struct call_handler *handler,
                          void *arg, struct error *err)
{
    static const struct call_handler ignored;
    scoped_json *owned = request;

    if (box->state != ATTACHED) {
        sandbox_unreachable(err);
        return NULL;
    }
    /* Requests that want no reply, such as an interrupt, have room of their own. */
    if (!(handler && handler->is_tunnel) &&
        box->calls.count - box->calls.tunnel_count >= (handler ? MOST_CALLS : 2 * MOST_CALLS)) {
        error_set(err, ERR_LIMIT,
                  "a session serves at most %d requests at once; wait for some to finish",
                  MOST_CALLS);
        return NULL;
    }
    struct call *call =
        calls_open(&box->calls, json_incref(owned), handler ? handler : &ignored, arg);
    if (!call)
        error_set(err, ERR_TOO_LARGE,
                  "a request's paths, arguments and environment may total at most %d KiB; put "
                  "larger data in a file",
                  WIRE_MAX_PAYLOAD / 1024);
    return call;
}

static void check_answered(json_t *reply, const struct error *err, void *arg)
{
    struct sandbox *box = arg;

    box->checking = false;
    if (err && box->state == ATTACHED)
        sandbox_detach(box);
}

void sandbox_check(struct sandbox *box, int64_t ms)
{
    static const struct call_handler handler = {.done = check_answered};

    if (box->state != ATTACHED || box->checking)
        return;
    box->checking = true;
    call_set_timeout(calls_open(&box->calls, json_pack("{s:s}", "op", "status"), &handler, box),
                     ms);
}

void sandbox_condemn(struct sandbox *box, const char *what)
{
    if (box->state < CLOSED)
        channel_violated(box->channel, what);
}

/* An engine call that is made for the sandbox's user, and that a removal must wait for. */
struct relay {
    struct sandbox *box;
    engine_done_fn *resized;
    engine_usage_fn *measured;
    void *arg;
};

static struct relay *relay_begin(struct relay fields)
{
    struct relay *relay = xcalloc(1, sizeof *relay);

    *relay = fields;
    relay->box->engine_calls++;
    return relay;
}

static void memory_was_set(const struct error *err, void *arg)
{
    scoped_free struct relay *relay = arg;

    engine_call_returned(relay->box);
    relay->resized(err, relay->arg);
}

void sandbox_set_memory(struct sandbox *box, int64_t bytes, engine_done_fn *done, void *arg)
{
    struct relay *relay = relay_begin((struct relay){.box = box, .resized = done, .arg = arg});

    box->engine->ops->set_memory(box->engine, box->name, bytes, memory_was_set, relay);
}

static void usage_returned(int64_t cpu_us, const struct error *err, void *arg)
{
    scoped_free struct relay *relay = arg;

    engine_call_returned(relay->box);
    relay->box->readings--;
    relay->measured(cpu_us, err, relay->arg);
}

void sandbox_measure(struct sandbox *box, engine_usage_fn *done, void *arg)
{
    struct relay *relay = relay_begin((struct relay){.box = box, .measured = done, .arg = arg});

    box->readings++;
    box->engine->ops->usage(box->engine, box->name, usage_returned, relay);
}

bool sandbox_is_being_measured(const struct sandbox *box)
{
    return box->readings > 0;
}

void sandbox_halt(struct sandbox *box)
{
    struct error ignored;

    if (sandbox_call(box, json_pack("{s:s}", "op", "pause"), NULL, NULL, &ignored))
        channel_flush(box->channel);
}

void sandbox_close(struct sandbox *box, const struct error *why)
{
    struct error removed;

    if (box->state >= CLOSED)
        return;
    error_set(&removed, ERR_ENDED, "the sandbox was removed");
    if (box->state == STARTING && box->engine_calls > 0)
        box->engine->ops->abandon(box->engine, box->name);
    box->state = CLOSED;
    evtimer_del(box->timer);
    channel_disconnect(box->channel);
    calls_fail(&box->calls, why ? why : &removed);
}

void sandbox_remove(struct sandbox *box, void (*removed)(void *arg), void *arg)
{
    sandbox_close(box, NULL);
    box->state = REMOVING;
    box->retry_ms = 0;
    box->removed = removed;
    box->arg = arg;
    timer_start(box->timer, 0); /* after the replies of this turn have gone out */
}

void sandbox_free(struct sandbox *box)
{
    channel_free(box->channel);
    event_free(box->timer);
    free(box->name);
    free(box);
}
