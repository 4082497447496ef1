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
    session->wake = (struct later){.run = sessions->wake, .arg = session};
    TAILQ_INIT(&session->saves);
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
    json_decref(session->wanted.allowed_imports);
    json_decref(session->wanted.network);
    json_decref(session->previews.public_ports);
    json_decref(session->news);
    json_decref(session->told);
    json_decref(session->env);
    free(session->name);
    free(session->user);
    free(session->client);
    free(session->origin);
    free(session->policy_alias);
    free(session->usage.samples);
    free(session->cells.ran);
    free(session->storage.loss);
    free(session->storage.problem);
    free(session->ending.message);
    if (session->residence && session->residence->autosave.timer)
        event_free(session->residence->autosave.timer);
    free(session->residence); /* of one that is left to the next daemon */
    free(session);
}

/* A user comes last, since only that may hold a slash. The caller frees it. */
static char *index_key(const char *tenant, const char *name, const char *user)
{
    return xasprintf("%s/%s/%s", tenant, name, user ? user : "");
}

static void index_add(json_t *index, const struct session *session, const char *name,
                      const char *user)
{
    scoped_free char *key = name ? index_key(session->owner.tenant, name, user) : NULL;

    if (key)
        json_object_set_new(index, key, json_string(session->id));
}

static void index_remove(json_t *index, const struct session *session, const char *name,
                         const char *user)
{
    scoped_free char *key = name ? index_key(session->owner.tenant, name, user) : NULL;

    if (key && equal(json_get_text(index, key, NULL), session->id))
        json_object_del(index, key);
}

void session_index(const struct session *session)
{
    if (!session_has_ended(session))
        index_add(session->sessions->names, session, session->name, session->user);
    index_add(session->sessions->clients, session, session->client, NULL);
}

void session_forget(struct session *session)
{
    index_remove(session->sessions->names, session, session->name, session->user);
    index_remove(session->sessions->clients, session, session->client, NULL);
    later_cancel(session->sessions, &session->wake);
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

struct session *session_named(struct sessions *sessions, const char *tenant, const char *user,
                              const char *name)
{
    scoped_free char *key = name ? index_key(tenant, name, user) : NULL;
    struct session *session =
        key ? session_lookup(sessions, json_get_text(sessions->names, key, "")) : NULL;

    return session && !session_has_ended(session) ? session : NULL;
}

struct session *session_of_client(struct sessions *sessions, const char *tenant, const char *client)
{
    scoped_free char *key = index_key(tenant, client, NULL);

    return session_lookup(sessions, json_get_text(sessions->clients, key, ""));
}

bool session_is_visible(const struct session *session, const struct caller *caller)
{
    return session_has_begun(session) &&
           (caller_may_see(caller, session->owner.tenant, session->user) ||
            equal(caller->session, session->id));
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
