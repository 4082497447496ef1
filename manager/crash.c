#include "manager/crash.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>

#include "common/units.h"
#include "common/wire/base.h"

enum { MOST_FRAMES = 24, HANDLER_FRAMES = 2, STUCK_REPORT_S = 3 };

static const int fatal_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

/* As "function+0x1c" if the function is exported, and else as "file+0x4f20", for addr2line. */
static int frame_describe(char *text, size_t size, const char *address)
{
    Dl_info place;

    if (!dladdr(address, &place))
        return snprintf(text, size, "%p ", (const void *)address);
    if (place.dli_sname)
        return snprintf(text, size, "%.60s+%#tx ", place.dli_sname,
                        address - (const char *)place.dli_saddr);
    return snprintf(text, size, "%.60s+%#tx ", basename(place.dli_fname),
                    address - (const char *)place.dli_fbase);
}

/* The heap may be what broke, so this allocates nothing. It could still wait for a lock that the
 * broken code holds, which the alarm ends. */
static void crash_report(int number)
{
    static char line[256 + MOST_FRAMES * 96];
    void *frames[MOST_FRAMES];

    alarm(STUCK_REPORT_S);
    int count = backtrace(frames, MOST_FRAMES);
    int length =
        snprintf(line, sizeof line,
                 "time=%s level=error event=daemon.crashed signal=SIG%s version=%s where=\"",
                 time_text(wall_ms()).text, sigabbrev_np(number), PADDOCK_VERSION);
    for (int i = HANDLER_FRAMES; i < count; i++)
        length += frame_describe(line + length, sizeof line - (size_t)length, frames[i]);
    length -= line[length - 1] == ' ';
    line[length++] = '"';
    line[length++] = '\n';
    (void)!write(STDERR_FILENO, line, (size_t)length);
    raise(number);
}

void crash_report_install(void)
{
    static char spare_stack[64 * 1024]; /* for when the real one has overflowed */
    struct sigaction action = {.sa_handler = crash_report, .sa_flags = SA_ONSTACK | SA_RESETHAND};
    void *frame;

    backtrace(&frame, 1); /* its first call loads a library */
    sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        sigaction(fatal_signals[i], &action, NULL);
}
