/* The public functions: arguments checked, errors turned into numbers and messages. */
#include "unspool/unspool.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/output.h"
#include "base/text.h"
#include "capture/kernel/engine.h"
#include "library/stacks.h"
#include "process/namespaces.h"
#include "views/view.h"

#define WORK_INTERVAL (RECORDER_WORK_INTERVAL_MS * MILLISECOND)

enum {
	DEFAULT_KEPT_STACKS = 1 << 17,
	KNOWN_FLAGS = UNSPOOL_NO_CHILDREN | UNSPOOL_SYMBOLS_ONLY | UNSPOOL_KEEP_PROFILE,
	LONGEST_MESSAGE = 1024,
};

struct unspool {
	struct unspool_options options; /* Its pointers to data are good only during set_up(). */
	VECTOR(pid_t) pids;
	struct warnings warnings;
	struct recorder *recorder;
	struct tool_stacks *stacks;
	struct unspool_stack found;
	int epoll_fd, timer_fd;
	uint64_t worked_at;
	bool is_busy; /* A call is under way, so another can only come from a callback. */
};

static void say(const struct unspool_options *options, enum unspool_level level, const char *text)
{
	char safe[LONGEST_MESSAGE];

	if (options->on_message)
		options->on_message(options->context, level,
				    text_for_terminal(safe, sizeof safe, text));
}

static void report_warning(void *options, const char *message)
{
	say(options, UNSPOOL_WARNING, message);
}

/* Takes `error`. */
static int result_of(const struct unspool_options *options, struct error *error)
{
	int code;

	if (!error)
		return 0;
	code = error->code ?: EIO;
	say(options, UNSPOOL_ERROR, error->message);
	error_destroy(error);
	return -code;
}

/* The body of a public function that may run callbacks. */
#define GUARDED(unspool, call)                                          \
	({                                                              \
		int result_ = -EBUSY;                                   \
		if (!(unspool)->is_busy) {                              \
			(unspool)->is_busy = true;                      \
			result_ = result_of(&(unspool)->options, call); \
			(unspool)->is_busy = false;                     \
		}                                                       \
		result_;                                                \
	})

const char *unspool_version(void)
{
	return UNSPOOL_VERSION;
}

static struct error *copy_options(const struct unspool_options *given, struct unspool_options *ours)
{
	memcpy(ours, given, MIN(given->size, sizeof *ours));
	if (given->size < offsetof(struct unspool_options, pids))
		return error_with_code(EINVAL, "the options lack their size");
	for (size_t i = sizeof *ours; i < given->size; i++)
		if (((const char *)given)[i])
			return error_with_code(E2BIG, "the options need a newer libunspool");
	if (ours->flags & ~(uint32_t)KNOWN_FLAGS)
		return error_with_code(EINVAL, "the flags %#x are unknown",
				       ours->flags & ~(uint32_t)KNOWN_FLAGS);
	ours->kept_stacks = ours->kept_stacks ?: DEFAULT_KEPT_STACKS;
	return NULL;
}

static struct error *choose_target(const struct unspool_options *options, enum target_kind *target)
{
	size_t pids = options->pids ? options->pid_count : 0;

	switch (options->target) {
	case UNSPOOL_TARGET_PROCESSES:
		*target = TARGET_PROCESSES;
		return pids ? NULL : error_with_code(EINVAL, "the options name no process");
	case UNSPOOL_TARGET_CHILD:
		*target = TARGET_COMMAND;
		return pids == 1 ? NULL : error_with_code(EINVAL, "a child needs exactly one pid");
	case UNSPOOL_TARGET_CGROUP:
		*target = TARGET_CGROUP;
		return options->cgroup ? NULL
				       : error_with_code(EINVAL, "the options name no cgroup");
	case UNSPOOL_TARGET_SYSTEM:
		*target = TARGET_SYSTEM;
		return NULL;
	default:
		return error_with_code(EINVAL, "the target %u is unknown", options->target);
	}
}

/* The recorder's own descriptor is silent about what can wait for its next round. */
static struct error *open_descriptor(struct unspool *unspool)
{
	const struct itimerspec beat = { { 0, WORK_INTERVAL }, { 0, WORK_INTERVAL } };
	struct epoll_event readable = { .events = EPOLLIN };

	unspool->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	unspool->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (unspool->epoll_fd < 0 || unspool->timer_fd < 0 ||
	    timerfd_settime(unspool->timer_fd, 0, &beat, NULL) ||
	    epoll_ctl(unspool->epoll_fd, EPOLL_CTL_ADD, unspool->timer_fd, &readable) ||
	    epoll_ctl(unspool->epoll_fd, EPOLL_CTL_ADD, recorder_fd(unspool->recorder), &readable))
		return error_errno(errno, "cannot make a descriptor to poll");
	return NULL;
}

static struct error *set_up(struct unspool *unspool)
{
	const struct unspool_options *options = &unspool->options;
	struct recorder_options setup = {
		.events.has_own_tracer = true,
		.command = options->target == UNSPOOL_TARGET_CHILD ? options->command : NULL,
		.no_children = options->flags & UNSPOOL_NO_CHILDREN,
		.cgroup = options->cgroup,
		.is_live = true,
		.is_embedded = true,
		.engine = ENGINE_BPF,
		.frequency = 1, /* There is no clock. */
		.max_memory = options->table_bytes,
		.symbols_only = options->flags & UNSPOOL_SYMBOLS_ONLY,
		.warnings = &unspool->warnings,
	};

	TRY(choose_target(options, &setup.target));
	for (size_t i = 0; options->pids && i < options->pid_count; i++)
		TRY(VECTOR_PUSH(&unspool->pids, options->pids[i]));
	setup.ids = unspool->pids.items;
	setup.id_count = unspool->pids.count;
	/* The recorder would move its caller to a new mount namespace. */
	if (!is_proc_ours())
		return error_with_code(EXDEV, "/proc is not that of this PID namespace; start the "
					      "program with `unshare --mount-proc`");
	TRY(recorder_create(&setup, &unspool->recorder));
	TRY(tool_stacks_create(unspool->recorder, options, &unspool->stacks));
	TRY(open_descriptor(unspool));
	return recorder_start(unspool->recorder);
}

int unspool_create(const struct unspool_options *options, struct unspool **unspool)
{
	struct unspool_options ours = { 0 };
	struct unspool *fresh;
	int result;

	if (!options || !unspool)
		return -EINVAL;
	*unspool = NULL;
	result = result_of(&ours, copy_options(options, &ours));
	if (result)
		return result;
	fresh = calloc(1, sizeof *fresh);
	if (!fresh)
		return result_of(&ours, error_no_memory());
	*fresh = (struct unspool){ ours, .warnings = { report_warning, &fresh->options },
				   .epoll_fd = -1, .timer_fd = -1 };
	result = GUARDED(fresh, set_up(fresh));
	if (result)
		unspool_destroy(fresh);
	else
		*unspool = fresh;
	return result;
}

void unspool_destroy(struct unspool *unspool)
{
	if (!unspool)
		return;
	recorder_destroy(unspool->recorder);
	fd_cleanup(&unspool->epoll_fd);
	fd_cleanup(&unspool->timer_fd);
	VECTOR_DEINIT(&unspool->pids);
	free(unspool);
}

static struct error *serve(const struct tracer *tracer, const struct bpf_object *object)
{
	if (!object)
		return error_with_code(EINVAL, "there is no BPF object to serve");
	return kernel_walkers_serve(kernel_engine_walkers(tracer->engine), object, tracer->number);
}

int unspool_serve(struct unspool *unspool, const struct bpf_object *object)
{
	return GUARDED(unspool, serve(&unspool->stacks->tracer, object));
}

int unspool_fd(const struct unspool *unspool)
{
	return unspool->epoll_fd;
}

static struct error *work(struct unspool *unspool)
{
	uint64_t beats;

	if (read(unspool->timer_fd, &beats, sizeof beats) < 0 && errno != EAGAIN)
		return error_errno(errno, "cannot read the timer");
	unspool->worked_at = clock_now();
	return tool_stacks_work(unspool->stacks);
}

int unspool_work(struct unspool *unspool)
{
	return GUARDED(unspool, work(unspool));
}

/* A busy tool can stay in its own ring's loop, and so call nothing but unspool_find(). */
static struct error *flush(struct unspool *unspool, uint64_t wanted)
{
	if (clock_now() - unspool->worked_at >= WORK_INTERVAL)
		TRY(work(unspool));
	return tool_stacks_flush(unspool->stacks, wanted);
}

int unspool_flush(struct unspool *unspool)
{
	return GUARDED(unspool, flush(unspool, 0));
}

int unspool_find(struct unspool *unspool, uint64_t id, const struct unspool_stack **stack)
{
	*stack = NULL;
	if (unspool->is_busy)
		return -EBUSY;
	if (!id)
		return -ENOENT;
	if (!tool_stacks_find(unspool->stacks, id, &unspool->found)) {
		int result = GUARDED(unspool, flush(unspool, id));

		if (result || !tool_stacks_find(unspool->stacks, id, &unspool->found))
			return result ?: -ENOENT;
	}
	*stack = &unspool->found;
	return 0;
}

static struct error *save(struct unspool *unspool, const char *path)
{
	AUTO(output) output = { 0 };
	enum view_format format;
	struct profile *profile;

	if (!(unspool->options.flags & UNSPOOL_KEEP_PROFILE))
		return error_with_code(EINVAL, "a profile needs the flag UNSPOOL_KEEP_PROFILE");
	if (!view_format_of_path(path, &format))
		return error_with_code(EINVAL, "cannot tell the format of %s from its ending",
				       path);
	TRY(output_open(&output, path));
	TRY(flush(unspool, 0));
	TRY(recorder_profile(unspool->recorder, &profile));
	TRY(error_prefix(view_write(profile, format, &(struct view_options){ 0 }, output.stream),
			 "cannot write %s", path));
	return output_commit(&output);
}

int unspool_save(struct unspool *unspool, const char *path)
{
	return GUARDED(unspool, save(unspool, path));
}

int unspool_read_counters(struct unspool *unspool, struct unspool_counters *counters)
{
	struct recorder_stats stats;
	struct unspool_counters ours;

	if (counters->size < sizeof counters->size)
		return result_of(&unspool->options,
				 error_with_code(EINVAL, "the counters lack their size"));
	recorder_read_stats(unspool->recorder, &stats);
	ours = (struct unspool_counters){
		.size = counters->size,
		.stacks = stats.samples,
		.whole = stats.whole,
		.deferred = stats.deferred,
		.lost = stats.lost,
		.lost_records = stats.lost_records,
		.missing_managed = stats.missing_managed,
		.table_bytes = stats.table_bytes,
	};
	memset(counters, 0, ours.size);
	memcpy(counters, &ours, MIN(ours.size, sizeof ours));
	return 0;
}

char *unspool_escape(char *buffer, size_t size, const char *text)
{
	return text_for_terminal(buffer, size, text);
}
