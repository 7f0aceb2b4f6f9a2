#include "capture/tracers/off_cpu_sleepers.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "capture/tracers/off_cpu_shared.h"

enum {
	/* The copy serves only a task that wakes before it is walked. Others are read in place. */
	MOST_COPIED = 64 << 10
};

struct sleeper {
	struct sleeper_record record;
	int waits_fd;
	uint8_t *stack;
	size_t stack_size;
};

void sleepers_deinit(struct sleepers *sleepers)
{
	VECTOR_EACH(sleeper, &sleepers->all)
		free(sleeper->stack);
	VECTOR_DEINIT(&sleepers->all);
}

/* on_switch() closes the wait before the task runs a single instruction. */
static bool has_not_run(const void *context)
{
	const struct sleeper *sleeper = context;
	struct wait wait;

	return !bpf_map_lookup_elem(sleeper->waits_fd, &sleeper->record.key, &wait) &&
	       wait.id == sleeper->record.id;
}

static struct error *copy_stack(struct sleeper *sleeper)
{
	const struct sleeper_record *record = &sleeper->record;
	uint64_t sp = record->registers.sp;
	size_t size = MIN(record->thread_pointer - sp, record->main_stack_top - sp);

	size = MIN(size, MOST_COPIED) + 2 * (size_t)NATIVE_RED_ZONE;
	sleeper->stack = malloc(size);
	if (!sleeper->stack)
		return error_no_memory();
	sleeper->stack_size =
		proc_read_memory((pid_t)record->tid, sp - NATIVE_RED_ZONE, sleeper->stack, size);
	return NULL;
}

static struct error *add_sleeper(struct sleepers *sleepers, struct sleeper *sleeper)
{
	TRY(VECTOR_RESERVE(&sleepers->all, 1));
	if (sleeper->record.has_user_stack)
		TRY(copy_stack(sleeper));
	/* Otherwise it has waited only for an instant of the recording. */
	if (has_not_run(sleeper))
		sleepers->all.items[sleepers->all.count++] = *sleeper;
	else
		free(sleeper->stack);
	return NULL;
}

static struct error *read_sleepers(struct sleepers *sleepers, int fd, int waits_fd)
{
	struct sleeper sleeper = { .waits_fd = waits_fd };

	for (size_t filled = 0;;) {
		ssize_t size =
			read(fd, (char *)&sleeper.record + filled, sizeof sleeper.record - filled);

		if (!size)
			return NULL;
		if (size < 0 && errno != EINTR && errno != EAGAIN)
			return error_errno(errno, "cannot read the list of sleeping threads");
		filled += (size_t)MAX(size, 0);
		if (filled == sizeof sleeper.record) {
			TRY(add_sleeper(sleepers, &sleeper));
			sleeper.stack = NULL;
			filled = 0;
		}
	}
}

struct error *sleepers_find(struct sleepers *sleepers, const struct tracer *tracer, uint64_t time)
{
	struct bpf_link *link = bpf_program__attach_iter(
		bpf_object__find_program_by_name(tracer->object, "list_sleepers"), NULL);
	AUTO_FD fd = link ? bpf_iter_create(bpf_link__fd(link)) : -1;
	int code = errno;

	bpf_link__destroy(link);
	if (fd < 0)
		return error_errno(code, "cannot list the threads that are asleep already");
	sleepers->time = time;
	return read_sleepers(sleepers, fd,
			     bpf_object__find_map_fd_by_name(tracer->object, "waits"));
}

static struct error *hand_in(struct sleeper *sleeper, const struct tracer *tracer, uint64_t time)
{
	struct sleeper_record *record = &sleeper->record;
	const struct managed_position managed = { .thread_pointer = record->thread_pointer };
	const struct stack_piece piece = { record->registers.sp - NATIVE_RED_ZONE, sleeper->stack,
					   sleeper->stack_size };
	struct walk_position position;
	struct process *process;
	struct sample sample = {
		.time = time,
		.tracer = tracer->number,
		.id = record->id,
		.pid = (pid_t)record->pid,
		.tid = (pid_t)record->tid,
		.thread_name = record->comm,
		.cgroup = record->cgroup,
		.start_time = record->identity.start_time,
		.exec_id = record->identity.exec_id,
		.kernel_frames = record->kernel_frames,
		.kernel_count = record->kernel_count,
		.status = OUTCOME_WHOLE,
	};

	/* Here the first is a return address too. */
	record->kernel_frames[0]--;
	walk_position_of(&record->registers, &position);
	position.frame -= native_is_in_sigreturn(&record->registers);
	if (record->kernel_count == SLEEPER_KERNEL_FRAMES) {
		sample.status = OUTCOME_KERNEL_LIMIT;
	} else if (record->has_user_stack && native_is_32_bit(&record->registers)) {
		sample.status = OUTCOME_COMPAT;
		sample.frames = &position.frame;
		sample.count = 1;
	} else if (record->has_user_stack) {
		sample.status = WALK_DEFERRED;
		sample.position = &position;
		sample.managed = &managed;
		sample.pieces = &piece;
		sample.piece_count = 1;
		sample.has_not_run = has_not_run;
		sample.context = sleeper;
	}
	return intake_sample(tracer_intake(tracer), &sample, &process);
}

static struct error *take_out(struct sleepers *sleepers, const struct tracer *tracer, size_t index)
{
	struct sleeper sleeper = sleepers->all.items[index];
	struct error *error = hand_in(&sleeper, tracer, sleepers->time);

	sleepers->all.items[index] = sleepers->all.items[--sleepers->all.count];
	free(sleeper.stack);
	return error;
}

struct error *sleepers_hand_in(struct sleepers *sleepers, const struct tracer *tracer,
			       uint64_t deadline)
{
	while (sleepers->all.count && clock_now() < deadline)
		TRY(take_out(sleepers, tracer, sleepers->all.count - 1));
	return NULL;
}

struct error *sleepers_hand_in_one(struct sleepers *sleepers, const struct tracer *tracer,
				   uint64_t id)
{
	for (size_t i = 0; i < sleepers->all.count; i++)
		if (sleepers->all.items[i].record.id == id)
			return take_out(sleepers, tracer, i);
	return NULL;
}
