#include "common/units.h"
#include "manager/api/dify/dify.h"
#include "manager/api/fields.h"
#include "manager/api/programs.h"

json_t *dify_envelope(int code, const char *message, json_t *data)
{
    return json_pack("{s:i,s:s,s:o?}", "code", code, "message", message, "data", data);
}

/* Empty if all went well, since any text here fails the node. The caller frees it. */
static char *failure_text(const struct case_result *result, const struct case_limits *limits)
{
    const struct case_report *report = &result->report;
    const char *errors = result->outputs[1].bytes;

    if (report->status == CASE_TIMEOUT)
        return xasprintf("error: timeout after %s, the policy's limits.execution\n%s",
                         duration_text(limits->timeout_ms).text, errors);
    if (report->status == CASE_OUT_OF_MEMORY)
        return xasprintf("error: out of memory at %s, the policy's limits.memory\n%s",
                         size_text(limits->memory).text, errors);
    if (report->exit.signal)
        return xasprintf("error: ended by signal %d\n%s", report->exit.signal, errors);
    if (report->exit.code)
        return xasprintf("error: exit status %d\n%s", report->exit.code, errors);
    /* The node's result is in its output, and would still parse with a part of a string gone. */
    return xstrdup(report->truncated ? "error: the output is larger than the policy's "
                                       "limits.output; print and return less"
                                     : "");
}

static void program_done(const struct program_reply *reply, const struct error *err, void *arg)
{
    if (api_refused(arg, err))
        return;
    const struct case_result *result = reply->results;
    scoped_free char *failure = failure_text(result, &reply->limits);
    json_t *data = JSON_OBJECT_OF({
        {"stdout", json_span(result->outputs[0])},
        {"stderr", json_span(result->outputs[1])},
        {"error", json_span(span_of_text(failure))},
        {"exit_code", json_integer(result->report.exit.code)},
    });

    http_reply_json(arg, 200, dify_envelope(0, "success", data));
}

static bool language_read(const json_t *body, const char **language, struct error *err)
{
    const char *name = NULL;

    if (!field_required(body, "language", err) || !field_string(body, "language", &name, err))
        return false;
    *language = equal(name, "nodejs") ? "javascript" : "python";
    return equal(name, "nodejs") || equal(name, "python3") ||
           error_set(err, ERR_UNSUPPORTED, "language must be python3 or nodejs, not \"%.40s\"",
                     name);
}

/* Dify always sends enable_network, and only the policy decides that. */
void dify_run(struct http_request *request)
{
    static const char *const used[] = {"language", "code"};
    json_t *body = http_json(request);
    struct program_request wanted = api_program_request(request);
    struct error err;
    bool valid =
        language_read(body, &wanted.language, &err) && api_program_code(body, &wanted.code, &err);

    fields_note_ignored(request, used, COUNT_OF(used));
    wanted.sets_wait = true;
    wanted.wait_ms = LONGEST_WAIT;
    api_run_program(request, &wanted, valid ? NULL : &err, program_done);
}
