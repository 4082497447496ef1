#include <event2/buffer.h>

#include "common/units.h"
#include "manager/session/operation_spec.h"
#include "manager/session/saving.h"

enum { DEFAULT_QUIET_MS = 60000, MOST_GATHERED_EVENTS = 50000 };

struct operation {
    struct session *session;
    struct caller caller;
    struct operation_spec spec;
    bool may_change;   /* what a save holds */
    struct call *call; /* NULL while it waits for the session */
    struct evbuffer *early_input;
    bool input_has_ended;
    struct call_handler relay;
    struct evbuffer *outputs[2]; /* if they are gathered */
    json_t *events;              /* likewise */
    struct claim claim;          /* for those two */
    int64_t bytes_in, bytes_out;
    struct errand errand;
};

static bool request_may_change(const json_t *request)
{
    static const char *const readers[] = {"file.read",     "file.list",    "file.stat",
                                          "file.describe", "archive.read", "context.list",
                                          "command.list",  "cell.files",   "usage"};
    const char *op = json_get_text(request, "op", "");

    return !starts_with(op, "watch.") && name_index(readers, COUNT_OF(readers), op, -1) < 0;
}

/* Starts its quiet time again. While the session is paused, any length of it is to be expected. */
static void operation_progressed(const struct operation *operation)
{
    int64_t quiet_ms = operation->spec.quiet_ms ? operation->spec.quiet_ms : DEFAULT_QUIET_MS;

    if (operation->call && quiet_ms > 0)
        call_set_timeout(operation->call, session_is_paused(operation->session) ? 0 : quiet_ms);
}

static void operation_moved(struct operation *operation, int64_t *total, size_t size)
{
    *total += (int64_t)size;
    if (operation->spec.is_transfer)
        session_excuse_transfer(operation->session, size);
    operation_progressed(operation);
}

static void operation_free(struct operation *operation, const char *result)
{
    struct session *session = operation->session;
    const struct operation_spec *spec = &operation->spec;

    if (spec->is_transfer) {
        session_add_usage(session, &(struct usage){.uploaded_bytes = operation->bytes_in,
                                                   .downloaded_bytes = operation->bytes_out});
        json_object_set_new(spec->detail, "bytes",
                            json_integer(operation->bytes_in + operation->bytes_out));
    }
    if (spec->action && result)
        session_audit(session, operation->caller.key_id, spec->action, result,
                      json_incref(spec->detail));
    if (operation->call && operation->may_change)
        autosave_note_change(session);
    errand_end(&operation->errand);
    claim_set(&operation->claim, 0);
    if (operation->early_input)
        evbuffer_free(operation->early_input);
    for (int i = 0; i < 2 && operation->outputs[i]; i++)
        evbuffer_free(operation->outputs[i]);
    json_decref(operation->events);
    json_decref(spec->request);
    json_decref(spec->detail);
    free(operation);
}

/* The answer takes over what was gathered, since the operation is freed before it is delivered. */
static struct answer answer_assemble(struct operation *operation, json_t *reply)
{
    struct answer answer = {.reply = reply, .events = operation->events};

    arena_hold(&answer.arena, operation->events);
    for (int i = 0; i < 2 && operation->outputs[i]; i++) {
        size_t size = evbuffer_get_length(operation->outputs[i]);
        char *bytes = arena_array(&answer.arena, size + 1, 1);
        evbuffer_remove(operation->outputs[i], bytes, size);
        answer.outputs[i] = (struct span){bytes, size};
    }
    return answer;
}

static void relay_done(json_t *reply, const struct error *err, void *arg)
{
    struct operation *operation = arg;
    struct operation_spec spec = operation->spec;
    struct answer answer = err ? (struct answer){0} : answer_assemble(operation, reply);
    struct error failure;

    if (!err && spec.check && !spec.check(&answer, &failure))
        err = &failure;
    operation_free(operation, err ? error_code(err->kind) : "ok");
    if (spec.deliver)
        spec.deliver(&spec.to, &answer, err);
    else if (spec.to.done)
        spec.to.done(err, spec.to.arg);
    arena_clear(&answer.arena);
}

/* Fails it unless it may keep what has just come. */
static bool operation_may_gather(struct operation *operation, bool is_output)
{
    int64_t limit = (int64_t)operation->spec.gather_limit;
    struct error err;

    if (is_output && operation->bytes_out > limit)
        error_set(&err, ERR_TOO_LARGE,
                  "that is more than the %s that this request takes; download it, or read it with "
                  "code",
                  size_text(limit).text);
    else if (!is_output && json_array_size(operation->events) >= MOST_GATHERED_EVENTS)
        error_set(&err, ERR_TOO_LARGE,
                  "the sandbox's answer is larger than the limit for this request");
    else if (claim_is_overdrawn(&operation->claim, operation->claim.bytes))
        error_set(&err, ERR_LIMIT,
                  "too many large answers are on their way from this tenant's sandboxes; ask for "
                  "fewer at once");
    else
        return true;
    call_cancel(operation->call);
    relay_done(NULL, &err, operation);
    return false;
}

static void relay_output(bool is_stderr, const char *bytes, size_t size, void *arg)
{
    struct operation *operation = arg;

    operation_moved(operation, &operation->bytes_out, size);
    if (operation->spec.output)
        operation->spec.output(is_stderr, bytes, size, operation->spec.to.arg);
    else if (operation_may_gather(operation, true))
        evbuffer_add(operation->outputs[is_stderr], bytes, size);
}

static void relay_event(json_t *event, void *arg)
{
    struct operation *operation = arg;

    if (!event)
        sandbox_condemn(session_sandbox(operation->session), "it sent a malformed event");
    else if (operation->spec.event)
        operation->spec.event(&operation->spec.to, event);
    else if (operation_may_gather(operation, false))
        json_array_append(operation->events, event);
}

static void relay_drained(void *arg)
{
    struct operation *operation = arg;

    operation_progressed(operation);
    if (operation->spec.drained)
        operation->spec.drained(operation->spec.to.arg);
}

static bool operation_send(struct operation *operation, struct error *err)
{
    struct session *session = operation->session;
    const struct operation_spec *spec = &operation->spec;

    operation->call = sandbox_call(session_sandbox(session), json_incref(spec->request),
                                   &operation->relay, operation, err);
    if (!operation->call)
        return false;
    if (spec->event)
        call_limit_events(operation->call, 0);
    if (!spec->event && !spec->output)
        call_meter(operation->call, &operation->claim);
    if (operation->may_change)
        autosave_note_change(session);
    session_excuse_transfer(session, 0);
    operation_progressed(operation);
    return true;
}

static void early_input_send(struct operation *operation)
{
    struct evbuffer *input = operation->early_input;
    bool is_drained = input && call_write(operation->call, evbuffer_pullup(input, -1),
                                          evbuffer_get_length(input));

    if (input)
        evbuffer_drain(input, evbuffer_get_length(input));
    if (operation->input_has_ended)
        call_end(operation->call);
    else if (is_drained)
        relay_drained(operation);
}

static void operation_proceed(const struct error *why, void *arg)
{
    struct operation *operation = arg;
    struct error err;

    if (why && operation->call)
        call_cancel(operation->call);
    if (why)
        relay_done(NULL, why, operation);
    else if (operation->call || operation->session->state != SESSION_RUNNING)
        operation_progressed(operation);
    else if (operation_send(operation, &err))
        early_input_send(operation);
    else
        relay_done(NULL, &err, operation);
}

struct operation *operation_start(struct session *session, const struct caller *caller,
                                  const struct operation_spec *spec, struct error *err)
{
    struct operation *operation = xcalloc(1, sizeof *operation);
    bool is_allowed =
        spec->request
            ? session_prepare_use(session, caller, err)
            : error_set(err, ERR_INVALID, "paths and names must be UTF-8; encode this one so");

    *operation = (struct operation){
        .session = session,
        .caller = *caller,
        .spec = *spec,
        .may_change = request_may_change(spec->request),
        .relay = {.output = spec->output || spec->gathers_output ? relay_output : NULL,
                  .event = relay_event,
                  .drained = relay_drained,
                  .done = relay_done,
                  .grants_credit = spec->output != NULL},
        .events = spec->event ? NULL : json_array(),
        .claim = session_claim(session, STAGE_RESULT),
        .errand = {.proceed = operation_proceed, .arg = operation}};
    errand_begin(session, &operation->errand, false);
    if (!is_allowed || (session_is_settled(session) && !operation_send(operation, err))) {
        operation_free(operation, NULL);
        return NULL;
    }
    for (int i = 0; i < 2 && spec->gathers_output; i++)
        operation->outputs[i] = evbuffer_new();
    return operation;
}

bool operation_write(struct operation *operation, const void *bytes, size_t size)
{
    operation_moved(operation, &operation->bytes_in, size);
    if (operation->call)
        return call_write(operation->call, bytes, size);
    if (size == 0)
        return true;
    if (!operation->early_input)
        operation->early_input = evbuffer_new();
    evbuffer_add(operation->early_input, bytes, size);
    return false;
}

void operation_end(struct operation *operation)
{
    operation->input_has_ended = true;
    if (operation->call)
        call_end(operation->call);
}

void operation_grant(struct operation *operation, size_t size)
{
    operation_progressed(operation);
    if (operation->call)
        call_grant(operation->call, size);
}

void operation_cancel(struct operation *operation)
{
    if (operation->call)
        call_cancel(operation->call);
    operation_free(operation, "cancelled");
}
