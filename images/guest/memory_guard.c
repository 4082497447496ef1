#include "images/guest/memory_guard.h"

#include <signal.h>
#include <sys/timerfd.h>

#include "images/guest/pause.h"
#include "images/guest/pod.h"
#include "images/guest/processes.h"
#include "images/guest/small_file.h"
#include "images/guest/usage.h"

enum { SHORTEST_REST_US = 500, LONGEST_REST_US = 250000 };

/* The next look comes before this pace could reach the limit. */
static const int64_t fastest_growth_per_us = 8 * KIB;

static struct {
    int timer;             /* the loop's own timers are only as fine as the kernel's tick */
    struct alarm *resumed; /* a paused sandbox is not watched */
    int64_t lowest;        /* the least that was in use since the last kill */
} guard;

static int64_t setting(const char *path)
{
    char text[16];

    small_file_read(path, text, sizeof text);
    return text_field(text, "");
}

static void rest(int64_t rest_us)
{
    timerfd_settime(guard.timer, 0, &(struct itimerspec){.it_value.tv_nsec = rest_us * 1000}, NULL);
}

static void look(void *arg)
{
    if (is_paused()) {
        rest(0);
        alarm_start(guard.resumed, 0);
        return;
    }
    int64_t limit = usage_hard_memory_limit(), used = usage_unreclaimable_bytes();

    /* A kill takes a moment to free memory, and frees no files. So the next one waits until half of
     * what is left has gone too, which also leaves room for code that deletes them. */
    guard.lowest = MIN(guard.lowest, used);
    if (used > limit - usage_memory_reserve(limit) && used - guard.lowest > limit - used) {
        pid_t victim = processes_choose_for_memory();
        if (victim && kill(victim, SIGKILL) == 0)
            usage_count_oom_kill();
        guard.lowest = used;
    }
    rest(MAX(MIN((limit - used) / fastest_growth_per_us, LONGEST_REST_US), SHORTEST_REST_US));
}

static void timer_rang(evutil_socket_t fd, short what, void *arg)
{
    look(NULL); /* setting the timer clears it */
}

void memory_guard_start(void)
{
    bool is_needed = setting(CGROUP "memory.oom.group") == 1 ||
                     (is_in_pod() && setting("/proc/self/oom_score_adj") > KILL_LATER);

    guard.timer = is_needed ? timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC) : -1;
    if (guard.timer < 0)
        return;
    usage_keep_reserve();
    guard.resumed = alarm_new(look, NULL);
    watch_open(guard.timer, timer_rang, NULL);
    look(NULL);
}
