/* A session's sandbox, for as long as it has one, and what its guest is told of the lease. */
#include "manager/session/internal.h"

/* After its lifetime, how long the guest of a session that is to be saved waits for that. */
enum { TIME_TO_SAVE_MS = 15 * 60000 };

/* A sandbox between its session and the pool. */
struct departure {
    struct session *session;
    struct pool_lease *lease;
    bool is_measured;
    int64_t charged_cpu_us, most_cpu_us;
};

void residence_begin(struct session *session, struct pool_lease *lease, enum link link)
{
    session->residence = xcalloc(1, sizeof *session->residence);
    *session->residence =
        (struct residence){.lease = lease,
                           .link = link,
                           .meter = {.read_ms = monotonic_ms(), .judged_ms = monotonic_ms()}};
    if (link == LINK_RESTORING)
        session->sessions->restoring++;
}

void residence_set_link(struct session *session, enum link link)
{
    struct sessions *sessions = session->sessions;

    if (session->residence->link == LINK_RESTORING) {
        sessions->restoring--;
        if (sessions->restoring == 0 && sessions->restored)
            event_schedule(sessions->restore_deadline);
    }
    session->residence->link = link;
}

static void departure_finish(struct departure *departure)
{
    pool_release(departure->lease);
    session_release(departure->session);
    free(departure);
}

static void last_reading_taken(int64_t cpu_us, const struct error *err, void *arg)
{
    struct departure *departure = arg;
    int64_t used_us = err ? 0 : MIN(cpu_us - departure->charged_cpu_us, departure->most_cpu_us);

    session_add_usage(departure->session, &(struct usage){.cpu_ms = MAX(used_us, 0) / 1000});
    departure_finish(departure);
}

static void departure_begin(struct session *session, const struct error *err, void *arg)
{
    struct departure *departure = arg;

    if (departure->is_measured && !session->sessions->stopping)
        sandbox_measure(pool_lease_sandbox(departure->lease), last_reading_taken, departure);
    else
        departure_finish(departure);
}

/* A tenant with a quota is charged to the last moment, which only the engine can vouch for. */
void residence_end(struct session *session, const struct error *why)
{
    struct residence *residence = session->residence;
    struct sandbox *box = session_sandbox(session);
    struct departure *departure = xcalloc(1, sizeof *departure);

    *departure = (struct departure){.session = session_retain(session),
                                    .lease = residence->lease,
                                    .is_measured = session_has_cpu_quota(session) &&
                                                   residence->link == LINK_UP,
                                    .charged_cpu_us = session->charges.cpu_us,
                                    .most_cpu_us = session_most_cpu_us(session)};
    residence_set_link(session, LINK_DOWN);
    connections_end(session);
    if (residence->autosave.timer)
        event_free(residence->autosave.timer);
    free(residence);
    session->residence = NULL;
    if (pool_removal_would_wait(session->sessions->pool) && session->state != SESSION_ASLEEP)
        sandbox_halt(box);
    sandbox_close(box, why);
    if (session->state == SESSION_ASLEEP) /* until that is stored, a restart needs the container */
        session_await_store(session, departure_begin, departure);
    else
        departure_begin(session, NULL, departure);
}

void application_withdraw(struct session *session)
{
    struct application *application = &session->application;
    const struct source *source = application->source;

    if (application->wait)
        pool_wait_cancel(application->wait);
    if (application->load)
        call_cancel(application->load);
    application->wait = NULL;
    application->load = NULL;
    application->source = NULL;
    if (source)
        source->released(source->arg);
}

bool session_has_link(const struct session *session, enum link link)
{
    return session->residence && session->residence->link == link;
}

struct sandbox *session_sandbox(const struct session *session)
{
    return pool_lease_sandbox(session->residence->lease);
}

void guest_tell(struct session *session, const char *op)
{
    struct error ignored;

    sandbox_call(session_sandbox(session), json_pack("{s:s}", "op", op), NULL, NULL, &ignored);
}

static void environment_delivered(json_t *reply, const struct error *err, void *arg)
{
    struct session *session = arg;

    if (err)
        return;
    json_decref(session->env);
    session->env = NULL;
}

/* Its own deadlines would have it gone before it is loaded or saved. */
static bool guest_awaits_us(const struct session *session)
{
    return session_sleeps_when_due(session) || session->state == SESSION_SAVING ||
           session->application.source;
}

static int64_t guest_end_ms(const struct session *session)
{
    if (guest_awaits_us(session))
        return session_lifetime_end_ms(session) + TIME_TO_SAVE_MS;
    return session->deadlines.rule == PAUSE_AT_TTL ? session_lifetime_end_ms(session)
                                                   : session->deadlines.expires_ms;
}

void guest_send_terms(struct session *session)
{
    static const struct call_handler with_environment = {.done = environment_delivered};
    bool may_idle = session_can_idle(session) && !guest_awaits_us(session);
    json_t *terms = JSON_OBJECT_OF({
        {"op", json_string("lease")},
        {"expires_in_ms", json_integer(guest_end_ms(session) - session_now_ms(session))},
        {"idle_ms", json_integer(may_idle ? session->limits.idle_ms : 0)},
        {"output_limit", json_integer(session->limits.output)},
        {"results_limit", json_integer(session->limits.results)},
        {"allowed_imports", json_or_null(json_incref(session->allowed_imports))},
        {"standby", json_boolean(session->has_standby)},
        {"env", json_incref(session->env)},
    });
    struct error ignored;

    connections_add_terms(session, terms);
    sandbox_call(session_sandbox(session), terms, session->env ? &with_environment : NULL, session,
                 &ignored);
    connections_serve(session, session_sandbox(session));
}
