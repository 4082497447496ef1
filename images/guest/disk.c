#include "images/guest/disk.h"

#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <time.h>

#include "common/wire/frame.h"
#include "images/guest/footprint.h"
#include "images/guest/processes.h"
#include "images/guest/terms.h"

enum {
    GLANCE_MS = 50,    /* at the disk's free space, which tells when to measure early */
    CHEAP_MS = 10,     /* of measuring */
    REST_PER_MS = 400, /* so that an idle sandbox spends next to no CPU on it */
    HURRIED_REST_PER_MS = 4,
    MOST_ENTRIES = 500000, /* bounds the time that measuring takes */
    RUNAWAY_ENTRIES = MOST_ENTRIES / 10,
    MOST_KILLS = 3,
    NO_CAP = -1,
};

/* While it is no further past than `leeway`, new work may write as it likes until it adds more. */
static const int64_t leeway = 256 * MIB;
/* Beyond that it may write only small files, as a shell must in order to delete any. */
static const int64_t small_file = MIB;
/* A write that is under way goes on whatever the cap. */
static const int64_t largest_write = 2 * GIB;

static struct {
    int64_t limit, floor; /* the limit is 0 for a workspace in memory */
    int64_t allowance;    /* added to the limit during a load */
    dev_t device;
    struct event *timer;

    struct footprint now;
    int64_t free_bytes, free_inodes; /* of the whole disk */
    int64_t measured_free_bytes, measured_free_inodes, measured_at_ms, measuring_ms;

    bool is_full;
    struct footprint when_filled; /* or at the last kill since */
    int64_t cap;                  /* on the size of a file that user code writes */
    int kills;
} disk = {.cap = NO_CAP};

static double mib(int64_t bytes)
{
    return (double)bytes / (double)MIB;
}

static bool is_too_intricate(void)
{
    return disk.now.is_partial || disk.now.entries > MOST_ENTRIES;
}

static int64_t own_room(void)
{
    return disk.limit + disk.allowance - disk.now.bytes;
}

static bool floor_is_nearer(void)
{
    return disk.free_bytes - disk.floor < own_room();
}

static int64_t room(void)
{
    return is_too_intricate() ? -leeway - 1 : MIN(own_room(), disk.free_bytes - disk.floor);
}

static void cap_apply(pid_t pid)
{
    struct rlimit size = {(rlim_t)(disk.cap == NO_CAP ? disk.limit : MIN(disk.cap, disk.limit)),
                          (rlim_t)disk.limit};

    prlimit(pid, RLIMIT_FSIZE, &size, NULL);
}

/* Twice over, since a process may fork before its turn comes. */
static void cap_set(int64_t cap)
{
    if (cap == NO_CAP && disk.cap == NO_CAP)
        return;
    disk.cap = cap;
    for (int round = 0; round < 2; round++) {
        struct pid_set processes = processes_list();
        for (size_t i = 0; i < processes.count; i++)
            cap_apply(processes.pids[i]);
        pid_set_clear(&processes);
    }
}

/* The cap stops neither writes through a mapping, nor new folders and empty files. */
static bool is_running_away(void)
{
    int64_t tolerated =
        disk.free_bytes < disk.floor / 2 ? leeway : leeway + MIN(disk.limit, largest_write);

    return disk.now.bytes - disk.when_filled.bytes > tolerated ||
           disk.now.entries - disk.when_filled.entries > RUNAWAY_ENTRIES;
}

static void runaways_kill(void)
{
    if (++disk.kills == MOST_KILLS)
        exit(WIRE_EXIT_DISK_FULL);
    processes_kill_strays(&(struct pid_set){0});
    disk.when_filled = disk.now;
}

static void limit_enforce(struct footprint before)
{
    bool has_grown = disk.now.bytes > before.bytes || disk.now.entries > before.entries;
    bool was_full = disk.is_full;

    disk.is_full = room() < 0;
    if (!disk.is_full) {
        disk.kills = 0;
        cap_set(NO_CAP);
        return;
    }
    if (!was_full)
        disk.when_filled = disk.now;
    if (has_grown)
        cap_set(0);
    else if (disk.cap == NO_CAP && room() < -leeway)
        cap_set(small_file);
    if (has_grown && is_running_away())
        runaways_kill();
}

/* Not the wall's time, which a busy host would stretch, and with it the rests. */
static int64_t cpu_ms(void)
{
    return clock() / (CLOCKS_PER_SEC / 1000);
}

static void measure(void)
{
    struct footprint before = disk.now;
    int64_t began_ms = cpu_ms();

    disk.now = footprint_measure();
    disk.measured_free_bytes = disk.free_bytes;
    disk.measured_free_inodes = disk.free_inodes;
    disk.measured_at_ms = monotonic_ms();
    disk.measuring_ms = cpu_ms() - began_ms + 1;
    limit_enforce(before);
}

/* The workspace has seldom grown by more than the whole disk has. */
static bool may_have_changed_much(void)
{
    int64_t bytes = disk.measured_free_bytes - disk.free_bytes;
    int64_t entries = disk.measured_free_inodes - disk.free_inodes;

    if (disk.is_full)
        return llabs(bytes) > (disk.cap ? small_file : leeway / 4) || entries > RUNAWAY_ENTRIES / 4;
    return bytes > own_room() || entries > MOST_ENTRIES - disk.now.entries || room() < 0;
}

static void glance(bool is_thorough)
{
    struct statvfs status;

    if (statvfs(WORKSPACE, &status) == 0) {
        disk.free_bytes = (int64_t)(status.f_bavail * status.f_frsize);
        disk.free_inodes = (int64_t)status.f_ffree;
    }
    int64_t rested_ms = monotonic_ms() - disk.measured_at_ms;
    bool is_urgent = may_have_changed_much();

    if ((is_thorough && (disk.is_full || is_urgent || disk.measuring_ms <= CHEAP_MS)) ||
        rested_ms >= disk.measuring_ms * (is_urgent ? HURRIED_REST_PER_MS : REST_PER_MS))
        measure();
}

static void timer_rang(evutil_socket_t fd, short what, void *arg)
{
    if (!lease_terms())
        return;
    glance(false);
    timer_start(disk.timer, GLANCE_MS);
}

static int64_t setting(const char *name)
{
    const char *text = getenv(name);

    return text ? strtoll(text, NULL, 10) : 0;
}

void disk_start(void)
{
    struct stat status;

    footprint_start();
    disk.limit = setting("PADDOCK_DISK_LIMIT");
    disk.floor = setting("PADDOCK_DISK_FLOOR");
    if (!disk.limit)
        return;
    if (stat(WORKSPACE, &status) == 0)
        disk.device = status.st_dev;
    signal(SIGXFSZ, SIG_IGN); /* for user code too, whose write then fails with EFBIG */
    disk.timer = evtimer_new(loop, timer_rang, NULL);
    glance(true);
}

bool disk_is_workspace(void)
{
    return disk.limit > 0;
}

bool disk_holds(int fd)
{
    struct stat status;

    return disk.limit && fstat(fd, &status) == 0 && status.st_dev == disk.device;
}

int64_t disk_used(void)
{
    return disk.now.bytes;
}

int64_t disk_room(bool is_thorough)
{
    glance(is_thorough);
    return room();
}

/* NULL if it is the workspace's own size that binds, which the daemon puts into words. */
static char *other_cause(void)
{
    if (is_too_intricate())
        return xasprintf("the workspace has more than %d files and folders, or folders %d deep; "
                         "delete some",
                         MOST_ENTRIES, DEEPEST_FOOTPRINT);
    if (floor_is_nearer())
        return xasprintf("the host's disk has %.0f MiB free, and %.0f MiB must stay free "
                         "(paddockd's --disk-floor); delete files, or have an operator make room",
                         mib(disk.free_bytes), mib(disk.floor));
    return NULL;
}

char *disk_refusal(const char *path, int64_t written)
{
    scoped_free char *cause = other_cause();

    if (cause)
        return xasprintf("%.400s does not fit: %s", path, cause);
    return xasprintf("%.400s does not fit: the workspace has %.1f MiB free of %.0f MiB; delete "
                     "files, or use a policy with a larger limits.workspace",
                     path, mib(MAX(room() + written, 0)), mib(disk.limit));
}

void disk_work_begins(void)
{
    if (!disk.limit)
        return;
    glance(disk.is_full);
    if (disk.is_full)
        cap_set(room() < -leeway ? small_file : NO_CAP);
    if (!evtimer_pending(disk.timer, NULL))
        timer_start(disk.timer, GLANCE_MS);
}

void disk_set_loading(bool is_loading)
{
    if (disk.allowance)
        measure(); /* so that what was loaded is not taken for growth */
    disk.allowance = disk.limit && is_loading ? 2 * leeway + MIN(disk.limit, largest_write) : 0;
}

void disk_limit_self(void)
{
    if (disk.limit)
        cap_apply(0);
}

static void text_extend(json_t *object, const char *key, const char *joint, const char *more)
{
    json_object_set_new(object, key,
                        json_sprintf("%s%s%s", json_get_text(object, key, ""), joint, more));
}

static void exception_explain(json_t *exception)
{
    scoped_free char *cause = other_cause();

    json_object_set_new(exception, "kind", json_string(cause ? "other" : "disk_full"));
    if (cause) {
        text_extend(exception, "value", ": ", cause);
        text_extend(exception, "traceback", "\nNothing more can be written: ", cause);
    }
}

void disk_explain(json_t *outcome, int64_t used_before)
{
    json_t *exception = json_object_get(outcome, "exception");

    if (!disk.limit)
        return;
    glance(true);
    bool has_overfilled = disk.is_full && disk.now.bytes > used_before;
    if (!json_get_flag(outcome, "kernel_lives")) {
        if (disk.kills && has_overfilled)
            json_object_set_new(outcome, "cause",
                                json_string("the workspace kept growing though it was full "
                                            "(limits.workspace), so delete some files"));
    } else if (json_is_object(exception)) {
        if (has_overfilled || strstr(json_get_text(exception, "value", ""), strerror(EFBIG)))
            exception_explain(exception);
    } else if (has_overfilled && equal(json_get_text(outcome, "status", ""), "ok")) {
        exception = json_pack("{s:s,s:o,s:s}", "name", "WorkspaceFull", "value",
                              json_sprintf("this cell left %.1f MiB of files", mib(disk.now.bytes)),
                              "traceback", "WorkspaceFull: the cell ran, but wrote too much");
        exception_explain(exception);
        json_object_update_new(outcome,
                               json_pack("{s:s,s:o}", "status", "error", "exception", exception));
    }
}
