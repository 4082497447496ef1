#include "manager/session/cell_queue.h"

#include "common/units.h"
#include "manager/session/saving.h"

enum {
    MOST_EXECUTIONS = 200,
    MOST_QUEUED_CODE = 32 * 1024 * 1024,
    OUTPUT_NOTE_ROOM = 1024, /* for the line that says how much was dropped */
    /* The guest interrupts at the timeout, and kills the kernel two seconds later. If it then
     * stays silent, we ask it once more, and at last remove the container. The first wait allows
     * for a kernel that had to be started for the cell. */
    REMINDER_AFTER_MS = 20000,
    REMOVAL_AFTER_MS = 8000,
    REPLAY_TIMEOUT_MS = 60000,
    MOST_REMEMBERED = 4096, /* as many as a guest remembers */
};

static void queue_advance(struct session *session);

bool is_execution_id(const char *id)
{
    return id && strlen(id) == EXECUTION_ID_DIGITS && !id[strspn(id, "0123456789abcdef")];
}

/* So that a retry is known for one, and is neither charged again nor held to the quota. */
static void ran_remember(struct cell_queue *queue, const char *id)
{
    if (queue->ran_count < MOST_REMEMBERED)
        queue->ran = xrealloc(queue->ran, (queue->ran_count + 1) * sizeof *queue->ran);
    queue->ran[queue->ran_count++ % MOST_REMEMBERED] = strtoull(id, NULL, 16);
}

bool cell_queue_has_run(const struct session *session, const char *id)
{
    uint64_t number = strtoull(id, NULL, 16);

    for (size_t i = 0; i < MIN(session->cells.ran_count, MOST_REMEMBERED); i++) {
        if (session->cells.ran[i] == number)
            return true;
    }
    return false;
}

static int64_t execution_duration_ms(const struct execution *execution)
{
    return execution->sent_ms ? session_running_ms(execution->session) - execution->sent_ms : 0;
}

static void execution_account(const struct execution *execution, const struct outcome *outcome,
                              const struct error *err)
{
    struct session *session = execution->session;
    bool is_ours = execution->role == ROLE_RUN;
    int64_t duration_ms = execution_duration_ms(execution);

    session_audit(session, is_ours ? execution->key_id : NULL, "execution.end",
                  outcome ? execution_statuses[outcome->status] : error_code(err->kind),
                  json_pack("{s:s,s:s*,s:I}", "execution", execution->id.text, "code_sha256",
                            is_ours ? execution->code_hash.text : NULL, "duration_ms",
                            (json_int_t)duration_ms));
    if (!outcome)
        return;
    if (execution->may_be_retried && execution->sent_ms)
        ran_remember(&session->cells, execution->id.text);
    session_add_usage(session, &(struct usage){.executions = 1, .execution_ms = duration_ms});
    statistics_note_execution(session->sessions->statistics, session->policy, outcome->status,
                              duration_ms);
}

void execution_keep_code(struct execution *execution, struct span code)
{
    execution->code = memcpy(xcalloc(code.size, 1), code.bytes, code.size);
    execution->code_size = code.size;
    execution->session->cells.code_size += code.size;
    claim_set(&execution->code_claim, (int64_t)code.size);
}

static void execution_drop_code(struct execution *execution)
{
    execution->session->cells.code_size -= execution->code_size;
    claim_set(&execution->code_claim, 0);
    free(execution->code);
    execution->code = NULL;
    execution->code_size = 0;
}

/* Frees the execution. */
static void execution_finish(struct execution *execution, const struct outcome *outcome,
                             const struct error *err)
{
    struct session *session = session_retain(execution->session);

    if (execution->call)
        call_cancel(execution->call);
    execution->call = NULL;
    TAILQ_REMOVE(&session->cells.executions, execution, link);
    activity_end(session, &execution->activity);
    execution_drop_code(execution);
    session->cells.sent_count -= execution->sent_ms != 0;
    if (execution->role != ROLE_REPLAY)
        execution_account(execution, outcome, err);
    if (execution->role != ROLE_REPLAY && execution->sent_ms)
        autosave_note_change(session);
    if (session->state == SESSION_SAVING) /* its last save waits for this */
        activities_follow_state(session);
    transcript_finish(execution->transcript, outcome, err);

    event_free(execution->watchdog);
    json_decref(execution->request);
    free(execution->context);
    free(execution);
    queue_advance(session);
    session_release(session);
}

static void output_received(bool is_stderr, const char *bytes, size_t size, void *arg)
{
    struct execution *execution = arg;
    struct session *session = execution->session;

    if (execution->transcript->reply->outputs[is_stderr].size + size >
        (size_t)session->limits.output + OUTPUT_NOTE_ROOM)
        sandbox_condemn(session_sandbox(session), "it sent more output than the limit");
    else
        transcript_add_output(execution->transcript, is_stderr, bytes, size);
}

static void result_received(json_t *event, void *arg)
{
    const struct execution *execution = arg;
    struct cell_result result;

    transcript_add_result(execution->transcript,
                          reply_cell_result(event, &result) ? &result : NULL);
}

static void report_received(json_t *reply, const struct error *err, void *arg)
{
    struct execution *execution = arg;
    const struct limits *limits = &execution->session->limits;
    struct arena *arena = &execution->transcript->reply->arena;

    execution->call = NULL;
    if (err) {
        execution_finish(execution, NULL, err);
        return;
    }
    arena_hold(arena, reply);
    struct cell_report report = reply_cell_report(reply, arena);
    struct outcome outcome = outcome_of_report(&report, limits, arena);

    notices_give(execution->session, execution->id.text, execution->context, &outcome, arena);
    for (size_t i = 0; i < outcome.notices.count; i++) { /* for clients that know only the output */
        scoped_free char *line = xasprintf("[%s]\n", outcome.notices.items[i]);
        transcript_add_output(execution->transcript, true, line, strlen(line));
    }
    session_charge_cpu(execution->session, report.cpu_us);
    execution_finish(execution, &outcome, NULL);
}

/* Called whenever its time, or the session's state, has changed. One that is still queued uses its
 * timer to ask whether its turn has come. */
static void watchdog_arm(void *arg)
{
    const struct execution *execution = arg;

    if (session_is_paused(execution->session))
        evtimer_del(execution->watchdog);
    else if (!execution->call)
        event_schedule(execution->watchdog);
    else if (execution->role != ROLE_REPLAY)
        timer_start(execution->watchdog,
                    execution->watchdog_at_ms - session_running_ms(execution->session));
}

static void watchdog_set(struct execution *execution, int64_t ms)
{
    execution->watchdog_at_ms = session_running_ms(execution->session) + ms;
    evtimer_del(execution->watchdog);
    watchdog_arm(execution);
}

static void watchdog_fired(evutil_socket_t fd, short what, void *arg)
{
    struct execution *execution = arg;
    struct error ignored;

    if (!execution->call) {
        queue_advance(execution->session);
    } else if (execution->overdue && !call_was_held_back(execution->call, REMOVAL_AFTER_MS)) {
        session_lose_sandbox(execution->session, END_UNRESPONSIVE,
                             "a cell outran its time limit, and its sandbox would not stop it");
    } else {
        execution->overdue = true;
        interrupt_send(execution->session, execution->context, execution->id.text, true, &ignored);
        watchdog_set(execution, REMOVAL_AFTER_MS);
    }
}

static bool execution_send(struct execution *execution, struct error *err)
{
    static const struct call_handler handler = {
        .output = output_received, .event = result_received, .done = report_received};
    struct session *session = execution->session;

    /* Again, since the cells ahead of it may have used up what there was. */
    if (execution->role == ROLE_RUN && !session_may_use_cpu(session, err))
        return false;
    if (execution->role == ROLE_RUN) { /* it may have woken under another policy */
        execution->timeout_ms = MIN(execution->timeout_ms, session->limits.execution_ms);
        json_object_set_new(execution->request, "timeout_ms", json_integer(execution->timeout_ms));
        autosave_expect_change(session);
    }
    execution->call = sandbox_call(session_sandbox(session), json_incref(execution->request),
                                   &handler, execution, err);
    if (!execution->call)
        return false;
    call_limit_events(execution->call, session->limits.results);
    call_meter(execution->call, &execution->transcript->claim);
    if (execution->role == ROLE_REPLAY)
        call_set_timeout(execution->call, REPLAY_TIMEOUT_MS);
    if (execution->role == ROLE_RUN) {
        call_write(execution->call, execution->code, execution->code_size);
        call_end(execution->call);
        execution_drop_code(execution);
    }
    execution->sent_ms = session_running_ms(session);
    session->cells.sent_count++;
    watchdog_set(execution, execution->timeout_ms + REMINDER_AFTER_MS);
    return true;
}

static bool is_first_of_its_context(const struct execution *execution)
{
    const struct execution *earlier;

    TAILQ_FOREACH(earlier, &execution->session->cells.executions, link) {
        if (earlier == execution || equal(earlier->context, execution->context))
            break;
    }
    return earlier == execution;
}

static void queue_advance(struct session *session)
{
    struct execution *execution;
    struct error err;

    if (session->state != SESSION_RUNNING || !session_has_link(session, LINK_UP))
        return;
    TAILQ_FOREACH(execution, &session->cells.executions, link) {
        if (!execution->call && is_first_of_its_context(execution) &&
            !execution_send(execution, &err)) {
            execution_finish(execution, NULL, &err); /* which advances the rest */
            return;
        }
    }
}

bool execution_begin(struct execution *execution, struct error *err)
{
    if (!session_is_settled(execution->session) || !is_first_of_its_context(execution) ||
        execution_send(execution, err))
        return true;
    execution_finish(execution, NULL, err);
    return false;
}

static void execution_impose(struct execution *execution, enum cell_status status,
                             enum variables variables, const char *explanation)
{
    struct outcome outcome =
        outcome_imposed(status, explanation, &execution->transcript->reply->arena);

    outcome.variables = variables;
    outcome.state_kept = variables == VARIABLES_KEPT;
    outcome.duration_ms = execution_duration_ms(execution);
    execution_finish(execution, &outcome, NULL);
}

void execution_stop(struct execution *execution)
{
    if (execution->role == ROLE_REPLAY)
        return;
    if (execution->call)
        interrupt_cell(execution->session, execution->context, execution->id.text);
    else
        execution_impose(execution, STATUS_CANCELLED, VARIABLES_KEPT,
                         "The cell was cancelled before it began.");
}

static enum cell_status status_for_end(enum end_reason reason)
{
    switch (reason) {
    case END_DELETED:
    case END_CPU_QUOTA:
        return STATUS_CANCELLED;
    case END_EXPIRED:
    case END_LIFETIME:
    case END_UNRESPONSIVE:
        return STATUS_TIMEOUT;
    case END_OUT_OF_MEMORY:
        return STATUS_OUT_OF_MEMORY;
    default:
        return STATUS_CRASHED;
    }
}

/* A cell that was running gets a last, truthful reply. */
static void execution_conclude(struct execution *execution, const struct error *why)
{
    const struct session *session = execution->session;
    bool has_ended = session_has_ended(session);
    scoped_free char *explanation =
        has_ended
            ? xasprintf(
                  "The session ended because %s. Its variables and files are gone; start a new "
                  "session.",
                  session->ending.message)
            : xasprintf("The cell did not finish: %s.", why->text);

    execution_impose(execution, status_for_end(session->ending.reason),
                     has_ended || !session->storage.saved_ms ? VARIABLES_LOST
                                                             : VARIABLES_ROLLED_BACK,
                     explanation);
}

static void execution_cut_off(const struct error *why, void *arg)
{
    struct execution *execution = arg;

    if (!execution->call || execution->role == ROLE_REPLAY)
        execution_finish(execution, NULL, why);
    else if (execution->session->state == SESSION_SAVING) /* there is time for its own reply */
        execution_stop(execution);
    else
        execution_conclude(execution, why);
}

struct execution *cell_queue_add(struct session *session, enum execution_role role, const char *id,
                                 const char *context)
{
    struct execution *execution = xcalloc(1, sizeof *execution);

    *execution = (struct execution){
        .session = session,
        .role = role,
        .context = xstrdup_or_null(context),
        .request =
            json_pack("{s:s,s:s}", "op", role == ROLE_RUN ? "cell.run" : "cell.follow", "cell", id),
        .code_claim = session_claim(session, STAGE_REQUEST),
        .timeout_ms = session->limits.execution_ms,
        .activity = {
            .state_changed = watchdog_arm, .cut_off = execution_cut_off, .arg = execution}};
    copy_text(execution->id.text, sizeof execution->id.text, id);
    execution->watchdog = evtimer_new(session->sessions->base, watchdog_fired, execution);
    execution->transcript = transcript_new(session, execution, id);
    TAILQ_INSERT_TAIL(&session->cells.executions, execution, link);
    activity_begin(session, &execution->activity);
    return execution;
}

struct execution *cell_queue_find(const struct session *session, const char *id)
{
    struct execution *execution;

    TAILQ_FOREACH(execution, &session->cells.executions, link) {
        if (equal(execution->id.text, id))
            break;
    }
    return execution;
}

bool cell_queue_has_room(const struct session *session, size_t code_size, struct error *err)
{
    const struct execution *execution;
    int count = 0;

    TAILQ_FOREACH(execution, &session->cells.executions, link)
        count++;
    return (count < MOST_EXECUTIONS && session->cells.code_size + code_size <= MOST_QUEUED_CODE) ||
           error_set(err, ERR_LIMIT,
                     "a session queues at most %d cells and %s of code; wait for some to finish",
                     MOST_EXECUTIONS, size_text(MOST_QUEUED_CODE).text);
}

void cell_queue_adopt(struct session *session, const struct context_list *contexts)
{
    struct error ignored;

    for (size_t i = 0; i < MIN(contexts->count, MOST_EXECUTIONS); i++) {
        const struct context_info *context = &contexts->items[i];
        if (!is_execution_id(context->cell) || !name_is_valid(context->id))
            continue;
        struct execution *execution =
            cell_queue_add(session, ROLE_ADOPTED, context->cell, context->id);
        execution->may_be_retried = true;
        execution_begin(execution, &ignored);
    }
}

void cell_queue_fail(struct session *session, const struct error *err)
{
    session_retain(session);
    while (!TAILQ_EMPTY(&session->cells.executions))
        execution_finish(TAILQ_FIRST(&session->cells.executions), NULL, err);
    session_release(session);
}
