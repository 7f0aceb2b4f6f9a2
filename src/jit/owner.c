#include "jit/owner.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/numbers.h"
#include "base/open.h"

enum {
	PF_FORKNOEXEC = 0x40,
	MOST_NAMESPACES = 33,
	/* Of /proc/PID/stat, numbered as in proc(5). */
	FIELD_PARENT = 4,
	FIELD_FLAGS = 9,
	FIELD_START_TIME = 22,
	FIELD_STACK = 28,
};

/* Gives how many numbers follow `key`, which may be absent. */
static size_t read_numbers(const char *text, const char *key, int64_t *numbers, size_t most)
{
	const char *at = text ? strstr(text, key) : NULL;
	size_t count = 0;

	for (at = at ? at + strlen(key) : ""; count < most; count++) {
		char *end;

		numbers[count] = strtoll(at, &end, 10);
		if (end == at)
			break;
		at = end;
	}
	return count;
}

static int64_t monotonic_offset(pid_t pid)
{
	AUTO_FREE char *text = NULL;
	int64_t parts[2] = { 0 };

	error_destroy(proc_read(&text, "/proc/%d/timens_offsets", pid));
	read_numbers(text, "monotonic", parts, 2);
	return parts[0] * (int64_t)SECOND + parts[1];
}

struct error *jit_owner_read(pid_t task, struct jit_owner *owner)
{
	AUTO_FREE char *status = NULL;
	AUTO_FREE char *stat = NULL;
	int64_t pids[MOST_NAMESPACES], users[4], fields[FIELD_STACK + 1], pid;
	uint64_t start, suspended = clock_read(CLOCK_BOOTTIME);
	const char *state;
	size_t depth;

	suspended -= MIN(suspended, clock_now());
	TRY(proc_read(&status, "/proc/%d/status", task));
	if (!read_numbers(status, "\nTgid:", &pid, 1) ||
	    read_numbers(status, "\nUid:", users, 4) < 4)
		return error_errno(ESRCH, "/proc/%d/status", task);
	TRY(proc_read(&stat, "/proc/%d/stat", (pid_t)pid));
	/* The name, in brackets, can hold anything. A letter for the state follows it. */
	state = strrchr(stat, ')');
	if (!state || strlen(state) < 3 ||
	    read_numbers(state + 3, "", fields + FIELD_PARENT, FIELD_STACK + 1 - FIELD_PARENT) <=
		    FIELD_STACK - FIELD_PARENT)
		return error_errno(ESRCH, "/proc/%d/stat", task);
	depth = read_numbers(status, "\nNStgid:", pids, MOST_NAMESPACES);
	start = (uint64_t)fields[FIELD_START_TIME] * (SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
	*owner = (struct jit_owner){
		.own_pid = (pid_t)(depth ? pids[depth - 1] : pid),
		.parent = (pid_t)fields[FIELD_PARENT],
		.started_at = start - MIN(start, suspended),
		.stack = (uint64_t)fields[FIELD_STACK],
		.clock_offset = monotonic_offset((pid_t)pid) - monotonic_offset(getpid()),
		.is_fork = fields[FIELD_FLAGS] & PF_FORKNOEXEC,
	};
	for (size_t i = 0; i < ARRAY_COUNT(users); i++)
		owner->users[i] = (uid_t)users[i];
	return NULL;
}

int jit_owner_open_tmp(pid_t task)
{
	AUTO_FD root = -1;
	char path[32];
	int tmp = -1;

	snprintf(path, sizeof path, "/proc/%d/root", task);
	root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (root >= 0)
		error_destroy(open_path_by_steps(root, "/tmp", &tmp));
	return tmp;
}
