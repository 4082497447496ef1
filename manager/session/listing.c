#include "manager/session/listing.h"

#include "manager/session/paging.h"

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
    if (session_is_asleep(session))
        return filter->asleep;
    return session_is_paused(session) ? filter->paused : filter->running;
}

static bool filter_accepts(const struct session_filter *filter, const struct session *session)
{
    return is_in_state(session, filter) && filter_matches(filter->tenant, session->owner.tenant) &&
           filter_matches(filter->policy, session->policy) &&
           filter_matches(filter->name, session->name) &&
           filter_matches(filter->user, session->user) &&
           (session->policy_alias || !filter->has_policy_alias) &&
           filter_matches(filter->policy_alias, session->policy_alias) &&
           has_labels(session, filter->labels) &&
           session_wall_ms(session, session->created_ms) >= filter->created_since_ms;
}

bool sessions_list(struct sessions *sessions, const struct caller *caller,
                   const struct session_filter *filter, const struct page_request *wanted,
                   struct session_page *page, struct arena *arena, struct error *err)
{
    struct paging paging;

    if (!paging_begin(&paging, wanted, HASH_COUNT(sessions->table), arena, err))
        return false;
    for (const struct session *session = sessions->table; session; session = session->hh.next) {
        if (session_is_visible(session, caller) && filter_accepts(filter, session))
            paging_offer(&paging, session, session->created_ms, session->id);
    }
    page->next_cursor = paging_end(&paging);
    page->count = paging.count;
    page->sessions = arena_array(arena, page->count, sizeof *page->sessions);
    for (size_t i = 0; i < page->count; i++)
        page->sessions[i] = session_info(paging.positions[i].item);
    return true;
}
