#include "manager/sandbox/reply_cell.h"

#include "common/picture.h"

const char *const execution_statuses[STATUS_COUNT] = {
    [STATUS_OK] = "ok",           [STATUS_ERROR] = "error",
    [STATUS_TIMEOUT] = "timeout", [STATUS_OUT_OF_MEMORY] = "out_of_memory",
    [STATUS_CRASHED] = "crashed", [STATUS_CANCELLED] = "cancelled",
};

const char *const variables_names[VARIABLES_COUNT] = {
    [VARIABLES_KEPT] = "kept", [VARIABLES_ROLLED_BACK] = "rolled_back", [VARIABLES_LOST] = "lost"};

const struct kernel_wording python_wording = {
    .title = "Python",
    .state = "Variables and imports",
    .memory_advice = "Work in chunks, load fewer columns, or use a policy with more memory.",
    .error_names = {[STATUS_TIMEOUT] = "TimeoutError",
                    [STATUS_OUT_OF_MEMORY] = "MemoryError",
                    [STATUS_CRASHED] = "KernelCrashed",
                    [STATUS_CANCELLED] = "KeyboardInterrupt"},
};

/* The guests of release 0.1.0 do not classify an exception, so only its words can tell. */
static enum exception_kind kind_from_words(const struct exception *exception)
{
    const char *name = exception->name.bytes, *value = exception->value.bytes;

    if (ends_with(name, "MemoryError") || equal(name, "OutOfMemoryException"))
        return EXCEPTION_OUT_OF_MEMORY;
    if (strstr(value, "No space left on device"))
        return EXCEPTION_DISK_FULL;
    if (strstr(value, "can't start new thread") || starts_with(value, "[Errno 11] Resource temp"))
        return EXCEPTION_TOO_MANY_PROCESSES;
    return EXCEPTION_OTHER;
}

static void exception_read(const json_t *raised, struct cell_report *report)
{
    static const char *const kinds[] = {[EXCEPTION_OTHER] = "other",
                                        [EXCEPTION_OUT_OF_MEMORY] = "out_of_memory",
                                        [EXCEPTION_DISK_FULL] = "disk_full",
                                        [EXCEPTION_TOO_MANY_PROCESSES] = "too_many_processes"};
    const char *kind = json_get_text(raised, "kind", NULL);

    report->exception =
        (struct exception){.name = span_of_json(json_object_get(raised, "name")),
                           .value = span_of_json(json_object_get(raised, "value")),
                           .traceback = span_of_json(json_object_get(raised, "traceback"))};
    if (kind)
        report->exception_kind = name_index(kinds, COUNT_OF(kinds), kind, EXCEPTION_OTHER);
    else
        report->exception_kind = kind_from_words(&report->exception);
}

static struct kernel_wording wording_read(const json_t *given)
{
    struct kernel_wording wording = python_wording;

    wording.title = json_get_text(given, "title", wording.title);
    wording.state = json_get_text(given, "state", wording.state);
    wording.memory_advice = json_get_text(given, "memory_advice", wording.memory_advice);
    for (int status = STATUS_TIMEOUT; status < STATUS_COUNT; status++)
        wording.error_names[status] =
            json_get_text(given, execution_statuses[status], wording.error_names[status]);
    return wording;
}

static enum earlier_loss earlier_loss_of(const json_t *report)
{
    const char *how = json_get_text(report, "state_lost", NULL);

    if (!how)
        return LOSS_NONE;
    return equal(how, "out_of_memory") ? LOSS_OUT_OF_MEMORY : LOSS_CRASHED;
}

static enum variables variables_of(const json_t *report)
{
    if (json_get_flag(report, "rolled_back"))
        return VARIABLES_ROLLED_BACK;
    return json_get_flag(report, "kernel_lives") ? VARIABLES_KEPT : VARIABLES_LOST;
}

/* Leaves out a path that a client could not safely act on. */
static void path_add(struct strings *paths, const json_t *path)
{
    const char *text = json_string_value(path);

    if (starts_with(text, WORKSPACE "/") && !strstr(text, "/../") && !ends_with(text, "/..") &&
        strlen(text) == json_string_length(path))
        paths->items[paths->count++] = text;
}

static struct strings paths_read(const json_t *listed, struct arena *arena)
{
    struct strings paths = {arena_array(arena, json_array_size(listed), sizeof(char *)), 0};

    for (size_t i = 0; i < json_array_size(listed); i++)
        path_add(&paths, json_array_get(listed, i));
    return paths;
}

/* The guests of release 0.1.0 cut the list at these bounds, and do not say so. */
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

struct cell_report reply_cell_report(const json_t *report, struct arena *arena)
{
    struct cell_report read = {
        .status = name_index(execution_statuses, STATUS_COUNT,
                             json_get_text(report, "status", NULL), STATUS_CRASHED),
        .wording = wording_read(json_object_get(report, "wording")),
        .variables = variables_of(report),
        .cause = json_get_text(report, "cause", NULL),
        .exit = reply_command_exit(report),
        .earlier_loss = earlier_loss_of(report),
        .child_starved = json_get_flag(report, "child_starved"),
        .truncated = json_get_flag(report, "truncated"),
        .files = paths_read(json_object_get(report, "files"), arena),
        .files_truncated = paths_are_cut(report),
        .timeout_ms = reply_amount(report, "timeout_ms", INT64_MAX),
        .duration_ms = reply_amount(report, "duration_ms", INT32_MAX),
        .peak_kb = reply_amount(report, "peak_kb", INT32_MAX),
        .execution_count = reply_amount(report, "execution_count", INT32_MAX),
        .cpu_us = reply_amount(report, "cpu_us", INT64_MAX)};

    exception_read(json_object_get(report, "exception"), &read);
    return read;
}

struct cell_files reply_cell_files(const json_t *reply, const json_t *events, struct arena *arena)
{
    struct cell_files page = {.paths.items =
                                  arena_array(arena, json_array_size(events), sizeof(char *)),
                              .has_more = json_get_flag(reply, "more"),
                              .truncated = json_get_flag(reply, "truncated")};

    for (size_t i = 0; i < json_array_size(events); i++)
        path_add(&page.paths, json_object_get(json_array_get(events, i), "path"));
    return page;
}

struct cell_result reply_bundle(json_t *bundle)
{
    struct thumbnail thumbnail = reply_thumbnail(json_object_get(bundle, THUMBNAIL_MIME));
    const json_t *png = json_object_get(bundle, "image/png");
    struct span original = span_of_json(png ? png : json_object_get(bundle, "image/jpeg"));

    return (struct cell_result){.bundle = bundle,
                                .text = span_of_json(json_object_get(bundle, "text/plain")),
                                .picture = thumbnail.base64.size > 0 ? thumbnail.base64 : original,
                                .scaling = thumbnail.note,
                                .table_values =
                                    json_object_get(json_object_get(bundle, TABLE_MIME), "data")};
}

bool reply_cell_result(const json_t *event, struct cell_result *result)
{
    json_t *bundle = json_object_get(event, "bundle");

    *result = reply_bundle(bundle);
    result->is_main = json_get_flag(event, "main");
    return json_is_object(bundle);
}

bool reply_input_is_wanted(const json_t *reply)
{
    return json_get_flag(reply, "wanted");
}
