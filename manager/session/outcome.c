#include "manager/session/outcome.h"

#include <signal.h>

#include "common/units.h"

static const char *text_new(struct arena *arena, const char *fmt, ...)
    __attribute__((format(printf, 2, 3)));

static const char *text_new(struct arena *arena, const char *fmt, ...)
{
    va_list arguments;
    size_t length;

    va_start(arguments, fmt);
    char *text = xvasprintf(&length, fmt, arguments);
    va_end(arguments);
    return arena_adopt(arena, text);
}

/* `where` is the kernel's traceback, which shows where the cell was; it may be empty. */
static struct exception error_explained(const char *name, const char *explanation,
                                        const char *where, struct arena *arena)
{
    const char *line_break = !*where || ends_with(where, "\n") ? "" : "\n";

    return (struct exception){.name = span_of_text(name),
                              .value = span_of_text(explanation),
                              .traceback = span_of_text(text_new(arena, "%s%s%s: %s", where,
                                                                 line_break, name, explanation))};
}

/* A language's own words for these do not say that a policy set the limit. */
static const char *limit_hint(enum exception_kind kind, const struct limits *limits,
                              struct arena *arena)
{
    if (kind == EXCEPTION_DISK_FULL)
        return text_new(arena,
                        "The sandbox's disk is full: " WORKSPACE
                        " holds %s (limits.workspace), and "
                        "/tmp less. Delete files that are no longer needed.",
                        size_text(limits->workspace).text);
    if (kind == EXCEPTION_TOO_MANY_PROCESSES)
        return text_new(arena,
                        "The sandbox allows %lld processes and threads (limits.pids). Use fewer, "
                        "or end those that are still running.",
                        (long long)limits->pids);
    return NULL;
}

static struct exception error_raised(const struct cell_report *report, const struct limits *limits,
                                     struct arena *arena)
{
    const char *hint = limit_hint(report->exception_kind, limits, arena);
    struct exception error = report->exception;

    if (hint) {
        error.value = span_of_text(text_new(arena, "%s. %s", error.value.bytes, hint));
        error.traceback = span_of_text(text_new(arena, "%s\n%s", error.traceback.bytes, hint));
    }
    return error;
}

static const char *memory_limit_text(const struct limits *limits, struct arena *arena)
{
    long long mebibytes = limits->memory / MIB;

    return limits->memory < GIB
               ? text_new(arena, "%lld MiB", mebibytes)
               : text_new(arena, "%s (%lld MiB)", size_text(limits->memory).text, mebibytes);
}

static const char *state_lost_text(const struct cell_report *report, struct arena *arena)
{
    return text_new(arena, "%s are lost, so define them again; files are kept.",
                    report->wording.state);
}

static const char *state_text(const struct cell_report *report, struct arena *arena)
{
    if (report->variables == VARIABLES_ROLLED_BACK)
        return "Variables are as they were before this cell; files are kept as it left them.";
    return report->variables == VARIABLES_KEPT ? "Variables and files are kept."
                                               : state_lost_text(report, arena);
}

/* What became of the kernel when it was interrupted. */
static const char *interrupt_text(const struct cell_report *report, struct arena *arena)
{
    if (report->variables == VARIABLES_KEPT)
        return state_text(report, arena);
    if (report->variables == VARIABLES_ROLLED_BACK)
        return text_new(arena, "It ignored the interrupt, so it was killed. %s",
                        state_text(report, arena));
    return text_new(arena, "It ignored the interrupt, so %s was restarted. %s",
                    report->wording.title, state_text(report, arena));
}

static const char *death_explain(const struct cell_report *report, struct arena *arena)
{
    const char *title = report->wording.title;
    const char *lost = report->variables == VARIABLES_ROLLED_BACK ? state_text(report, arena)
                                                                  : state_lost_text(report, arena);
    int signal = report->exit.signal;

    if (report->cause)
        return text_new(arena, "The cell did not finish: %s. %s", report->cause, lost);
    if (signal && sigabbrev_np(signal))
        return text_new(arena, "%s was killed by signal %d, SIG%s (%s). %s", title, signal,
                        sigabbrev_np(signal), strsignal(signal), lost);
    return text_new(arena, "%s exited with status %d. %s", title, report->exit.code, lost);
}

static const char *ending_explain(enum cell_status status, const struct cell_report *report,
                                  const struct limits *limits, struct arena *arena)
{
    if (status == STATUS_TIMEOUT)
        return text_new(arena,
                        "The cell timed out at its limit of %s. %s Split the work into smaller "
                        "cells, or make it faster.",
                        duration_text(report->timeout_ms).text, interrupt_text(report, arena));
    if (status == STATUS_OUT_OF_MEMORY)
        return text_new(arena,
                        "The cell ran out of memory: the limit is %s, and files in %s "
                        "count towards it. %s %s",
                        memory_limit_text(limits, arena),
                        limits->workspace_on_disk ? "/tmp" : "the sandbox",
                        state_text(report, arena), report->wording.memory_advice);
    if (status == STATUS_CANCELLED && !report->cause)
        return text_new(arena, "The cell was interrupted. %s", interrupt_text(report, arena));
    return death_explain(report, arena);
}

static enum cell_status status_of(const struct cell_report *report)
{
    bool lacked_memory = report->exception_kind == EXCEPTION_OUT_OF_MEMORY || report->child_starved;

    return report->status == STATUS_ERROR && lacked_memory ? STATUS_OUT_OF_MEMORY : report->status;
}

static const char *notice_of(const struct cell_report *report, const struct limits *limits,
                             struct arena *arena)
{
    if (report->earlier_loss != LOSS_NONE)
        return text_new(
            arena, "%s %s before this cell and was restarted. %s", report->wording.title,
            report->earlier_loss == LOSS_OUT_OF_MEMORY ? "ran out of memory" : "crashed",
            state_lost_text(report, arena));
    if (report->status == STATUS_OK && report->child_starved)
        return text_new(arena, "A process was killed at the sandbox's memory limit of %s.",
                        memory_limit_text(limits, arena));
    return NULL;
}

void outcome_add_notice(struct outcome *outcome, const char *notice, struct arena *arena)
{
    struct strings *notices = &outcome->notices;
    const char **items = arena_array(arena, notices->count + 1, sizeof *items);

    for (size_t i = 0; i < notices->count; i++)
        items[i] = notices->items[i];
    items[notices->count++] = notice;
    notices->items = items;
}

struct outcome outcome_of_report(const struct cell_report *report, const struct limits *limits,
                                 struct arena *arena)
{
    enum variables variables =
        report->earlier_loss == LOSS_NONE ? report->variables : VARIABLES_LOST;
    const char *notice = notice_of(report, limits, arena);
    struct outcome outcome = {.status = status_of(report),
                              .files = report->files,
                              .files_truncated = report->files_truncated,
                              .variables = variables,
                              .state_kept = variables != VARIABLES_LOST,
                              .truncated = report->truncated,
                              .duration_ms = report->duration_ms,
                              .peak_memory_mb = (report->peak_kb + 1023) / 1024,
                              .execution_count = report->execution_count};

    if (notice)
        outcome_add_notice(&outcome, notice, arena);
    if (outcome.status == STATUS_ERROR)
        outcome.error = error_raised(report, limits, arena);
    else if (outcome.status != STATUS_OK)
        outcome.error = error_explained(report->wording.error_names[outcome.status],
                                        ending_explain(outcome.status, report, limits, arena),
                                        report->exception.traceback.bytes, arena);
    return outcome;
}

struct outcome outcome_imposed(enum cell_status status, const char *explanation,
                               struct arena *arena)
{
    return (struct outcome){.status = status,
                            .error =
                                error_explained(python_wording.error_names[status],
                                                text_new(arena, "%s", explanation), "", arena)};
}
