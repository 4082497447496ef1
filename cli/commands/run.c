#include <errno.h>

#include "cli/command.h"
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

static char *run_code(const struct invocation *call, struct error *err)
{
    const char *code = option_text(call, "code");

    if ((code != NULL) != (call->operand_count == 0)) {
        error_set(err, ERR_INVALID,
                  "give the code once: as FILE, as - for standard input, or with -c");
        return NULL;
    }
    return code ? xstrdup(code) : operand_read_text(call->operands[0], err);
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

struct fetch {
    struct remote_session *session;
    const char *folder;
    json_t *uploads, *saved;
    int64_t room;
};

static bool fetch_to(struct fetch *fetch, const char *path, const char *wanted, struct error *err)
{
    bool is_input = uploads_include(fetch->uploads, wanted);
    scoped_free char *destination = is_input ? save_reserve(wanted, err) : xstrdup(wanted);

    if (!destination || !save_make_parents(destination, err))
        return false;
    if (!remote_download(fetch->session, path, destination, &fetch->room, err)) {
        if (is_input)
            unlink(destination);
        return false;
    }
    scoped_free char *shown = utf8_escape(destination);
    json_array_append_new(fetch->saved, json_string(shown));
    terminal_print(stderr, STYLE_GOOD, "Saved %s\n", shown);
    return true;
}

/* The sandbox chose these names, so none may leave the folder, be hidden or replace an input. */
static bool fetch_file(struct fetch *fetch, const char *path, struct error *err)
{
    if (!path || !starts_with(path, SANDBOX_HOME "/") ||
        !path_is_plain(remote_relative_path(path))) {
        terminal_print(stderr, STYLE_WARN, "Not fetched, as it is hidden: %s\n", path ? path : "");
        return true;
    }
    scoped_free char *escaped = xasprintf("%s/%s", fetch->folder, remote_relative_path(path));
    scoped_free char *original = path_unescaped(xstrdup(escaped));

    /* Some file systems take only UTF-8. */
    return fetch_to(fetch, path, original, err) ||
           (!equal(original, escaped) && fetch_to(fetch, path, escaped, err));
}

/* One file that cannot be saved does not cost the others, but a sandbox that is gone does. */
static bool fetch_files(struct fetch *fetch, json_t *execution, struct error *err)
{
    struct error incomplete;
    bool is_whole = remote_complete_files(fetch->session, execution, &incomplete);
    const json_t *files = json_object_get(execution, "files"), *file;
    size_t failures = 0, i;

    json_array_foreach(files, i, file) {
        if (i > 0 && json_equal(file, json_array_get(files, i - 1)))
            error_set(err, ERR_INVALID, "a name that is not UTF-8 is spelt like %s; rename it",
                      json_string_value(file));
        else if (fetch_file(fetch, json_string_value(file), err))
            continue;
        if (interrupt_pending() || err->kind == ERR_ENDED || err->kind == ERR_UNAVAILABLE)
            return error_prefix(err, "%zu files were not fetched", json_array_size(files) - i);
        terminal_print(stderr, STYLE_WARN, "Not saved: %s\n", err->text);
        failures++;
    }
    if (!is_whole)
        return error_set(err, ERR_TOO_LARGE, "%s", incomplete.text);
    return failures == 0 ||
           error_set(err, ERR_TOO_LARGE, "%zu of %zu files were not saved; see above", failures,
                     json_array_size(files));
}

static bool run_fetch(struct remote_session *session, const struct invocation *call,
                      json_t *execution, json_t *uploads, struct error *err)
{
    const char *folder = option_text(call, "out");
    size_t count = json_array_size(json_object_get(execution, "files"));
    struct fetch fetch = {.session = session,
                          .folder = folder && *folder ? folder : ".",
                          .uploads = uploads,
                          .saved = json_array(),
                          .room = session->facts->limits.workspace_bytes};

    json_object_set_new(execution, "saved", fetch.saved);
    if (!folder && count > 0 && !option_flag(call, "json"))
        terminal_print(stderr, STYLE_DIM,
                       "The code wrote %s%zu file%s; --out DIR would fetch %s.\n",
                       json_get_flag(execution, "files_truncated") ? "at least " : "", count,
                       count == 1 ? "" : "s", count == 1 ? "it" : "them");
    return !folder || interrupt_pending() || fetch_files(&fetch, execution, err);
}

static void run_print_error(const json_t *error)
{
    scoped_text text = {0};
    const char *value = json_get_text(error, "value", "");

    text_add(&text, json_get_text(error, "traceback", ""));
    text_end_line(&text);
    if (text.length == 0 || !strstr(text.bytes, value))
        text_format(&text, "%s: %s\n", json_get_text(error, "name", ""), value);
    terminal_print(stderr, STYLE_PLAIN, "%s", text_string(&text));
}

static int run_exit_code(const json_t *execution)
{
    static const struct {
        const char *status;
        int code;
    } codes[] = {{"ok", 0},
                 {"timeout", EXIT_TIMEOUT},
                 {"out_of_memory", EXIT_OUT_OF_MEMORY},
                 {"crashed", EXIT_CRASHED},
                 {"cancelled", EXIT_INTERRUPTED}};

    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (equal(json_get_text(execution, "status", NULL), codes[i].status))
            return interrupt_pending() ? EXIT_INTERRUPTED : codes[i].code;
    }
    return interrupt_pending() ? EXIT_INTERRUPTED : EXIT_BAD_NEWS;
}

static bool run(struct invocation *call, struct error *err)
{
    scoped_free char *code = run_code(call, err);
    scoped_json *uploads = code ? uploads_plan(option_list(call, "upload"), err) : NULL;
    scoped_json *request = run_request(call), *charts = json_array();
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
    scoped_json *execution = remote_execute(&session, &cell, &listener, err);
    if (state.output_errno && state.output_errno != EPIPE)
        terminal_print(stderr, STYLE_BAD, "Stopped, since the output cannot be written: %s\n",
                       strerror(state.output_errno));
    if (!execution)
        return false;

    if (!state.is_json && json_is_object(json_object_get(execution, "error")) && !ferror(stdout))
        run_print_error(json_object_get(execution, "error"));
    if (!state.is_json && json_get_flag(execution, "truncated") && !isatty(STDOUT_FILENO))
        terminal_print(stderr, STYLE_WARN,
                       "Some output was left out, at the policy's limit; write large data to a "
                       "file, and fetch it with --out.\n");
    json_object_set(execution, "charts", charts);
    bool fetched = run_fetch(&session, call, execution, uploads, err);
    if (state.is_json)
        terminal_json(execution);
    call->exit_code = run_exit_code(execution);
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
