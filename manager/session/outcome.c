#include "manager/session/outcome.h"

#include <signal.h>

#include "common/units.h"
#include "manager/session/statistics.h"

#define VARIABLES_KEPT "Variables and files are kept."
#define VARIABLES_LOST "Variables and imports are lost, so define them again; files are kept."

static const char *error_name(const char *status)
{
    return equal(status, "timeout")         ? "TimeoutError"
           : equal(status, "out_of_memory") ? "MemoryError"
           : equal(status, "cancelled")     ? "KeyboardInterrupt"
                                            : "KernelCrashed";
}

/* Keeps the kernel's traceback, which shows where the cell was. */
static json_t *error_explained(const char *status, const char *explanation, const json_t *exception)
{
    const char *name = error_name(status), *where = json_get_text(exception, "traceback", "");
    scoped_free char *traceback = xasprintf(
        "%s%s%s: %s", where, !*where || ends_with(where, "\n") ? "" : "\n", name, explanation);

    return json_pack("{s:s,s:o,s:o}", "name", name, "value",
                     json_text(explanation, strlen(explanation)), "traceback",
                     json_text(traceback, strlen(traceback)));
}

static json_t *string_field(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);

    return json_is_string(value) ? json_incref(value) : json_string("");
}

/* Python's own words for these do not say that a policy set the limit. */
static char *limit_hint(const char *value, const struct limits *limits)
{
    if (strstr(value, "No space left on device"))
        return xasprintf("The sandbox's disk is full: /home/user holds %s (limits.workspace), and "
                         "/tmp less. Delete files that are no longer needed.",
                         size_text(limits->workspace).text);
    if (strstr(value, "can't start new thread") || starts_with(value, "[Errno 11] Resource temp"))
        return xasprintf("The sandbox allows %lld processes and threads (limits.pids). Use fewer, "
                         "or end those that are still running.",
                         (long long)limits->pids);
    return NULL;
}

static json_t *error_raised(const json_t *exception, const struct limits *limits)
{
    const char *value = json_get_text(exception, "value", "");
    scoped_free char *hint = limit_hint(value, limits);

    return json_pack("{s:o,s:o,s:o}", "name", string_field(exception, "name"), "value",
                     hint ? json_sprintf("%s. %s", value, hint) : string_field(exception, "value"),
                     "traceback",
                     hint ? json_sprintf("%s\n%s", json_get_text(exception, "traceback", ""), hint)
                          : string_field(exception, "traceback"));
}

static char *memory_limit_text(const struct limits *limits)
{
    long long mebibytes = limits->memory / MIB;

    return limits->memory < GIB
               ? xasprintf("%lld MiB", mebibytes)
               : xasprintf("%s (%lld MiB)", size_text(limits->memory).text, mebibytes);
}

static char *death_explain(const json_t *report)
{
    const char *cause = json_get_text(report, "cause", NULL);
    int64_t number = json_get_integer(report, "signal", 0);
    const char *name = number > 0 && number < NSIG ? sigabbrev_np((int)number) : NULL;

    if (cause)
        return xasprintf("The cell did not finish: %s. " VARIABLES_LOST, cause);
    if (name)
        return xasprintf("Python was killed by signal %d, SIG%s (%s). " VARIABLES_LOST, (int)number,
                         name, strsignal((int)number));
    return xasprintf("Python exited with status %lld. " VARIABLES_LOST,
                     (long long)json_get_integer(report, "exit_code", -1));
}

static char *ending_explain(const char *status, const json_t *report, const struct limits *limits)
{
    bool kernel_lives = json_get_flag(report, "kernel_lives");
    const char *state = kernel_lives ? VARIABLES_KEPT : VARIABLES_LOST;
    const char *how = kernel_lives ? "" : " It ignored the interrupt, so Python was restarted.";

    if (equal(status, "timeout"))
        return xasprintf("The cell timed out at its limit of %s.%s %s Split the work into smaller "
                         "cells, or make it faster.",
                         duration_text(json_get_integer(report, "timeout_ms", 0)).text, how, state);
    if (equal(status, "out_of_memory")) {
        scoped_free char *limit = memory_limit_text(limits);
        return xasprintf(
            "The cell ran out of memory: the limit is %s, and files in the sandbox count "
            "towards it. %s Work in chunks, load fewer columns, or query the file with "
            "DuckDB.",
            limit, state);
    }
    if (equal(status, "cancelled") && !json_get_text(report, "cause", NULL))
        return xasprintf("The cell was interrupted.%s %s", how, state);
    return death_explain(report);
}

static const char *status_of(const json_t *report)
{
    const char *claimed = json_get_text(report, "status", NULL);
    const char *raised = json_get_text(json_object_get(report, "exception"), "name", "");

    if (equal(claimed, "error") &&
        (ends_with(raised, "MemoryError") || equal(raised, "OutOfMemoryException") ||
         json_get_flag(report, "child_starved")))
        return "out_of_memory";
    for (int i = 0; i < STATUS_COUNT; i++) {
        if (equal(claimed, execution_statuses[i]))
            return execution_statuses[i];
    }
    return "crashed";
}

static char *notice_of(const char *status, const json_t *report, const struct limits *limits)
{
    const char *lost = json_get_text(report, "state_lost", NULL);
    scoped_free char *limit = NULL;

    if (lost)
        return xasprintf("[Python %s before this cell and was restarted. " VARIABLES_LOST "]\n",
                         equal(lost, "out_of_memory") ? "ran out of memory" : "crashed");
    if (!equal(status, "ok") || !json_get_flag(report, "child_starved"))
        return NULL;
    limit = memory_limit_text(limits);
    return xasprintf("[A process was killed at the sandbox's memory limit of %s.]\n", limit);
}

bool outcome_path_is_valid(const json_t *path)
{
    const char *text = json_string_value(path);

    return starts_with(text, "/home/user/") && !strstr(text, "/../") && !ends_with(text, "/..") &&
           strlen(text) == json_string_length(path);
}

static json_t *paths_of(const json_t *report)
{
    json_t *paths = json_array(), *path;
    size_t index;

    json_array_foreach(json_object_get(report, "files"), index, path) {
        if (outcome_path_is_valid(path))
            json_array_append(paths, path);
    }
    return paths;
}

/* The first guests cut the list at these bounds, and did not say so. */
static bool paths_are_cut(const json_t *report)
{
    enum { MOST_PATHS = 1000, MOST_BYTES = 96 * 1024, LONGEST_PATH = 4096 };
    const json_t *flag = json_object_get(report, "files_truncated");
    const json_t *paths = json_object_get(report, "files");
    size_t bytes = 0;

    if (flag)
        return json_is_true(flag);
    for (size_t i = 0; i < json_array_size(paths); i++)
        bytes += json_string_length(json_array_get(paths, i));
    return json_array_size(paths) >= MOST_PATHS || bytes > MOST_BYTES - LONGEST_PATH;
}

static json_int_t count_of(const json_t *report, const char *key)
{
    return MIN(MAX(json_get_integer(report, key, 0), 0), INT32_MAX);
}

json_t *outcome_from_report(const json_t *report, const struct limits *limits, char **notice)
{
    const char *status = status_of(report);
    const json_t *exception = json_object_get(report, "exception");
    json_t *error = NULL;

    if (equal(status, "error")) {
        error = error_raised(exception, limits);
    } else if (!equal(status, "ok")) {
        scoped_free char *explanation = ending_explain(status, report, limits);
        error = error_explained(status, explanation, exception);
    }
    *notice = notice_of(status, report, limits);
    return json_pack(
        "{s:s,s:o?,s:o,s:b,s:b,s:b,s:I,s:I,s:I}", "status", status, "error", error, "files",
        paths_of(report), "files_truncated", paths_are_cut(report), "state_kept",
        json_get_flag(report, "kernel_lives") && !json_get_text(report, "state_lost", NULL),
        "truncated", json_get_flag(report, "truncated"), "duration_ms",
        count_of(report, "duration_ms"), "peak_memory_mb",
        (count_of(report, "peak_kb") + 1023) / 1024, "execution_count",
        count_of(report, "execution_count"));
}

json_t *outcome_imposed(const char *status, const char *explanation, bool state_kept,
                        int64_t duration_ms)
{
    return json_pack("{s:s,s:o,s:[],s:b,s:b,s:b,s:I,s:i,s:i}", "status", status, "error",
                     error_explained(status, explanation, NULL), "files", "files_truncated", false,
                     "state_kept", state_kept, "truncated", false, "duration_ms",
                     (json_int_t)duration_ms, "peak_memory_mb", 0, "execution_count", 0);
}
