/* From asleep to running, for whatever waits for that. It is admitted as a new session would be. */
#include "common/log.h"
#include "manager/session/arrival.h"

static void wake_concluded(struct session *session, const struct error *err)
{
    struct error why;

    statistics_note_wake(session->sessions->statistics, session->policy, !err,
                         monotonic_ms() - session->application.asked_ms);
    if (!err) {
        session_audit(session, NULL, "session.wake", "ok", NULL);
        log_info("session.woke", "session", session->id, "container", session->container);
        return;
    }
    session_audit(session, NULL, "session.wake", error_code(err->kind),
                  json_pack("{s:s}", "message", err->text));
    why = *err;
    error_prefix(&why, "session %s could not wake", session->id);
    session_fall_asleep(session, &why);
}

const struct policy *waking_policy(struct session *session, struct error *err)
{
    const struct policy *policy = session_keeping_policy(session, "and loaded to wake", err);

    if (policy)
        policy_confine(policy, &session->wanted);
    else /* there is nothing wrong with the request */
        err->kind = ERR_FORBIDDEN;
    return policy;
}

void session_wake(void *arg)
{
    struct session *session = arg;
    struct checkpoint_address address = session_save_address(session);
    struct error err;

    if (session->state != SESSION_ASLEEP || !session_is_in_use(session))
        return;
    session_become(session, SESSION_WAITING);
    session->application = (struct application){.source = withdrawal_new(session, &address),
                                                .concluded = wake_concluded};

    const struct policy *policy = waking_policy(session, &err);
    if (!policy || !arrival_apply(session, policy, &err))
        arrival_fail(session, &err);
}
