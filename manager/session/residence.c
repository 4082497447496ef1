/* A session's sandbox, for as long as it has one, and what its guest is told of the lease. */
#include "manager/session/internal.h"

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

void residence_end(struct session *session)
{
    residence_set_link(session, LINK_DOWN);
    pool_release(session->residence->lease);
    free(session->residence);
    session->residence = NULL;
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

void guest_send_terms(struct session *session)
{
    static const struct call_handler with_environment = {.done = environment_delivered};
    int64_t end_ms = session->deadlines.rule == PAUSE_AT_TTL ? session_lifetime_end_ms(session)
                                                             : session->deadlines.expires_ms;
    json_t *terms = JSON_OBJECT_OF({
        {"op", json_string("lease")},
        {"expires_in_ms", json_integer(end_ms - session_now_ms(session))},
        {"idle_ms", json_integer(session_can_idle(session) ? session->limits.idle_ms : 0)},
        {"output_limit", json_integer(session->limits.output)},
        {"results_limit", json_integer(session->limits.results)},
        {"allowed_imports", json_or_null(json_incref(session->allowed_imports))},
        {"env", json_incref(session->env)},
    });
    struct error ignored;

    sandbox_call(session_sandbox(session), terms, session->env ? &with_environment : NULL, session,
                 &ignored);
}
