#include "manager/session/processes.h"

#include "common/wire/frame.h"
#include "manager/session/internal.h"
#include "manager/session/operation_spec.h"

static json_t *terminal_describe(struct terminal_size size)
{
    return size.columns ? json_pack("{s:i,s:i}", "columns", size.columns, "rows", size.rows) : NULL;
}

static bool argv_check(const json_t *argv, struct error *err)
{
    bool valid = json_array_size(argv) > 0;

    for (size_t i = 0; valid && i < json_array_size(argv); i++) {
        const json_t *argument = json_array_get(argv, i);
        valid = json_is_string(argument) &&
                strlen(json_string_value(argument)) == json_string_length(argument);
    }
    return valid ||
           error_set(err, ERR_INVALID,
                     "a command needs a program and arguments that are strings with no NUL");
}

static void began_deliver(const struct receiver *to, const json_t *event)
{
    struct command_began began = reply_command_began(event);

    to->command->began(&began, to->arg);
}

static void exit_deliver(const struct receiver *to, struct answer *answer, const struct error *err)
{
    struct command_exit exit = reply_command_exit(answer->reply);

    to->command->done(err ? NULL : &exit, err, to->arg);
}

static struct operation_spec following(const struct command_handler *handler, void *arg)
{
    return (struct operation_spec){.quiet_ms = -1,
                                   .to = {.command = handler, .arg = arg},
                                   .output = handler->output,
                                   .event = began_deliver,
                                   .deliver = exit_deliver};
}

/* A request that does not fit one frame, as with a long here-document, follows as data. */
static struct operation *start_at_any_size(struct session *session, const struct caller *caller,
                                           struct operation_spec spec, struct error *err)
{
    scoped_free char *whole = json_dumps(spec.request, JSON_COMPACT);

    if (!whole || strlen(whole) <= WIRE_MAX_PAYLOAD)
        return operation_start(session, caller, &spec, err);
    json_decref(spec.request);
    spec.request = json_pack("{s:s}", "op", "command.start_large");
    struct operation *operation = operation_start(session, caller, &spec, err);

    if (operation) {
        operation_write(operation, whole, strlen(whole));
        operation_end(operation);
    }
    return operation;
}

struct operation *command_start(struct session *session, const struct caller *caller,
                                const struct command *command,
                                const struct command_handler *handler, void *arg, struct error *err)
{
    if (!argv_check(command->argv, err) || !environment_check(command->env, "env", err) ||
        !session_may_use_cpu(session, err))
        return NULL;

    scoped_free char *line = json_dumps(command->argv, JSON_COMPACT);
    struct operation_spec spec = following(handler, arg);
    spec.request = JSON_OBJECT_OF({
        {"op", json_string("command.start")},
        {"argv", json_incref(command->argv)},
        {"env", json_incref(command->env)},
        {"folder", json_string(command->folder)},
        {"tag", json_string(command->tag)},
        {"stdin", json_boolean(command->has_stdin)},
        {"terminal", terminal_describe(command->terminal)},
        {"timeout_ms", json_integer(command->timeout_ms)},
        {"recorded", json_boolean(command->is_recorded)},
        {"ends_with_stream", json_boolean(command->needs_follower)},
    });
    struct operation *operation = start_at_any_size(session, caller, spec, err);

    /* Now, not at its end: nobody may be following it by then. */
    if (operation) {
        struct token hash = token_sha256(line, strlen(line));
        session_audit(session, caller->key_id, "command.start", "ok",
                      session_audit_code(session, &hash, span_of_text(line)));
    }
    return operation;
}

/* Takes `fields`. */
static struct operation *command_operation(const struct command_selector *which, json_t *fields,
                                           struct operation_spec spec, struct error *err)
{
    spec.request = json_pack("{s:I,s:s*}", "pid", (json_int_t)which->pid, "tag", which->tag);
    json_object_update_new(spec.request, fields);
    return operation_start(which->session, which->caller, &spec, err);
}

struct operation *command_follow(const struct command_selector *which,
                                 const struct command_handler *handler, void *arg,
                                 struct error *err)
{
    return command_operation(which, json_pack("{s:s}", "op", "command.follow"),
                             following(handler, arg), err);
}

static void list_deliver(const struct receiver *to, struct answer *answer, const struct error *err)
{
    struct command_list commands = reply_commands(answer->reply, &answer->arena);

    to->commands(err ? NULL : &commands, err, to->arg);
}

struct operation *command_list(struct session *session, const struct caller *caller,
                               command_list_fn *done, void *arg, struct error *err)
{
    struct operation_spec spec = {.request = json_pack("{s:s}", "op", "command.list"),
                                  .to = {.commands = done, .arg = arg},
                                  .deliver = list_deliver};

    return operation_start(session, caller, &spec, err);
}

struct operation *command_signal(const struct command_selector *which, int signal,
                                 operation_done_fn *done, void *arg, struct error *err)
{
    struct operation_spec spec = {
        .action = "command.signal",
        .detail = json_pack("{s:I,s:i}", "pid", (json_int_t)which->pid, "signal", signal),
        .to = {.done = done, .arg = arg}};

    return command_operation(
        which, json_pack("{s:s,s:i}", "op", "command.signal", "signal", signal), spec, err);
}

struct operation *command_input(const struct command_selector *which, bool close_after,
                                struct input_handler handler, void *arg, struct error *err)
{
    struct operation_spec spec = {
        .quiet_ms = -1, .to = {.done = handler.done, .arg = arg}, .drained = handler.drained};

    return command_operation(
        which, json_pack("{s:s,s:b}", "op", "command.input", "close", close_after), spec, err);
}

struct operation *command_resize(const struct command_selector *which, struct terminal_size size,
                                 operation_done_fn *done, void *arg, struct error *err)
{
    struct operation_spec spec = {.to = {.done = done, .arg = arg}};

    return command_operation(
        which, json_pack("{s:s,s:o*}", "op", "command.resize", "terminal", terminal_describe(size)),
        spec, err);
}
