/* What a request holds of its tenant's share of the budget, and its wait for more. */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "common/log.h"
#include "common/units.h"
#include "manager/http/internal.h"

enum { BODY_WAIT_MS = 30000 };

static void request_evict(void *arg)
{
    struct http_request *request = arg;

    log_warn("http.client_cut", "route", request->route->pattern, "why",
             "it had stalled, and its tenant needed the memory");
    request_drop(request);
}

/* The kernel asks us for more only when much of its queue has gone. So a slow reader can look
 * stalled to us, and only the kernel knows better. */
static void reader_evict(void *arg)
{
    struct http_request *request = arg;
    struct tcp_info tcp;
    socklen_t size = sizeof tcp;

    if (getsockopt(request->connection->fd, IPPROTO_TCP, TCP_INFO, &tcp, &size) == 0 &&
        tcp.tcpi_last_data_sent < STALL_GRACE_MS)
        request->reply_claim.stalled_since_ms = monotonic_ms() - tcp.tcpi_last_data_sent;
    else
        request_evict(request);
}

void http_charge_to(struct http_request *request, struct share *share)
{
    request->body_claim = (struct claim){
        .share = share, .stage = STAGE_REQUEST, .evict = request_evict, .arg = request};
    request->reply_claim =
        (struct claim){.share = share, .stage = STAGE_REPLY, .evict = reader_evict, .arg = request};
    connection_set_idle(request->connection, false);
}

static void wait_begin(struct http_request *request, int64_t wanted, event_callback_fn retry)
{
    if (request->room_poll)
        event_free(request->room_poll);
    request->room_poll = evtimer_new(request->server->base, retry, request);
    request->wanted = wanted;
    request->waiting_since_ms = monotonic_ms();
    timer_start(request->room_poll, ROOM_POLL_MS);
}

static bool body_take_room(struct http_request *request, int64_t size)
{
    struct claim *claim = &request->body_claim;
    bool has_room = size <= claim->bytes || claim_has_room(claim, size);

    if (has_room)
        claim_set(claim, size);
    claim->stalled_since_ms = has_room ? monotonic_ms() : 0;
    return has_room;
}

static void body_retry(evutil_socket_t fd, short what, void *arg)
{
    struct http_request *request = arg;
    struct error err;

    if (request->dropped || request->status)
        return;
    if (body_take_room(request, request->wanted)) {
        http_body_resume(request);
    } else if (request->handled || monotonic_ms() - request->waiting_since_ms < BODY_WAIT_MS) {
        timer_start(request->room_poll, ROOM_POLL_MS);
    } else {
        error_set(&err, ERR_LIMIT,
                  "the daemon already holds its limit of large request bodies and queued code (%s "
                  "for a tenant); send fewer at once, or upload data as files",
                  size_text(TENANT_STAGE_LIMIT).text);
        http_reply_error(request, &err);
    }
}

bool http_body_reserve(struct http_request *request, int64_t size)
{
    if (body_take_room(request, size))
        return true;
    wait_begin(request, size, body_retry);
    return false;
}

/* A large body takes all of its room at once, so that it never stops half way. */
bool room_for_body(struct http_request *request)
{
    int64_t size = request->body_length;

    if (size < 0)
        size = request->body_received > SMALL_CLAIM ? HTTP_LARGEST_BODY : request->body_received;
    return http_body_reserve(request, size);
}

static bool stream_take_room(struct http_request *request, int64_t size)
{
    if (size > request->reserved && !claim_has_room(&request->reply_claim, size))
        return false;
    request->reserved = size;
    request_count_reply(request, false);
    return true;
}

static void stream_retry(evutil_socket_t fd, short what, void *arg)
{
    struct http_request *request = arg;

    if (stream_take_room(request, request->wanted)) {
        http_on_abandoned(request, NULL, NULL);
        request->route->handle(request);
    } else {
        timer_start(request->room_poll, ROOM_POLL_MS);
    }
}

static void nothing_to_undo(void *arg)
{
}

bool http_stream_reserve(struct http_request *request, int64_t size)
{
    if (stream_take_room(request, size))
        return true;
    http_on_abandoned(request, nothing_to_undo, NULL);
    wait_begin(request, size, stream_retry);
    return false;
}
