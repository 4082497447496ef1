#include <errno.h>

#include "cli/command.h"
#include "cli/downloads.h"
#include "cli/terminal.h"
#include "cli/uploads.h"
#include "clients/c/interrupt.h"

struct run {
    int output_errno; /* why standard output failed; or 0 */
    bool is_json;
    json_t *charts; /* the paths they were saved at */
    bool lost_chart;
    struct error chart_problem;
};

static void run_take_output(bool is_stderr, const char *text, size_t length, void *arg)
{
    struct run *run = arg;

    if (!run->is_json)
        terminal_relay(is_stderr ? stderr : stdout, text, length);
    if (ferror(stdout) && !run->output_errno) { /* as after `| head`: nobody is reading */
        run->output_errno = errno;
        interrupt_raise();
    }
}

static void run_take_result(const json_t *bundle, void *arg)
{
    struct run *run = arg;
    const char *plain = json_get_text(bundle, "text/plain", "");
    scoped_chart chart = {0};

    if (!chart_from_bundle(&chart, bundle)) {
        scoped_free char *line = xasprintf("%s\n", plain);
        run_take_output(false, line, strlen(line), run);
        return;
    }
    scoped_free char *path = chart_save(&chart, &run->chart_problem);
    run->lost_chart |= !path;
    if (!path)
        return;
    json_array_append_new(run->charts, json_string(path));
    if (!run->is_json) {
        terminal_draw(&chart);
        terminal_print(stderr, STYLE_GOOD, "Saved %s\n", path);
    }
}

/* Bash would take the carriage returns of a script saved on Windows for part of its words. */
static void line_ends_convert(char *script)
{
    const char *first_end = strchr(script, '\n');
    char *kept = script;

    if (!first_end || first_end == script || first_end[-1] != '\r')
        return;
    for (const char *at = script; *at; at++) {
        if (!starts_with(at, "\r\n"))
            *kept++ = *at;
    }
    *kept = '\0';
}

static char *run_code(const struct invocation *call, struct error *err)
{
    const char *code = option_text(call, "code");

    if ((code != NULL) != (call->operand_count == 0)) {
        error_set(err, ERR_INVALID,
                  "give the code once: as FILE, as - for standard input, or with -c");
        return NULL;
    }
    if (code)
        return xstrdup(code);
    char *script = operand_read_text(call->operands[0], err);
    if (script && option_text(call, "language"))
        line_ends_convert(script);
    return script;
}

static bool run_check_options(const struct invocation *call, struct error *err)
{
    const char *language = option_text(call, "language");

    if (language && !equal(language, "python") && option_text(call, "allowed-imports"))
        return error_set(err, ERR_INVALID,
                         "--allowed-imports limits only Python, not %s; leave it out", language);
    return true;
}

static json_t *run_request(const struct invocation *call)
{
    json_t *request = json_pack("{s:s*,s:O*}", "policy", option_text(call, "policy"), "memory_mb",
                                json_object_get(call->options, "memory-mb"));
    const char *names = option_text(call, "allowed-imports");

    if (!names)
        return request;
    json_t *allowed = json_array();
    for (names += strspn(names, ", "); *names; names += strspn(names, ", ")) {
        size_t length = strcspn(names, ", ");
        json_array_append_new(allowed, json_stringn(names, length));
        names += length;
    }
    json_object_set_new(request, "allowed_imports", allowed);
    return request;
}

/* Adds the paths of what it saves to `saved`. */
static bool run_fetch(struct remote_session *session, const struct invocation *call,
                      struct execution_reply *execution, json_t *uploads, json_t *saved,
                      struct error *err)
{
    const char *folder = option_text(call, "out");
    size_t count = execution->files.count;

    if (!folder && count > 0 && !option_flag(call, "json"))
        terminal_print(stderr, STYLE_DIM,
                       "The code wrote %s%zu file%s; --out DIR would fetch %s.\n",
                       execution->files_truncated ? "at least " : "", count, count == 1 ? "" : "s",
                       count == 1 ? "it" : "them");
    return !folder || interrupt_pending() ||
           downloads_fetch(session, execution, *folder ? folder : ".", uploads, saved, err);
}

static void run_print_error(const struct execution_error *error)
{
    scoped_text text = {0};

    text_add(&text, error->traceback.bytes);
    text_end_line(&text);
    if (text.length == 0 || !strstr(text.bytes, error->value.bytes))
        text_format(&text, "%s: %s\n", error->name.bytes, error->value.bytes);
    terminal_print(stderr, STYLE_PLAIN, "%s", text_string(&text));
}

static void run_print_json(const struct execution_reply *execution, json_t *charts, json_t *saved)
{
    scoped_json *report = json_copy(execution->document);

    /* --out may have completed the list of files since. */
    json_object_set_new(report, "files", json_strings(execution->files));
    json_object_set_new(report, "files_truncated", json_boolean(execution->files_truncated));
    json_object_set(report, "charts", charts);
    json_object_set(report, "saved", saved);
    terminal_json(report);
}

static int run_exit_code(enum execution_status status)
{
    static const int codes[] = {
        [EXECUTION_OK] = 0,
        [EXECUTION_ERROR] = EXIT_BAD_NEWS,
        [EXECUTION_TIMEOUT] = EXIT_TIMEOUT,
        [EXECUTION_OUT_OF_MEMORY] = EXIT_OUT_OF_MEMORY,
        [EXECUTION_CRASHED] = EXIT_CRASHED,
        [EXECUTION_CANCELLED] = EXIT_INTERRUPTED,
        [EXECUTION_OTHER] = EXIT_BAD_NEWS,
    };

    return interrupt_pending() ? EXIT_INTERRUPTED : codes[status];
}

static bool run(struct invocation *call, struct error *err)
{
    scoped_free char *code = run_check_options(call, err) ? run_code(call, err) : NULL;
    scoped_json *uploads = code ? uploads_plan(option_list(call, "upload"), err) : NULL;
    scoped_json *request = run_request(call), *charts = json_array(), *saved = json_array();
    struct run state = {.is_json = option_flag(call, "json"), .charts = charts};
    struct cell_listener listener = {.on_output = run_take_output,
                                     .on_result = run_take_result,
                                     .arg = &state,
                                     .offers_stdin = call->operand_count == 0 ||
                                                     !equal(call->operands[0], "-")};
    struct cell_request cell = {.code = code,
                                .language = option_text(call, "language"),
                                .timeout_ms = option_count(call, "timeout-ms", 0)};
    scoped_remote_session session = {.client = call->client};

    interrupt_catch();
    if (!uploads || !remote_begin(&session, request, err) ||
        !remote_check_language(&session, cell.language, err) ||
        !uploads_send(&session, uploads, err))
        return false;
    scoped_execution_reply *execution = remote_execute(&session, &cell, &listener, err);
    if (state.output_errno && state.output_errno != EPIPE)
        terminal_print(stderr, STYLE_BAD, "Stopped, since the output cannot be written: %s\n",
                       strerror(state.output_errno));
    if (!execution)
        return false;

    if (!state.is_json && execution->end.has_error && !ferror(stdout))
        run_print_error(&execution->end.error);
    if (!state.is_json && execution->truncated && !isatty(STDOUT_FILENO))
        terminal_print(stderr, STYLE_WARN,
                       "Some output was left out, at the policy's limit; write large data to a "
                       "file, and fetch it with --out.\n");
    bool fetched = run_fetch(&session, call, execution, uploads, saved, err);
    if (state.is_json)
        run_print_json(execution, charts, saved);
    call->exit_code = run_exit_code(execution->end.status);
    if (state.lost_chart)
        return error_set(err, ERR_INVALID, "a chart was not saved: %s", state.chart_problem.text);
    return fetched;
}

const struct command run_command = {
    .name = "run",
    .operands = "(FILE | - | -c CODE)",
    .summary = "Run Python or another language in a fresh sandbox",
    .details =
        "Output streams as it is printed, and charts are saved under images/. A pipe or a file on "
        "standard input reaches the code when it reads. The exit "
        "status is 0 if the code ran, 1 if it raised an error, 124 after a timeout, 137 if it "
        "ran out of memory and 139 if it crashed. Limits can only tighten the policy's.",
    .example =
        "agentctl run --upload sales.csv -c 'import pandas; pandas.read_csv(\"data/sales.csv\")'",
    .most_operands = 1,
    .uses_daemon = true,
    .options = {{"code", "CODE", "The code itself", OPTION_TEXT, 'c'},
                {"language", "NAME", "The code's language, such as bash (default: python)",
                 OPTION_TEXT, 'l'},
                {"upload", "FILE", "Put a file or a folder in " SANDBOX_DATA "; may be repeated",
                 OPTION_LIST, 'u'},
                {"out", "DIR", "Fetch the files that the code made into this folder", OPTION_TEXT,
                 'o'},
                {"policy", "NAME", "The sandbox's policy (default: your tenant's)", OPTION_TEXT,
                 'p'},
                {"timeout-ms", "N", "Stop the code after this many milliseconds", OPTION_COUNT, 0},
                {"memory-mb", "N", "Give it this many MiB of memory", OPTION_COUNT, 0},
                {"allowed-imports", "A,B", "Let it import only these modules", OPTION_TEXT, 0},
                {"json", NULL, "Print the whole execution as JSON when it ends", OPTION_FLAG, 0}},
    .run = run,
};
