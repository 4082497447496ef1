#include <math.h>
#include <signal.h>

#include "common/units.h"
#include "manager/api/fields.h"
#include "manager/api/programs.h"
#include "manager/api/sandbox_fusion/sandbox_fusion.h"

enum { DEFAULT_TIMEOUT_S = 10, LARGEST_AMOUNT = 1000000000 };

static bool limits_read(const json_t *body, struct case_limits *limits, struct error *err)
{
    const json_t *timeout = json_object_get(body, "run_timeout");
    double seconds =
        timeout && !json_is_null(timeout) ? json_number_value(timeout) : DEFAULT_TIMEOUT_S;
    int64_t memory_mb = -1;

    if (seconds <= 0)
        return error_set(err, ERR_INVALID, "run_timeout must be a number of seconds above 0");
    if (!field_number(body, "memory_limit_MB", -1, LARGEST_AMOUNT, &memory_mb, err))
        return false;
    limits->timeout_ms = (int64_t)ceil(MIN(seconds, LARGEST_AMOUNT) * 1000);
    limits->memory = MAX(memory_mb, 0) * MIB;
    return true;
}

static bool case_read(const json_t *body, struct program_request *wanted, struct error *err)
{
    json_t *input = NULL;

    wanted->cases = arena_array(&wanted->arena, 1, sizeof *wanted->cases);
    wanted->case_count = 1;
    if (!field_json(body, "stdin", JSON_STRING, &input, err))
        return false;
    wanted->cases->input = span_of_json(input);
    return field_json(body, "args", JSON_ARRAY, &wanted->cases->arguments, err);
}

static bool files_read(const json_t *body, struct program_request *wanted, struct error *err)
{
    json_t *files = NULL, *fetched = NULL, *content;
    const char *path;

    if (!field_json(body, "files", JSON_OBJECT, &files, err) ||
        !field_json(body, "fetch_files", JSON_ARRAY, &fetched, err))
        return false;
    wanted->files.items = arena_array(&wanted->arena, json_object_size(files), sizeof(struct pair));
    json_object_foreach(files, path, content) {
        if (json_is_null(content))
            continue;
        struct pair *file = &wanted->files.items[wanted->files.count++];
        file->name = path;
        if (!api_base64_read(content, path, &file->value, &wanted->arena, err))
            return error_prefix(err, "files");
    }
    wanted->fetched = strings_of_json(fetched, &wanted->arena);
    return wanted->fetched.count == json_array_size(fetched) ||
           error_set(err, ERR_INVALID, "fetch_files must be a list of paths");
}

/* Null after a timeout. Clients go by this alone, so it is never 0 for a case that failed. */
static json_t *return_code(const struct case_report *report)
{
    if (report->status == CASE_TIMEOUT)
        return json_null();
    if (report->status == CASE_OUT_OF_MEMORY)
        return json_integer(-SIGKILL);
    return json_integer(report->exit.signal ? -report->exit.signal : report->exit.code);
}

/* The limits may be lower than those that were asked for, so it quotes them. */
static json_t *remark(const struct program_reply *reply)
{
    const struct case_report *report = &reply->results->report;

    if (report->status == CASE_TIMEOUT)
        return json_sprintf("the program passed its time limit of %s",
                            duration_text(reply->limits.timeout_ms).text);
    if (report->status == CASE_OUT_OF_MEMORY)
        return json_sprintf("the program passed its memory limit of %s",
                            size_text(reply->limits.memory).text);
    return json_string(report->truncated ? "output was cut at the policy's limits.output" : "");
}

static json_t *run_result(const struct case_result *result)
{
    const struct case_report *report = &result->report;

    return JSON_OBJECT_OF({
        {"status", json_string(report->status == CASE_TIMEOUT ? "TimeLimitExceeded" : "Finished")},
        {"execution_time", json_real((double)report->duration_ms / 1000)},
        {"cpu_time", json_real((double)report->cpu_ms / 1000)},
        {"return_code", return_code(report)},
        {"stdout", json_span(result->outputs[0])},
        {"stderr", json_span(result->outputs[1])},
    });
}

static void program_done(const struct program_reply *reply, const struct error *err, void *arg)
{
    if (api_refused(arg, err))
        return;
    json_t *files = json_object();
    for (size_t i = 0; i < reply->fetched.count; i++) {
        const struct pair *file = &reply->fetched.items[i];
        json_object_set_new(files, file->name, json_base64(file->value.bytes, file->value.size));
    }
    http_reply_json(
        arg, 200,
        JSON_OBJECT_OF({
            {"status",
             json_string(reply->results->report.status == CASE_OK ? "Success" : "Failed")},
            {"message", remark(reply)},
            {"compile_result", json_null()},
            {"run_result", run_result(reply->results)},
            {"executor_pod_name", json_null()},
            {"files", files},
        }));
}

void fusion_run_code(struct http_request *request)
{
    static const char *const used[] = {"code",  "language",    "stdin",       "args",
                                       "files", "fetch_files", "run_timeout", "memory_limit_MB"};
    json_t *body = http_json(request);
    struct program_request wanted = api_program_request(request);
    struct error err;
    bool valid = api_program_code(body, &wanted.code, &err) &&
                 field_required(body, "language", &err) &&
                 field_string(body, "language", &wanted.language, &err) &&
                 limits_read(body, &wanted.limits, &err) && case_read(body, &wanted, &err) &&
                 files_read(body, &wanted, &err);

    fields_note_ignored(request, used, COUNT_OF(used));
    if (equal(wanted.language, "nodejs") || equal(wanted.language, "js"))
        wanted.language = "javascript";
    wanted.lowers_limits = true;
    wanted.sets_wait = true;
    wanted.wait_ms = LONGEST_WAIT;
    api_run_program(request, &wanted, valid ? NULL : &err, program_done);
}
