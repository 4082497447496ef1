/* One request to a guest, with a stream of its own and credit in both directions.
 *
 * Callbacks run from the loop, never from inside one of these functions. Any of them may cancel
 * the call or close the sandbox. */
#pragma once

#include "common/error.h"
#include "common/json.h"
#include "manager/budget/budget.h"

struct call;

/* Whatever a guest sends is untrusted. Something that has no callback here is a violation, which
 * ends the sandbox. */
struct call_handler {
    void (*output)(bool is_stderr, const char *bytes, size_t size, void *arg);
    /* `event` is a borrowed object, or NULL for one that could not be parsed within bounds. */
    void (*event)(json_t *event, void *arg);
    /* Everything written so far has been sent. Optional. */
    void (*drained)(void *arg);
    /* Runs once, unless the call is cancelled; the call is already gone. `reply` is a borrowed
     * object, or NULL when `err` is set. Optional. */
    void (*done)(json_t *reply, const struct error *err, void *arg);
    /* Output earns new credit only through call_grant(), so a slow reader slows the guest. */
    bool grants_credit;
    /* It starts with WIRE_TUNNEL_WINDOW, and takes none of the places for a session's requests. */
    bool is_tunnel;
};

/* Queues the bytes. False means that some now wait for credit: write no more until `drained`. */
bool call_write(struct call *call, const void *bytes, size_t size);

/* Ends the input, after all that is queued. */
void call_end(struct call *call);

void call_grant(struct call *call, size_t size);

/* Raises the credit of both ends to WIRE_WINDOW. */
void call_widen(struct call *call);

/* The most that the call's events may total. The default is 8 MiB; 0 sets no total, and limits
 * each event to one frame. */
void call_limit_events(struct call *call, int64_t total_size);

/* For a handler that keeps what it gets: all of that is added to `claim`, which outlives the call,
 * and the guest gets no more credit while the claim has no room. */
void call_meter(struct call *call, struct claim *claim);

/* Whether the guest has had to wait for room in the last `ms`, so that its silence is our doing. */
bool call_was_held_back(const struct call *call, int64_t ms);

/* Fails the call with ERR_UNAVAILABLE if it is not done by then. 0 takes the deadline away. */
void call_set_timeout(struct call *call, int64_t ms);

/* No callback will run. */
void call_cancel(struct call *call);
