#include "manager/session/operation.h"

#include <event2/buffer.h>

#include "common/units.h"
#include "manager/session/internal.h"

enum { DEFAULT_QUIET_MS = 60000, MOST_GATHERED_EVENTS = 50000 };

struct operation {
    struct session *session;
    struct caller caller;
    struct operation_spec spec;
    struct call *call;
    struct call_handler relay;
    const struct call_handler *handler;
    void *arg;
    struct evbuffer *outputs[2]; /* only if the spec interprets them */
    json_t *events;              /* only if the handler takes none */
    struct claim claim;          /* for those two */
    int64_t bytes_in, bytes_out;
    LIST_ENTRY(operation) link;
};

/* Starts its quiet time again. While the session is paused, any length of it is to be expected. */
static void operation_progressed(struct operation *operation)
{
    int64_t quiet_ms = operation->spec.quiet_ms ? operation->spec.quiet_ms : DEFAULT_QUIET_MS;

    if (quiet_ms > 0)
        call_set_timeout(operation->call, operation->session->paused ? 0 : quiet_ms);
}

void operations_follow_pause(struct session *session)
{
    struct operation *operation;

    LIST_FOREACH(operation, &session->operations, link)
        operation_progressed(operation);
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
        usage_add(session->sessions->tenants, session->owner.tenant,
                  &(struct usage){.uploaded_bytes = operation->bytes_in,
                                  .downloaded_bytes = operation->bytes_out});
        json_object_set_new(spec->detail, "bytes",
                            json_integer(operation->bytes_in + operation->bytes_out));
    }
    if (spec->action && result)
        session_audit(session, operation->caller.key_id, spec->action, result,
                      json_incref(spec->detail));
    session_hold(session, -1);
    LIST_REMOVE(operation, link);
    claim_set(&operation->claim, 0);
    for (int i = 0; i < 2 && operation->outputs[i]; i++)
        evbuffer_free(operation->outputs[i]);
    json_decref(operation->events);
    json_decref(spec->detail);
    free(operation);
}

static json_t *outputs_interpret(struct operation *operation, json_t *reply, struct error *err)
{
    struct gathered outputs[2];

    for (int i = 0; i < 2; i++) {
        outputs[i].size = evbuffer_get_length(operation->outputs[i]);
        evbuffer_add(operation->outputs[i], "", 1);
        outputs[i].bytes = (const char *)evbuffer_pullup(operation->outputs[i], -1);
    }
    return operation->spec.interpret(reply, outputs, err);
}

static void relay_done(json_t *reply, const struct error *err, void *arg)
{
    struct operation *operation = arg;
    const struct call_handler *handler = operation->handler;
    scoped_json *interpreted = NULL;
    struct error failure;

    if (reply && operation->events)
        json_object_set(reply, "events", operation->events);
    if (reply && operation->spec.interpret &&
        !(reply = interpreted = outputs_interpret(operation, reply, &failure)))
        err = &failure;
    arg = operation->arg;
    operation_free(operation, err ? error_code(err->kind) : "ok");
    if (handler->done)
        handler->done(reply, err, arg);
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
    if (!operation->spec.interpret)
        operation->handler->output(is_stderr, bytes, size, operation->arg);
    else if (operation_may_gather(operation,
                                  (size_t)operation->bytes_out <= operation->spec.gather_limit))
        evbuffer_add(operation->outputs[is_stderr], bytes, size);
}

static void relay_event(json_t *event, void *arg)
{
    struct operation *operation = arg;

    if (!event)
        sandbox_condemn(session_sandbox(operation->session), "it sent a malformed event");
    else if (operation->handler->event)
        operation->handler->event(event, operation->arg);
    else if (operation_may_gather(operation,
                                  json_array_size(operation->events) < MOST_GATHERED_EVENTS))
        json_array_append(operation->events, event);
}

static void relay_drained(void *arg)
{
    struct operation *operation = arg;

    operation_progressed(operation);
    if (operation->handler->drained)
        operation->handler->drained(operation->arg);
}

struct operation *operation_start(struct session *session, const struct caller *caller,
                                  const struct operation_spec *spec,
                                  const struct call_handler *handler, void *arg, struct error *err)
{
    struct operation *operation = xcalloc(1, sizeof *operation);
    scoped_json *request = spec->request;

    *operation = (struct operation){
        .session = session,
        .caller = *caller,
        .spec = *spec,
        .relay = {.output = handler->output || spec->interpret ? relay_output : NULL,
                  .event = relay_event,
                  .drained = relay_drained,
                  .done = relay_done,
                  .grants_credit = handler->grants_credit},
        .handler = handler,
        .arg = arg,
        .events = handler->event ? NULL : json_array(),
        .claim = session_claim(session, STAGE_RESULT)};
    session_hold(session, 1);
    LIST_INSERT_HEAD(&session->operations, operation, link);
    if (!request)
        error_set(err, ERR_INVALID, "paths and names must be UTF-8; encode this one so");
    else if (session_is_usable(session, caller, err))
        operation->call = sandbox_call(session_sandbox(session), json_incref(request),
                                       &operation->relay, operation, err);
    if (!operation->call) {
        operation_free(operation, NULL);
        return NULL;
    }
    for (int i = 0; i < 2 && spec->interpret; i++)
        operation->outputs[i] = evbuffer_new();
    if (handler->event)
        call_limit_events(operation->call, 0);
    if (spec->interpret || !(handler->event || handler->output))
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
