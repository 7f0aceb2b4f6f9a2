/* Threads for the library's own work. */
#pragma once

#include <pthread.h>

#include "base/error.h"

/* The thread takes no signals: those are the program's to handle. */
MUST_CHECK struct error *thread_start(pthread_t *thread, void *(*body)(void *), void *argument);
