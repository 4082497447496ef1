/* Commands and terminals. A client that leaves does not end its command. */
#include <signal.h>

#include "common/units.h"
#include "common/wire/timer.h"
#include "manager/api/e2b/rpc.h"

#define KEEP_ALIVE "\0\0\0\0\032{\"event\":{\"keepalive\":{}}}"

enum { PAUSED_CHECK_MS = 1000 };

struct follower {
    struct http_request *request;
    struct operation *operation;
    const struct session *session; /* lasts as long as the operation */
    struct event *deadline;
    int64_t due_ms; /* by session_running_ms() */
    bool is_terminal;
    size_t owed; /* output that has not yet earned the sandbox new credit */
};

/* Takes `fields`. */
static void event_send(const struct follower *follower, const char *kind, json_t *fields)
{
    rpc_send(follower->request, json_pack("{s:{s:o}}", "event", kind, fields));
}

/* Encoded output is larger than it was, so credit waits until the client has taken all of it. */
static void follower_sent(size_t size, void *arg)
{
    struct follower *follower = arg;

    if (http_stream_backlog(follower->request) == 0) {
        operation_grant(follower->operation, follower->owed);
        follower->owed = 0;
    }
}

static void command_started(const struct command_began *began, void *arg)
{
    struct follower *follower = arg;

    if (http_stream_has_begun(follower->request))
        return;
    follower->is_terminal = began->is_terminal;
    rpc_begin(follower->request, (struct http_stream){.keep_alive = KEEP_ALIVE,
                                                      .keep_alive_size = sizeof KEEP_ALIVE - 1,
                                                      .sent = follower_sent,
                                                      .arg = follower});
    event_send(follower, "start", json_pack("{s:I}", "pid", (json_int_t)began->pid));
}

static void command_output(bool is_stderr, const char *bytes, size_t size, void *arg)
{
    struct follower *follower = arg;
    const char *channel = follower->is_terminal ? "pty" : is_stderr ? "stderr" : "stdout";

    follower->owed += size;
    event_send(follower, "data", json_pack("{s:o}", channel, json_base64(bytes, size)));
}

/* In Go's words, as envd has them. The caller frees it. */
static char *exit_status_text(const struct command_exit *exit)
{
    if (exit->out_of_memory)
        return xstrdup("signal: killed, at the sandbox's memory limit");
    if (exit->signal)
        return xasprintf("signal: %s",
                         exit->signal == SIGKILL ? "killed" : strsignal(exit->signal));
    return xasprintf("exit status %d", exit->code);
}

static json_t *exit_describe(const struct command_exit *exit)
{
    scoped_free char *status = exit_status_text(exit);

    return json_pack("{s:i,s:b,s:s,s:s*}", "exitCode", exit->code, "exited", exit->signal == 0,
                     "status", status, "error", exit->code != 0 ? status : NULL);
}

static void follower_free(void *arg)
{
    struct follower *follower = arg;

    if (follower->operation)
        operation_cancel(follower->operation);
    event_free(follower->deadline);
    free(follower);
}

static void follower_time_out(struct follower *follower)
{
    rpc_end_as(follower->request, "deadline_exceeded", "the command timed out");
    follower_free(follower);
}

/* The sandbox kills a command at the same deadline, but older SDKs must hear of it before that
 * news could arrive. Its clock stops during a pause, and so does this one. */
static void deadline_check(evutil_socket_t fd, short what, void *arg)
{
    struct follower *follower = arg;
    int64_t left_ms = follower->due_ms - session_running_ms(follower->session);

    if (session_is_paused(follower->session))
        timer_start(follower->deadline, MAX(left_ms, PAUSED_CHECK_MS));
    else if (left_ms > 0)
        timer_start(follower->deadline, left_ms);
    else
        follower_time_out(follower);
}

static void command_ended(const struct command_exit *exit, const struct error *err, void *arg)
{
    struct follower *follower = arg;

    follower->operation = NULL;
    if (exit && exit->timed_out) {
        follower_time_out(follower);
        return;
    }
    if (exit)
        event_send(follower, "end", exit_describe(exit));
    rpc_end(follower->request, err);
    follower_free(follower);
}

static const struct command_handler follow = {command_started, command_output, command_ended};

/* 0 if there is none. */
static int64_t timeout_of(const struct http_request *request)
{
    const char *text = http_header(request, "Connect-Timeout-Ms");
    int64_t ms;

    return text && integer_parse(text, 1, LONGEST_TIMEOUT_S * INT64_C(1000), &ms) ? ms : 0;
}

static struct follower *follower_new(struct http_request *request, const struct session *session)
{
    struct follower *follower = xcalloc(1, sizeof *follower);

    follower->request = request;
    follower->session = session;
    follower->due_ms = session_running_ms(session) + timeout_of(request);
    follower->deadline = evtimer_new(http_loop(request), deadline_check, follower);
    if (timeout_of(request))
        timer_start(follower->deadline, timeout_of(request));
    return follower;
}

static void follower_await(struct follower *follower, const struct error *err)
{
    if (follower->operation)
        http_on_abandoned(follower->request, follower_free, follower);
    else
        command_ended(NULL, err, follower);
}

static bool terminal_read(const json_t *message, struct terminal_size *terminal, struct error *err)
{
    const json_t *size = json_object_get(json_object_get(message, "pty"), "size");
    int64_t columns = 80, rows = 24;
    bool valid = field_number(size, "cols", 1, UINT16_MAX, &columns, err) &&
                 field_number(size, "rows", 1, UINT16_MAX, &rows, err);

    *terminal = (struct terminal_size){(int)columns, (int)rows};
    return valid;
}

/* Fills the empty `command->argv`. */
static bool command_read(const json_t *message, struct command *command, struct error *err)
{
    const json_t *process = json_object_get(message, "process");
    json_t *program = NULL, *arguments = NULL;

    command->has_stdin = true; /* for SDKs from before it could be chosen */
    if (!field_required(process, "cmd", err) ||
        !field_json(process, "cmd", JSON_STRING, &program, err) ||
        !field_json(process, "args", JSON_ARRAY, &arguments, err))
        return false;
    json_array_append(command->argv, program);
    json_array_extend(command->argv, arguments);
    return field_json(process, "envs", JSON_OBJECT, &command->env, err) &&
           field_string(process, "cwd", &command->folder, err) &&
           field_string(message, "tag", &command->tag, err) &&
           field_boolean(message, "stdin", &command->has_stdin, err) &&
           (!json_is_object(json_object_get(message, "pty")) ||
            terminal_read(message, &command->terminal, err));
}

void e2b_command_start(struct http_request *request)
{
    scoped_json *message = rpc_message(request), *argv = json_array();
    struct session *session = message ? e2b_running_sandbox(request) : NULL;
    struct command command = {.argv = argv, .timeout_ms = timeout_of(request)};
    struct error err;

    if (!session)
        return;
    struct follower *follower = follower_new(request, session);
    if (command_read(message, &command, &err))
        follower->operation =
            command_start(session, api_caller(request), &command, &follow, follower, &err);
    follower_await(follower, &err);
}

bool e2b_command_of(struct http_request *request, const json_t *message,
                    struct command_selector *which)
{
    const json_t *process = json_object_get(message, "process");
    struct error err;

    *which = (struct command_selector){.caller = api_caller(request)};
    if (field_number(process, "pid", 0, UINT32_MAX, &which->pid, &err) &&
        field_string(process, "tag", &which->tag, &err))
        which->session = e2b_running_sandbox(request);
    else
        http_reply_error(request, &err);
    return which->session != NULL;
}

void e2b_command_connect(struct http_request *request)
{
    scoped_json *message = rpc_message(request);
    struct command_selector which;
    struct error err;

    if (!message || !e2b_command_of(request, message, &which))
        return;
    struct follower *follower = follower_new(request, which.session);
    follower->operation = command_follow(&which, &follow, follower, &err);
    follower_await(follower, &err);
}

static json_t *command_describe(const struct command_info *command)
{
    const struct strings *argv = &command->argv;
    struct strings arguments = {argv->items + 1, MAX(argv->count, 1) - 1};
    json_t *config = JSON_OBJECT_OF({
        {"cmd", argv->count ? json_string(argv->items[0]) : NULL},
        {"args", json_strings(arguments)},
        {"envs", command->env.count ? json_pairs(command->env) : NULL},
        {"cwd", json_string(command->folder)},
    });

    return json_pack("{s:I,s:s*,s:o}", "pid", (json_int_t)command->pid, "tag", command->tag,
                     "config", config);
}

static void commands_listed(const struct command_list *commands, const struct error *err, void *arg)
{
    if (api_refused(arg, err))
        return;
    json_t *processes = json_array();
    for (size_t i = 0; i < commands->count; i++)
        json_array_append_new(processes, command_describe(&commands->items[i]));
    http_reply_json(arg, 200, json_pack("{s:o}", "processes", processes));
}

void e2b_command_list(struct http_request *request)
{
    struct session *session = e2b_running_sandbox(request);
    struct error err;

    if (session)
        api_await(request,
                  command_list(session, api_caller(request), commands_listed, request, &err), &err);
}

void e2b_command_signal(struct http_request *request)
{
    const char *name = json_get_text(http_json(request), "signal", NULL);
    int64_t number = equal(name, "SIGNAL_SIGKILL") ? SIGKILL
                     : equal(name, "SIGNAL_SIGTERM")
                         ? SIGTERM
                         : json_get_integer(http_json(request), "signal", 0);
    struct command_selector which;
    struct error err;

    error_set(&err, ERR_INVALID, "signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
    if (e2b_command_of(request, http_json(request), &which))
        api_await(request,
                  number == SIGKILL || number == SIGTERM
                      ? command_signal(&which, (int)number, rpc_reply_empty, request, &err)
                      : NULL,
                  &err);
}

void e2b_command_resize(struct http_request *request)
{
    struct command_selector which;
    struct terminal_size size;
    struct error err;

    if (e2b_command_of(request, http_json(request), &which))
        api_await(request,
                  terminal_read(http_json(request), &size, &err)
                      ? command_resize(&which, size, rpc_reply_empty, request, &err)
                      : NULL,
                  &err);
}
