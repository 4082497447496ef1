#include <event2/buffer.h>

#include "common/units.h"
#include "manager/session/internal.h"
#include "manager/session/operation_spec.h"

enum { DEFAULT_QUIET_MS = 60000, MOST_GATHERED_EVENTS = 50000 };

struct operation {
    struct session *session;
    struct caller caller;
    struct operation_spec spec;
    struct call *call;
    struct call_handler relay;
    struct evbuffer *outputs[2]; /* if they are gathered */
    json_t *events;              /* likewise */
    struct claim claim;          /* for those two */
    int64_t bytes_in, bytes_out;
    struct activity activity;
};

/* Starts its quiet time again. While the session is paused, any length of it is to be expected. */
static void operation_progressed(void *arg)
{
    const struct operation *operation = arg;
    int64_t quiet_ms = operation->spec.quiet_ms ? operation->spec.quiet_ms : DEFAULT_QUIET_MS;

    if (quiet_ms > 0)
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
    activity_end(session, &operation->activity);
    claim_set(&operation->claim, 0);
    for (int i = 0; i < 2 && operation->outputs[i]; i++)
        evbuffer_free(operation->outputs[i]);
    json_decref(operation->events);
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
static bool operation_may_gather(struct operation *operation, bool is_within_limit)
{
    struct error err;

    if (!is_within_limit)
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
    else if (operation_may_gather(operation,
                                  (size_t)operation->bytes_out <= operation->spec.gather_limit))
        evbuffer_add(operation->outputs[is_stderr], bytes, size);
}

static void relay_event(json_t *event, void *arg)
{
    struct operation *operation = arg;

    if (!event)
        sandbox_condemn(session_sandbox(operation->session), "it sent a malformed event");
    else if (operation->spec.event)
        operation->spec.event(&operation->spec.to, event);
    else if (operation_may_gather(operation,
                                  json_array_size(operation->events) < MOST_GATHERED_EVENTS))
        json_array_append(operation->events, event);
}

static void relay_drained(void *arg)
{
    struct operation *operation = arg;

    operation_progressed(operation);
    if (operation->spec.drained)
        operation->spec.drained(operation->spec.to.arg);
}

struct operation *operation_start(struct session *session, const struct caller *caller,
                                  const struct operation_spec *spec, struct error *err)
{
    struct operation *operation = xcalloc(1, sizeof *operation);
    scoped_json *request = spec->request;

    *operation = (struct operation){
        .session = session,
        .caller = *caller,
        .spec = *spec,
        .relay = {.output = spec->output || spec->gathers_output ? relay_output : NULL,
                  .event = relay_event,
                  .drained = relay_drained,
                  .done = relay_done,
                  .grants_credit = spec->output != NULL},
        .events = spec->event ? NULL : json_array(),
        .claim = session_claim(session, STAGE_RESULT)};
    if (!request)
        error_set(err, ERR_INVALID, "paths and names must be UTF-8; encode this one so");
    else if (session_prepare_use(session, caller, err))
        operation->call = sandbox_call(session_sandbox(session), json_incref(request),
                                       &operation->relay, operation, err);
    operation->activity =
        (struct activity){.pause_changed = operation_progressed, .arg = operation};
    activity_begin(session, &operation->activity);
    if (!operation->call) {
        operation_free(operation, NULL);
        return NULL;
    }
    for (int i = 0; i < 2 && spec->gathers_output; i++)
        operation->outputs[i] = evbuffer_new();
    if (spec->event)
        call_limit_events(operation->call, 0);
    if (!spec->event && !spec->output)
        call_meter(operation->call, &operation->claim);
    session_excuse_transfer(session, 0);
    operation_progressed(operation);
    return operation;
}

bool operation_write(struct operation *operation, const void *bytes, size_t size)
{
    operation_moved(operation, &operation->bytes_in, size);
    return call_write(operation->call, bytes, size);
}

void operation_end(struct operation *operation)
{
    call_end(operation->call);
}

void operation_grant(struct operation *operation, size_t size)
{
    operation_progressed(operation);
    call_grant(operation->call, size);
}

void operation_cancel(struct operation *operation)
{
    call_cancel(operation->call);
    operation_free(operation, "cancelled");
}
