#include "images/guest/processes.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "common/wire/base.h"
#include "images/guest/pod.h"
#include "images/guest/small_file.h"

/* Both only guard against a /proc that changes under us. */
enum { MOST_STOP_ROUNDS = 64, DEEPEST_TREE = 4096 };

static struct pid_set sheltered;

void pid_set_add(struct pid_set *set, pid_t pid)
{
    set->pids = xrealloc(set->pids, (set->count + 1) * sizeof *set->pids);
    set->pids[set->count++] = pid;
}

static size_t pid_set_index(const struct pid_set *set, pid_t pid)
{
    size_t index = 0;

    while (index < set->count && set->pids[index] != pid)
        index++;
    return index;
}

bool pid_set_has(const struct pid_set *set, pid_t pid)
{
    return set && pid_set_index(set, pid) < set->count;
}

void pid_set_remove(struct pid_set *set, pid_t pid)
{
    size_t index = pid_set_index(set, pid);

    if (index < set->count)
        set->pids[index] = set->pids[--set->count];
}

void pid_set_clear(struct pid_set *set)
{
    free(set->pids);
    *set = (struct pid_set){0};
}

static void pid_set_add_listed(struct pid_set *set, DIR *folder)
{
    if (!folder)
        return;
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        long pid = strtol(entry->d_name, NULL, 10);
        if (pid > 1)
            pid_set_add(set, (pid_t)pid);
    }
}

/* /proc lists some fifty other names first, and then the processes from the guest on. */
static long first_process_position(DIR *proc)
{
    long position = 0;
    const struct dirent *entry = readdir(proc);

    for (; entry && strtol(entry->d_name, NULL, 10) <= 0; entry = readdir(proc))
        position = telldir(proc);
    seekdir(proc, position);
    entry = readdir(proc);
    return entry && equal(entry->d_name, "1") ? position : 0;
}

struct pid_set processes_list(void)
{
    static DIR *proc;
    static long start;
    struct pid_set all = {0};

    if (!proc) {
        proc = opendir("/proc");
        start = proc ? first_process_position(proc) : 0;
    }
    if (proc)
        seekdir(proc, start);
    pid_set_add_listed(&all, proc);
    return all;
}

struct pid_set threads_list(const struct pid_set *spared)
{
    struct pid_set processes = processes_list(), threads = {0};

    for (size_t i = 0; i < processes.count; i++) {
        if (pid_set_has(spared, processes.pids[i]))
            continue;
        scoped_free char *path = xasprintf("/proc/%d/task", processes.pids[i]);
        DIR *tasks = opendir(path);
        pid_set_add_listed(&threads, tasks);
        if (tasks)
            closedir(tasks);
    }
    pid_set_clear(&processes);
    return threads;
}

/* Its stat is "PID (NAME) STATE PARENT ...", where the name can hold anything. This gives the part
 * from the state on; or NULL. */
static const char *stat_read(pid_t pid, char *text, size_t size)
{
    char path[40];

    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    const char *name_end = small_file_read(path, text, size) ? strrchr(text, ')') : NULL;
    return name_end && strlen(name_end) > 4 ? name_end + 2 : NULL;
}

pid_t process_parent(pid_t pid)
{
    char text[256];
    const char *state = stat_read(pid, text, sizeof text);

    return state ? (pid_t)strtol(state + 2, NULL, 10) : -1;
}

bool process_is_runnable(pid_t pid)
{
    char text[256];
    const char *state = stat_read(pid, text, sizeof text);

    return state && *state == 'R';
}

struct selection {
    const struct pid_set *roots;
    bool below;                   /* choose what is below a root, or what is not */
    const struct pid_set *spared; /* never chosen */
    bool spares_sheltered;
};

static struct pid_set processes_select(const struct selection *selection)
{
    struct pid_set all = processes_list(), parents = {0}, chosen = {0};

    for (size_t i = 0; i < all.count; i++) {
        if (pid_set_has(selection->spared, all.pids[i]) ||
            (selection->spares_sheltered && pid_set_has(&sheltered, all.pids[i])))
            continue;
        while (parents.count < all.count) /* read only once there is a candidate */
            pid_set_add(&parents, process_parent(all.pids[parents.count]));

        bool below = false;
        size_t index = i;
        for (int depth = 0; !below && index < all.count && depth < DEEPEST_TREE; depth++) {
            below = pid_set_has(selection->roots, parents.pids[index]);
            index = pid_set_index(&all, parents.pids[index]);
        }
        if (below == selection->below)
            pid_set_add(&chosen, all.pids[i]);
    }
    pid_set_clear(&all);
    pid_set_clear(&parents);
    return chosen;
}

struct pid_set processes_list_visitors(void)
{
    struct pid_set all = processes_list(), roots = {0};

    for (size_t i = 0; i < all.count; i++) {
        if (process_parent(all.pids[i]) == 0) /* it lies outside our namespace */
            pid_set_add(&roots, all.pids[i]);
    }
    pid_set_clear(&all);
    if (roots.count == 0)
        return roots;
    struct pid_set visitors = processes_select(&(struct selection){.roots = &roots, .below = true});
    for (size_t i = 0; i < roots.count; i++)
        pid_set_add(&visitors, roots.pids[i]);
    pid_set_clear(&roots);
    return visitors;
}

int process_open_visitor(pid_t pid)
{
    char path[40];

    snprintf(path, sizeof path, "/proc/%d", pid);
    int folder = pid > 1 ? open(path, O_PATH | O_CLOEXEC) : -1;
    /* Any process shows a parent of 0 as it is reaped, so it must still be there afterwards. */
    if (folder >= 0 && (process_parent(pid) != 0 || faccessat(folder, "stat", F_OK, 0) != 0))
        fd_release(&folder);
    return folder;
}

/* Stops them all before killing any: each death would give a fork bomb a free pid. */
static void selection_kill(const struct selection *selection)
{
    struct pid_set stopped = {0};
    size_t before = SIZE_MAX;

    for (int round = 0; round < MOST_STOP_ROUNDS && before != stopped.count; round++) {
        struct pid_set chosen = processes_select(selection);
        before = stopped.count;
        for (size_t i = 0; i < chosen.count; i++) {
            if (!pid_set_has(&stopped, chosen.pids[i])) {
                kill(chosen.pids[i], SIGSTOP);
                pid_set_add(&stopped, chosen.pids[i]);
            }
        }
        pid_set_clear(&chosen);
    }
    for (size_t i = 0; i < stopped.count; i++)
        kill(stopped.pids[i], SIGKILL);
    pid_set_clear(&stopped);
}

void processes_kill(pid_t root, const struct pid_set *spared)
{
    struct pid_set roots = {.pids = &root, .count = 1};

    selection_kill(&(struct selection){
        .roots = &roots, .below = true, .spared = spared, .spares_sheltered = true});
}

void processes_kill_strays(const struct pid_set *keepers)
{
    struct pid_set roots = processes_list_visitors();

    for (size_t i = 0; i < keepers->count; i++)
        pid_set_add(&roots, keepers->pids[i]);
    selection_kill(&(struct selection){.roots = &roots, .below = false, .spared = &roots});
    pid_set_clear(&roots);
}

bool processes_sweep(void)
{
    siginfo_t unused;

    /* One that forks and exits without end could slip past any listing. But all that is not a
     * visitor lies below a child of ours, and no signal to every process can be outrun. */
    if (waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0 && errno == ECHILD)
        return true;
    struct pid_set visitors =
        pod_shields_visitors() ? (struct pid_set){0} : processes_list_visitors();

    kill(-1, visitors.count > 0 ? SIGSTOP : SIGKILL);
    if (visitors.count > 0) {
        processes_kill_strays(&(struct pid_set){0});
        kill(-1, SIGCONT);
    }
    pid_set_clear(&visitors);
    return false;
}

void process_shelter(pid_t pid)
{
    pid_set_add(&sheltered, pid);
}

void process_unshelter(pid_t pid)
{
    pid_set_remove(&sheltered, pid);
}

void process_set_kill_order(pid_t pid, enum kill_order order)
{
    char path[40], own[16];

    small_file_read("/proc/self/oom_score_adj", own, sizeof own);
    long lowest = MAX(strtol(own, NULL, 10), 0);
    scoped_free char *score = xasprintf("%ld", lowest + (KILL_FIRST - lowest) * order / KILL_FIRST);

    snprintf(path, sizeof path, "/proc/%d/oom_score_adj", pid);
    small_file_write(path, score);
}

/* Near 1000 the scores tell only KILL_FIRST from the rest, of which the sheltered come last. */
static enum kill_order process_kill_order(pid_t pid)
{
    char path[40], score[16];

    snprintf(path, sizeof path, "/proc/%d/oom_score_adj", pid);
    small_file_read(path, score, sizeof score);
    if (text_field(score, "") == KILL_FIRST)
        return KILL_FIRST;
    return pid_set_has(&sheltered, pid) ? KILL_LAST : KILL_LATER;
}

pid_t processes_choose_for_memory(void)
{
    const int64_t order_weight = INT64_C(1) << 40; /* so vast that size only breaks ties */
    struct pid_set all = processes_list();
    int64_t highest = 0;
    pid_t chosen = 0;

    for (size_t i = 0; i < all.count; i++) {
        char path[40], text[4096];

        snprintf(path, sizeof path, "/proc/%d/status", all.pids[i]);
        small_file_read(path, text, sizeof text);
        int64_t size_kb = text_field(text, "VmRSS:"); /* none once it is dying */
        if (size_kb == 0 || text_field(text, "PPid:") <= 1)
            continue;
        enum kill_order order = process_kill_order(all.pids[i]);
        int64_t score = size_kb + order * order_weight;
        if (order != KILL_LAST && score > highest) {
            highest = score;
            chosen = all.pids[i];
        }
    }
    pid_set_clear(&all);
    return chosen;
}

void process_reset_peak(pid_t pid)
{
    char path[40];

    snprintf(path, sizeof path, "/proc/%d/clear_refs", pid);
    small_file_write(path, "5");
}

int64_t process_peak_kb(pid_t pid)
{
    char path[40], text[4096];

    snprintf(path, sizeof path, "/proc/%d/status", pid);
    if (!small_file_read(path, text, sizeof text))
        return 0;
    return MAX(text_field(text, "VmHWM:"), text_field(text, "VmRSS:")); /* gVisor has no peak */
}

int64_t processes_peak_kb(pid_t root, const struct pid_set *known)
{
    struct pid_set roots = {.pids = &root, .count = 1};
    struct pid_set chosen = processes_select(&(struct selection){
        .roots = &roots, .below = true, .spared = known, .spares_sheltered = true});
    int64_t total = 0;

    for (size_t i = 0; i < chosen.count; i++)
        total += process_peak_kb(chosen.pids[i]);
    pid_set_clear(&chosen);
    return total;
}
