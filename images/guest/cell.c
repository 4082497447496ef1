#include "images/guest/cell.h"

#include <signal.h>

#include "images/guest/capture.h"
#include "images/guest/cell_input.h"
#include "images/guest/changes.h"
#include "images/guest/disk.h"
#include "images/guest/folders.h"
#include "images/guest/history.h"
#include "images/guest/pause.h"
#include "images/guest/terms.h"
#include "images/guest/usage.h"

/* One interrupt is not always enough: os.system(), for one, ignores it. */
enum { INTERRUPTS = 4, INTERRUPT_INTERVAL_MS = 500 };

enum cell_state { CELL_WAITING, CELL_SENT, CELL_RUNNING };

struct cell {
    json_t *request;
    struct kernel *kernel; /* NULL while it waits */
    enum cell_state state;
    struct journal *journal; /* the history's */
    struct capture outputs[2];
    int64_t results_room;
    bool truncated;           /* it lost a result, or some output of earlier work */
    struct cell_input *input; /* or NULL */
    struct alarm *alarm;
    int64_t began_ms, earlier_disk_bytes;
    const char *stop_status; /* NULL unless it is being stopped */
    int interrupts;
    struct pid_set earlier_processes;
    struct changes *changes;
    cell_ending_fn *ending;
    void *arg;
};

const char *cell_id(const struct cell *cell)
{
    return json_get_text(cell->request, "cell", "");
}

bool cell_has_begun(const struct cell *cell)
{
    return cell->state != CELL_WAITING;
}

static int64_t cell_timeout_ms(const struct cell *cell)
{
    return json_get_integer(cell->request, "timeout_ms", 0);
}

/* Takes `outcome`, adds what every ending has, and frees the cell. */
static void cell_end(struct cell *cell, const char *status, bool kernel_lives, json_t *outcome)
{
    bool began = cell_has_begun(cell);

    capture_finish(&cell->outputs[0]);
    capture_finish(&cell->outputs[1]);
    bool truncated = cell->outputs[0].dropped || cell->outputs[1].dropped || cell->truncated;
    json_object_update_new(outcome,
                           json_pack("{s:s,s:b,s:b,s:I,s:I}", "status", status, "kernel_lives",
                                     kernel_lives, "truncated", truncated, "timeout_ms",
                                     (json_int_t)cell_timeout_ms(cell), "duration_ms",
                                     (json_int_t)(began ? unpaused_ms() - cell->began_ms : 0)));
    if (began) {
        json_object_update_new(outcome, changes_finish(cell->changes, cell_id(cell)));
        disk_explain(outcome, cell->earlier_disk_bytes);
    }
    json_object_set_new(outcome, "cpu_us", json_integer(usage_cpu_us()));
    cell->ending(outcome, cell->arg);
    journal_finish(cell->journal, outcome);
    history_finished(cell_id(cell));
    channel_touch();

    pid_set_clear(&cell->earlier_processes);
    cell_input_free(cell->input);
    alarm_free(cell->alarm);
    json_decref(cell->request);
    free(cell);
}

static void cell_interrupt(struct cell *cell)
{
    const struct child *child = cell->kernel->child;

    if (is_paused()) { /* a paused kernel cannot obey, and would be killed for that */
        alarm_start(cell->alarm, 0);
        return;
    }
    cell->interrupts++;
    if (cell->interrupts == INTERRUPTS + 1) {
        child_kill(child, NULL);
        return;
    }
    if (cell->state == CELL_RUNNING) {
        kill(child->pid, SIGINT);
        child_kill(child, &cell->earlier_processes);
    }
    alarm_start(cell->alarm, INTERRUPT_INTERVAL_MS);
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

static void alarm_rang(void *arg)
{
    struct cell *cell = arg;

    if (cell->stop_status)
        cell_interrupt(cell);
    else
        cell_stop(cell, "timeout");
}

static json_t *environment_of(const json_t *request)
{
    json_t *env = json_object_get(request, "env");

    return env ? json_incref(env) : json_object();
}

void cell_begin(struct cell *cell, struct kernel *kernel, struct backlog *backlog, json_t *message)
{
    json_t *terms = lease_terms(), *request = cell->request;

    folders_mend();
    json_object_update_new(
        message, json_pack("{s:O,s:o,s:O?,s:I,s:b,s:b}", "code", json_object_get(request, "code"),
                           "cell_env", environment_of(request), "allowed_imports",
                           json_object_get(terms, "allowed_imports"), "results_limit",
                           (json_int_t)cell->results_room, "chart_data",
                           json_get_flag(request, "chart_data"), "has_input", cell->input != NULL));
    kernel_drain_outputs(kernel); /* into the backlog */
    cell->kernel = kernel;
    cell->truncated = !backlog_deliver(backlog, &cell->outputs[1]);
    cell->changes = changes_begin();
    disk_work_begins();
    cell->earlier_disk_bytes = disk_used();
    cell->earlier_processes = processes_list();
    kernel->oom_kills = usage_oom_kills();
    process_reset_peak(kernel->child->pid);
    cell->state = CELL_SENT;
    cell->began_ms = unpaused_ms();
    kernel_send(kernel, KERNEL_CELL, message);
    json_decref(message);
    json_object_del(request, "code");
    alarm_start(cell->alarm, cell_timeout_ms(cell));
}

void cell_output(struct cell *cell, enum frame_type type, const char *bytes, size_t size)
{
    capture_add(&cell->outputs[type == FRAME_STDERR], bytes, size);
}

static void cell_started(struct cell *cell)
{
    struct kernel *kernel = cell->kernel;

    cell->state = CELL_RUNNING;
    if (cell->input) {
        cell_input_connect(cell->input, kernel->child->pid);
        kernel_send(kernel, KERNEL_ACKNOWLEDGED, NULL);
    }
    if (cell->stop_status)
        cell_interrupt(cell);
}

static void cell_finished(struct cell *cell, const json_t *report)
{
    const struct child *child = cell->kernel->child;
    json_t *exception = json_object_get(report, "error");
    int64_t oom_kills = usage_oom_kills();
    int64_t peak_kb = process_peak_kb(child->pid) +
                      MAX(processes_peak_kb(child->keeper, &cell->earlier_processes),
                          MIN(json_get_integer(report, "children_peak_kb", 0), INT32_MAX));
    json_t *outcome =
        json_pack("{s:O?,s:I,s:I,s:b}", "exception", exception, "execution_count",
                  (json_int_t)json_get_integer(report, "execution_count", 0), "peak_kb",
                  (json_int_t)peak_kb, "child_starved", oom_kills > cell->kernel->oom_kills);
    const char *status = json_is_object(exception) ? "error" : "ok";

    cell->truncated |= json_get_flag(report, "truncated");
    cell->kernel->oom_kills = oom_kills;
    if (cell->stop_status)
        child_kill(child, &cell->earlier_processes);
    cell_end(cell, cell->stop_status ? cell->stop_status : status, true, outcome);
}

bool cell_message(struct cell *cell, enum kernel_message kind, const char *body, size_t size)
{
    if (kind == KERNEL_STARTED && cell->state == CELL_SENT) {
        cell_started(cell);
        return true;
    }
    if (cell->interrupts > INTERRUPTS)
        return true; /* it is already killed, so it cannot claim to have kept its variables */
    if (kind == KERNEL_RESULT && cell->state == CELL_RUNNING) {
        if ((int64_t)size <= cell->results_room) {
            cell->results_room -= (int64_t)size;
            journal_add(cell->journal, FRAME_EVENT, body, size);
        } else {
            cell->truncated = true;
        }
        kernel_send(cell->kernel, KERNEL_ACKNOWLEDGED, NULL);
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
                       cell->kernel->garbled
                           ? "the cell wrote to the kernel's own control descriptor"
                           : NULL));
}

void cell_abandon(struct cell *cell, const char *status, const char *cause)
{
    cell_end(cell, status, false, json_pack("{s:o}", "cause", json_text(cause, strlen(cause))));
}

struct cell *cell_new(struct stream *stream, json_t *request, cell_ending_fn *ending, void *arg)
{
    struct cell *cell = xcalloc(1, sizeof *cell);
    size_t output_limit = (size_t)json_get_integer(lease_terms(), "output_limit", 0);

    *cell = (struct cell){.request = json_incref(request),
                          .journal = journal_new(),
                          .results_room = json_get_integer(lease_terms(), "results_limit", 0),
                          .ending = ending,
                          .arg = arg};
    cell->alarm = alarm_new(alarm_rang, cell);
    if (json_get_flag(request, "accepts_input"))
        cell->input = cell_input_new(cell_id(cell));
    for (int i = 0; i < 2; i++) {
        cell->outputs[i] = (struct capture){
            .journal = cell->journal, .type = i ? FRAME_STDERR : FRAME_DATA, .limit = output_limit};
    }
    history_add(cell_id(cell), cell->journal);
    journal_follow(cell->journal, stream);
    return cell;
}
