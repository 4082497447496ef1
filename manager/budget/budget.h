/* The bytes that the daemon holds for its clients, counted for each tenant and in all.
 *
 *   client ─→ request ─→ sandbox ─→ result ─→ reply ─→ client
 *
 * Whoever holds such bytes keeps a claim up to date, and asks for room before it takes more. If
 * there is none, it asks again after ROOM_POLL_MS. Each stage has its own part of the budget, so
 * none waits for an earlier one, and within a part a tenant's largest claim always has room, so
 * claims that are each half done cannot wait for one another. Tunnels have a part too. */
#pragma once

#include <sys/queue.h>

#include "common/wire/base.h"

#define SMALL_CLAIM (128 * KIB) /* up to this never waits, so ordinary cells are always served */
#define TENANT_STAGE_LIMIT (48 * MIB)
#define TOTAL_STAGE_LIMIT (4 * TENANT_STAGE_LIMIT)

enum { ROOM_POLL_MS = 10, STALL_GRACE_MS = 5000 };

enum stage { STAGE_REQUEST, STAGE_RESULT, STAGE_REPLY, STAGE_TUNNEL, STAGE_COUNT };

/* All zero is an empty one. */
struct budget {
    int64_t held[STAGE_COUNT];
};

/* A tenant's part. It outlives its claims, and does not move. */
struct share {
    struct budget *budget;
    int64_t held[STAGE_COUNT];
    LIST_HEAD(, claim) large[STAGE_COUNT];
};

/* Set the first group of fields, and give it up with claim_set(claim, 0). With no share, it counts
 * nothing and always has room. */
struct claim {
    struct share *share;
    enum stage stage;
    /* Only for bytes that wait for a client. When it has stalled for STALL_GRACE_MS and another
     * claim needs the room, `evict` runs, inside that other's call. It must only free and give up,
     * or else find that the stall began within that time after all. */
    int64_t stalled_since_ms; /* or 0 */
    void (*evict)(void *arg);
    void *arg;

    int64_t bytes;
    LIST_ENTRY(claim) link;
};

void claim_set(struct claim *claim, int64_t bytes);

/* Whether it may grow to `bytes`. The claim that passes a limit is let through, and the next waits.
 */
bool claim_has_room(const struct claim *claim, int64_t bytes);

/* For a holder that cannot wait: true at twice the limits, where it must give up instead. */
bool claim_is_overdrawn(const struct claim *claim, int64_t bytes);

/* For a holder that takes its room beforehand, and is refused if there is none: whether at `bytes`
 * it would leave the tenant and the daemon within 1/`parts` of their limits. */
bool claim_fits(const struct claim *claim, int64_t bytes, int parts);
