/* Commands, as one JSON reply or as server-sent events. */
#include <signal.h>

#include "common/units.h"
#include "manager/api/native/native.h"
#include "manager/session/shell.h"

struct follower {
    struct http_request *request;
    struct shell_watch *watch;
};

static void follower_abandoned(void *arg)
{
    scoped_free struct follower *follower = arg;

    shell_watch_cancel(follower->watch);
}

static void events_sent(size_t size, void *arg)
{
    const struct follower *follower = arg;

    if (http_stream_backlog(follower->request) == 0)
        shell_watch_resume(follower->watch);
}

static json_t *pid_describe(int64_t pid)
{
    return json_pack("{s:I}", "pid", (json_int_t)pid);
}

static void events_begin(int64_t pid, void *arg)
{
    const struct follower *follower = arg;

    native_begin_events(follower->request, events_sent, arg);
    native_send_event(follower->request, "started", pid_describe(pid));
}

static void events_output(bool is_stderr, const char *text, size_t size, void *arg)
{
    native_send_output(((struct follower *)arg)->request, is_stderr, (struct span){text, size});
}

static void background_began(int64_t pid, void *arg)
{
    struct http_request *request = ((struct follower *)arg)->request;

    follower_abandoned(arg);
    http_reply_json(request, 201, pid_describe(pid));
}

static json_t *result_describe(const struct shell_result *result, bool with_output)
{
    const struct command_exit *exit = &result->exit;

    return JSON_OBJECT_OF({
        {"exit_code", json_integer(exit->signal ? SHELL_SIGNAL_BASE + exit->signal : exit->code)},
        {"stdout", with_output ? json_span(result->outputs[0]) : NULL},
        {"stderr", with_output ? json_span(result->outputs[1]) : NULL},
        {"signal", exit->signal ? json_integer(exit->signal) : json_null()},
        {"timed_out", json_boolean(exit->timed_out)},
        {"out_of_memory", json_boolean(exit->out_of_memory)},
        {"truncated", json_boolean(result->truncated)},
    });
}

static void events_done(const struct shell_result *result, const struct error *err, void *arg)
{
    scoped_free struct follower *follower = arg;

    native_end_events(follower->request, "exit", result ? result_describe(result, false) : NULL,
                      err);
}

static void reply_done(const struct shell_result *result, const struct error *err, void *arg)
{
    scoped_free struct follower *follower = arg;

    if (result)
        http_reply_json(follower->request, 200, result_describe(result, true));
    else
        http_reply_error(follower->request, err);
}

static const struct shell_handler *handler_for(const struct http_request *request,
                                               bool in_background)
{
    static const struct shell_handler as_events = {events_begin, events_output, events_done};
    static const struct shell_handler as_pid = {.began = background_began, .done = reply_done};
    static const struct shell_handler as_reply = {.done = reply_done};

    if (native_wants_events(request))
        return &as_events;
    return in_background ? &as_pid : &as_reply;
}

static struct follower *follower_new(struct http_request *request)
{
    struct follower *follower = xcalloc(1, sizeof *follower);

    follower->request = request;
    return follower;
}

static void follower_await(struct follower *follower, const struct error *err)
{
    if (follower->watch)
        http_on_abandoned(follower->request, follower_abandoned, follower);
    else
        reply_done(NULL, err, follower);
}

static bool command_read(json_t *body, struct shell_command *command, struct error *err)
{
    static const char *const names[] = {"command", "stdin",  "timeout_ms",    "background",
                                        "env",     "folder", "accepts_input", NULL};
    json_t *input = NULL;
    bool valid = fields_known(body, names, err) && field_required(body, "command", err) &&
                 field_string(body, "command", &command->line, err) &&
                 field_json(body, "stdin", JSON_STRING, &input, err) &&
                 field_number(body, "timeout_ms", 1, LARGEST_NUMBER, &command->timeout_ms, err) &&
                 field_boolean(body, "background", &command->in_background, err) &&
                 field_json(body, "env", JSON_OBJECT, &command->env, err) &&
                 field_string(body, "folder", &command->folder, err) &&
                 field_boolean(body, "accepts_input", &command->accepts_input, err);

    command->input = span_of_json(input);
    return valid;
}

/* Whether a client would learn the pid in time to send input to it. */
static bool input_can_follow(const struct http_request *request,
                             const struct shell_command *command, struct error *err)
{
    return !command->accepts_input || command->in_background || native_wants_events(request) ||
           error_set(err, ERR_INVALID,
                     "accepts_input needs the command's pid; add background, or ask for events "
                     "with \"Accept: text/event-stream\"");
}

void native_command_start(struct http_request *request)
{
    struct session *session = native_session(request);
    struct shell_command command = {0};
    struct error err;

    if (!session)
        return;
    struct follower *follower = follower_new(request);
    if (http_header(request, "Idempotency-Key"))
        http_note_ignored(request, "Idempotency-Key");
    if (command_read(http_json(request), &command, &err) &&
        input_can_follow(request, &command, &err))
        follower->watch = shell_start(session, api_caller(request), &command,
                                      handler_for(request, command.in_background), follower, &err);
    follower_await(follower, &err);
}

/* False if the request was refused. */
static bool command_of(struct http_request *request, struct command_selector *which)
{
    const char *pid = http_parameter(request, "pid");
    struct error err;

    *which = (struct command_selector){.caller = api_caller(request)};
    which->session = native_session(request);
    if (!which->session || integer_parse(pid, 1, INT32_MAX, &which->pid))
        return which->session != NULL;
    error_set(&err, ERR_NOT_FOUND, "no command has the pid \"%.40s\"; a pid is a number", pid);
    http_reply_error(request, &err);
    return false;
}

void native_command_follow(struct http_request *request)
{
    struct command_selector which;
    struct error err;

    if (!command_of(request, &which))
        return;
    struct follower *follower = follower_new(request);
    follower->watch = shell_follow(&which, handler_for(request, false), follower, &err);
    follower_await(follower, &err);
}

static void commands_listed(const struct command_list *commands, const struct error *err, void *arg)
{
    if (api_refused(arg, err))
        return;
    json_t *described = json_array();
    for (size_t i = 0; i < commands->count; i++) {
        const struct command_info *command = &commands->items[i];
        json_array_append_new(
            described, JSON_OBJECT_OF({
                           {"pid", json_integer(command->pid)},
                           {"argv", json_strings(command->argv)},
                           {"folder", json_string(command->folder ? command->folder : WORKSPACE)},
                       }));
    }
    http_reply_json(arg, 200, json_pack("{s:o}", "commands", described));
}

void native_command_list(struct http_request *request)
{
    struct session *session = native_session(request);
    struct error err;

    if (session)
        api_await(request,
                  command_list(session, api_caller(request), commands_listed, request, &err), &err);
}

void native_command_signal(struct http_request *request)
{
    struct command_selector which;
    struct operation *operation = NULL;
    int64_t signal = SIGKILL;
    struct error err;

    if (!command_of(request, &which))
        return;
    if (http_body_length(request) != 0) /* to ignore it would turn a gentle signal into a kill */
        error_set(&err, ERR_INVALID, "this takes no body; give a signal's number as in ?signal=15");
    else if (query_number(request, "signal", 1, SIGSYS, &signal, &err))
        operation = command_signal(&which, (int)signal, api_reply_no_content, request, &err);
    api_await(request, operation, &err);
}

void native_command_input(struct http_request *request)
{
    static const char *const names[] = {"base64", "close", NULL};
    json_t *body = http_json(request);
    scoped_arena arena = {0};
    struct command_selector which;
    struct operation *operation = NULL;
    bool close_after = false;
    struct span input;
    struct error err;

    if (!command_of(request, &which))
        return;
    if (fields_known(body, names, &err) && native_input_read(body, &input, &arena, &err) &&
        field_boolean(body, "close", &close_after, &err))
        operation =
            command_input(&which, close_after, (struct input_handler){.done = api_reply_no_content},
                          request, &err);
    if (operation) {
        operation_write(operation, input.bytes, input.size);
        operation_end(operation);
    }
    api_await(request, operation, &err);
}
