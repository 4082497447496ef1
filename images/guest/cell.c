#include "images/guest/cell.h"

#include <event2/buffer.h>
#include <signal.h>

#include "images/guest/capture.h"
#include "images/guest/changes.h"
#include "images/guest/context.h"
#include "images/guest/history.h"
#include "images/guest/lease.h"
#include "images/guest/requests.h"
#include "images/guest/usage.h"

/* One interrupt is not always enough: os.system(), for one, ignores it. */
enum { INTERRUPTS = 4, INTERRUPT_INTERVAL_MS = 500 };

enum cell_state { CELL_WAITING, CELL_SENT, CELL_RUNNING };

struct cell {
    json_t *request;
    struct context *context;
    enum cell_state state;
    struct journal *journal; /* the history's */
    struct capture outputs[2];
    int64_t results_room;
    bool results_dropped;
    struct event *timer;
    int64_t began_ms, paused_ms;
    const char *stop_status; /* NULL unless it is being stopped */
    int interrupts;
    struct pid_set earlier_processes;
    struct changes *changes;
};

const char *cell_id(const struct cell *cell)
{
    return json_get_text(cell->request, "cell", "");
}

static int64_t cell_timeout_ms(const struct cell *cell)
{
    return json_get_integer(cell->request, "timeout_ms", 0);
}

/* Takes `outcome`, adds what every ending has, and frees the cell. */
static void cell_end(struct cell *cell, const char *status, bool kernel_lives, json_t *outcome)
{
    struct context *context = cell->context;
    bool began = cell->state != CELL_WAITING;

    capture_finish(&cell->outputs[0]);
    capture_finish(&cell->outputs[1]);
    bool truncated = cell->outputs[0].dropped || cell->outputs[1].dropped || cell->results_dropped;
    json_object_update_new(
        outcome, json_pack("{s:s,s:b,s:s?,s:b,s:I,s:I,s:o}", "status", status, "kernel_lives",
                           kernel_lives, "state_lost", context->state_lost, "truncated", truncated,
                           "timeout_ms", (json_int_t)cell_timeout_ms(cell), "duration_ms",
                           (json_int_t)(began ? monotonic_ms() - cell->began_ms : 0), "files",
                           began ? changes_finish(cell->changes) : json_array()));
    json_object_set_new(outcome, "cpu_us", json_integer(usage_cpu_us()));
    journal_finish(cell->journal, outcome);
    history_finished(cell_id(cell));
    channel_touch();

    context->cell = NULL;
    context->state_lost = NULL;
    pid_set_clear(&cell->earlier_processes);
    event_free(cell->timer);
    json_decref(cell->request);
    free(cell);
}

static void cell_interrupt(struct cell *cell)
{
    const struct child *child = cell->context->kernel->child;

    if (cell->interrupts++ == INTERRUPTS) {
        child_kill(child, NULL);
        return;
    }
    if (cell->state == CELL_RUNNING) {
        kill(child->pid, SIGINT);
        child_kill(child, &cell->earlier_processes);
    }
    timer_start(cell->timer, INTERRUPT_INTERVAL_MS);
}

void cell_stop(struct cell *cell, const char *status)
{
    if (cell->state == CELL_WAITING) {
        cell_end(cell, status, true, json_object());
    } else if (!cell->stop_status) {
        cell->stop_status = status;
        cell_interrupt(cell);
    }
}

static void timer_fired(evutil_socket_t fd, short what, void *arg)
{
    struct cell *cell = arg;

    if (cell->stop_status)
        cell_interrupt(cell);
    else
        cell_stop(cell, "timeout");
}

void cell_set_paused(struct cell *cell, bool paused)
{
    if (cell->state == CELL_WAITING || paused == (cell->paused_ms != 0))
        return;
    if (paused) {
        cell->paused_ms = monotonic_ms();
        evtimer_del(cell->timer);
    } else {
        cell->began_ms += monotonic_ms() - cell->paused_ms;
        cell->paused_ms = 0;
        timer_start(cell->timer, cell->stop_status
                                     ? 0
                                     : cell->began_ms + cell_timeout_ms(cell) - monotonic_ms());
    }
}

static json_t *environment_of(const json_t *request)
{
    json_t *env = json_object_get(request, "env");

    return env ? json_incref(env) : json_object();
}

void cell_begin(struct cell *cell)
{
    struct context *context = cell->context;
    json_t *terms = lease_terms(), *request = cell->request;
    scoped_json *message = json_pack(
        "{s:O,s:o,s:o,s:O?,s:I,s:b}", "code", json_object_get(request, "code"), "env",
        environment_of(terms), "cell_env", environment_of(request), "allowed_imports",
        json_object_get(terms, "allowed_imports"), "results_limit", (json_int_t)cell->results_room,
        "chart_data", json_get_flag(request, "chart_data"));

    cell->changes = changes_begin();
    cell->earlier_processes = processes_list();
    context->oom_kills = usage_oom_kills();
    context->has_state = true;
    process_reset_peak(context->kernel->child->pid);
    cell->state = CELL_SENT;
    cell->began_ms = monotonic_ms();
    kernel_send(context->kernel, KERNEL_CELL, message);
    json_object_del(request, "code");
    timer_start(cell->timer, cell_timeout_ms(cell));
}

void cell_output(struct cell *cell, enum frame_type type, const char *bytes, size_t size)
{
    capture_add(&cell->outputs[type == FRAME_STDERR], bytes, size);
}

static void cell_finished(struct cell *cell, const json_t *report)
{
    const struct child *child = cell->context->kernel->child;
    json_t *exception = json_object_get(report, "error");
    int64_t oom_kills = usage_oom_kills();
    int64_t peak_kb = process_peak_kb(child->pid) +
                      MAX(processes_peak_kb(child->keeper, &cell->earlier_processes),
                          MIN(json_get_integer(report, "children_peak_kb", 0), INT32_MAX));
    json_t *outcome =
        json_pack("{s:O?,s:I,s:I,s:b}", "exception", exception, "execution_count",
                  (json_int_t)json_get_integer(report, "execution_count", 0), "peak_kb",
                  (json_int_t)peak_kb, "child_starved", oom_kills > cell->context->oom_kills);
    const char *status = json_is_object(exception) ? "error" : "ok";

    cell->context->oom_kills = oom_kills;
    if (cell->stop_status)
        child_kill(child, &cell->earlier_processes);
    cell_end(cell, cell->stop_status ? cell->stop_status : status, true, outcome);
}

bool cell_message(struct cell *cell, enum kernel_message kind, const char *body, size_t size)
{
    if (kind == KERNEL_STARTED && cell->state == CELL_SENT) {
        cell->state = CELL_RUNNING;
        if (cell->stop_status)
            cell_interrupt(cell);
        return true;
    }
    if (cell->interrupts > INTERRUPTS)
        return true; /* it is already killed, so it cannot claim to have kept its variables */
    if (kind == KERNEL_RESULT && cell->state == CELL_RUNNING) {
        if ((int64_t)size <= cell->results_room) {
            cell->results_room -= (int64_t)size;
            journal_add(cell->journal, FRAME_EVENT, body, size);
        } else {
            cell->results_dropped = true;
        }
        kernel_send(cell->context->kernel, KERNEL_RESULT_TAKEN, NULL);
        return true;
    }
    scoped_json *report = json_loadb(body, size, JSON_ALLOW_NUL, NULL);
    if (kind != KERNEL_FINISHED || cell->state != CELL_RUNNING || !report)
        return false;
    cell_finished(cell, report);
    return true;
}

void cell_kernel_died(struct cell *cell, const struct child_exit *exit, bool out_of_memory)
{
    const char *status = cell->stop_status ? cell->stop_status : "crashed";

    cell_end(cell, out_of_memory ? "out_of_memory" : status, false,
             json_pack("{s:i,s:i,s:I,s:s?}", "exit_code", exit->code, "signal", exit->signal,
                       "peak_kb", (json_int_t)exit->peak_kb, "cause",
                       cell->context->kernel->garbled
                           ? "the cell wrote to the kernel's own control descriptor"
                           : NULL));
}

void cell_abandon(struct cell *cell, const char *status, const char *cause)
{
    cell_end(cell, status, false, json_pack("{s:o}", "cause", json_text(cause, strlen(cause))));
}

static void cell_create(struct stream *stream, json_t *request, struct context *context)
{
    struct cell *cell = xcalloc(1, sizeof *cell);
    size_t output_limit = (size_t)json_get_integer(lease_terms(), "output_limit", 0);

    *cell = (struct cell){.request = json_incref(request),
                          .context = context,
                          .journal = journal_new(),
                          .results_room = json_get_integer(lease_terms(), "results_limit", 0)};
    cell->timer = evtimer_new(loop, timer_fired, cell);
    for (int i = 0; i < 2; i++) {
        cell->outputs[i] = (struct capture){
            .journal = cell->journal, .type = i ? FRAME_STDERR : FRAME_DATA, .limit = output_limit};
    }
    history_add(cell_id(cell), cell->journal);
    journal_follow(cell->journal, stream);
    context_assign(context, cell);
}

/* A "cell.run" request whose code is still arriving. Nothing runs until all of it has. */
struct submission {
    json_t *request;
    struct evbuffer *code;
};

static void submission_data(struct stream *stream, const uint8_t *bytes, size_t size)
{
    struct submission *submission = stream->owner;

    evbuffer_add(submission->code, bytes, size);
    stream_grant(stream, size);
}

static void submission_closed(struct stream *stream)
{
    struct submission *submission = stream->owner;

    json_decref(submission->request);
    evbuffer_free(submission->code);
    free(submission);
}

static void submission_end(struct stream *stream)
{
    static const struct stream_handler unadopted;
    struct submission *submission = stream->owner;
    scoped_json *request = json_incref(submission->request);
    struct context *context;

    json_object_set_new(request, "code",
                        json_text((const char *)evbuffer_pullup(submission->code, -1),
                                  evbuffer_get_length(submission->code)));
    submission_closed(stream);
    stream_adopt(stream, &unadopted, NULL);
    if (history_replay(json_get_text(request, "cell", ""), stream) ||
        !(context = context_for(stream, request)))
        return;
    if (context->cell)
        stream_fail(stream, "conflict", "the context is running another cell");
    else
        cell_create(stream, request, context);
}

void request_cell_run(struct stream *stream, json_t *request)
{
    static const struct stream_handler handler = {
        .data = submission_data, .end = submission_end, .closed = submission_closed};
    struct submission *submission = xcalloc(1, sizeof *submission);

    *submission = (struct submission){.request = json_incref(request), .code = evbuffer_new()};
    stream_adopt(stream, &handler, submission);
}

void request_cell_follow(struct stream *stream, json_t *request)
{
    const char *id = json_get_text(request, "cell", "");

    if (!history_replay(id, stream))
        stream_fail(stream, "not_found", "this session has no execution \"%.80s\"", id);
}
