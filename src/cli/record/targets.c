#include "cli/record/targets.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

/* In /proc/PID/stat, numbered as proc(5) does. */
enum {
	FIELD_STATE = 3,
	FIELD_THREADS = 20,
	FIELD_START_TIME = 22,
	FIELD_EXIT_SIGNAL = 38,
};

struct task_state {
	bool is_running, is_main_thread;
	uint64_t start_time;
};

/* Returns an errno value; a task that is gone is no error. */
static int read_state(pid_t id, bool as_thread, struct task_state *state)
{
	char path[64], text[1024], *rest;
	AUTO_FD fd = -1;
	ssize_t size;

	*state = (struct task_state){ 0 };
	snprintf(path, sizeof path, "/proc/%d/task/%d/stat", id, id);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	size = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
	if (size < 0)
		return errno == ENOENT || errno == ESRCH ? 0 : errno;
	text[size] = '\0';
	/* The second field is a name, which may hold anything. */
	rest = strrchr(text, ')');
	for (int field = FIELD_STATE - 1; rest && field <= FIELD_EXIT_SIGNAL; field++) {
		const char *word = strsep(&rest, " ");

		if (field == FIELD_STATE)
			state->is_running = *word != 'Z' && *word != 'X';
		/* A process outlives its main thread. */
		else if (field == FIELD_THREADS && !as_thread && strtol(word, NULL, 10) > 1)
			state->is_running = true;
		else if (field == FIELD_START_TIME)
			state->start_time = strtoull(word, NULL, 10);
		else if (field == FIELD_EXIT_SIGNAL)
			state->is_main_thread = *word != '-';
	}
	return 0;
}

static void close_pidfd(struct targets *targets)
{
	fd_cleanup(&targets->pidfd);
	targets->pidfd = -1;
}

struct error *targets_find(struct targets *targets, const struct record_options *options)
{
	const char *kind = options->target == TARGET_THREADS ? "thread" : "process";

	targets->are_threads = options->target == TARGET_THREADS;
	VECTOR_EACH(id, &options->targets.ids) {
		struct task_state state;
		int code = read_state(*id, targets->are_threads, &state);

		if (code)
			return error_errno(code, "cannot read the state of %s %d", kind, *id);
		if (!state.is_running)
			return error_with_code(ESRCH, "cannot record %d: no such %s is running",
					       *id, kind);
		if (!targets->are_threads && !state.is_main_thread)
			return error_new("cannot record %d: it is a thread, not a process; use -t",
					 *id);
		TRY(VECTOR_PUSH(&targets->living, (struct target){ *id, state.start_time }));
	}
	return NULL;
}

void targets_deinit(struct targets *targets)
{
	close_pidfd(targets);
	VECTOR_DEINIT(&targets->living);
}

static bool last_has_ended(struct targets *targets)
{
	const struct target *last = &targets->living.items[targets->living.count - 1];
	struct task_state state;

	if (targets->pidfd >= 0)
		return poll(&(struct pollfd){ .fd = targets->pidfd, .events = POLLIN }, 1, 0) > 0;
	/* Opened before the start time is compared, so it cannot be a later process's. */
	if (!targets->are_threads)
		targets->pidfd = (int)syscall(SYS_pidfd_open, last->id, 0);
	if (read_state(last->id, targets->are_threads, &state) != 0) {
		close_pidfd(targets);
		return false;
	}
	return !state.is_running || state.start_time != last->start_time;
}

bool targets_have_ended(struct targets *targets)
{
	while (targets->living.count && last_has_ended(targets)) {
		close_pidfd(targets);
		targets->living.count--;
	}
	return !targets->living.count;
}
