#include "capture/user/engine.h"

#include <errno.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "capture/user/backlog.h"
#include "capture/user/events.h"
#include "capture/user/threads.h"
#include "process/code.h"

/* However fast samples come, the caller gets to look at its signals. */
#define LONGEST_DRAIN (100 * MILLISECOND)
#define ALL_RINGS ((size_t)256 << 20)

enum {
	LARGEST_RING = 8 << 20,
	ADEQUATE_RING = 512 << 10,
	MODEST_SIDEBAND_RING = 64 << 10,
};

struct user_engine {
	struct engine engine;
	struct perf_event_attr event;
	struct backlog backlog;
	struct user_threads threads;
	struct map followed; /* A set of process ids. */
	size_t kernel_stack_limit;
	uint64_t taken, lost, throttled;
	struct user_event_totals totals; /* Read when sampling stops. */
};

static struct user_engine *user_of(struct engine *engine)
{
	return (struct user_engine *)engine;
}

static bool is_per_task(const struct recorder_options *options)
{
	return options->target != TARGET_SYSTEM && options->target != TARGET_CGROUP;
}

static bool is_wanted(const struct user_engine *user, const struct user_record *record)
{
	const struct recorder_options *options = user->engine.setting.options;

	/* The idle task has the id 0, but so has every task outside our PID namespace. */
	if (!record->pid)
		return options->with_idle && record->abi == PERF_SAMPLE_REGS_ABI_NONE;
	if (options->no_children && user->event.inherit && !user->event.inherit_thread)
		return map_find(&user->followed, (uint64_t)record->pid);
	return true;
}

/*
 * Until exec is nearly done, the saved registers are the old program's. Such a PC is in none of the
 * new code; or if by chance it is, the stack pointer is in memory that nothing has written to.
 */
static struct error *check_exec_is_over(struct intake *intake, const struct user_record *record,
					struct user_thread *thread)
{
	static const uint8_t untouched[64];
	struct process_view view = { &intake->processes, .task = record->tid,
				     .time = record->time };
	struct code_place place;

	/* The new program's entry point has not run yet, and did not call exec. */
	if (native_is_leaving_exec(record->position.registers))
		return NULL;
	TRY(sideband_advance(&intake->sideband, record->time));
	view.process = process_find(&intake->processes, record->pid);
	if (view.process && record->stack.size &&
	    memcmp(record->stack.bytes, untouched, MIN(record->stack.size, sizeof untouched)) !=
		    0 &&
	    code_find(&view, frame_address(record->position.frame), &place))
		thread->may_be_in_exec = false;
	return NULL;
}

static bool has_user_stack(const struct user_record *record, const struct user_thread *thread)
{
	/* The kernel's workers for a process, such as io_uring's, have a PC of zero. */
	if (record->abi == PERF_SAMPLE_REGS_ABI_NONE || !frame_address(record->position.frame))
		return false;
	if (!record->in_kernel)
		return true;
	/* Only exec and exit take the stack away from under a system call. */
	return !thread->may_be_in_exec && !thread->has_exited &&
	       (record->stack.size || !native_is_in_system_call(record->position.registers));
}

/* perf does not give the number of the system call, so the code has to tell. */
static struct error *step_back_in_sigreturn(struct intake *intake, struct user_record *record)
{
	struct process_view view = { &intake->processes, .task = record->tid,
				     .time = record->time };
	uint64_t before, address = frame_address(record->position.frame) - sizeof before;
	struct code_place place;

	TRY(sideband_advance(&intake->sideband, record->time));
	view.process = process_find(&intake->processes, record->pid);
	if (view.process && code_find(&view, address, &place) &&
	    code_read(&view, address, &before, sizeof before) == sizeof before &&
	    native_follows_sigreturn(before))
		record->position.frame--;
	return NULL;
}

static void add_user_stack(struct sample *sample, const struct user_record *record)
{
	if (record->abi == PERF_SAMPLE_REGS_ABI_32) {
		sample->status = OUTCOME_COMPAT;
		sample->frames = &record->position.frame;
		sample->count = 1;
		return;
	}
	sample->status = WALK_DEFERRED;
	sample->position = &record->position;
	sample->pieces = &record->stack;
	sample->piece_count = 1;
	sample->lacks_red_zone = true;
}

static struct error *take_sample(struct user_engine *user, struct user_record *record)
{
	struct intake *intake = user->engine.setting.intake;
	struct sample sample = { .time = record->time,
				 .cgroup = record->cgroup,
				 .kernel_frames = record->kernel_frames,
				 .kernel_count = record->kernel_count,
				 .status = OUTCOME_WHOLE };
	struct user_thread *thread;
	struct process *process;

	if (!is_wanted(user, record))
		return NULL;
	if (record->kernel_count >= user->kernel_stack_limit)
		sample.status = OUTCOME_KERNEL_LIMIT;
	/* In its last moments, a task has given up its ids. */
	if (record->pid <= 0 || record->tid <= 0) {
		sample.thread_name = record->pid ? "[exited]" : "swapper";
		return intake_sample(intake, &sample, &process);
	}
	thread = user_threads_enter(&user->threads, record->tid, record->time);
	if (!thread)
		return error_no_memory();
	/* A CPU's own event is its only one, but is another after the CPU has been off line. */
	if (!thread->events[record->cpu] || !is_per_task(user->engine.setting.options))
		thread->events[record->cpu] = record->event;
	if (thread->events[record->cpu] != record->event)
		return NULL;
	if (!record->in_kernel)
		thread->may_be_in_exec = thread->has_exited = false;
	if (thread->may_be_in_exec)
		TRY(check_exec_is_over(intake, record, thread));
	sample.pid = record->pid;
	sample.tid = record->tid;
	sample.thread_name = thread->name[0] ? thread->name : NULL;
	if (sample.status == OUTCOME_WHOLE && has_user_stack(record, thread))
		add_user_stack(&sample, record);
	if (sample.position && record->in_kernel)
		TRY(step_back_in_sigreturn(intake, record));
	return intake_sample(intake, &sample, &process);
}

static struct error *take_record(struct user_engine *user, struct user_record *record)
{
	switch (record->type) {
	case PERF_RECORD_SAMPLE:
		user->taken++;
		return take_sample(user, record);
	case PERF_RECORD_COMM:
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		return user_threads_apply(&user->threads, record);
	case PERF_RECORD_LOST:
		user->lost += record->lost;
		return NULL;
	case PERF_RECORD_THROTTLE:
		user->throttled++;
		return NULL;
	default:
		return NULL;
	}
}

static struct error *take_batch(struct user_engine *user, uint64_t deadline, bool *is_empty)
{
	do {
		AUTO_FREE struct user_record *record = backlog_take(&user->backlog);

		*is_empty = !record;
		if (record)
			TRY(take_record(user, record));
	} while (!*is_empty && clock_now() < deadline);
	return NULL;
}

/* The backlog keeps the rings empty by itself, but a CPU can return while a table is built. */
static void follow_cpus(struct engine *engine)
{
	event_group_follow_cpus(&user_of(engine)->backlog.group);
}

static struct error *drain(struct engine *engine, bool *is_empty)
{
	struct user_engine *user = user_of(engine);
	uint64_t deadline = clock_now() + LONGEST_DRAIN;

	follow_cpus(engine);
	TRY(take_batch(user, deadline, is_empty));
	if (!*is_empty)
		return NULL;
	backlog_next_batch(&user->backlog);
	return take_batch(user, deadline, is_empty);
}

static struct error *open_events(struct user_engine *user, pid_t task, unsigned long flags)
{
	struct event_group *group = &user->backlog.group;

	for (size_t cpu = 0; cpu < group->rings.count; cpu++)
		if (group->rings.items[cpu].control &&
		    engine_samples_cpu(&user->engine.setting, cpu))
			TRY(event_group_open_on(group, user->event, task, cpu, flags));
	return NULL;
}

static struct error *follow(struct engine *engine, pid_t pid, pid_t tid)
{
	struct user_engine *user = user_of(engine);

	TRY(map_put(&user->followed, (uint64_t)pid, NULL));
	TRY(user_event_keep_period(&user->event, &user->backlog.group, tid));
	return open_events(user, tid, 0);
}

static struct error *start(struct engine *engine)
{
	event_group_enable(&user_of(engine)->backlog.group, NULL, true);
	return NULL;
}

static void stop(struct engine *engine)
{
	struct user_engine *user = user_of(engine);

	event_group_enable(&user->backlog.group, NULL, false);
	user->totals = user_event_totals(&user->backlog.group);
}

static void add_stats(struct engine *engine, struct recorder_stats *stats)
{
	const struct user_engine *user = user_of(engine);
	/* A ring reports a loss only with the next record that fits, and none may come. */
	uint64_t lost = MAX(user->lost, user->totals.lost);
	uint64_t sampled = (user->taken + lost) * engine->setting.period;

	stats->walked_in_kernel = 0; /* The intake counts those with no user stack as such. */
	stats->lost += lost;
	stats->throttled += user->throttled;
	stats->stack_copy = user->event.sample_stack_user;
	stats->misses_kernel_time = user->event.exclude_kernel;
	if (is_per_task(engine->setting.options)) {
		stats->counted_time = user->totals.time;
		stats->unsampled_time = user->totals.time - MIN(sampled, user->totals.time);
	}
}

static void destroy(struct engine *engine)
{
	struct user_engine *user = user_of(engine);

	backlog_deinit(&user->backlog);
	user_threads_deinit(&user->threads);
	map_deinit(&user->followed);
	free(user);
}

static const struct engine_methods methods = { .kind = ENGINE_USER,
					       .follow = follow,
					       .start = start,
					       .stop = stop,
					       .drain = drain,
					       .spill = follow_cpus,
					       .add_stats = add_stats,
					       .destroy = destroy };

/* The sideband's rings alone can use up the locked memory that perf grants to every user. */
static struct error *open_rings(struct user_engine *user)
{
	const struct engine_setting *setting = &user->engine.setting;
	struct event_group *sideband = &setting->intake->sideband.group;
	size_t size = LARGEST_RING;
	struct error *error;

	while (size > ADEQUATE_RING && size * possible_cpus() > ALL_RINGS)
		size /= 2;
	error = backlog_init(&user->backlog, size);
	if (!error && backlog_ring_size(&user->backlog) >= ADEQUATE_RING)
		return NULL;
	error_destroy(error);
	backlog_deinit(&user->backlog);
	event_group_deinit(sideband);
	TRY(event_group_init(sideband, MODEST_SIDEBAND_RING, setting->epoll_fd));
	return backlog_init(&user->backlog, size);
}

static struct error *set_up(struct user_engine *user)
{
	const struct engine_setting *setting = &user->engine.setting;

	user->threads.cpus = possible_cpus();
	user->kernel_stack_limit = (size_t)MAX(
		proc_read_number("/proc/sys/kernel/perf_event_max_stack", PERF_MAX_STACK_DEPTH), 1);
	TRY(open_rings(user));
	TRY(user_event_choose(setting, backlog_ring_size(&user->backlog), &user->event));
	if (setting->options->target == TARGET_SYSTEM)
		TRY(open_events(user, EVERY_TASK, 0));
	if (setting->options->target == TARGET_CGROUP)
		TRY(open_events(user, setting->cgroup_fd, PERF_FLAG_PID_CGROUP));
	return backlog_start(&user->backlog, user->event.sample_type);
}

struct error *user_engine_create(const struct engine_setting *setting, struct engine **engine,
				 struct user_engine_limits *limits)
{
	struct user_engine *user = calloc(1, sizeof *user);
	struct error *error;

	if (!user)
		return error_no_memory();
	user->engine = (struct engine){ &methods, *setting };
	error = set_up(user);
	if (error) {
		destroy(&user->engine);
		return error;
	}
	*limits = (struct user_engine_limits){ user->event.sample_stack_user,
					       user->event.exclude_kernel, user->event.inherit };
	*engine = &user->engine;
	return NULL;
}
