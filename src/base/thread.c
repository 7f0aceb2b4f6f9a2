#include "base/thread.h"

struct error *thread_start(pthread_t *thread, void *(*body)(void *), void *argument)
{
	sigset_t all, before;
	int code;

	sigfillset(&all);
	sigdelset(&all, THREAD_ORDER_SIGNAL);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	code = pthread_create(thread, NULL, body, argument);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return code ? error_errno(code, "cannot start a thread") : NULL;
}
