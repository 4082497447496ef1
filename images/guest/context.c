#include "images/guest/context.h"

#include <errno.h>
#include <signal.h>

#include "images/guest/disk.h"
#include "images/guest/network_guard.h"
#include "images/guest/pause.h"
#include "images/guest/terms.h"
#include "images/guest/usage.h"

/* Processes that were just killed hold their pids until they are reaped. */
enum { MOST_SPAWN_ATTEMPTS = 40, SPAWN_RETRY_MS = 50 };

/* A request that is answered when the kernel is ready. */
struct waiter {
    struct context *context;
    struct stream *stream;
    TAILQ_ENTRY(waiter) link;
};

json_t *context_describe(const struct context *context)
{
    return json_pack("{s:s,s:s,s:o,s:s?,s:O?}", "id", context->id, "language",
                     context->language->name, "folder",
                     json_text(context->folder, strlen(context->folder)), "cell",
                     context->cell ? cell_id(context->cell) : NULL, "kernel", context->greeting);
}

static void waiter_closed(struct stream *stream)
{
    struct waiter *waiter = stream->owner;

    TAILQ_REMOVE(&waiter->context->waiters, waiter, link);
    free(waiter);
}

static void waiters_answer(struct context *context)
{
    struct waiter *waiter, *next;

    TAILQ_FOREACH_REMOVING(waiter, next, &context->waiters, link) {
        stream_reply(waiter->stream,
                     json_pack("{s:o,s:o,s:b,s:o*,s:I,s:I}", "context", context_describe(context),
                               "languages", languages_describe(), "measures_disk",
                               disk_is_workspace(), "lacks_loopback",
                               network_guard_lacks_loopback() ? json_true() : NULL, "memory_bytes",
                               (json_int_t)usage_memory_bytes(), "cpu_us",
                               (json_int_t)usage_cpu_us()));
    }
}

void context_fail_waiters(struct context *context, const char *why)
{
    struct waiter *waiter, *next;

    TAILQ_FOREACH_REMOVING(waiter, next, &context->waiters, link)
        stream_fail(waiter->stream, "unavailable", "%s", why);
}

/* No new kernel is tried until something asks for one, so a broken image does not spin. */
static void start_failed(struct context *context, const char *cause)
{
    scoped_free char *failure = xasprintf("the kernel could not start: %s", cause);

    context->spawn_attempts = 0;
    context->awaits_variables = false;
    context_fail_waiters(context, failure);
    if (context->cell)
        cell_abandon(context->cell, "crashed", failure);
}

static void last_errors_add(struct context *context, const char *bytes, size_t size)
{
    char *text = context->last_errors;
    size_t room = sizeof context->last_errors - 1, added = MIN(size, room);
    size_t length = strlen(text), kept = MIN(length, room - added);

    memmove(text, text + length - kept, kept);
    memcpy(text + kept, bytes + size - added, added);
    text[kept + added] = '\0';
}

static bool cell_is_running(const struct context *context)
{
    return context->cell && cell_has_begun(context->cell);
}

static void kernel_output(enum frame_type type, const char *bytes, size_t size, void *arg)
{
    struct context *context = arg;

    if (cell_is_running(context))
        cell_output(context->cell, type, bytes, size);
    else if (context->has_state)
        backlog_add(&context->backlog, bytes, size);
    else if (!context->greeting && type == FRAME_STDERR)
        last_errors_add(context, bytes, size);
}

/* A new {address, env}, for any message that has the kernel act. */
static json_t *order_new(const struct context *context)
{
    return json_pack("{s:s,s:o}", "address", context->address, "env", lease_environment());
}

static void order_send(const struct context *context, enum kernel_message kind)
{
    scoped_json *order = order_new(context);

    kernel_send(context->kernel, kind, order);
}

static bool kernel_is_ready(const struct context *context)
{
    return context->greeting && !context->kernel->is_taking_over;
}

static void variables_send_if_owed(struct context *context)
{
    if (!context->owes_variables || !context->has_state || !kernel_is_ready(context))
        return;
    /* At the memory limit, the save must fail, and not the kernel. */
    process_set_kill_order(context->kernel->child->pid, KILL_LATER);
    if (standby_save(context->standby)) {
        context->owes_variables = false;
    } else if (!cell_is_running(context)) {
        order_send(context, KERNEL_SAVE);
        context->owes_variables = false;
    }
}

static void variables_take_if_ready(struct context *context)
{
    if (!context->awaits_variables || !kernel_is_ready(context))
        return;
    context->awaits_variables = false;
    context->has_state = true;
    order_send(context, KERNEL_LOAD);
}

static void cell_begin_if_ready(struct context *context)
{
    if (!context->cell || cell_is_running(context) || !kernel_is_ready(context))
        return;
    json_t *message = order_new(context);

    context->had_state = context->has_state;
    context->has_state = true;
    context->execution_count++;
    json_object_set_new(message, "execution_count", json_integer(context->execution_count));
    json_object_set_new(message, "standby",
                        json_boolean(context->had_state && standby_begin_cell(context->standby)));
    cell_begin(context->cell, context->kernel, &context->backlog, message);
}

static bool greeting_received(struct context *context, const char *body, size_t size)
{
    context->greeting = json_loadb(body, size, 0, NULL);
    if (!context->greeting)
        return false;
    waiters_answer(context);
    variables_take_if_ready(context);
    cell_begin_if_ready(context);
    return true;
}

static bool kernel_message(enum kernel_message kind, const char *body, size_t size, void *arg)
{
    struct context *context = arg;

    if (!context->greeting)
        return kind == KERNEL_READY && greeting_received(context, body, size);
    if (kind == KERNEL_STANDBY)
        standby_named(context->standby, body, size);
    else if (!cell_is_running(context) || !cell_message(context->cell, kind, body, size))
        return false;
    else if (!context->cell)
        standby_renew(context->standby);
    variables_send_if_owed(context);
    return true;
}

static void kernel_forget(struct context *context)
{
    standby_free(context->standby);
    kernel_free(context->kernel);
    json_decref(context->greeting);
    context->standby = NULL;
    context->kernel = NULL;
    context->greeting = NULL;
    context->has_state = false;
    context->generation++;
}

static bool has_starved(const struct context *context, const struct child_exit *exit)
{
    return exit->signal == SIGKILL && usage_oom_kills() > context->kernel->oom_kills;
}

static void kernel_rolled_back(const struct child_exit *exit, void *arg)
{
    struct context *context = arg;

    if (cell_is_running(context)) {
        context->is_rolled_back = true;
        cell_kernel_died(context->cell, exit, has_starved(context, exit));
    }
    context->kernel->oom_kills = usage_oom_kills();
    standby_renew(context->standby);
    variables_send_if_owed(context);
    cell_begin_if_ready(context);
}

static void kernel_exited(const struct child_exit *exit, void *arg)
{
    struct context *context = arg;
    bool starved = has_starved(context, exit), was_ready = context->greeting != NULL;

    if (cell_is_running(context)) {
        /* A new kernel is as good as a standby of one that had run nothing. */
        context->is_rolled_back = !context->had_state && standby_is_wanted(context->language);
        cell_kernel_died(context->cell, exit, starved);
    } else if (context->has_state) {
        context->state_lost = starved ? "out_of_memory" : "crashed";
    }
    if (context->has_state)
        context->execution_count = 0;
    kernel_forget(context);
    if (was_ready || (!starved && language_give_up_snapshot(context->language)))
        alarm_start(context->respawn, 0);
    else
        start_failed(context, starved ? "the memory limit is too low for what it preloads"
                                      : context->last_errors);
}

void context_ensure_kernel(struct context *context)
{
    static const struct kernel_handler handler = {kernel_output, kernel_message, kernel_exited,
                                                  kernel_rolled_back};

    if (context->kernel)
        return;
    if (is_paused()) {
        alarm_start(context->respawn, 0);
        return;
    }
    context->last_errors[0] = '\0';
    context->kernel = kernel_spawn(context->language, context->folder, &handler, context);
    context->spawn_attempts++;
    if (context->kernel) {
        context->spawn_attempts = 0;
        context->standby = standby_new(context->kernel, context->language);
    } else if (context->spawn_attempts < MOST_SPAWN_ATTEMPTS) {
        alarm_start(context->respawn, SPAWN_RETRY_MS);
    } else {
        start_failed(context, errno == EAGAIN ? "the sandbox is at its limit of processes"
                                              : strerror(errno));
    }
}

static void respawn_rang(void *arg)
{
    context_ensure_kernel(arg);
}

void context_reply_when_ready(struct context *context, struct stream *stream)
{
    static const struct stream_handler handler = {.closed = waiter_closed};
    struct waiter *waiter = xcalloc(1, sizeof *waiter);

    *waiter = (struct waiter){.context = context, .stream = stream};
    TAILQ_INSERT_TAIL(&context->waiters, waiter, link);
    stream_adopt(stream, &handler, waiter);
    if (context->greeting)
        waiters_answer(context);
    else
        context_ensure_kernel(context);
}

/* The daemon explains whatever went wrong, in the language's own words. */
static void cell_ending(json_t *outcome, void *arg)
{
    struct context *context = arg;
    bool is_plain = equal(json_get_text(outcome, "status", NULL), "ok") &&
                    !json_get_flag(outcome, "child_starved") && !context->state_lost;

    json_object_set_new(outcome, "state_lost", json_pack("s?", context->state_lost));
    if (!is_plain)
        json_object_set(outcome, "wording", context->language->wording);
    if (context->is_rolled_back)
        json_object_set_new(outcome, "rolled_back", json_true());
    context->is_rolled_back = false;
    context->cell = NULL;
    context->state_lost = NULL;
}

void context_run(struct context *context, struct stream *stream, json_t *request)
{
    context->cell = cell_new(stream, request, cell_ending, context);
    context_ensure_kernel(context);
    cell_begin_if_ready(context);
}

void context_offer_variables(struct context *context, bool is_wanted)
{
    context->is_being_saved = true;
    context->owes_variables = is_wanted;
    variables_send_if_owed(context);
}

void context_end_save(struct context *context)
{
    if (context->is_being_saved && context->kernel)
        process_set_kill_order(context->kernel->child->pid, KILL_FIRST);
    context->is_being_saved = false;
    context->owes_variables = false;
}

void context_take_variables(struct context *context)
{
    context->awaits_variables = true;
    context_ensure_kernel(context);
    variables_take_if_ready(context);
}

void context_end_load(struct context *context, bool is_loaded)
{
    if (is_loaded && context->kernel) {
        kernel_drain_outputs(context->kernel);
        standby_renew(context->standby);
    } else {
        context_clear(context, "the kernel was restarted");
        context_ensure_kernel(context);
    }
    backlog_clear(&context->backlog); /* what imports printed, the session has seen before */
}

void context_clear(struct context *context, const char *why)
{
    if (context->kernel)
        child_kill(context->kernel->child, NULL);
    if (context->cell)
        cell_abandon(context->cell, "cancelled", why);
    kernel_forget(context);
    context->state_lost = NULL;
    context->awaits_variables = false;
    context->execution_count = 0;
}

struct context *context_new(const char *id, const struct language *language, const char *folder)
{
    static int64_t made;
    struct context *context = xcalloc(1, sizeof *context);

    *context = (struct context){.id = xstrdup(id), .language = language, .folder = xstrdup(folder)};
    made++;
    context->address = xasprintf("paddock-state-%lld", (long long)made);
    context->generation = made << 32; /* so that a later context of the same id has others */
    context->respawn = alarm_new(respawn_rang, context);
    TAILQ_INIT(&context->waiters);
    return context;
}

void context_free(struct context *context)
{
    alarm_free(context->respawn);
    backlog_clear(&context->backlog);
    free(context->id);
    free(context->folder);
    free(context->address);
    free(context);
}
