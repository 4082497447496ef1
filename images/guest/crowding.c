#include "images/guest/crowding.h"

#include <stdio.h>

#include "images/guest/processes.h"
#include "images/guest/small_file.h"

/* The second number in schedstat is the time on a run queue, in nanoseconds. */
static int64_t thread_delay_us(pid_t thread)
{
    char path[40], text[80];

    snprintf(path, sizeof path, "/proc/%d/schedstat", thread);
    const char *second = small_file_read(path, text, sizeof text) ? strchr(text, ' ') : NULL;
    return second ? strtoll(second, NULL, 10) / 1000 : 0;
}

static int64_t new_delays_us(struct crowding *crowding, const struct pid_set *threads)
{
    json_t *delays = json_object();
    int64_t sum_us = 0;

    for (size_t i = 0; i < threads->count; i++) {
        char id[16];
        int64_t delay_us = thread_delay_us(threads->pids[i]);

        snprintf(id, sizeof id, "%d", threads->pids[i]);
        sum_us += MAX(delay_us - json_get_integer(crowding->delays, id, 0), 0);
        json_object_set_new(delays, id, json_integer(delay_us));
    }
    json_decref(crowding->delays);
    crowding->delays = delays;
    return sum_us;
}

static bool is_any_runnable(const struct pid_set *threads)
{
    for (size_t i = 0; i < threads->count; i++) {
        if (process_is_runnable(threads->pids[i]))
            return true;
    }
    return false;
}

struct crowding crowding_start(void)
{
    return (struct crowding){.own_delay_us = thread_delay_us(getpid())};
}

/* Linux reports a delay only once it is over, and not after the thread has gone. For those, the
 * guest's own delay stands in, since the sandbox gets its turns as a whole. */
static int64_t period_delay_us(struct crowding *crowding, bool has_ended)
{
    struct pid_set threads = threads_list(NULL);
    int64_t own_delay_us = thread_delay_us(getpid());
    int64_t reported_us = new_delays_us(crowding, &threads);
    int64_t delay_us = MAX(reported_us - crowding->advanced_us, 0);

    crowding->advanced_us = 0;
    if (has_ended || is_any_runnable(&threads))
        crowding->advanced_us = own_delay_us - crowding->own_delay_us;
    crowding->own_delay_us = own_delay_us;
    pid_set_clear(&threads);
    return delay_us + crowding->advanced_us;
}

/* Threads wait for each other too, so only time in which none of them ran can have been lost: in
 * this period, or for a delay that is reported late, in the one before. */
void crowding_read(struct crowding *crowding, int64_t elapsed_us, int64_t cpu_us, bool has_ended)
{
    int64_t period_us = elapsed_us - crowding->elapsed_us;
    int64_t room_us = period_us - (cpu_us - crowding->cpu_us) + crowding->unexplained_us;
    int64_t delay_us = period_delay_us(crowding, has_ended);
    int64_t lost_us = MAX(MIN(delay_us, room_us), 0);

    crowding->lost_us += lost_us;
    crowding->unexplained_us = MAX(MIN(room_us - lost_us, period_us), -period_us);
    crowding->elapsed_us = elapsed_us;
    crowding->cpu_us = cpu_us;
}

void crowding_clear(struct crowding *crowding)
{
    json_decref(crowding->delays);
    *crowding = (struct crowding){0};
}
