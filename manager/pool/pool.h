/* Every sandbox of the daemon: warm ones per policy, admission, and the fair queue.
 *
 * A request first waits for a place: its policy must be below `max`, and the host must have the
 * memory. It then takes the next warm sandbox. At both steps, queue keys take turns, and
 * admission.c says who may pass whom. In a cluster, shortage.c takes the scheduler's word for
 * whether there is room. A sandbox is leased once, and removed when it is released. */
#pragma once

#include "manager/policy/config.h"
#include "manager/pool/report.h"
#include "manager/sandbox/sandbox.h"

struct pool;
struct pool_wait;  /* a request, until it has a lease or a refusal */
struct pool_lease; /* the grant of one sandbox to one session */

struct pool_options {
    const char *instance;
    int64_t host_memory;  /* 0 asks the engine */
    double overcommit;    /* leased limits may total this many times the host's memory */
    int64_t memory_floor; /* nothing is admitted while the host has less available */
    int64_t disk_floor;   /* workspaces on a disk leave this much of it free */
    bool no_snapshots;    /* whatever the policies say */
    bool has_run_before;  /* so it need not prove that it can start a sandbox to count as ready */
};

/* The pool takes `engine`, whose `probe` has succeeded. It makes no container until
 * pool_configure(), so adopt every earlier lease first: that call also sweeps away the rest. */
struct pool *pool_new(struct event_base *base, struct engine *engine,
                      const struct pool_options *options);

/* Keeps its own references. Warm sandboxes of a changed policy are replaced; leases go on. */
void pool_configure(struct pool *pool, const struct config *config);

/* Fails the waiters, and removes every sandbox that is not leased. `stopped` runs from the loop
 * when they are gone, or when the engine has had long enough. */
void pool_stop(struct pool *pool, void (*stopped)(void *arg), void *arg);

/* Frees the engine too, and leaves leased containers running. Their sandboxes must be closed. */
void pool_free(struct pool *pool);

/* Runs once, from the loop, never from inside pool_acquire(). The wait is already gone. On success
 * the callee owns `lease`, and sets its sandbox's handler at once. */
typedef void pool_ready_fn(struct pool_lease *lease, const struct error *err, void *arg);

/* `memory` is at most the policy's. NULL, with `err` set, if waiting could not help. */
struct pool_wait *pool_acquire(struct pool *pool, const char *queue_key, const char *policy,
                               int64_t memory, pool_ready_fn *ready, void *arg, struct error *err);

/* Whether pool_acquire() would find room in that queue. */
bool pool_queue_has_room(const struct pool *pool, const char *queue_key);

/* Just after pool_acquire(): it waits for a place until this monotonic time, and not for as long as
 * its policy says. */
void pool_wait_until(struct pool_wait *wait, int64_t until_ms);

/* After pool_configure(), for each waiter: what it needs now. It keeps its place in the queue. */
bool pool_wait_revise(struct pool_wait *wait, int64_t memory, struct error *err);

/* Its callback will get `err`, from the loop. */
void pool_wait_refuse(struct pool_wait *wait, const struct error *err);

/* The callback will not run. */
void pool_wait_cancel(struct pool_wait *wait);

/* A lease that an earlier daemon granted. Its policy may be gone. */
struct pool_lease *pool_adopt(struct pool *pool, const char *policy, const char *container,
                              int64_t memory, const struct sandbox_handler *handler, void *arg);

struct sandbox *pool_lease_sandbox(const struct pool_lease *lease);

/* Of a lease that was just granted: its container's limits, and whether it was warm already. */
const struct policy *pool_lease_policy(const struct pool_lease *lease);
bool pool_lease_was_warm(const struct pool_lease *lease);

/* Its place and memory are free at once, but its container may have to wait its turn to go. */
void pool_release(struct pool_lease *lease);
bool pool_removal_would_wait(const struct pool *pool);

/* Replaces a policy's warm sandboxes. Returns how many, or -1 if there is no such policy. */
int pool_drain(struct pool *pool, const char *policy);

/* How often sandbox_measure() is worth its cost, with no quota to keep. */
int64_t pool_usage_gap_ms(const struct pool *pool);

/* Whether the engine answers and some policy can give a sandbox. */
bool pool_is_ready(struct pool *pool, struct error *err);
