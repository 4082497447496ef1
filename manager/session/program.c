#include "manager/session/program.h"

#include <event2/buffer.h>

#include "common/units.h"
#include "manager/session/cell_queue.h"
#include "manager/session/operation_spec.h"
#include "manager/session/quota_wait.h"
#include "manager/session/run.h"

enum {
    LEAST_OUTPUT = 1024, /* what a case may still print when earlier ones have spent the total */
    CUT_NOTE_ROOM = 256, /* for the line that the guest puts in place of what it drops */
    GUEST_GRACE_MS = 30000,
};

/* At any time, one of `wait` and `operation` is under way. */
struct program {
    struct caller caller;
    struct program_request request;
    program_done_fn *done;
    void *arg;

    struct quota_wait *wait;
    struct session *session;
    struct operation *operation;
    struct token id, code_hash;
    int64_t began_ms, case_began_ms;
    size_t output_limit;         /* of the case that runs */
    struct evbuffer *outputs[2]; /* likewise */
    size_t fetches;              /* how many paths have been tried */
    int64_t output_size, fetched_size;
    struct program_reply reply; /* in the request's arena */
    struct claim claim;         /* for the reply */
};

static void program_free(struct program *program, const char *result)
{
    struct session *session = program->session;

    if (program->wait)
        quota_wait_cancel(program->wait);
    if (program->operation)
        operation_cancel(program->operation);
    if (session) {
        session_audit(session, program->caller.key_id, "execution.end", result,
                      json_pack("{s:s,s:s,s:I,s:I}", "execution", program->id.text, "code_sha256",
                                program->code_hash.text, "duration_ms",
                                (json_int_t)(monotonic_ms() - program->began_ms), "cases",
                                (json_int_t)program->reply.result_count));
        session_finish(session, END_FINISHED, "its program had run", program->caller.key_id);
        session_release(session);
    }
    for (int i = 0; i < 2; i++)
        evbuffer_free(program->outputs[i]);
    claim_set(&program->claim, 0);
    arena_clear(&program->request.arena);
    free(program);
}

void program_cancel(struct program *program)
{
    program_free(program, "cancelled");
}

/* That of the first case that did not go well. */
static enum case_status overall_status(const struct program_reply *reply)
{
    for (size_t i = 0; i < reply->result_count; i++) {
        if (reply->results[i].report.status != CASE_OK)
            return reply->results[i].report.status;
    }
    return CASE_OK;
}

static void program_finish(struct program *program, const struct error *err)
{
    program->done(err ? NULL : &program->reply, err, program->arg);
    program_free(program,
                 err ? error_code(err->kind) : case_status_names[overall_status(&program->reply)]);
}

/* Counts what the reply has gained. If that is too much, it finishes the program. */
static bool reply_may_grow(struct program *program, size_t size)
{
    struct error err;

    claim_set(&program->claim, program->claim.bytes + (int64_t)size);
    if (!claim_is_overdrawn(&program->claim, program->claim.bytes))
        return true;
    error_set(&err, ERR_LIMIT,
              "too many of this tenant's programs have long outputs on their way; run fewer at "
              "once, or print less");
    program_finish(program, &err);
    return false;
}

static void fetch_next(struct program *program);

static void file_fetched(const struct span *contents, const struct error *err, void *arg)
{
    struct program *program = arg;
    struct pairs *fetched = &program->reply.fetched;
    const char *path = program->request.fetched.items[program->fetches++];
    struct error failure;

    program->operation = NULL;
    if (contents) {
        char *copy = arena_array(&program->request.arena, contents->size, 1);
        fetched->items[fetched->count++] =
            (struct pair){path, {memcpy(copy, contents->bytes, contents->size), contents->size}};
        program->fetched_size += (int64_t)contents->size;
        if (reply_may_grow(program, contents->size))
            fetch_next(program);
    } else if (err->kind == ERR_NOT_FOUND || err->kind == ERR_INVALID ||
               err->kind == ERR_FORBIDDEN) {
        fetch_next(program);
    } else {
        error_set(&failure, ERR_TOO_LARGE,
                  "with %.300s, the files to return pass the limit of %s; ask for fewer", path,
                  size_text(LARGEST_RETURNED_FILES).text);
        program_finish(program, err->kind == ERR_TOO_LARGE ? &failure : err);
    }
}

static void fetch_next(struct program *program)
{
    struct error err;

    if (program->fetches == program->request.fetched.count) {
        program_finish(program, NULL);
        return;
    }
    struct file_request file = {.session = program->session,
                                .caller = &program->caller,
                                .path = program->request.fetched.items[program->fetches],
                                .anywhere = true};
    program->operation =
        file_read_whole(&file, (size_t)(LARGEST_RETURNED_FILES - program->fetched_size),
                        file_fetched, program, &err);
    if (!program->operation)
        program_finish(program, &err);
}

static void case_output(bool is_stderr, const char *bytes, size_t size, void *arg)
{
    struct program *program = arg;
    struct evbuffer *output = program->outputs[is_stderr];

    if (evbuffer_get_length(output) + size > program->output_limit + CUT_NOTE_ROOM) {
        sandbox_condemn(session_sandbox(program->session), "it sent more output than the limit");
        return;
    }
    evbuffer_add(output, bytes, size);
    program->output_size += (int64_t)size;
    if (reply_may_grow(program, size))
        operation_grant(program->operation, size);
}

/* By our own clock, since the guest's figure is only its word. */
static void case_account(const struct program *program, const struct case_report *report)
{
    static const enum cell_status statuses[CASE_STATUS_COUNT] = {
        [CASE_OK] = STATUS_OK,
        [CASE_ERROR] = STATUS_ERROR,
        [CASE_CRASHED] = STATUS_CRASHED,
        [CASE_TIMEOUT] = STATUS_TIMEOUT,
        [CASE_CPU_TIMEOUT] = STATUS_TIMEOUT,
        [CASE_OUT_OF_MEMORY] = STATUS_OUT_OF_MEMORY};
    struct session *session = program->session;
    int64_t duration_ms = monotonic_ms() - program->case_began_ms;

    session_charge_cpu(session, report->sandbox_cpu_us);
    session_add_usage(session, &(struct usage){.executions = 1, .execution_ms = duration_ms});
    statistics_note_execution(session->sessions->statistics, session->policy,
                              statuses[report->status], duration_ms);
}

static void case_next(const struct error *err, void *arg);

static void case_ended(const struct receiver *to, struct answer *answer, const struct error *err)
{
    struct program *program = to->arg;

    if (!err) {
        struct case_result *result = &program->reply.results[program->reply.result_count++];
        result->report = reply_case_report(answer->reply);
        for (int i = 0; i < 2; i++) {
            size_t size = evbuffer_get_length(program->outputs[i]);
            char *text = arena_array(&program->request.arena, size + 1, 1);
            evbuffer_remove(program->outputs[i], text, size);
            result->outputs[i] = (struct span){text, size};
        }
        case_account(program, &result->report);
    }
    case_next(err, program);
}

/* All the cases together may print as much as a cell may return. */
static int64_t next_output_limit(const struct program *program)
{
    const struct limits *limits = &program->session->limits;
    int64_t room = MAX(limits->results, 2 * limits->output) - program->output_size;

    return MIN(limits->output, MAX(room / 2, LEAST_OUTPUT));
}

static bool case_send(struct program *program, struct error *err)
{
    const struct program_case *next = &program->request.cases[program->reply.result_count];
    const struct case_limits *limits = &program->request.limits;

    if (!session_may_use_cpu(program->session, err))
        return false;
    program->output_limit = (size_t)next_output_limit(program);
    program->case_began_ms = monotonic_ms();
    struct operation_spec spec = {
        .request = JSON_OBJECT_OF({
            {"op", json_string("program.run")},
            {"args", json_incref(next->arguments)},
            {"timeout_ms", json_integer(limits->timeout_ms)},
            {"longest_ms", json_integer(limits->longest_ms)},
            {"cpu_ms", limits->cpu_ms ? json_integer(limits->cpu_ms) : NULL},
            {"memory_bytes", json_integer(limits->memory)},
            {"output_limit", json_integer((json_int_t)program->output_limit)},
        }),
        .quiet_ms = limits->longest_ms + GUEST_GRACE_MS,
        .to = {.arg = program},
        .output = case_output,
        .deliver = case_ended};
    program->operation = operation_start(program->session, &program->caller, &spec, err);
    if (!program->operation)
        return false;
    operation_write(program->operation, next->input.bytes, next->input.size);
    operation_end(program->operation);
    return true;
}

static void case_next(const struct error *err, void *arg)
{
    struct program *program = arg;
    struct error refusal;

    program->operation = NULL;
    if (err)
        program_finish(program, err);
    else if (program->reply.result_count == program->request.case_count)
        fetch_next(program);
    else if (!case_send(program, &refusal))
        program_finish(program, &refusal);
}

/* The script first. The caller frees it. */
static char *file_list_text(const struct program_request *request)
{
    scoped_json *list = json_pack("[{s:s*,s:I}]", "path", request->filename, "size",
                                  (json_int_t)request->code.size);

    for (size_t i = 0; i < request->files.count; i++)
        json_array_append_new(list,
                              json_pack("{s:s,s:I}", "path", request->files.items[i].name, "size",
                                        (json_int_t)request->files.items[i].value.size));
    return json_dumps(list, JSON_COMPACT);
}

static bool program_send(struct program *program, struct error *err)
{
    const struct program_request *request = &program->request;
    scoped_free char *list = file_list_text(request);
    struct operation_spec spec = {.request = json_pack("{s:s,s:s*,s:I,s:I}", "op", "program.load",
                                                       "language", request->language, "list_size",
                                                       (json_int_t)strlen(list), "cases",
                                                       (json_int_t)request->case_count),
                                  .to = {.done = case_next, .arg = program}};
    struct operation *load = operation_start(program->session, &program->caller, &spec, err);

    if (!load)
        return false;
    program->operation = load;
    operation_write(load, list, strlen(list));
    operation_write(load, request->code.bytes, request->code.size);
    for (size_t i = 0; i < request->files.count; i++) {
        struct span contents = request->files.items[i].value;
        operation_write(load, contents.bytes, contents.size);
        session_add_usage(program->session,
                          &(struct usage){.uploaded_bytes = (int64_t)contents.size});
    }
    operation_end(load);
    return true;
}

static void session_opened(struct session *session, const struct error *err, void *arg)
{
    struct program *program = arg;
    struct span code = program->request.code;
    struct error refusal;

    program->wait = NULL;
    if (err) {
        program_finish(program, err);
        return;
    }
    program->session = session_retain(session);
    program->claim = session_claim(session, STAGE_RESULT);
    program->id = token_random(EXECUTION_ID_DIGITS);
    program->code_hash = token_sha256(code.bytes, code.size);
    program->began_ms = monotonic_ms();

    json_t *detail = session_audit_code(session, &program->code_hash, code);
    json_object_update_new(detail, json_pack("{s:s,s:I}", "execution", program->id.text, "cases",
                                             (json_int_t)program->request.case_count));
    session_audit(session, program->caller.key_id, "execution.start", "ok", detail);
    if (!program_send(program, &refusal))
        program_finish(program, &refusal);
}

struct program *program_start(struct sessions *sessions, const struct caller *caller,
                              const struct program_request *request, program_done_fn *done,
                              void *arg, struct error *err)
{
    struct program *program = xcalloc(1, sizeof *program);
    struct program_request *own = &program->request;

    *program = (struct program){.caller = *caller,
                                .request = *request,
                                .done = done,
                                .arg = arg,
                                .outputs = {evbuffer_new(), evbuffer_new()}};
    if (!program_request_settle(own, sessions->tenants, caller, err)) {
        program_cancel(program);
        return NULL;
    }
    program->reply = (struct program_reply){
        .results = arena_array(&own->arena, own->case_count, sizeof(struct case_result)),
        .limits = own->limits,
        .fetched.items = arena_array(&own->arena, own->fetched.count, sizeof(struct pair))};
    program->wait =
        quota_wait_begin(sessions, &program->caller, &own->session, session_opened, program);
    return program;
}
