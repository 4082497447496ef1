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
    bool started, offers_stdin, shares_session;
    char *id;                  /* NULL until the daemon has said */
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
    if (equal(name, "started") && !cell->id) {
        cell->id = xstrdup(json_get_text(event, "id", ""));
        if (cell->offers_stdin)
            cell->input = input_relay_start(cell->session, cell->id, STDIN_FILENO);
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
static char *context_interrupt_route(const struct cell *cell)
{
    const struct strings *languages = &cell->session->facts->languages;

    if (!cell->language || (languages->count > 0 && equal(cell->language, languages->items[0])))
        return remote_route(cell->session, "interrupt", NULL);
    scoped_free char *below = xasprintf("%s/interrupt", cell->language);
    return remote_route(cell->session, "contexts", below);
}

static bool interrupt_post(const struct cell *cell, const char *route, struct error *err)
{
    struct client_call call = {.method = "POST", .path = route, .impatient = true};
    scoped_json *reply = client_send(cell->session->client, &call, err);

    return reply != NULL;
}

/* By its id if possible, since it may be waiting behind another client's cell. */
static bool cell_interrupt(const struct cell *cell, struct error *err)
{
    scoped_free char *own =
        cell->id ? remote_execution_route(cell->session, cell->id, "interrupt") : NULL;
    scoped_free char *any = context_interrupt_route(cell);

    if (!own)
        return !cell->shares_session && interrupt_post(cell, any, err);
    /* An older daemon lacks that route. */
    return interrupt_post(cell, own, err) ||
           (err->kind == ERR_NOT_FOUND && interrupt_post(cell, any, err));
}

/* Not by repeating the POST, which would queue again a cell that was cancelled before it began. */
static void cell_follow(struct cell *cell, struct client_call call, struct error *err)
{
    scoped_free char *route = remote_route(cell->session, "executions", cell->id);

    call.method = "GET";
    call.path = route;
    call.body = NULL;
    call.idempotency_key = NULL;
    json_decref(client_send(cell->session->client, &call, err));
}

/* Stops the cell that `start` began, then listens again for how it ended. */
static void cell_stop(struct cell *cell, const struct client_call *start, struct error *err)
{
    interrupt_take();
    if (cell_interrupt(cell, err) && cell->id)
        cell_follow(cell, *start, err);
    error_set(err, ERR_CONFLICT, "interrupted");
    interrupt_raise();
}

struct execution_reply *remote_execute(struct remote_session *session,
                                       const struct cell_request *request,
                                       const struct cell_listener *listener, struct error *err)
{
    struct cell cell = {.session = session,
                        .language = request->language,
                        .shares_session = request->shares_session,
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
        cell_stop(&cell, &call, err);
    if (cell.failure)
        client_take_error(cell.failure, err);
    json_decref(cell.failure);
    bool relayed = input_relay_stop(cell.input, err);
    free(cell.id);
    if (relayed)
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
