#include "manager/network/lookup.h"

#include <ares.h>
#include <sys/queue.h>

#include "common/wire/timer.h"

enum { TRY_MS = 2000, TRIES = 2 };

struct watch {
    struct event *event;
    LIST_ENTRY(watch) link;
};

struct lookup {
    struct event_base *base;
    ares_channel resolver; /* or NULL */
    LIST_HEAD(, watch) watches;
    struct event *timer;
    bool is_answered;
    int status;
    struct addresses found;
    lookup_done_fn *done;
    void *arg;
};

void lookup_cancel(struct lookup *lookup)
{
    if (lookup->resolver)
        ares_destroy(lookup->resolver); /* it reports each socket's closing */
    event_free(lookup->timer);
    free(lookup);
}

static void lookup_finish(struct lookup *lookup)
{
    struct lookup ended = *lookup;
    struct error err;

    lookup_cancel(lookup);
    error_set(&err, ERR_UNAVAILABLE, "the daemon's host cannot resolve its name (%s)",
              ares_strerror(ended.status == ARES_SUCCESS ? ARES_ENODATA : ended.status));
    ended.done(&ended.found, ended.found.count > 0 ? NULL : &err, ended.arg);
}

static void lookup_await(struct lookup *lookup)
{
    struct timeval longest = timeval_from_ms(TRY_MS), next;

    if (lookup->is_answered)
        event_schedule(lookup->timer);
    else
        evtimer_add(lookup->timer, ares_timeout(lookup->resolver, &longest, &next));
}

static void lookup_proceed(evutil_socket_t fd, short what, void *arg)
{
    struct lookup *lookup = arg;

    if (lookup->is_answered) {
        lookup_finish(lookup);
        return;
    }
    ares_process_fd(lookup->resolver, what & EV_READ ? fd : ARES_SOCKET_BAD,
                    what & EV_WRITE ? fd : ARES_SOCKET_BAD);
    lookup_await(lookup);
}

static void socket_changed(void *arg, ares_socket_t fd, int reads, int writes)
{
    struct lookup *lookup = arg;
    struct watch *watch;

    LIST_FOREACH(watch, &lookup->watches, link) {
        if (event_get_fd(watch->event) == fd)
            break;
    }
    if (watch) {
        LIST_REMOVE(watch, link);
        event_free(watch->event);
        free(watch);
    }
    if (!reads && !writes)
        return;
    watch = xcalloc(1, sizeof *watch);
    watch->event = event_new(lookup->base, fd,
                             (short)(EV_PERSIST | (reads ? EV_READ : 0) | (writes ? EV_WRITE : 0)),
                             lookup_proceed, lookup);
    event_add(watch->event, NULL);
    LIST_INSERT_HEAD(&lookup->watches, watch, link);
}

static void answer_received(void *arg, int status, int timeouts, struct ares_addrinfo *answer)
{
    struct lookup *lookup = arg;
    struct addresses *found = &lookup->found;

    lookup->is_answered = true;
    lookup->status = status;
    if (!answer)
        return;
    for (const struct ares_addrinfo_node *node = answer->nodes;
         node && found->count < MOST_ADDRESSES; node = node->ai_next)
        found->items[found->count++] = address_of_socket(node->ai_addr);
    ares_freeaddrinfo(answer);
}

static void question_ask(struct lookup *lookup, const char *host)
{
    struct ares_options options = {.timeout = TRY_MS,
                                   .tries = TRIES,
                                   .sock_state_cb = socket_changed,
                                   .sock_state_cb_data = lookup};
    struct ares_addrinfo_hints hints = {.ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};

    lookup->status = ares_init_options(
        &lookup->resolver, &options, ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB);
    lookup->is_answered = lookup->status != ARES_SUCCESS;
    if (!lookup->is_answered)
        ares_getaddrinfo(lookup->resolver, host, NULL, &hints, answer_received, lookup);
}

struct lookup *lookup_start(struct event_base *base, const char *host, lookup_done_fn *done,
                            void *arg)
{
    struct lookup *lookup = xcalloc(1, sizeof *lookup);

    *lookup = (struct lookup){
        .base = base, .timer = evtimer_new(base, lookup_proceed, lookup), .done = done, .arg = arg};
    lookup->is_answered = address_parse(host, lookup->found.items);
    lookup->found.count = lookup->is_answered;
    if (!lookup->is_answered)
        question_ask(lookup, host);
    lookup_await(lookup);
    return lookup;
}
