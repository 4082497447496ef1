#include "images/guest/standby.h"

#include <signal.h>
#include <stdio.h>

#include "images/guest/pause.h"
#include "images/guest/small_file.h"
#include "images/guest/terms.h"
#include "images/guest/usage.h"

enum { SAVE_SIGNAL = SIGUSR2, RENEWAL_DELAY_MS = 2, SHORTEST_LOOK_MS = 4, LONGEST_LOOK_MS = 250 };

static const int64_t room_to_fork = 16 * MIB, fastest_growth_per_ms = 4 * MIB;

struct standby {
    struct kernel *kernel;
    const struct language *language;
    pid_t stale; /* to be killed once the reply has gone; or 0 */
    bool has_cell;
    int64_t unfilled; /* the kernel's, as it forked */
    struct alarm *alarm;
};

bool standby_is_wanted(const struct language *language)
{
    return language->is_carried && json_get_flag(lease_terms(), "standby");
}

static int64_t memory_room(void)
{
    return usage_memory_limit() - usage_memory_bytes();
}

static void process_file_read(pid_t pid, const char *name, char *text, size_t size)
{
    char path[48];

    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    small_file_read(path, text, size);
}

/* What a process has allocated, and not yet written to. */
static int64_t unfilled_bytes(pid_t pid)
{
    char text[4096];

    process_file_read(pid, "status", text, sizeof text);
    return (text_field(text, "VmData:") - text_field(text, "RssAnon:")) * KIB;
}

/* What the end of a process would free. */
static int64_t private_bytes(pid_t pid)
{
    char text[4096];

    process_file_read(pid, "smaps_rollup", text, sizeof text);
    return text_field(text, "Private_Dirty:") * KIB;
}

/* The standby alone holds whatever the cell has changed or freed. Near the limit it gives way,
 * unless that is too little to matter, or less than the cell is seen to need. Once the kernel is
 * dying, and so shows no size, the standby alone holds everything, and is about to be needed. */
static bool is_in_the_way(const struct standby *standby, int64_t room)
{
    const struct child *child = standby->kernel->child;
    int64_t held = private_bytes(child->heir);

    return held > usage_memory_limit() / 32 + 8 * MIB &&
           unfilled_bytes(child->pid) - standby->unfilled < room + held &&
           process_peak_kb(child->pid) > 0;
}

static void memory_watch(struct standby *standby)
{
    int64_t room = memory_room(), spare = room - usage_memory_limit() / 32 - 32 * MIB;
    int64_t began_ms = monotonic_ms();

    if (spare < 0 && is_in_the_way(standby, room)) {
        child_kill_heir(standby->kernel->child);
        return;
    }
    /* Measuring a large process is slow, and is paid for from the cell's share of the CPU. */
    int64_t rest_ms = MAX(4 * (monotonic_ms() - began_ms), SHORTEST_LOOK_MS);
    alarm_start(standby->alarm, MAX(MIN(spare / fastest_growth_per_ms, LONGEST_LOOK_MS), rest_ms));
}

static void stale_kill(struct standby *standby)
{
    if (standby->stale)
        kill(standby->stale, SIGKILL);
    standby->stale = 0;
}

static bool may_be_made(const struct standby *standby)
{
    return standby_is_wanted(standby->language) && memory_room() > room_to_fork;
}

static void alarm_rang(void *arg)
{
    struct standby *standby = arg;
    struct kernel *kernel = standby->kernel;

    stale_kill(standby);
    if (kernel->is_taking_over)
        return;
    if (standby->has_cell && kernel->child->heir)
        memory_watch(standby);
    else if (!standby->has_cell && may_be_made(standby))
        kernel_send(kernel, KERNEL_KEEP_STANDBY, NULL);
}

struct standby *standby_new(struct kernel *kernel, const struct language *language)
{
    struct standby *standby = xcalloc(1, sizeof *standby);

    *standby = (struct standby){.kernel = kernel, .language = language};
    standby->alarm = alarm_new(alarm_rang, standby);
    return standby;
}

void standby_free(struct standby *standby)
{
    if (standby)
        alarm_free(standby->alarm);
    free(standby);
}

void standby_renew(struct standby *standby)
{
    stale_kill(standby);
    standby->stale = child_disown_heir(standby->kernel->child);
    standby->has_cell = false;
    if (standby->stale || standby_is_wanted(standby->language))
        alarm_start(standby->alarm, RENEWAL_DELAY_MS);
}

bool standby_begin_cell(struct standby *standby)
{
    stale_kill(standby);
    standby->has_cell = true;
    if (!standby->kernel->child->heir)
        return may_be_made(standby);
    alarm_start(standby->alarm, SHORTEST_LOOK_MS);
    return true;
}

void standby_named(struct standby *standby, const char *body, size_t size)
{
    scoped_json *message = json_loadb(body, size, 0, NULL);
    struct child *child = standby->kernel->child;

    if (!child_name_heir(child, (pid_t)json_get_integer(message, "pid", 0)))
        return;
    process_set_kill_order(child->heir, KILL_LAST);
    standby->unfilled = unfilled_bytes(child->heir);
    if (standby->has_cell)
        alarm_start(standby->alarm, SHORTEST_LOOK_MS);
}

bool standby_save(struct standby *standby)
{
    pid_t heir = standby->kernel->child->heir;

    return heir && kill(heir, SAVE_SIGNAL) == 0;
}
