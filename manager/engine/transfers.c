#include "manager/engine/transfers.h"

#include "common/wire/timer.h"

struct transfers {
    struct event_base *base;
    CURLM *multi;
    struct event *timer;
    transfer_done_fn *done;
};

static void transfers_advance(evutil_socket_t fd, short what, void *arg)
{
    struct transfers *transfers = arg;
    int flags = (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0);
    int count;

    curl_multi_socket_action(transfers->multi, fd < 0 ? CURL_SOCKET_TIMEOUT : fd, flags, &count);
    for (;;) {
        const CURLMsg *message = curl_multi_info_read(transfers->multi, &count);
        void *owner;
        if (!message)
            return;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
        transfers->done(message->data.result, owner);
    }
}

static int socket_changed(CURL *curl, curl_socket_t fd, int wanted, void *arg, void *watch)
{
    struct transfers *transfers = arg;
    int events = (wanted & CURL_POLL_IN ? EV_READ : 0) | (wanted & CURL_POLL_OUT ? EV_WRITE : 0);

    if (watch)
        event_free(watch);
    watch = NULL;
    if (wanted != CURL_POLL_REMOVE) {
        watch =
            event_new(transfers->base, fd, (short)(events | EV_PERSIST), transfers_advance, arg);
        event_add(watch, NULL);
    }
    curl_multi_assign(transfers->multi, fd, watch);
    return 0;
}

static int timeout_changed(CURLM *multi, long ms, void *arg)
{
    struct transfers *transfers = arg;

    if (ms < 0)
        evtimer_del(transfers->timer);
    else
        timer_start(transfers->timer, ms);
    return 0;
}

struct transfers *transfers_new(struct event_base *base, long idle_connections,
                                transfer_done_fn *done)
{
    struct transfers *transfers = xcalloc(1, sizeof *transfers);

    curl_global_init(CURL_GLOBAL_DEFAULT);
    *transfers = (struct transfers){.base = base, .multi = curl_multi_init(), .done = done};
    transfers->timer = evtimer_new(base, transfers_advance, transfers);
    curl_multi_setopt(transfers->multi, CURLMOPT_SOCKETFUNCTION, socket_changed);
    curl_multi_setopt(transfers->multi, CURLMOPT_SOCKETDATA, transfers);
    curl_multi_setopt(transfers->multi, CURLMOPT_TIMERFUNCTION, timeout_changed);
    curl_multi_setopt(transfers->multi, CURLMOPT_TIMERDATA, transfers);
    curl_multi_setopt(transfers->multi, CURLMOPT_MAXCONNECTS, idle_connections);
    return transfers;
}

void transfers_start(struct transfers *transfers, CURL *curl)
{
    curl_multi_add_handle(transfers->multi, curl);
}

/* Cleaning up alone would leave a half-read connection for the next request to use. */
void transfers_end(struct transfers *transfers, CURL *curl)
{
    curl_multi_remove_handle(transfers->multi, curl);
    curl_easy_cleanup(curl);
}

void transfers_free(struct transfers *transfers)
{
    curl_multi_cleanup(transfers->multi);
    event_free(transfers->timer);
    free(transfers);
    curl_global_cleanup();
}
