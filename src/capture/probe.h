/* What this machine allows this process, found by trying. */
#pragma once

#include <stdbool.h>

/* The highest kernel.perf_event_paranoid that allows each to a user without capabilities. */
enum {
	PARANOIA_FOR_EVERY_TASK = 0,
	PARANOIA_FOR_KERNEL_TIME = 1,
	PARANOIA_FOR_OWN_TASKS = 2,
};

long probe_paranoia(void);

enum probe_scope {
	PROBE_OWN_TASKS,
	PROBE_KERNEL_TIME,
	PROBE_EVERY_TASK,
};

/* Opens an event that never runs. Gives 0, or the errno of the refusal. */
int probe_perf(enum probe_scope scope);

/* Whether we hold all the capabilities that unspool has a use for. */
bool probe_has_every_capability(void);
/* The shell command that gives them to this program, for free(); NULL without memory. */
char *probe_setcap_command(void);
