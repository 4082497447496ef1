#include "images/guest/pause.h"

#include "images/guest/freezer.h"
#include "images/guest/requests.h"

struct alarm {
    struct event *timer;
    bool is_set;
    int64_t due_ms;
    void (*ring)(void *arg);
    void *arg;
    LIST_ENTRY(alarm) link;
};

static LIST_HEAD(, alarm) alarms;
static bool paused;
static int64_t paused_at_ms, earlier_pauses_ms;

bool is_paused(void)
{
    return paused;
}

int64_t unpaused_ms(void)
{
    return (paused ? paused_at_ms : monotonic_ms()) - earlier_pauses_ms;
}

static void alarm_follow_clock(struct alarm *alarm)
{
    if (alarm->is_set && !paused)
        timer_start(alarm->timer, alarm->due_ms - unpaused_ms());
    else
        evtimer_del(alarm->timer);
}

static void timer_fired(evutil_socket_t fd, short what, void *arg)
{
    struct alarm *alarm = arg;

    alarm->is_set = false;
    alarm->ring(alarm->arg);
}

struct alarm *alarm_new(void (*ring)(void *arg), void *arg)
{
    struct alarm *alarm = xcalloc(1, sizeof *alarm);

    *alarm = (struct alarm){.ring = ring, .arg = arg};
    alarm->timer = evtimer_new(loop, timer_fired, alarm);
    LIST_INSERT_HEAD(&alarms, alarm, link);
    return alarm;
}

void alarm_start(struct alarm *alarm, int64_t delay_ms)
{
    alarm->is_set = true;
    alarm->due_ms = unpaused_ms() + delay_ms;
    alarm_follow_clock(alarm);
}

void alarm_free(struct alarm *alarm)
{
    LIST_REMOVE(alarm, link);
    event_free(alarm->timer);
    free(alarm);
}

static void alarms_follow_clock(void)
{
    struct alarm *alarm;

    LIST_FOREACH(alarm, &alarms, link)
        alarm_follow_clock(alarm);
}

void request_pause(struct stream *stream, json_t *request)
{
    if (!paused) {
        paused = true;
        paused_at_ms = monotonic_ms();
        freezer_freeze();
        alarms_follow_clock();
    }
    stream_reply(stream, NULL);
}

void request_resume(struct stream *stream, json_t *request)
{
    if (paused) {
        paused = false;
        earlier_pauses_ms += monotonic_ms() - paused_at_ms;
        freezer_thaw();
        alarms_follow_clock();
    }
    stream_reply(stream, NULL);
}
