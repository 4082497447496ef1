#include "clients/c/interrupt.h"

#include <poll.h>
#include <signal.h>

#include "common/wire/base.h"

static volatile sig_atomic_t pending, final;

static void interrupt_on_signal(int number)
{
    pending = 1;
    if (number != SIGINT)
        final = 1;
}

void interrupt_catch(void)
{
    /* Without SA_RESTART, so that a read from the terminal returns too. */
    struct sigaction action = {.sa_handler = interrupt_on_signal};

    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) /* respect nohup */
        sigaction(SIGHUP, &action, NULL);
    signal(SIGPIPE, SIG_IGN);
}

void interrupt_raise(void)
{
    pending = 1;
}

bool interrupt_pending(void)
{
    return pending;
}

bool interrupt_take(void)
{
    bool was_pending = pending;

    pending = 0;
    return was_pending;
}

bool interrupt_is_final(void)
{
    return final;
}

bool interrupt_sleep(int64_t ms)
{
    int64_t end = monotonic_ms() + ms;

    for (int64_t left = ms; left > 0 && !pending; left = end - monotonic_ms())
        poll(NULL, 0, (int)MIN(left, 100));
    return !pending;
}
