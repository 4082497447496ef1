#include "manager/api/programs.h"

#include "manager/api/native/native.h"

/* Text, or {"base64": ...} for any bytes. */
static bool content_read(const json_t *content, const char *what, struct span *bytes,
                         struct arena *arena, struct error *err)
{
    const json_t *base64 = json_object_get(content, "base64");

    if (base64 && json_object_size(content) == 1)
        return api_base64_read(base64, what, bytes, arena, err);
    *bytes = span_of_json(content);
    return json_is_string(content) ||
           error_set(err, ERR_INVALID, "%.200s must be a string, or {\"base64\": \"...\"}", what);
}

static bool case_read(json_t *given, struct program_case *read, struct arena *arena,
                      struct error *err)
{
    static const char *const names[] = {"stdin", "args", NULL};
    const json_t *input = json_object_get(given, "stdin");

    if (!json_is_object(given))
        return error_set(err, ERR_INVALID, "it must be an object, such as {\"stdin\": \"1 2\"}");
    return fields_known(given, names, err) &&
           field_json(given, "args", JSON_ARRAY, &read->arguments, err) &&
           (!input || json_is_null(input) ||
            content_read(input, "stdin", &read->input, arena, err));
}

static bool cases_read(const json_t *body, struct program_request *wanted, struct error *err)
{
    json_t *cases = NULL, *given;
    size_t index;

    if (!field_json(body, "cases", JSON_ARRAY, &cases, err))
        return false;
    if (cases && json_array_size(cases) == 0)
        return error_set(err, ERR_INVALID,
                         "cases is empty; leave it out to run once with no input");
    wanted->case_count = json_array_size(cases);
    wanted->cases = arena_array(&wanted->arena, wanted->case_count, sizeof *wanted->cases);
    json_array_foreach(cases, index, given) {
        if (!case_read(given, &wanted->cases[index], &wanted->arena, err))
            return error_prefix(err, "case %zu", index + 1);
    }
    return true;
}

static bool files_read(const json_t *body, struct program_request *wanted, struct error *err)
{
    json_t *files = NULL, *content;
    const char *path;

    if (!field_json(body, "files", JSON_OBJECT, &files, err))
        return false;
    wanted->files.items = arena_array(&wanted->arena, json_object_size(files), sizeof(struct pair));
    json_object_foreach(files, path, content) {
        struct pair *file = &wanted->files.items[wanted->files.count++];
        file->name = path;
        if (!content_read(content, path, &file->value, &wanted->arena, err))
            return error_prefix(err, "files");
    }
    return true;
}

static json_t *result_describe(const struct case_result *result)
{
    const struct case_report *report = &result->report;
    int signal = report->exit.signal;

    return JSON_OBJECT_OF({
        {"status", json_string(case_status_names[report->status])},
        {"exit_code", json_integer(signal ? SHELL_SIGNAL_BASE + signal : report->exit.code)},
        {"signal", signal ? json_integer(signal) : json_null()},
        {"stdout", json_span(result->outputs[0])},
        {"stderr", json_span(result->outputs[1])},
        {"truncated", json_boolean(report->truncated)},
        {"duration_ms", json_integer(report->duration_ms)},
        {"cpu_ms", json_integer(report->cpu_ms)},
        {"peak_memory_mb", json_integer(report->peak_memory_mb)},
    });
}

static void program_done(const struct program_reply *reply, const struct error *err, void *arg)
{
    if (api_refused(arg, err))
        return;
    json_t *results = json_array();
    for (size_t i = 0; i < reply->result_count; i++)
        json_array_append_new(results, result_describe(&reply->results[i]));
    http_reply_json(arg, 200, json_pack("{s:o}", "results", results));
}

void native_program_run(struct http_request *request)
{
    static const char *const names[] = {"code",       "language", "filename",  "files",  "cases",
                                        "timeout_ms", "cpu_ms",   "memory_mb", "policy", "wait_ms",
                                        "user",       "env",      "network",   NULL};
    json_t *body = http_json(request);
    struct program_request wanted = api_program_request(request);
    struct error err;

    wanted.wait_ms = -1;
    bool valid =
        fields_known(body, names, &err) && field_required(body, "code", &err) &&
        content_read(json_object_get(body, "code"), "code", &wanted.code, &wanted.arena, &err) &&
        field_string(body, "language", &wanted.language, &err) &&
        field_string(body, "filename", &wanted.filename, &err) && files_read(body, &wanted, &err) &&
        cases_read(body, &wanted, &err) &&
        field_number(body, "timeout_ms", 1, LARGEST_NUMBER, &wanted.limits.timeout_ms, &err) &&
        field_number(body, "cpu_ms", 1, LARGEST_NUMBER, &wanted.limits.cpu_ms, &err) &&
        field_number(body, "wait_ms", 0, LARGEST_NUMBER, &wanted.wait_ms, &err) &&
        native_session_options(request, &wanted.session, &err);

    wanted.sets_wait = wanted.wait_ms >= 0;
    wanted.limits.memory = wanted.session.tightening.memory;
    if (wanted.session.idempotency_key)
        http_note_ignored(request, "Idempotency-Key");
    api_run_program(request, &wanted, valid ? NULL : &err, program_done);
}
