#include <errno.h>

#include "cli/command.h"
#include "cli/downloads.h"
#include "cli/script.h"
#include "cli/terminal.h"
#include "cli/uploads.h"
#include "clients/c/interrupt.h"
#include "clients/c/plotly.h"

enum { ID_DIGITS = 24 };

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
    scoped_free char *path = chart_save(&chart, CHARTS_FOLDER, &run->chart_problem);
    run->lost_chart |= !path;
    if (!path)
        return;
    json_array_append_new(run->charts, json_string(path));
    if (!run->is_json) {
        terminal_draw(&chart);
        terminal_print(stderr, STYLE_GOOD, "Saved %s\n", path);
    }
}

/* Gives each Plotly figure a page. The figure itself is saved, so a failure is only told. */
static void run_save_pages(struct remote_session *session, const json_t *charts)
{
    scoped_free char *script = NULL;
    const json_t *chart;
    struct error err;
    size_t index;

    json_array_foreach(charts, index, chart) {
        if (!ends_with(json_string_value(chart), ".json"))
            continue;
        if (!script)
            script = plotly_script_fetch(session, &err);
        scoped_free char *page =
            script ? plotly_page_save(json_string_value(chart), script, &err) : NULL;
        if (!page) {
            terminal_print(stderr, STYLE_WARN, "No page was made of a figure: %s.\n", err.text);
            return;
        }
        terminal_print(stderr, STYLE_GOOD, "Saved %s\n", page);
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
    bool moves_files = option_list(call, "upload") || option_list(call, "fetch");

    if (!code && call->operand_count == 0 && moves_files && option_text(call, "session"))
        return xstrdup("");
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
    const json_t *path;
    size_t i;

    json_array_foreach(option_list(call, "fetch"), i, path) {
        scoped_free char *name = downloads_local_name(json_string_value(path));
        if (!name)
            return error_set(err, ERR_INVALID,
                             "--fetch takes a file below " SANDBOX_HOME
                             " that is not hidden, unlike \"%s\"",
                             json_string_value(path));
    }
    if (language && !equal(language, "python") && option_text(call, "allowed-imports"))
        return error_set(err, ERR_INVALID,
                         "--allowed-imports limits only Python, not %s; leave it out", language);
    return true;
}

/* A new array from "A,B"; NULL if the option was not given. */
static json_t *option_names(const struct invocation *call, const char *option)
{
    const char *names = option_text(call, option);

    if (!names)
        return NULL;
    json_t *list = json_array();
    for (names += strspn(names, ", "); *names; names += strspn(names, ", ")) {
        size_t length = strcspn(names, ", ");
        json_array_append_new(list, json_text(names, length));
        names += length;
    }
    return list;
}

static json_t *run_request(const struct invocation *call)
{
    scoped_json *network = JSON_OBJECT_OF({
        {"allow", option_names(call, "allowed-hosts")},
        {"services", option_names(call, "services")},
    });

    return JSON_OBJECT_OF({
        {"policy", json_string(option_text(call, "policy"))},
        {"memory_mb", json_incref(json_object_get(call->options, "memory-mb"))},
        {"name", json_string(option_text(call, "session"))},
        {"user", json_string(option_text(call, "user"))},
        {"checkpoint", json_string(option_text(call, "checkpoint"))},
        {"allowed_imports", option_names(call, "allowed-imports")},
        {"network", json_object_size(network) > 0 ? json_incref(network) : NULL},
    });
}

/* A fork has only an id. */
static bool run_join_by_id(struct remote_session *session, const struct invocation *call,
                           struct error *err)
{
    static const char *const starting_options[] = {"policy",        "memory-mb", "allowed-imports",
                                                   "allowed-hosts", "services",  "user",
                                                   "checkpoint"};

    if (!remote_resume(session, option_text(call, "session"), err))
        return false;
    for (size_t i = 0; i < COUNT_OF(starting_options); i++) {
        if (json_object_get(call->options, starting_options[i]))
            return error_set(
                err, ERR_INVALID,
                "a session that is given by its id has begun already, so leave out --%s",
                starting_options[i]);
    }
    return true;
}

static bool run_open(struct remote_session *session, const struct invocation *call,
                     struct error *err)
{
    const char *name = option_text(call, "session");
    scoped_json *request = run_request(call);

    if (name && strlen(name) == ID_DIGITS && strspn(name, "0123456789abcdef") == ID_DIGITS) {
        if (run_join_by_id(session, call, err))
            return true;
        if (err->kind != ERR_NOT_FOUND) /* otherwise it is a name that looks like an id */
            return false;
    }
    if (!remote_begin(session, request, err))
        return false;
    const char *user = json_get_text(session->facts->document, "user", NULL);
    if (user && option_text(call, "user") && !equal(user, option_text(call, "user")))
        return error_set(
            err, ERR_FORBIDDEN,
            "this key is limited to the user \"%s\", who would run it; leave out --user", user);
    if (name && session->is_new) /* the name may be misspelt, or the earlier session expired */
        terminal_print(stderr, STYLE_DIM, "Started a new session named %s.\n", name);
    return true;
}

static void run_mention_files(const struct invocation *call,
                              const struct execution_reply *execution)
{
    size_t count = execution->files.count;
    const char *pronoun = count == 1 ? "it" : "them";

    terminal_print(stderr, STYLE_DIM, "The code wrote %s%zu file%s; ",
                   execution->files_truncated ? "at least " : "", count, count == 1 ? "" : "s");
    if (option_text(call, "session"))
        terminal_print(stderr, STYLE_DIM, "the session keeps %s for --fetch PATH.\n", pronoun);
    else
        terminal_print(stderr, STYLE_DIM, "--out DIR would fetch %s.\n", pronoun);
}

/* Adds the paths of what it saves to `saved`. */
static bool run_fetch(struct remote_session *session, const struct invocation *call,
                      struct execution_reply *execution, json_t *uploads, json_t *saved,
                      struct error *err)
{
    const char *folder = option_text(call, "out");
    struct downloads downloads = {.session = session,
                                  .folder = folder && *folder ? folder : ".",
                                  .made_by = folder ? execution : NULL,
                                  .named = option_list(call, "fetch"),
                                  .uploads = uploads,
                                  .has_earlier_uploads =
                                      !session->is_new || option_text(call, "checkpoint"),
                                  .saved = saved};

    if (folder || downloads.named)
        return interrupt_pending() || downloads_fetch(&downloads, err);
    if (execution->files.count > 0 && !option_flag(call, "json"))
        run_mention_files(call, execution);
    return true;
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

static bool run_cell(struct invocation *call, struct error *err)
{
    scoped_free char *code = run_check_options(call, err) ? run_code(call, err) : NULL;
    scoped_json *uploads = code ? uploads_plan(option_list(call, "upload"), err) : NULL;
    scoped_json *charts = json_array(), *saved = json_array();
    struct run state = {.is_json = option_flag(call, "json"), .charts = charts};
    struct cell_listener listener = {.on_output = run_take_output,
                                     .on_result = run_take_result,
                                     .arg = &state,
                                     .offers_stdin = call->operand_count == 0 ||
                                                     !equal(call->operands[0], "-")};
    struct cell_request cell = {.code = code,
                                .language = option_text(call, "language"),
                                .shares_session = option_text(call, "session") != NULL,
                                .timeout_ms = option_count(call, "timeout-ms", 0)};
    scoped_remote_session session = {.client = call->client};

    interrupt_catch();
    if (!uploads || !run_open(&session, call, err) ||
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
    run_save_pages(&session, charts);
    bool fetched = run_fetch(&session, call, execution, uploads, saved, err);
    if (state.is_json)
        run_print_json(execution, charts, saved);
    call->exit_code = run_exit_code(execution->end.status);
    if (state.lost_chart)
        return error_set(err, ERR_INVALID, "a chart was not saved: %s", state.chart_problem.text);
    return fetched;
}

/* The first of these that was given; or NULL. */
static const char *option_among(const struct invocation *call, const char *const *names)
{
    while (*names && !json_object_get(call->options, *names))
        names++;
    return *names;
}

static bool run(struct invocation *call, struct error *err)
{
    static const char *const for_cells[] = {"session", "checkpoint",      "out",
                                            "fetch",   "allowed-imports", NULL};
    static const char *const for_scripts[] = {"file", "cpu-ms", "wait-ms", NULL};
    bool is_script = option_flag(call, "script");
    const char *misplaced = option_among(call, is_script ? for_cells : for_scripts);

    if (misplaced)
        return error_set(err, ERR_INVALID,
                         is_script ? "--%s is for a cell; leave out either it or --script"
                                   : "--%s is for a script; add --script",
                         misplaced);
    if (is_script) {
        scoped_json *request = run_request(call);
        return script_run(call, request, err);
    }
    if (call->operand_count > 1)
        return error_set(err, ERR_INVALID,
                         "run does not expect \"%s\"; add --script to pass arguments to the code",
                         call->operands[1]);
    return run_cell(call, err);
}

const struct command run_command = {
    .name = "run",
    .operands = "(FILE | - | -c CODE) [-- ARG...]",
    .summary = "Run Python or another language in a fresh sandbox or a saved session",
    .details =
        "Output streams as it is printed, and charts are saved under images/. A pipe or a file on "
        "standard input reaches the code when it reads. The exit "
        "status is 0 if the code ran, 1 if it raised an error, 124 after a timeout, 137 if it "
        "ran out of memory and 139 if it crashed. Limits can only tighten the policy's. With "
        "--session, variables and files last from run to run, even through Ctrl-C, and the code "
        "may be left out to only move files. With --script, the code runs as `python FILE ARG...` "
        "would, its output comes when it ends, and the exit status is its own.",
    .example =
        "agentctl run --upload sales.csv -c 'import pandas; pandas.read_csv(\"data/sales.csv\")'",
    .most_operands = INT32_MAX,
    .uses_daemon = true,
    .options =
        {{"code", "CODE", "The code itself", OPTION_TEXT, 'c'},
         {"language", "NAME", "The code's language, such as bash (default: python)", OPTION_TEXT,
          'l'},
         {"upload", "FILE", "Put a file or a folder in " SANDBOX_DATA "; may be repeated",
          OPTION_LIST, 'u'},
         {"out", "DIR", "Fetch the files that the code made into this folder", OPTION_TEXT, 'o'},
         {"fetch", "PATH", "Fetch this file of the sandbox, into --out or here; may be repeated",
          OPTION_LIST, 0},
         {"session", "NAME", "Use the saved session of this name or id, or start it", OPTION_TEXT,
          's'},
         {"user", "NAME", "The user whom the session belongs to", OPTION_TEXT, 0},
         {"checkpoint", "NAME", "Start from the checkpoint of this name or id", OPTION_TEXT, 0},
         {"policy", "NAME", "The sandbox's policy (default: your tenant's)", OPTION_TEXT, 'p'},
         {"timeout-ms", "N", "Stop the code after this many milliseconds", OPTION_COUNT, 0},
         {"memory-mb", "N", "Give it this many MiB of memory", OPTION_COUNT, 0},
         {"allowed-imports", "A,B", "Let it import only these modules", OPTION_TEXT, 0},
         {"allowed-hosts", "A,B", "Let it reach only these of the policy's hosts; '' for none",
          OPTION_TEXT, 0},
         {"services", "A,B", "Let it reach only these of the policy's services; '' for none",
          OPTION_TEXT, 0},
         {"script", NULL, "Run it as a program with arguments, and not as a notebook cell",
          OPTION_FLAG, 0},
         {"file", "FILE", "Put a file or a folder beside the script; may be repeated", OPTION_LIST,
          0},
         {"cpu-ms", "N", "Stop the script after this much CPU time", OPTION_COUNT, 0},
         {"wait-ms", "N", "Let the script queue for this long for a sandbox", OPTION_COUNT, 0},
         {"json", NULL, "Print the whole execution as JSON when it ends", OPTION_FLAG, 0}},
    .run = run,
};
