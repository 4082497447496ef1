/* Finding sessions, a page at a time. */
#pragma once

#include "manager/session/session.h"

/* A session must pass every part that is not zero or NULL, and be in one of the first four. */
struct session_filter {
    bool running, paused, asleep, ended;
    const char *tenant; /* by default, all that the caller may see */
    const char *policy, *name, *user;
    bool has_policy_alias;
    const char *policy_alias;
    const json_t *labels;     /* an object of strings */
    int64_t created_since_ms; /* by the wall clock */
};

struct page_request {
    bool oldest_first;
    const char *cursor; /* from an earlier page; or NULL */
    int64_t limit;
};

struct session_page {
    struct session_info *sessions;
    size_t count;
    const char *next_cursor; /* NULL on the last page */
};

/* The page borrows from the arena, and lasts until the loop next turns. False for a cursor that is
 * not one of ours. */
bool sessions_list(struct sessions *sessions, const struct caller *caller,
                   const struct session_filter *filter, const struct page_request *wanted,
                   struct session_page *page, struct arena *arena, struct error *err);
