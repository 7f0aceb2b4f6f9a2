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

/* Whether /proc/kallsyms shows us addresses. */
bool probe_kernel_addresses(void);

/* Whether we are in the host's user namespace, outside which capabilities allow nothing. */
bool probe_has_host_users(void);
bool probe_has_seccomp_filter(void);

/* Each of these gives text for free(), or NULL if the machine has no such thing. */
char *probe_lockdown_mode(void);
char *probe_cgroup_mount(void);

/* Whether we hold all the capabilities that unspool has a use for. */
bool probe_has_every_capability(void);
/* The shell command that gives them to this program, for free(); NULL without memory. */
char *probe_setcap_command(void);
