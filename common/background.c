#include "common/background.h"

#include <signal.h>
#include <stdlib.h>

pthread_t background_start(void *(*run)(void *arg), void *arg)
{
    sigset_t blocked, before;
    pthread_t thread;

    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    if (pthread_create(&thread, NULL, run, arg) != 0)
        abort();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return thread;
}
