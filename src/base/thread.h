/* Threads for the library's own work. */
#pragma once

#include <pthread.h>
#include <signal.h>

#include "base/error.h"

/* For capabilities_keep_only(). No program can wait for it: seccomp forces it through any mask. */
#define THREAD_ORDER_SIGNAL SIGSYS

/* The thread takes no other signals: those are the program's to handle. */
MUST_CHECK struct error *thread_start(pthread_t *thread, void *(*body)(void *), void *argument);
