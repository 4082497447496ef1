#include "manager/session/shell.h"

#include "common/units.h"
#include "manager/session/excerpt.h"
#include "manager/session/internal.h"

struct shell_watch {
    struct session *session; /* lasts as long as the operation */
    struct caller caller;
    struct operation *operation;
    const struct shell_handler *handler;
    void *arg;

    bool is_starter, is_foreground, has_begun, missed_output;
    struct evbuffer *input; /* until the command has begun; or NULL */
    bool closes_input;

    struct excerpt excerpts[2];     /* if the handler takes no output */
    struct evbuffer *unfinished[2]; /* otherwise: the start of a character */
    size_t owed;                    /* output that has not earned the sandbox new credit */
    struct claim claim;
};

void shell_watch_cancel(struct shell_watch *watch)
{
    if (watch->operation)
        operation_cancel(watch->operation);
    if (watch->input)
        evbuffer_free(watch->input);
    for (int i = 0; i < 2; i++) {
        excerpt_clear(&watch->excerpts[i]);
        evbuffer_free(watch->unfinished[i]);
    }
    claim_set(&watch->claim, 0);
    free(watch);
}

static void watch_fail(struct shell_watch *watch, const struct error *err)
{
    const struct shell_handler *handler = watch->handler;
    void *arg = watch->arg;

    shell_watch_cancel(watch);
    handler->done(NULL, err, arg);
}

/* Nobody awaits this: a command need not read its input. */
static bool input_send(const struct shell_watch *watch, int64_t pid, struct error *err)
{
    struct command_selector which = {
        .session = watch->session, .caller = &watch->caller, .pid = pid};
    struct operation *feed =
        command_input(&which, watch->closes_input, (struct input_handler){0}, NULL, err);

    if (!feed)
        return error_prefix(err, "command %lld began, but was not given its stdin", (long long)pid);
    operation_write(feed, evbuffer_pullup(watch->input, -1), evbuffer_get_length(watch->input));
    operation_end(feed);
    return true;
}

static void command_began(const struct command_began *began, void *arg)
{
    struct shell_watch *watch = arg;
    struct error err;

    if (watch->has_begun)
        return;
    watch->has_begun = true;
    watch->missed_output = !watch->is_starter && !began->is_whole;
    if (watch->input && !input_send(watch, began->pid, &err))
        watch_fail(watch, &err);
    else if (watch->handler->began)
        watch->handler->began(began->pid, watch->arg);
}

void shell_watch_resume(struct shell_watch *watch)
{
    if (watch->operation)
        operation_grant(watch->operation, watch->owed);
    watch->owed = 0;
}

static void output_pass_on(struct shell_watch *watch, bool is_stderr, bool is_last)
{
    struct evbuffer *pending = watch->unfinished[is_stderr];
    const char *bytes = (const char *)evbuffer_pullup(pending, -1);
    size_t size = evbuffer_get_length(pending);

    if (size > 0 && !is_last)
        size -= utf8_unfinished_suffix(bytes, size);
    if (size > 0)
        watch->handler->output(is_stderr, bytes, size, watch->arg);
    evbuffer_drain(pending, size);
}

static void output_keep(struct shell_watch *watch, bool is_stderr, const char *bytes, size_t size)
{
    struct error err;

    excerpt_add(&watch->excerpts[is_stderr], bytes, size);
    claim_set(&watch->claim,
              (int64_t)(excerpt_size(&watch->excerpts[0]) + excerpt_size(&watch->excerpts[1])));
    if (!claim_is_overdrawn(&watch->claim, watch->claim.bytes)) {
        shell_watch_resume(watch);
        return;
    }
    error_set(&err, ERR_LIMIT,
              "too many of this tenant's commands have long outputs on their way; run fewer at "
              "once, or send their output to files");
    watch_fail(watch, &err);
}

static void command_output(bool is_stderr, const char *bytes, size_t size, void *arg)
{
    struct shell_watch *watch = arg;

    watch->owed += size;
    if (watch->handler->output) {
        evbuffer_add(watch->unfinished[is_stderr], bytes, size);
        output_pass_on(watch, is_stderr, false);
    } else {
        output_keep(watch, is_stderr, bytes, size);
    }
}

static void command_ended(const struct command_exit *exit, const struct error *err, void *arg)
{
    struct shell_watch *watch = arg;

    watch->operation = NULL;
    if (err) {
        struct error failure = *err;
        if (watch->is_foreground && watch->has_begun && err->kind == ERR_UNAVAILABLE)
            error_prefix(&failure, "the command was cut off, and will be killed if it still runs");
        watch_fail(watch, &failure);
        return;
    }
    struct shell_result result = {.exit = *exit, .truncated = watch->missed_output};
    for (int i = 0; i < 2; i++) {
        output_pass_on(watch, i, true);
        result.outputs[i] = excerpt_finish(&watch->excerpts[i]);
        result.truncated |= watch->excerpts[i].dropped > 0;
    }
    watch->handler->done(&result, NULL, watch->arg);
    shell_watch_cancel(watch);
}

static const struct command_handler relay = {command_began, command_output, command_ended};

static struct shell_watch *watch_new(struct session *session, const struct caller *caller,
                                     const struct shell_handler *handler, void *arg)
{
    struct shell_watch *watch = xcalloc(1, sizeof *watch);

    *watch = (struct shell_watch){.session = session,
                                  .caller = *caller,
                                  .handler = handler,
                                  .arg = arg,
                                  .claim = session_claim(session, STAGE_RESULT)};
    for (int i = 0; i < 2; i++) {
        watch->excerpts[i] = excerpt_make((size_t)session->limits.output);
        watch->unfinished[i] = evbuffer_new();
    }
    return watch;
}

static struct shell_watch *watch_if_started(struct shell_watch *watch)
{
    if (watch->operation)
        return watch;
    shell_watch_cancel(watch);
    return NULL;
}

static bool shell_command_check(const struct session *session, const struct shell_command *command,
                                struct error *err)
{
    if (command->input.size > LARGEST_SHELL_INPUT || strlen(command->line) > LARGEST_SHELL_INPUT)
        return error_set(err, ERR_TOO_LARGE,
                         "a command and its stdin may each have %s; upload more as a file",
                         size_text(LARGEST_SHELL_INPUT).text);
    return command->in_background ||
           limits_permit_timeout(&session->limits, command->timeout_ms, err);
}

struct shell_watch *shell_start(struct session *session, const struct caller *caller,
                                const struct shell_command *command,
                                const struct shell_handler *handler, void *arg, struct error *err)
{
    if (!shell_command_check(session, command, err))
        return NULL;
    scoped_json *argv = json_pack("[s,s,s]", "/bin/bash", "-c", command->line);
    struct command process = {.argv = argv,
                              .env = command->env,
                              .folder = command->folder,
                              .has_stdin = command->input.size > 0 || command->accepts_input,
                              .timeout_ms = command->timeout_ms,
                              .is_recorded = command->in_background,
                              .needs_follower = !command->in_background};
    struct shell_watch *watch = watch_new(session, caller, handler, arg);

    if (!process.timeout_ms && !command->in_background)
        process.timeout_ms = session->limits.execution_ms;
    watch->is_starter = true;
    watch->is_foreground = !command->in_background;
    watch->closes_input = !command->accepts_input;
    if (command->input.size > 0) {
        watch->input = evbuffer_new();
        evbuffer_add(watch->input, command->input.bytes, command->input.size);
    }
    watch->operation = command_start(session, caller, &process, &relay, watch, err);
    return watch_if_started(watch);
}

struct shell_watch *shell_follow(const struct command_selector *which,
                                 const struct shell_handler *handler, void *arg, struct error *err)
{
    struct shell_watch *watch = watch_new(which->session, which->caller, handler, arg);

    watch->operation = command_follow(which, &relay, watch, err);
    return watch_if_started(watch);
}
