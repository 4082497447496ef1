#include "cli/script.h"

#include <errno.h>
#include <poll.h>

#include "cli/terminal.h"
#include "cli/uploads.h"
#include "clients/c/interrupt.h"
#include "clients/c/program.h"
#include "common/paths.h"
#include "common/units.h"

enum { QUIET_INPUT_MS = 3000 };

/* A program is sent whole, so a pipe that never ends would otherwise look like a hang. */
static bool input_read(struct text *input, struct error *err)
{
    struct pollfd state = {.fd = STDIN_FILENO, .events = POLLIN};
    char bytes[64 * 1024];
    int patience_ms = QUIET_INPUT_MS;

    while (input->length <= LARGEST_PROGRAM) {
        if (poll(&state, 1, patience_ms) == 0) {
            terminal_notice("Waiting for the end of standard input; if the script has none, add "
                            "</dev/null.");
            patience_ms = -1;
            continue;
        }
        ssize_t count = read(STDIN_FILENO, bytes, sizeof bytes);
        if (count == 0)
            return true;
        if (count < 0)
            return error_set(err, ERR_INVALID, "cannot read standard input: %s", strerror(errno));
        text_add_bytes(input, bytes, (size_t)count);
    }
    return error_set(err, ERR_TOO_LARGE,
                     "a script's standard input may have %s; put more in a policy's dataset",
                     size_text(LARGEST_PROGRAM).text);
}

/* These two return a new value for the request, or NULL. */
static json_t *input_content(struct error *err)
{
    scoped_text input = {0};

    return input_read(&input, err)
               ? program_content((struct span){text_string(&input), input.length})
               : NULL;
}

static json_t *file_content(const char *path, size_t *total, struct error *err)
{
    size_t size = 0;
    scoped_free char *bytes = path_read(path, LARGEST_PROGRAM, &size, err);

    *total += size;
    if (*total <= LARGEST_PROGRAM)
        return bytes ? program_content((struct span){bytes, size}) : NULL;
    error_set(err, ERR_TOO_LARGE,
              "with %s, the script's files pass the limit of %s; put large data in a policy's "
              "dataset",
              path, size_text(LARGEST_PROGRAM).text);
    return NULL;
}

static bool code_add(json_t *request, const struct invocation *call, struct error *err)
{
    const char *code = option_text(call, "code");
    size_t size = 0;

    if (code)
        return json_object_set_new(request, "code", json_string(code)) == 0;
    if (call->operand_count == 0)
        return error_set(err, ERR_INVALID,
                         "give the script: as FILE, as - for standard input, or with -c");
    const char *path = call->operands[0];
    if (equal(path, "-"))
        return json_object_set_new(request, "code", input_content(err)) == 0;
    if (json_object_set_new(request, "filename", json_string(path_last_name(path))) != 0)
        return error_set(err, ERR_INVALID, "the name of %s is not UTF-8; rename it", path);
    return json_object_set_new(request, "code", file_content(path, &size, err)) == 0;
}

static bool files_add(json_t *request, const struct invocation *call, struct error *err)
{
    scoped_json *plan = uploads_plan(option_list(call, "upload"), err);
    scoped_json *files = json_object();
    const char *filename = json_get_text(request, "filename", NULL), *path;
    const json_t *source;
    size_t total = 0;

    if (!plan || !uploads_plan_in(plan, SANDBOX_HOME, option_list(call, "file"), err))
        return false;
    json_object_foreach(plan, path, source) {
        scoped_free char *local = uploads_source(source);
        const char *name = remote_relative_path(path);

        if (equal(name, filename) && is_same_file(local, call->operands[0]))
            continue;
        if (json_object_set_new(files, name, file_content(local, &total, err)) != 0)
            return false;
    }
    return json_object_set(request, "files", files) == 0;
}

static bool case_add(json_t *request, const struct invocation *call, struct error *err)
{
    int first = option_text(call, "code") ? 0 : 1;
    bool has_input = !isatty(STDIN_FILENO) && !(first && equal(call->operands[0], "-"));
    scoped_json *arguments = json_array();

    for (int i = first; i < call->operand_count; i++) {
        if (json_array_append_new(arguments, json_string(call->operands[i])) != 0)
            return error_set(err, ERR_INVALID, "the script's argument %d is not UTF-8 text",
                             i - first + 1);
    }
    json_t *input = has_input ? input_content(err) : json_null();
    return input &&
           json_object_set_new(request, "cases",
                               json_pack("[{s:O,s:o}]", "args", arguments, "stdin", input)) == 0;
}

static void result_print(const struct program_result *result)
{
    static const char *const verdicts[] = {[PROGRAM_TIMEOUT] = "passed its time limit",
                                           [PROGRAM_CPU_TIMEOUT] = "passed its limit of CPU time",
                                           [PROGRAM_OUT_OF_MEMORY] = "passed its memory limit"};

    terminal_relay(stdout, result->output.bytes, result->output.size);
    terminal_relay(stderr, result->errors.bytes, result->errors.size);
    if (result->truncated)
        terminal_notice("Some output was left out, at the policy's limits.output.");
    if (result->status == PROGRAM_CRASHED)
        terminal_print(stderr, STYLE_BAD, "The script was ended by signal %d (%s).\n",
                       result->signal, strsignal(result->signal));
    else if (result->status != PROGRAM_EXITED)
        terminal_print(stderr, STYLE_BAD, "The script %s.\n", verdicts[result->status]);
}

static int result_exit_code(const struct program_result *result)
{
    if (result->status == PROGRAM_TIMEOUT || result->status == PROGRAM_CPU_TIMEOUT)
        return EXIT_TIMEOUT;
    return result->status == PROGRAM_OUT_OF_MEMORY ? EXIT_OUT_OF_MEMORY : result->exit_code;
}

bool script_run(struct invocation *call, json_t *request, struct error *err)
{
    scoped_program_result result = {0};

    json_object_update_new(
        request, JSON_OBJECT_OF({
                     {"language", json_string(option_text(call, "language"))},
                     {"timeout_ms", json_incref(json_object_get(call->options, "timeout-ms"))},
                     {"cpu_ms", json_incref(json_object_get(call->options, "cpu-ms"))},
                     {"wait_ms", json_incref(json_object_get(call->options, "wait-ms"))},
                 }));
    if (!code_add(request, call, err) || !files_add(request, call, err) ||
        !case_add(request, call, err))
        return false;
    interrupt_catch();
    if (!program_run(call->client, request, &result, err))
        return false;
    if (option_flag(call, "json"))
        terminal_json(result.document);
    else
        result_print(&result);
    call->exit_code = result_exit_code(&result);
    return true;
}
