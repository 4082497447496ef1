#include "manager/session/listing.h"

#include <inttypes.h>

#include "manager/session/internal.h"

/* A session's place in a listing, which stays put while others come and go. */
struct position {
    char cursor[16 + ID_DIGITS + 1];
    const struct session *session;
};

static bool has_labels(const struct session *session, const json_t *labels)
{
    const char *name;
    json_t *value;

    json_object_foreach((json_t *)labels, name, value) {
        if (!json_equal(value, json_object_get(session->labels, name)))
            return false;
    }
    return true;
}

static bool is_in_state(const struct session *session, const struct session_filter *filter)
{
    if (session_has_ended(session))
        return filter->ended;
    return session_is_paused(session) ? filter->paused : filter->running;
}

static bool matches(const char *text, const char *wanted)
{
    return !wanted || equal(text, wanted);
}

static bool filter_accepts(const struct session_filter *filter, const struct session *session)
{
    return is_in_state(session, filter) && matches(session->owner.tenant, filter->tenant) &&
           matches(session->policy, filter->policy) && matches(session->name, filter->name) &&
           matches(session->user, filter->user) &&
           (session->policy_alias || !filter->has_policy_alias) &&
           matches(session->policy_alias, filter->policy_alias) &&
           has_labels(session, filter->labels) &&
           session_wall_ms(session, session->created_ms) >= filter->created_since_ms;
}

static int oldest_first(const void *a, const void *b)
{
    return strcmp(((const struct position *)a)->cursor, ((const struct position *)b)->cursor);
}

static int newest_first(const void *a, const void *b)
{
    return -oldest_first(a, b);
}

static bool is_past_cursor(const struct position *position, const struct page_request *wanted)
{
    if (!wanted->cursor)
        return true;
    int order = strcmp(position->cursor, wanted->cursor);
    return wanted->oldest_first ? order > 0 : order < 0;
}

bool sessions_list(struct sessions *sessions, const struct caller *caller,
                   const struct session_filter *filter, const struct page_request *wanted,
                   struct session_page *page, struct arena *arena, struct error *err)
{
    struct position *found = arena_array(arena, HASH_COUNT(sessions->table), sizeof *found);
    const char *cursor = wanted->cursor;
    size_t count = 0;

    if (cursor &&
        (strlen(cursor) != sizeof found->cursor - 1 || cursor[strspn(cursor, "0123456789abcdef")]))
        return error_set(err, ERR_INVALID,
                         "that cursor is not one that a listing gave; start again without it");
    for (const struct session *session = sessions->table; session; session = session->hh.next) {
        if (!session_is_visible(session, caller) || !filter_accepts(filter, session))
            continue;
        snprintf(found[count].cursor, sizeof found->cursor, "%016" PRIx64 "%s", session->created_ms,
                 session->id);
        found[count].session = session;
        if (is_past_cursor(&found[count], wanted))
            count++;
    }
    qsort(found, count, sizeof *found, wanted->oldest_first ? oldest_first : newest_first);

    page->count = MIN(count, (size_t)wanted->limit);
    page->sessions = arena_array(arena, page->count, sizeof *page->sessions);
    for (size_t i = 0; i < page->count; i++)
        page->sessions[i] = session_info(found[i].session);
    page->next_cursor = page->count < count ? found[page->count - 1].cursor : NULL;
    return true;
}
