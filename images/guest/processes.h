/* The container's processes, as /proc shows them. Nothing here forks, so it works at the pid
 * limit. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct pid_set {
    pid_t *pids;
    size_t count;
};

void pid_set_add(struct pid_set *set, pid_t pid);
bool pid_set_has(const struct pid_set *set, pid_t pid);
void pid_set_remove(struct pid_set *set, pid_t pid);
void pid_set_clear(struct pid_set *set);

/* Every process but the guest. The caller clears the set. */
struct pid_set processes_list(void);

/* Every thread of those, except of the processes in `spared`, which may be NULL. */
struct pid_set threads_list(const struct pid_set *spared);

/* Those that came from outside, as an operator's `docker exec` does, and all below them. */
struct pid_set processes_list_visitors(void);

/* If the process itself came from outside, a descriptor of its folder in /proc; otherwise -1. The
 * folder is empty once that process has gone, whoever has its pid by then. */
int process_open_visitor(pid_t pid);

/* -1 if the process has gone. */
pid_t process_parent(pid_t pid);

/* Whether it, or the thread of that id, runs or waits for a processor. */
bool process_is_runnable(pid_t pid);

/* processes_kill() and processes_peak_kb() pass over a sheltered process. */
void process_shelter(pid_t pid);
void process_unshelter(pid_t pid);

/* At the memory limit, Linux kills the process that has the most memory, after adding so many
 * thousandths of the limit. It allows none below the guest's own. */
enum kill_order { KILL_LAST = 1, KILL_LATER = 500, KILL_FIRST = 1000 };

void process_set_kill_order(pid_t pid, enum kill_order order);

/* The process that Linux would kill if those orders held: the largest of the earliest order, and
 * never a keeper, a visitor or a standby. 0 if there is none. */
pid_t processes_choose_for_memory(void);

/* Kills the descendants of `root`, except those in `spared`, which may be NULL. */
void processes_kill(pid_t root, const struct pid_set *spared);

/* Kills whatever is not a visitor, one of `keepers` or below one. */
void processes_kill_strays(const struct pid_set *keepers);

/* True if only visitors are left. Otherwise it kills the rest, which take a moment to go. */
bool processes_sweep(void);

/* The peak resident memory of one process since the last reset, and the sum of it over the
 * descendants of `root` that are not in `known`. */
void process_reset_peak(pid_t pid);
int64_t process_peak_kb(pid_t pid);
int64_t processes_peak_kb(pid_t root, const struct pid_set *known);
