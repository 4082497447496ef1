#include "images/guest/freezer.h"

#include <signal.h>
#include <sys/ptrace.h>

#include "images/guest/guest.h"
#include "images/guest/processes.h"

/* A fork or an exec that was under way shows up late, so we look again, less and less often. */
enum { FIRST_LOOK_MS = 4, LAST_LOOK_MS = 4096 };

static struct {
    bool frozen;
    struct event *next_look;
    int64_t interval_ms;
} freezer;

static void threads_hold(evutil_socket_t fd, short what, void *arg)
{
    kill(-1, SIGSTOP); /* unlike a walk of /proc, this cannot be outrun by forking */
    struct pid_set visitors = processes_list_visitors(), threads = threads_list(&visitors);

    for (size_t i = 0; i < threads.count; i++) {
        if (ptrace(PTRACE_SEIZE, threads.pids[i], NULL, NULL) != 0)
            continue; /* it is held already, or gone, or cannot be traced */
        ptrace(PTRACE_INTERRUPT, threads.pids[i], NULL, NULL);
        freezer.interval_ms = FIRST_LOOK_MS;
    }
    for (size_t i = 0; i < visitors.count; i++)
        kill(visitors.pids[i], SIGCONT);
    pid_set_clear(&visitors);
    pid_set_clear(&threads);
    if (freezer.interval_ms <= LAST_LOOK_MS)
        timer_start(freezer.next_look, freezer.interval_ms);
    freezer.interval_ms *= 2;
}

/* A thread that was caught taking a signal gets it back. */
static void thread_release(pid_t thread)
{
    siginfo_t cause;

    if (ptrace(PTRACE_GETSIGINFO, thread, NULL, &cause) != 0)
        return; /* it is not ours, or has yet to stop */
    long number = cause.si_code >> 8 == PTRACE_EVENT_STOP ? 0 : cause.si_signo;
    ptrace(PTRACE_DETACH, thread, NULL, number);
}

void freezer_freeze(void)
{
    if (!freezer.next_look)
        freezer.next_look = evtimer_new(loop, threads_hold, NULL);
    freezer.frozen = true;
    freezer.interval_ms = FIRST_LOOK_MS;
    threads_hold(-1, 0, NULL);
}

void freezer_thaw(void)
{
    struct pid_set threads = threads_list(NULL);

    freezer.frozen = false;
    evtimer_del(freezer.next_look);
    for (size_t i = 0; i < threads.count; i++)
        thread_release(threads.pids[i]);
    pid_set_clear(&threads);
    kill(-1, SIGCONT);
}

void freezer_note_stop(pid_t thread)
{
    if (!freezer.frozen)
        thread_release(thread);
}
