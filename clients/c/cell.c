/* Running a cell. A retry makes the daemon replay the event stream from its start, so we count what
 * the listener has had and pass on only what lies beyond. */
#include "clients/c/input_relay.h"
#include "clients/c/interrupt.h"
#include "clients/c/json_file.h"
#include "clients/c/remote.h"

struct position {
    size_t output[2]; /* bytes of stdout and of stderr */
    size_t results;
};

struct cell {
    const struct remote_session *session;
    const char *language;
    const struct cell_listener *listener;
    struct position read, delivered;
    bool started, offers_stdin;
    struct input_relay *input; /* or NULL */
    /* The stream's last event is one of these two. */
    struct execution_reply *execution;
    json_t *failure;
};

static void cell_take_output(struct cell *cell, bool is_stderr, struct span text)
{
    size_t end = cell->read.output[is_stderr] + text.size;
    size_t *delivered = &cell->delivered.output[is_stderr];

    cell->read.output[is_stderr] = end;
    if (!cell->listener || end <= *delivered)
        return;
    size_t fresh = end - *delivered;
    *delivered = end;
    cell->listener->on_output(is_stderr, text.bytes + text.size - fresh, fresh,
                              cell->listener->arg);
}

static void cell_take_result(struct cell *cell, const json_t *bundle)
{
    if (cell->listener && ++cell->read.results > cell->delivered.results) {
        cell->delivered.results++;
        cell->listener->on_result(bundle, cell->listener->arg);
    }
}

static void cell_rewind(void *arg)
{
    ((struct cell *)arg)->read = (struct position){0};
}

/* The execution may hold more than was streamed, such as the tail of output over the cap. */
static void cell_catch_up(struct cell *cell)
{
    const json_t *bundle;
    size_t i;

    cell_rewind(cell);
    cell_take_output(cell, false, cell->execution->output);
    cell_take_output(cell, true, cell->execution->errors);
    json_array_foreach(cell->execution->results, i, bundle)
        cell_take_result(cell, bundle);
}

static bool cell_is_complete(void *arg)
{
    const struct cell *cell = arg;

    return cell->execution || cell->failure;
}

static void cell_take_event(const char *name, const char *data, size_t length, void *arg)
{
    struct cell *cell = arg;
    scoped_json *event = json_parse(data, length);

    if (cell_is_complete(cell))
        return;
    cell->started = true;
    if (equal(name, "started") && cell->offers_stdin && !cell->input) {
        cell->input =
            input_relay_start(cell->session, json_get_text(event, "id", ""), STDIN_FILENO);
    } else if (equal(name, "stdout") || equal(name, "stderr")) {
        cell_take_output(cell, equal(name, "stderr"), span_of_json(json_object_get(event, "text")));
    } else if (equal(name, "result")) {
        cell_take_result(cell, event);
    } else if (equal(name, "execution") && event) {
        cell->execution = execution_reply_read(event);
        cell_catch_up(cell);
    } else if (equal(name, "execution") || equal(name, "error")) {
        /* A daemon that is stopping says "unavailable"; the next one has the cell. */
        const char *code = json_get_text(json_object_get(event, "error"), "code", NULL);
        if (error_kind_from_code(code) != ERR_UNAVAILABLE)
            cell->failure = event ? json_incref(event) : json_null();
    }
}

/* The default language runs in the default context, and any other in one of its own name. */
static char *cell_interrupt_route(const struct cell *cell)
{
    const struct strings *languages = &cell->session->facts->languages;

    if (!cell->language || (languages->count > 0 && equal(cell->language, languages->items[0])))
        return remote_route(cell->session, "interrupt", NULL);
    scoped_free char *below = xasprintf("%s/interrupt", cell->language);
    return remote_route(cell->session, "contexts", below);
}

/* Stops the cell, then listens again for how it ended. */
static void cell_stop(struct cell *cell, struct remote_session *session,
                      const struct client_call *listen, struct error *err)
{
    scoped_free char *route = cell_interrupt_route(cell);
    struct client_call call = {.method = "POST", .path = route, .impatient = true};

    interrupt_take();
    scoped_json *stopped = client_send(session->client, &call, err);
    if (stopped && cell->started) /* otherwise listening could be what starts it */
        json_decref(client_send(session->client, listen, err));
    error_set(err, ERR_CONFLICT, "interrupted");
    interrupt_raise();
}

struct execution_reply *remote_execute(struct remote_session *session,
                                       const struct cell_request *request,
                                       const struct cell_listener *listener, struct error *err)
{
    struct cell cell = {.session = session,
                        .language = request->language,
                        .listener = listener,
                        .offers_stdin = listener && listener->offers_stdin &&
                                        input_is_worth_offering(STDIN_FILENO)};
    struct idempotency_key key = client_new_idempotency_key();
    scoped_free char *route = remote_route(session, "executions", NULL);
    scoped_json *body = json_object();
    struct client_call call = {.method = "POST",
                               .path = route,
                               .body = body,
                               .idempotency_key = key.text,
                               .on_event = cell_take_event,
                               .on_attempt = cell_rewind,
                               .is_complete = cell_is_complete,
                               .arg = &cell};

    json_set_text(body, "code", request->code);
    json_set_text(body, "language", request->language);
    if (request->timeout_ms > 0)
        json_object_set_new(body, "timeout_ms", json_integer(request->timeout_ms));
    if (cell.offers_stdin)
        json_object_set_new(body, "accepts_input", json_true());
    json_decref(client_send(session->client, &call, err));
    if (cell.offers_stdin && !cell.started && err->kind == ERR_INVALID) { /* an older daemon */
        cell.offers_stdin = false;
        json_object_del(body, "accepts_input");
        json_decref(client_send(session->client, &call, err));
    }
    if (!cell_is_complete(&cell) && interrupt_pending())
        cell_stop(&cell, session, &call, err);
    if (cell.failure)
        client_take_error(cell.failure, err);
    json_decref(cell.failure);
    if (input_relay_stop(cell.input, err))
        return cell.execution;
    execution_reply_release(&cell.execution);
    return NULL;
}

bool remote_check_language(struct remote_session *session, const char *language, struct error *err)
{
    const struct strings *languages = &session->facts->languages;

    if (!language || name_index(languages->items, languages->count, language, -1) >= 0)
        return true;
    if (languages->count == 0)
        return error_set(err, ERR_UNSUPPORTED,
                         "the daemon at %s is too old to choose a language; upgrade it, or leave "
                         "out --language to run Python",
                         session->client->credentials.url);
    /* An empty cell draws the daemon's own refusal, which names the languages that it has. */
    scoped_execution_reply *execution = remote_execute(
        session, &(struct cell_request){.code = "", .language = language}, NULL, err);
    return execution != NULL;
}
