#include "manager/budget/budget.h"

enum { OVERDRAFT_FACTOR = 2 };

void claim_set(struct claim *claim, int64_t bytes)
{
    struct share *share = claim->share;
    bool was_large = claim->bytes > SMALL_CLAIM, is_large = bytes > SMALL_CLAIM;

    if (!share)
        return;
    share->held[claim->stage] += bytes - claim->bytes;
    share->budget->held[claim->stage] += bytes - claim->bytes;
    claim->bytes = bytes;
    if (is_large && !was_large)
        LIST_INSERT_HEAD(&share->large[claim->stage], claim, link);
    else if (was_large && !is_large)
        LIST_REMOVE(claim, link);
}

/* Of equals, only the oldest. */
static bool is_largest(const struct claim *claim)
{
    const struct claim *largest = NULL, *other;

    LIST_FOREACH(other, &claim->share->large[claim->stage], link) {
        if (!largest || other->bytes >= largest->bytes)
            largest = other;
    }
    return !largest || largest == claim;
}

static bool fits(const struct claim *claim, int factor)
{
    const struct share *share = claim->share;

    return (share->held[claim->stage] - claim->bytes < factor * TENANT_STAGE_LIMIT &&
            share->budget->held[claim->stage] - claim->bytes < factor * TOTAL_STAGE_LIMIT) ||
           is_largest(claim);
}

/* Only the same tenant's clients make way, and the one that has stalled longest first. */
static bool evict_one(const struct claim *needy)
{
    int64_t earliest_ms = monotonic_ms() - STALL_GRACE_MS;
    const struct claim *chosen = NULL, *other;

    LIST_FOREACH(other, &needy->share->large[needy->stage], link) {
        if (other != needy && other->stalled_since_ms && other->stalled_since_ms <= earliest_ms) {
            chosen = other;
            earliest_ms = other->stalled_since_ms;
        }
    }
    if (chosen)
        chosen->evict(chosen->arg);
    return chosen != NULL;
}

static bool room_make(const struct claim *claim, int64_t bytes, int factor)
{
    if (!claim->share || bytes <= SMALL_CLAIM)
        return true;
    while (!fits(claim, factor)) {
        if (!evict_one(claim))
            return false;
    }
    return true;
}

bool claim_has_room(const struct claim *claim, int64_t bytes)
{
    return room_make(claim, bytes, 1);
}

bool claim_is_overdrawn(const struct claim *claim, int64_t bytes)
{
    return !room_make(claim, bytes, OVERDRAFT_FACTOR);
}

bool claim_fits(const struct claim *claim, int64_t bytes, int parts)
{
    const struct share *share = claim->share;
    int64_t more = bytes - claim->bytes;

    return !share || (share->held[claim->stage] + more <= TENANT_STAGE_LIMIT / parts &&
                      share->budget->held[claim->stage] + more <= TOTAL_STAGE_LIMIT / parts);
}
