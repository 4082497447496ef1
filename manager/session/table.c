/* The sessions in memory: every live one, and the most recently ended, which can say why. */
#include "manager/session/internal.h"

struct session *session_new(struct sessions *sessions, const char *id)
{
    struct session *session = xcalloc(1, sizeof *session);

    session->sessions = sessions;
    session->references = 1;
    copy_text(session->id, sizeof session->id, id);
    session->deadlines.active_ms = monotonic_ms();
    session->clock.paused_at_ms = monotonic_ms();
    TAILQ_INIT(&session->openings);
    TAILQ_INIT(&session->activities);
    TAILQ_INIT(&session->cells.executions);
    HASH_ADD_STR(sessions->table, id, session);
    return session;
}

struct session *session_retain(struct session *session)
{
    session->references++;
    return session;
}

void session_release(struct session *session)
{
    if (--session->references > 0)
        return;
    if (session->deadlines.timer)
        event_free(session->deadlines.timer);
    if (session->ending.teardown)
        event_free(session->ending.teardown);
    json_decref(session->labels);
    json_decref(session->allowed_imports);
    json_decref(session->datasets);
    json_decref(session->token_keys);
    json_decref(session->tokens);
    json_decref(session->deferred_interrupts);
    json_decref(session->application.wanted.allowed_imports);
    json_decref(session->env);
    free(session->name);
    free(session->user);
    free(session->client);
    free(session->policy_alias);
    free(session->usage.samples);
    free(session->cells.ran);
    free(session->ending.message);
    free(session->residence); /* of one that is left to the next daemon */
    free(session);
}

void session_forget(struct session *session)
{
    HASH_DEL(session->sessions->table, session);
    if (session->deadlines.timer)
        evtimer_del(session->deadlines.timer);
    session_release(session);
}

void session_remember_ended(struct session *session)
{
    TAILQ_INSERT_TAIL(&session->sessions->ended, session, ended_link);
    session->sessions->ended_count++;
}

struct session *session_lookup(struct sessions *sessions, const char *id)
{
    struct session *session;

    HASH_FIND_STR(sessions->table, id, session);
    return session;
}

bool session_is_visible(const struct session *session, const struct caller *caller)
{
    return session_has_begun(session) &&
           (caller->admin || equal(session->owner.tenant, caller->tenant));
}

static bool session_not_found(const char *id, struct error *err)
{
    return error_set(err, ERR_NOT_FOUND,
                     "there is no session \"%.80s\"; check the id, or start a new one", id);
}

bool session_is_open_to(const struct session *session, const struct caller *caller,
                        struct error *err)
{
    return session_is_visible(session, caller) || session_not_found(session->id, err);
}

struct session *session_find(struct sessions *sessions, const struct caller *caller, const char *id,
                             struct error *err)
{
    struct session *session = session_lookup(sessions, id);

    if (session && session_is_visible(session, caller))
        return session;
    session_not_found(id, err);
    return NULL;
}
