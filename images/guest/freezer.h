/* Keeps all user code off the CPU.
 *
 * SIGSTOP alone would not: code can have the kernel send it SIGCONT, from a timer, a descriptor or
 * a parent's death. So each thread is also held in a ptrace stop, which only its tracer can end. A
 * thread that cannot be traced has only the SIGSTOP, and the daemon watches for that from outside.
 * The engine's own pause would freeze the guest too, and a frozen container cannot expire. */
#pragma once

#include <sys/types.h>

void freezer_freeze(void);
void freezer_thaw(void);

/* For whoever waits for children: a held thread has reported its stop. */
void freezer_note_stop(pid_t thread);
