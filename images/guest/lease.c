#include "images/guest/lease.h"

#include "images/guest/contexts.h"
#include "images/guest/language.h"
#include "images/guest/memory_guard.h"
#include "images/guest/ports.h"
#include "images/guest/requests.h"
#include "images/guest/terms.h"

enum {
    UNLEASED_IDLE_MS = 60000, /* the daemon checks a warm sandbox well within this */
    GRACE_MS = 3000,          /* lets the daemon end the session first, and say why */
};

static struct {
    int64_t expires_ms, idle_limit_ms; /* 0 means never */
    struct event *timer;
} lease;

static void deadlines_check(evutil_socket_t fd, short what, void *arg)
{
    int64_t left_ms = lease.expires_ms ? lease.expires_ms - monotonic_ms() : INT32_MAX;

    if (contexts_busy())
        channel_touch();
    if (lease.idle_limit_ms)
        left_ms = MIN(left_ms, lease.idle_limit_ms - channel_idle_ms());
    if (left_ms <= 0)
        exit(0); /* the kernel ends every other process, and the engine removes the container */
    timer_start(lease.timer, left_ms);
}

void lease_start(void)
{
    lease.idle_limit_ms = UNLEASED_IDLE_MS;
    lease.timer = evtimer_new(loop, deadlines_check, NULL);
    timer_start(lease.timer, UNLEASED_IDLE_MS);
}

void request_lease(struct stream *stream, json_t *request)
{
    int64_t idle_ms = json_get_integer(request, "idle_ms", 0);
    bool is_first = !lease_terms();

    lease_terms_update(request);
    ports_follow(json_object_get(lease_terms(), "ports"));
    if (is_first) {
        memory_guard_start();
        contexts_adopt_environment();
    }
    lease.expires_ms = monotonic_ms() + json_get_integer(request, "expires_in_ms", 0) + GRACE_MS;
    lease.idle_limit_ms = idle_ms ? idle_ms + GRACE_MS : 0;
    timer_start(lease.timer, 0);
    stream_reply(stream, NULL);
}

void request_status(struct stream *stream, json_t *request)
{
    if (!lease_terms())
        channel_touch(); /* the daemon still wants us warm */
    stream_reply(stream,
                 json_pack("{s:b,s:I,s:o,s:o}", "leased", lease_terms() != NULL, "idle_ms",
                           (json_int_t)(contexts_busy() ? 0 : channel_idle_ms()), "contexts",
                           contexts_describe(), "languages", languages_describe()));
}

void request_ping(struct stream *stream, json_t *request)
{
    stream_reply(stream, NULL);
}
