#include "images/guest/context.h"

#include <errno.h>
#include <signal.h>

#include "images/guest/paths.h"
#include "images/guest/pause.h"
#include "images/guest/requests.h"
#include "images/guest/usage.h"

/* Processes that were just killed hold their pids until they are reaped. */
enum { MOST_CONTEXTS = 32, MOST_SPAWN_ATTEMPTS = 40, SPAWN_RETRY_MS = 50 };

/* A request that is answered when the kernel is ready. */
struct waiter {
    struct context *context;
    struct stream *stream;
    TAILQ_ENTRY(waiter) link;
};

static TAILQ_HEAD(, context) contexts = TAILQ_HEAD_INITIALIZER(contexts);

static json_t *context_describe(const struct context *context)
{
    return json_pack("{s:s,s:s,s:o,s:s?,s:O?}", "id", context->id, "language", context->language,
                     "folder", json_text(context->folder, strlen(context->folder)), "cell",
                     context->cell ? cell_id(context->cell) : NULL, "kernel", context->greeting);
}

static void waiter_closed(struct stream *stream)
{
    struct waiter *waiter = stream->owner;

    TAILQ_REMOVE(&waiter->context->waiters, waiter, link);
    free(waiter);
}

static void waiters_answer(struct context *context, const char *failure)
{
    struct waiter *waiter, *next;

    TAILQ_FOREACH_REMOVING(waiter, next, &context->waiters, link) {
        if (failure)
            stream_fail(waiter->stream, "unavailable", "%s", failure);
        else
            stream_reply(waiter->stream,
                         json_pack("{s:o,s:I,s:I}", "context", context_describe(context),
                                   "memory_bytes", (json_int_t)usage_memory_bytes(), "cpu_us",
                                   (json_int_t)usage_cpu_us()));
    }
}

/* No new kernel is tried until something asks for one, so a broken image does not spin. */
static void start_failed(struct context *context, const char *cause)
{
    scoped_free char *failure = xasprintf("the kernel could not start: %s", cause);

    context->spawn_attempts = 0;
    waiters_answer(context, failure);
    if (context->cell)
        cell_abandon(context->cell, "crashed", failure);
}

static void kernel_output(enum frame_type type, const char *bytes, size_t size, void *arg)
{
    struct context *context = arg;

    if (context->greeting) {
        if (context->cell)
            cell_output(context->cell, type, bytes, size);
        else if (context->has_state)
            backlog_add(&context->backlog, bytes, size);
    } else if (type == FRAME_STDERR) {
        char *text = context->last_errors;
        size_t room = sizeof context->last_errors - 1, added = MIN(size, room);
        size_t length = strlen(text), kept = MIN(length, room - added);
        memmove(text, text + length - kept, kept);
        memcpy(text + kept, bytes + size - added, added);
        text[kept + added] = '\0';
    }
}

static bool kernel_message(enum kernel_message kind, const char *body, size_t size, void *arg)
{
    struct context *context = arg;

    if (context->greeting)
        return context->cell && cell_message(context->cell, kind, body, size);
    if (kind != KERNEL_READY || !(context->greeting = json_loadb(body, size, 0, NULL)))
        return false;
    waiters_answer(context, NULL);
    if (context->cell)
        cell_begin(context->cell);
    return true;
}

static void kernel_forget(struct context *context)
{
    kernel_free(context->kernel);
    json_decref(context->greeting);
    context->kernel = NULL;
    context->greeting = NULL;
    context->has_state = false;
}

static void kernel_exited(const struct child_exit *exit, void *arg)
{
    struct context *context = arg;
    bool starved = exit->signal == SIGKILL && usage_oom_kills() > context->oom_kills;
    bool was_ready = context->greeting != NULL;

    if (was_ready && context->cell)
        cell_kernel_died(context->cell, exit, starved);
    else if (context->has_state)
        context->state_lost = starved ? "out_of_memory" : "crashed";
    kernel_forget(context);
    if (was_ready || (!starved && kernels_give_up_snapshot()))
        alarm_start(context->respawn, 0);
    else
        start_failed(context, starved ? "the memory limit is too low for what it preloads"
                                      : context->last_errors);
}

static void kernel_ensure(void *arg)
{
    static const struct kernel_handler handler = {kernel_output, kernel_message, kernel_exited};
    struct context *context = arg;

    if (context->kernel)
        return;
    if (is_paused()) {
        alarm_start(context->respawn, 0);
        return;
    }
    context->last_errors[0] = '\0';
    context->oom_kills = usage_oom_kills();
    context->kernel = kernel_spawn(context->language, context->folder, &handler, context);
    if (context->kernel)
        context->spawn_attempts = 0;
    else if (++context->spawn_attempts < MOST_SPAWN_ATTEMPTS)
        alarm_start(context->respawn, SPAWN_RETRY_MS);
    else
        start_failed(context, errno == EAGAIN ? "the sandbox is at its limit of processes"
                                              : strerror(errno));
}

static void reply_when_ready(struct context *context, struct stream *stream)
{
    static const struct stream_handler handler = {.closed = waiter_closed};
    struct waiter *waiter = xcalloc(1, sizeof *waiter);

    *waiter = (struct waiter){.context = context, .stream = stream};
    TAILQ_INSERT_TAIL(&context->waiters, waiter, link);
    stream_adopt(stream, &handler, waiter);
    if (context->greeting)
        waiters_answer(context, NULL);
    else
        kernel_ensure(context);
}

void context_assign(struct context *context, struct cell *cell)
{
    context->cell = cell;
    if (context->greeting)
        cell_begin(cell);
    else
        kernel_ensure(context);
}

/* The caller asked for this, so no later reply reports lost variables. */
static void context_clear(struct context *context, const char *why)
{
    if (context->kernel)
        child_kill(context->kernel->child, NULL);
    if (context->cell)
        cell_abandon(context->cell, "cancelled", why);
    kernel_forget(context);
    context->state_lost = NULL;
}

static struct context *context_new(const char *id, const char *language, const char *folder)
{
    struct context *context = xcalloc(1, sizeof *context);

    *context = (struct context){
        .id = xstrdup(id), .language = xstrdup(language), .folder = xstrdup(folder)};
    context->respawn = alarm_new(kernel_ensure, context);
    TAILQ_INIT(&context->waiters);
    TAILQ_INSERT_TAIL(&contexts, context, link);
    return context;
}

static struct context *context_find(const char *id)
{
    struct context *context;

    TAILQ_FOREACH(context, &contexts, link) {
        if (equal(context->id, id))
            break;
    }
    return context;
}

struct context *context_for(struct stream *stream, const json_t *request)
{
    const char *id = json_get_text(request, "context", "default");
    struct context *context = context_find(id);

    /* Each language has a context of its own name, made on first use. */
    if (!context && equal(id, "bash"))
        context = context_new(id, id, WORKSPACE);
    if (!context)
        stream_fail(stream, "not_found", "there is no context \"%.80s\"", id);
    return context;
}

void contexts_start(void)
{
    kernel_ensure(context_new("default", "python", WORKSPACE));
}

bool contexts_busy(void)
{
    const struct context *context;

    TAILQ_FOREACH(context, &contexts, link) {
        if (context->cell)
            return true;
    }
    return false;
}

void contexts_adopt_environment(void)
{
    struct context *context = context_find("default");

    if (kernels_need_session_environment()) {
        context_clear(context, "the kernel was restarted");
        kernel_ensure(context);
    }
}

json_t *contexts_describe(void)
{
    json_t *list = json_array();
    const struct context *context;

    TAILQ_FOREACH(context, &contexts, link)
        json_array_append_new(list, context_describe(context));
    return list;
}

void request_context_list(struct stream *stream, json_t *request)
{
    stream_reply(stream, json_pack("{s:o}", "contexts", contexts_describe()));
}

void request_context_ready(struct stream *stream, json_t *request)
{
    struct context *context = context_for(stream, request);

    if (context)
        reply_when_ready(context, stream);
}

void request_context_create(struct stream *stream, json_t *request)
{
    scoped_json *existing = contexts_describe();
    scoped_free char *folder = path_absolute(json_get_text(request, "folder", WORKSPACE));
    const char *id = json_get_text(request, "context", "default");

    if (context_find(id))
        stream_fail(stream, "conflict", "the context \"%.80s\" exists already", id);
    else if (json_array_size(existing) >= MOST_CONTEXTS)
        stream_fail(stream, "limit_reached", "a sandbox holds at most %d contexts; remove one",
                    MOST_CONTEXTS);
    else if (!path_make_folder(folder))
        stream_fail_errno(stream, "make the folder", folder);
    else
        reply_when_ready(context_new(id, json_get_text(request, "language", "python"), folder),
                         stream);
}

void request_context_restart(struct stream *stream, json_t *request)
{
    struct context *context = context_for(stream, request);

    if (!context)
        return;
    context_clear(context, "the kernel was restarted");
    reply_when_ready(context, stream);
}

void request_context_remove(struct stream *stream, json_t *request)
{
    struct context *context = context_for(stream, request);

    if (!context)
        return;
    context_clear(context, "the context was removed");
    waiters_answer(context, "the context was removed");
    if (!equal(context->id, "default")) { /* that one starts afresh at its next cell */
        TAILQ_REMOVE(&contexts, context, link);
        alarm_free(context->respawn);
        backlog_clear(&context->backlog);
        free(context->id);
        free(context->language);
        free(context->folder);
        free(context);
    }
    stream_reply(stream, NULL);
}

void request_context_interrupt(struct stream *stream, json_t *request)
{
    struct context *context = context_for(stream, request);
    const char *wanted = json_get_text(request, "cell", NULL);

    if (!context)
        return;
    if (context->cell && (!wanted || equal(wanted, cell_id(context->cell))))
        cell_stop(context->cell, json_get_flag(request, "timeout") ? "timeout" : "cancelled");
    stream_reply(stream, NULL);
}
