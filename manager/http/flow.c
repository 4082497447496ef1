/* Holding a request back, letting it go on, and cutting it off. */
#include <sys/epoll.h>

#include "manager/http/internal.h"

void request_suspend(struct http_request *request)
{
    if (request->suspended)
        return;
    request->suspended = true;
    MHD_suspend_connection(request->mhd);
    if (request->connection->has_hung_up)
        connection_watch(request->connection, EPOLL_CTL_MOD); /* so that we hear of it again */
}

void request_resume(struct http_request *request)
{
    if (!request->suspended)
        return;
    request->suspended = false;
    MHD_resume_connection(request->mhd);
    event_schedule(request->server->run); /* resuming wakes nothing by itself */
}

void http_body_accept(struct http_request *request, const struct http_body_handler *handler,
                      void *arg)
{
    request->body_handler = handler;
    request->body_arg = arg;
    request_resume(request);
}

void http_body_resume(struct http_request *request)
{
    if (!request->body_paused)
        return;
    request->body_paused = false;
    if (request->route->body == BODY_STREAM)
        evtimer_del(request->timer);
    else
        timer_start(request->timer, CLIENT_TIMEOUT_MS);
    request_resume(request);
}

void request_count_reply(struct http_request *request, bool progressed)
{
    struct claim *claim = &request->reply_claim;
    int64_t queued = request->output ? (int64_t)evbuffer_get_length(request->output) : 0;

    if (queued == 0)
        claim->stalled_since_ms = 0;
    else if (progressed || !claim->stalled_since_ms)
        claim->stalled_since_ms = monotonic_ms();
    claim_set(claim, request->dropped ? 0 : MAX(queued, request->reserved));
}

void request_cut_short(struct http_request *request)
{
    request->dropped = true;
    if (request->phase != PHASE_COMPLETE) {
        evbuffer_drain(request->body, SIZE_MAX);
        claim_set(&request->body_claim, 0);
    }
    if (request->output)
        evbuffer_drain(request->output, SIZE_MAX);
    request_count_reply(request, false);
}

void request_drop(struct http_request *request)
{
    request_cut_short(request);
    if (request->suspended)
        request_resume(request);
    else if (request->mhd)
        shutdown(request->connection->fd, SHUT_RDWR);
}

void connection_hung_up(struct connection *connection)
{
    connection->has_hung_up = true;
    if (connection->request && connection->request->suspended)
        request_drop(connection->request);
    else /* MHD stops at a short read until the socket next changes. This is such a change */
        shutdown(connection->fd, SHUT_RD);
}
