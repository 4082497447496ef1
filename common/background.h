/* Threads that work beside a program's main one. */
#pragma once

#include <pthread.h>

/* The new thread takes no signal but that of its own crash, so that a signal always wakes the main
 * thread. Aborts if no thread can be had. The caller joins it. */
pthread_t background_start(void *(*run)(void *arg), void *arg);
