/* Listing sessions. */
#include "common/units.h"
#include "manager/api/native/native.h"

/* Each "label" parameter is NAME:VALUE. */
static bool labels_read(const struct http_request *request, json_t *labels, struct error *err)
{
    const json_t *given;
    size_t index;

    json_array_foreach(http_query_list(request, "label"), index, given) {
        const char *text = json_string_value(given), *colon = strchr(text, ':');
        if (!colon)
            return error_set(err, ERR_INVALID, "label must be NAME:VALUE, such as user:bob");
        scoped_free char *name = xstrndup(text, (size_t)(colon - text));
        if (!equal(json_get_text(labels, name, colon + 1), colon + 1))
            return error_set(err, ERR_INVALID,
                             "a session must match every label, so give \"%.80s\" only once", name);
        json_object_set_new(labels, name, json_string(colon + 1));
    }
    return true;
}

static bool state_read(const char *state, struct session_filter *filter, struct error *err)
{
    bool all = equal(state, "all"), live = all || !state || equal(state, "live");

    filter->running = live || equal(state, "running");
    filter->paused = live || equal(state, "paused");
    filter->asleep = live || equal(state, "asleep");
    filter->ended = all || equal(state, "ended");
    return filter->running || filter->paused || filter->asleep || filter->ended ||
           error_set(
               err, ERR_INVALID,
               "state must be live, ended or all, or running, paused or asleep; give it once");
}

static bool filter_read(const struct http_request *request, struct session_filter *filter,
                        struct error *err)
{
    const char *since = http_query(request, "since");

    filter->tenant = http_query(request, "tenant");
    filter->policy = http_query(request, "policy");
    filter->name = http_query(request, "name");
    filter->user = http_query(request, "user");
    if (since && !time_parse(since, &filter->created_since_ms))
        return error_set(err, ERR_INVALID, "since must be a time such as 2026-01-31T09:00:00Z");
    return state_read(http_query(request, "state"), filter, err);
}

void native_session_list(struct http_request *request)
{
    scoped_json *labels = json_object();
    scoped_arena arena = {0};
    struct session_filter filter = {.labels = labels};
    struct page_request wanted;
    struct session_page page;
    struct error err;

    if (!filter_read(request, &filter, &err) || !native_page_read(request, &wanted, &err) ||
        !labels_read(request, labels, &err) ||
        !sessions_list(api_of(request)->sessions, api_caller(request), &filter, &wanted, &page,
                       &arena, &err)) {
        http_reply_error(request, &err);
        return;
    }
    json_t *sessions = json_array();
    for (size_t i = 0; i < page.count; i++)
        json_array_append_new(sessions, native_session_describe(&page.sessions[i]));
    http_reply_json(request, 200,
                    json_pack("{s:o,s:s?}", "sessions", sessions, "next_cursor", page.next_cursor));
}
