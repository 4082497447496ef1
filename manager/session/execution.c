#include "manager/session/execution.h"

#include "common/units.h"
#include "manager/session/internal.h"
#include "manager/session/outcome.h"
#include "manager/session/transcript.h"

enum {
    EXECUTION_ID_DIGITS = 16,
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

struct execution {
    struct session *session;
    char id[EXECUTION_ID_DIGITS + 1];
    char *context; /* NULL for a replay, which waits for nothing and is not accounted again */
    json_t *request;
    char *code; /* until it is sent */
    size_t code_size;
    struct claim code_claim;
    bool may_be_retried;
    char key_id[sizeof((struct caller *)0)->key_id];
    struct token code_hash;
    struct call *call; /* NULL while it is queued */
    int64_t timeout_ms, sent_ms;
    struct event *watchdog;
    int64_t watchdog_at_ms; /* on the clock of running_ms() */
    bool overdue;
    struct transcript *transcript;
    TAILQ_ENTRY(execution) link;
};

static void executions_advance(struct session *session);

/* A clock that stands still while the session is paused. */
static int64_t running_ms(const struct session *session)
{
    return monotonic_ms() - session_paused_ms(session);
}

static int64_t execution_duration_ms(const struct execution *execution)
{
    return execution->sent_ms ? running_ms(execution->session) - execution->sent_ms : 0;
}

/* So that a retry is known for one, and is neither charged again nor held to the quota. */
static void ran_remember(struct session *session, const char *id)
{
    if (session->ran_count < MOST_REMEMBERED)
        session->ran = xrealloc(session->ran, (session->ran_count + 1) * sizeof *session->ran);
    session->ran[session->ran_count++ % MOST_REMEMBERED] = strtoull(id, NULL, 16);
}

static bool has_run(const struct session *session, const char *id)
{
    uint64_t number = strtoull(id, NULL, 16);

    for (size_t i = 0; i < MIN(session->ran_count, MOST_REMEMBERED); i++) {
        if (session->ran[i] == number)
            return true;
    }
    return false;
}

static void execution_account(const struct execution *execution, const json_t *outcome,
                              const struct error *err)
{
    struct session *session = execution->session;
    const char *status = err ? error_code(err->kind) : json_get_text(outcome, "status", "");
    int64_t duration_ms = execution_duration_ms(execution);

    session_audit(session, *execution->key_id ? execution->key_id : NULL, "execution.end", status,
                  json_pack("{s:s,s:s*,s:I}", "execution", execution->id, "code_sha256",
                            *execution->code_hash.text ? execution->code_hash.text : NULL,
                            "duration_ms", (json_int_t)duration_ms));
    if (!outcome)
        return;
    if (execution->may_be_retried && execution->sent_ms)
        ran_remember(session, execution->id);
    usage_add(session->sessions->tenants, session->owner.tenant,
              &(struct usage){.executions = 1, .execution_ms = duration_ms});
    statistics_note_execution(session->sessions->statistics, session->policy, status, duration_ms);
}

static void execution_drop_code(struct execution *execution)
{
    execution->session->queued_code_size -= execution->code_size;
    claim_set(&execution->code_claim, 0);
    free(execution->code);
    execution->code = NULL;
    execution->code_size = 0;
}

/* Takes `outcome`, and frees the execution. */
static void execution_finish(struct execution *execution, json_t *outcome, const struct error *err)
{
    struct session *session = session_retain(execution->session);

    if (execution->call)
        call_cancel(execution->call);
    execution->call = NULL;
    TAILQ_REMOVE(&session->executions, execution, link);
    session_hold(session, -1);
    execution_drop_code(execution);
    if (execution->context)
        execution_account(execution, outcome, err);
    transcript_finish(execution->transcript, outcome, err);

    event_free(execution->watchdog);
    json_decref(execution->request);
    free(execution->context);
    free(execution);
    executions_advance(session);
    session_release(session);
}

static void output_received(bool is_stderr, const char *bytes, size_t size, void *arg)
{
    struct execution *execution = arg;
    struct session *session = execution->session;

    if (transcript_output_size(execution->transcript, is_stderr) + size >
        (size_t)session->limits.output + OUTPUT_NOTE_ROOM)
        sandbox_condemn(session_sandbox(session), "it sent more output than the limit");
    else
        transcript_add_output(execution->transcript, is_stderr, bytes, size);
}

static void result_received(json_t *event, void *arg)
{
    transcript_add_result(((struct execution *)arg)->transcript, event);
}

static void report_received(json_t *report, const struct error *err, void *arg)
{
    struct execution *execution = arg;
    scoped_free char *notice = NULL;
    json_t *outcome =
        err ? NULL : outcome_from_report(report, &execution->session->limits, &notice);

    execution->call = NULL;
    if (notice)
        transcript_add_output(execution->transcript, true, notice, strlen(notice));
    session_charge_cpu(execution->session, json_get_integer(report, "cpu_us", 0));
    execution_finish(execution, outcome, err);
}

static bool guest_interrupt(struct session *session, const char *context, const char *cell,
                            bool timeout, struct error *err)
{
    return sandbox_call(session_sandbox(session),
                        json_pack("{s:s,s:s,s:s*,s:b}", "op", "context.interrupt", "context",
                                  context, "cell", cell, "timeout", timeout),
                        NULL, NULL, err);
}

/* Called whenever its time, or the session's pause, has changed. */
static void watchdog_arm(struct execution *execution)
{
    if (execution->session->paused || !execution->context)
        evtimer_del(execution->watchdog);
    else
        timer_start(execution->watchdog,
                    execution->watchdog_at_ms - running_ms(execution->session));
}

static void watchdog_set(struct execution *execution, int64_t ms)
{
    execution->watchdog_at_ms = running_ms(execution->session) + ms;
    watchdog_arm(execution);
}

static void watchdog_fired(evutil_socket_t fd, short what, void *arg)
{
    struct execution *execution = arg;
    struct error ignored;

    if (execution->overdue && !call_was_held_back(execution->call, REMOVAL_AFTER_MS)) {
        session_finish(execution->session, "unresponsive",
                       "a cell outran its time limit, and its sandbox would not stop it", NULL);
        return;
    }
    execution->overdue = true;
    guest_interrupt(execution->session, execution->context, execution->id, true, &ignored);
    watchdog_set(execution, REMOVAL_AFTER_MS);
}

static bool execution_send(struct execution *execution, struct error *err)
{
    static const struct call_handler handler = {
        .output = output_received, .event = result_received, .done = report_received};
    struct session *session = execution->session;

    /* Again, since the cells ahead of it may have used up what there was. */
    if (execution->code &&
        !tenants_allow_cpu(session->sessions->tenants, session->owner.tenant, err))
        return false;
    execution->call = sandbox_call(session_sandbox(session), json_incref(execution->request),
                                   &handler, execution, err);
    if (!execution->call)
        return false;
    call_limit_events(execution->call, session->limits.results);
    call_meter(execution->call, &execution->transcript->claim);
    if (!execution->context)
        call_set_timeout(execution->call, REPLAY_TIMEOUT_MS);
    if (execution->code) {
        call_write(execution->call, execution->code, execution->code_size);
        call_end(execution->call);
        execution_drop_code(execution);
    }
    execution->sent_ms = running_ms(session);
    watchdog_set(execution, execution->timeout_ms + REMINDER_AFTER_MS);
    return true;
}

static bool is_first_of_its_context(const struct execution *execution)
{
    const struct execution *earlier;

    TAILQ_FOREACH(earlier, &execution->session->executions, link) {
        if (earlier == execution || equal(earlier->context, execution->context))
            break;
    }
    return earlier == execution;
}

static void executions_advance(struct session *session)
{
    struct execution *execution;
    struct error err;

    if (session->state != SESSION_LIVE || !session->synchronised || session->paused)
        return;
    TAILQ_FOREACH(execution, &session->executions, link) {
        if (!execution->call && is_first_of_its_context(execution) &&
            !execution_send(execution, &err)) {
            execution_finish(execution, NULL, &err); /* which advances the rest */
            return;
        }
    }
}

static struct execution *execution_find(const struct session *session, const char *id)
{
    struct execution *execution;

    TAILQ_FOREACH(execution, &session->executions, link) {
        if (equal(execution->id, id))
            break;
    }
    return execution;
}

static struct execution *execution_new(struct session *session, const char *op, const char *id,
                                       const char *context)
{
    struct execution *execution = xcalloc(1, sizeof *execution);

    *execution = (struct execution){.session = session,
                                    .context = context ? xstrdup(context) : NULL,
                                    .request = json_pack("{s:s,s:s}", "op", op, "cell", id),
                                    .code_claim = session_claim(session, STAGE_REQUEST),
                                    .timeout_ms = session->limits.execution_ms};
    copy_text(execution->id, sizeof execution->id, id);
    execution->watchdog = evtimer_new(session->sessions->base, watchdog_fired, execution);
    execution->transcript = transcript_new(session, execution, id);
    TAILQ_INSERT_TAIL(&session->executions, execution, link);
    session_hold(session, 1);
    return execution;
}

/* Sends it now if nothing is ahead of it. If that fails, it is gone, and this returns false. */
static bool execution_begin(struct execution *execution, struct error *err)
{
    if (!is_first_of_its_context(execution) || execution_send(execution, err))
        return true;
    execution_finish(execution, NULL, err);
    return false;
}

static bool queue_has_room(const struct session *session, size_t code_size, struct error *err)
{
    const struct execution *execution;
    int count = 0;

    TAILQ_FOREACH(execution, &session->executions, link)
        count++;
    return (count < MOST_EXECUTIONS && session->queued_code_size + code_size <= MOST_QUEUED_CODE) ||
           error_set(err, ERR_LIMIT,
                     "a session queues at most %d cells and %s of code; wait for some to finish",
                     MOST_EXECUTIONS, size_text(MOST_QUEUED_CODE).text);
}

bool cell_check(const struct cell *cell, struct error *err)
{
    if (cell->code_size > LARGEST_CODE)
        return error_set(err, ERR_TOO_LARGE,
                         "the code is %s, and the limit is %s; upload data as a file instead",
                         size_text((int64_t)cell->code_size).text, size_text(LARGEST_CODE).text);
    if (cell->context && !name_is_valid(cell->context))
        return error_set(err, ERR_NOT_FOUND, "there is no context \"%.80s\"", cell->context);
    return environment_check(cell->env, "env", err);
}

static struct execution *execution_submit(struct session *session, const struct caller *caller,
                                          const char *id, const struct cell *cell)
{
    struct execution *execution =
        execution_new(session, "cell.run", id, cell->context ? cell->context : "default");
    json_t *detail = session_audit_code(session, cell->code, cell->code_size);

    if (cell->timeout_ms)
        execution->timeout_ms = cell->timeout_ms;
    json_object_update_new(execution->request,
                           json_pack("{s:s,s:I,s:O*,s:b,s:b}", "context", execution->context,
                                     "timeout_ms", (json_int_t)execution->timeout_ms, "env",
                                     cell->env, "chart_data", cell->chart_data, "accepts_input",
                                     cell->accepts_input));
    execution->code = memcpy(xcalloc(cell->code_size, 1), cell->code, cell->code_size);
    execution->code_size = cell->code_size;
    execution->may_be_retried = cell->idempotency_key != NULL;
    session->queued_code_size += cell->code_size;
    claim_set(&execution->code_claim, (int64_t)cell->code_size);
    copy_text(execution->key_id, sizeof execution->key_id, caller->key_id);
    copy_text(execution->code_hash.text, sizeof execution->code_hash.text,
              json_get_text(detail, "code_sha256", ""));
    json_object_set_new(detail, "execution", json_string(id));
    session_audit(session, caller->key_id, "execution.start", "ok", detail);
    return execution;
}

struct execution_watch *execution_start(struct session *session, const struct caller *caller,
                                        const struct cell *cell,
                                        const struct execution_handler *handler, void *arg,
                                        struct error *err)
{
    struct token id = cell->idempotency_key
                          ? token_derive(session->id, cell->idempotency_key, EXECUTION_ID_DIGITS)
                          : token_random(EXECUTION_ID_DIGITS);

    if (!session_is_usable(session, caller, err) || !cell_check(cell, err) ||
        !limits_permit_timeout(&session->limits, cell->timeout_ms, err))
        return NULL;
    if (cell->idempotency_key && (execution_find(session, id.text) || has_run(session, id.text)))
        return execution_follow(session, caller, id.text, handler, arg, err);
    if (!tenants_allow_cpu(session->sessions->tenants, session->owner.tenant, err) ||
        !queue_has_room(session, cell->code_size, err))
        return NULL;
    struct execution *execution = execution_submit(session, caller, id.text, cell);
    return execution_begin(execution, err) ? transcript_watch(execution->transcript, handler, arg)
                                           : NULL;
}

static bool is_execution_id(const char *id)
{
    return id && strlen(id) == EXECUTION_ID_DIGITS && !id[strspn(id, "0123456789abcdef")];
}

struct execution_watch *execution_follow(struct session *session, const struct caller *caller,
                                         const char *id, const struct execution_handler *handler,
                                         void *arg, struct error *err)
{
    struct execution *execution = execution_find(session, id);
    struct transcript *transcript =
        execution ? execution->transcript : transcript_find_finished(session, id);

    if (!session_is_usable(session, caller, err))
        return NULL;
    if (!is_execution_id(id)) {
        error_set(err, ERR_NOT_FOUND, "this session has no execution \"%.80s\"", id);
        return NULL;
    }
    if (!transcript) {
        if (!queue_has_room(session, 0, err))
            return NULL;
        execution = execution_new(session, "cell.follow", id, NULL);
        if (!execution_begin(execution, err))
            return NULL;
        transcript = execution->transcript;
    }
    return transcript_watch(transcript, handler, arg);
}

const char *execution_watch_id(const struct execution_watch *watch)
{
    return watch->transcript->id.text;
}

/* A stopped kernel cannot answer an interrupt, and a released guest would kill it for that. So it
 * is stored, to outlast a restart, and sent after the resume. */
static void interrupt_defer(const struct execution *execution)
{
    struct session *session = execution->session;

    if (!session->deferred_interrupts)
        session->deferred_interrupts = json_object();
    json_object_set_new(session->deferred_interrupts, execution->context,
                        json_string(execution->id));
    session_save(session, NULL, NULL);
}

static void deferred_interrupts_send(struct session *session)
{
    struct error ignored;
    const char *context;
    json_t *id;

    if (session->paused || !session->synchronised)
        return;
    json_object_foreach(session->deferred_interrupts, context, id)
        guest_interrupt(session, context, json_string_value(id), false, &ignored);
    json_object_clear(session->deferred_interrupts);
}

void execution_watch_cancel(struct execution_watch *watch, bool interrupt)
{
    struct execution *execution = watch->transcript->execution;
    struct error ignored;

    watch_free(watch);
    if (!interrupt || !execution || !execution->context)
        return;
    if (!execution->call)
        execution_finish(
            execution,
            outcome_imposed("cancelled", "The cell was cancelled before it began.", true, 0), NULL);
    else if (execution->session->paused)
        interrupt_defer(execution);
    else
        guest_interrupt(execution->session, execution->context, execution->id, false, &ignored);
}

bool session_interrupt(struct session *session, const struct caller *caller, const char *context,
                       struct error *err)
{
    if (!session_is_usable(session, caller, err) ||
        !guest_interrupt(session, context ? context : "default", NULL, false, err))
        return false;
    session_audit(session, caller->key_id, "execution.interrupt", "ok", NULL);
    return true;
}

void executions_adopt(struct session *session, const json_t *contexts)
{
    struct error err;

    for (size_t i = 0; i < MIN(json_array_size(contexts), MOST_EXECUTIONS); i++) {
        const char *id = json_get_text(json_array_get(contexts, i), "cell", NULL);
        const char *context = json_get_text(json_array_get(contexts, i), "id", "");
        if (!is_execution_id(id) || !name_is_valid(context))
            continue;
        struct execution *execution = execution_new(session, "cell.follow", id, context);
        execution->may_be_retried = true;
        execution_begin(execution, &err);
    }
    deferred_interrupts_send(session);
}

void executions_follow_pause(struct session *session)
{
    struct execution *execution;

    TAILQ_FOREACH(execution, &session->executions, link) {
        if (execution->call)
            watchdog_arm(execution);
    }
    deferred_interrupts_send(session);
    executions_advance(session);
}

void executions_fail(struct session *session, const struct error *err)
{
    session_retain(session);
    while (!TAILQ_EMPTY(&session->executions))
        execution_finish(TAILQ_FIRST(&session->executions), NULL, err);
    session_release(session);
}

static const char *status_for_end(const char *reason)
{
    if (equal(reason, "deleted") || equal(reason, "cpu_quota"))
        return "cancelled";
    if (equal(reason, "expired") || equal(reason, "lifetime") || equal(reason, "unresponsive"))
        return "timeout";
    return equal(reason, "out_of_memory") ? reason : "crashed";
}

void executions_conclude(struct session *session)
{
    scoped_free char *explanation =
        xasprintf("The session ended because %s. Its variables and files are gone; start a new "
                  "session.",
                  session->end_message);
    struct error ended;

    session_is_live(session, &ended);
    for (struct execution *execution; (execution = TAILQ_FIRST(&session->executions));) {
        if (execution->call && execution->context)
            execution_finish(execution,
                             outcome_imposed(status_for_end(session->end_reason), explanation,
                                             false, execution_duration_ms(execution)),
                             NULL);
        else
            execution_finish(execution, NULL, &ended);
    }
}
