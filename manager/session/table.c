/* The sessions in memory: every live one, and the most recently ended, which can say why. */
#include <inttypes.h>

#include "common/units.h"
#include "manager/session/internal.h"

enum { MOST_ENDED = 2000, ENDED_KEPT_MS = 7 * 24 * 3600 * 1000 };

struct session *session_new(struct sessions *sessions, const char *id)
{
    struct session *session = xcalloc(1, sizeof *session);

    session->sessions = sessions;
    session->references = 1;
    copy_text(session->id, sizeof session->id, id);
    session->timer = evtimer_new(sessions->base, session_timer_fired, session);
    session->asked_ms = session->active_ms = session->measured_ms = monotonic_ms();
    session->paused_at_ms = session->judged_ms = session->asked_ms;
    TAILQ_INIT(&session->openings);
    TAILQ_INIT(&session->executions);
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
    event_free(session->timer);
    json_decref(session->labels);
    json_decref(session->allowed_imports);
    json_decref(session->datasets);
    json_decref(session->door_notes);
    json_decref(session->token_keys);
    json_decref(session->tokens);
    json_decref(session->deferred_interrupts);
    json_decref(session->wanted.allowed_imports);
    json_decref(session->env);
    free(session->ran);
    free(session->end_message);
    free(session);
}

void session_forget(struct session *session)
{
    HASH_DEL(session->sessions->table, session);
    evtimer_del(session->timer);
    session_release(session);
}

void session_remember_ended(struct session *session)
{
    TAILQ_INSERT_TAIL(&session->sessions->ended, session, ended_link);
    session->sessions->ended_count++;
}

void sessions_forget_old(struct sessions *sessions)
{
    struct session *oldest;

    while ((oldest = TAILQ_FIRST(&sessions->ended)) &&
           (sessions->ended_count > MOST_ENDED ||
            session_now_ms(oldest) - oldest->ended_ms > ENDED_KEPT_MS)) {
        TAILQ_REMOVE(&sessions->ended, oldest, ended_link);
        sessions->ended_count--;
        store_submit(sessions->store, SESSION_DELETE, json_pack("{s:s}", "id", oldest->id), NULL,
                     NULL);
        session_forget(oldest);
    }
}

struct session *session_lookup(struct sessions *sessions, const char *id)
{
    struct session *session;

    HASH_FIND_STR(sessions->table, id, session);
    return session;
}

static bool is_visible(const struct session *session, const struct caller *caller)
{
    return session->state >= SESSION_LIVE &&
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
    return is_visible(session, caller) || session_not_found(session->id, err);
}

struct session *session_find(struct sessions *sessions, const struct caller *caller, const char *id,
                             struct error *err)
{
    struct session *session = session_lookup(sessions, id);

    if (session && is_visible(session, caller))
        return session;
    session_not_found(id, err);
    return NULL;
}

void session_count(const struct session *session, int count)
{
    tenants_count_session(session->sessions->tenants, session->owner.tenant, session->limits.memory,
                          count);
}

struct claim session_claim(const struct session *session, enum stage stage)
{
    return (struct claim){.share = tenants_share(session->sessions->tenants, session->owner.tenant),
                          .stage = stage};
}

static bool filter_accepts(const struct session_filter *filter, const struct session *session)
{
    const char *name;
    json_t *value;

    json_object_foreach((json_t *)filter->labels, name, value) {
        if (!json_equal(value, json_object_get(session->labels, name)))
            return false;
    }
    return (session->state == SESSION_ENDED ? filter->ended : filter->live) &&
           (!filter->tenant || equal(filter->tenant, session->owner.tenant)) &&
           (!filter->accepts || filter->accepts(session, filter->arg));
}

/* A session's place in a listing, which stays put while others come and go. */
struct position {
    char cursor[16 + ID_DIGITS + 1];
    const struct session *session;
};

static int newest_first(const void *a, const void *b)
{
    return strcmp(((const struct position *)b)->cursor, ((const struct position *)a)->cursor);
}

static int oldest_first(const void *a, const void *b)
{
    return -newest_first(a, b);
}

json_t *sessions_list(struct sessions *sessions, const struct caller *caller,
                      const struct session_filter *filter,
                      json_t *(*describe)(const struct session *session), struct error *err)
{
    scoped_free struct position *found = xcalloc(HASH_COUNT(sessions->table), sizeof *found);
    const char *cursor = filter->cursor;
    size_t count = 0;

    if (cursor && (strlen(cursor) != sizeof found->cursor - 1 ||
                   cursor[strspn(cursor, "0123456789abcdef")])) {
        error_set(err, ERR_INVALID,
                  "that cursor is not one that a listing gave; start again without it");
        return NULL;
    }
    for (const struct session *session = sessions->table; session; session = session->hh.next) {
        if (!is_visible(session, caller) || !filter_accepts(filter, session))
            continue;
        snprintf(found[count].cursor, sizeof found->cursor, "%016" PRIx64 "%s", session->created_ms,
                 session->id);
        found[count].session = session;
        int order = cursor ? strcmp(found[count].cursor, cursor) : 0;
        count += !cursor || (filter->oldest_first ? order > 0 : order < 0);
    }
    qsort(found, count, sizeof *found, filter->oldest_first ? oldest_first : newest_first);

    size_t shown = MIN(count, (size_t)filter->limit);
    json_t *page = json_array();
    for (size_t i = 0; i < shown; i++)
        json_array_append_new(page, describe(found[i].session));
    return json_pack("{s:o,s:s?}", "sessions", page, "next_cursor",
                     shown < count ? found[shown - 1].cursor : NULL);
}
