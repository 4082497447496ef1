#include "manager/session/quota_wait.h"

#include <utlist.h>

#include "manager/session/internal.h"

enum { POLL_MS = 20 };

struct quota_wait {
    struct sessions *sessions;
    const struct caller *caller;
    const struct session_options *options;
    session_done_fn *done;
    void *arg;
    struct event *timer;
    enum { BLOCKS_TENANT, BLOCKS_USER } blocks; /* other users pass one who is at their own limit */
    struct session_opening *opening;            /* once it has left the list */
    struct quota_wait *prev, *next;
};

void quota_wait_cancel(struct quota_wait *wait)
{
    if (wait->opening)
        session_opening_cancel(wait->opening);
    if (wait->prev)
        DL_DELETE(wait->sessions->quota_waits, wait);
    event_free(wait->timer);
    free(wait);
}

static void wait_finish(struct session *session, const struct error *err, void *arg)
{
    struct quota_wait *wait = arg;
    session_done_fn *done = wait->done;
    void *done_arg = wait->arg;

    wait->opening = NULL;
    quota_wait_cancel(wait);
    done(session, err, done_arg);
}

static const char *wait_user(const struct quota_wait *wait)
{
    return caller_user(wait->caller, wait->options->user);
}

static bool holds_up(const struct quota_wait *earlier, const struct quota_wait *later)
{
    return equal(earlier->caller->tenant, later->caller->tenant) &&
           (earlier->blocks == BLOCKS_TENANT ||
            (earlier->blocks == BLOCKS_USER && equal(wait_user(earlier), wait_user(later))));
}

/* From the nearest, which in a long line is nearly always in the way. */
static bool is_held_up(const struct quota_wait *wait)
{
    for (const struct quota_wait *other = wait; other != wait->sessions->quota_waits;) {
        other = other->prev;
        if (holds_up(other, wait))
            return true;
    }
    return false;
}

static bool only_user_is_full(const struct quota_wait *wait)
{
    struct tenants *tenants = wait->sessions->tenants;
    struct error ignored;

    return wait_user(wait) &&
           !tenants_allow_session(tenants, wait->caller->tenant, wait_user(wait), 0, &ignored) &&
           tenants_allow_session(tenants, wait->caller->tenant, NULL, 0, &ignored);
}

/* Also notes whom it keeps waiting. False for a refusal that waiting would not help. */
static bool wait_must_go_on(struct quota_wait *wait)
{
    struct tenants *tenants = wait->sessions->tenants;
    const char *tenant = wait->caller->tenant;
    int64_t memory = wait->options->tightening.memory;
    int64_t most_memory = tenants_limits(tenants, tenant)->memory;
    struct error ignored;
    const struct policy *policy =
        tenants_policy_for(tenants, wait->caller, wait->options->policy, &ignored);

    if (policy && !memory)
        memory = policy->limits.memory;
    if (!policy || (most_memory && memory > most_memory) ||
        !tenants_allow_cpu(tenants, tenant, &ignored))
        return false;
    if (only_user_is_full(wait)) {
        wait->blocks = BLOCKS_USER;
        return true;
    }
    wait->blocks = BLOCKS_TENANT;
    return is_held_up(wait) || !pool_queue_has_room(wait->sessions->pool, tenant) ||
           !tenants_allow_session(tenants, tenant, wait_user(wait), memory, &ignored);
}

static void wait_leave_line(struct quota_wait *wait)
{
    const struct quota_wait *next = wait->next;

    DL_DELETE(wait->sessions->quota_waits, wait);
    wait->prev = NULL;
    while (next && !holds_up(wait, next))
        next = next->next;
    if (next)
        event_schedule(next->timer);
}

static void wait_try(evutil_socket_t fd, short what, void *arg)
{
    struct quota_wait *wait = arg;
    int64_t left_ms = wait->options->wait_until_ms - monotonic_ms();
    struct error err;

    if (left_ms > 0 && wait_must_go_on(wait)) {
        timer_start(wait->timer, MIN(left_ms, POLL_MS));
        return;
    }
    wait->opening =
        session_open(wait->sessions, wait->caller, wait->options, wait_finish, wait, &err);
    if (wait->opening)
        wait_leave_line(wait);
    else
        wait_finish(NULL, &err, wait);
}

struct quota_wait *quota_wait_begin(struct sessions *sessions, const struct caller *caller,
                                    const struct session_options *options, session_done_fn *done,
                                    void *arg)
{
    struct quota_wait *wait = xcalloc(1, sizeof *wait);

    *wait = (struct quota_wait){.sessions = sessions,
                                .caller = caller,
                                .options = options,
                                .done = done,
                                .arg = arg,
                                .timer = evtimer_new(sessions->base, wait_try, wait)};
    DL_APPEND(sessions->quota_waits, wait);
    event_schedule(wait->timer);
    return wait;
}

void quota_waits_refuse(struct sessions *sessions, const struct error *why)
{
    while (sessions->quota_waits)
        wait_finish(NULL, why, sessions->quota_waits);
}
