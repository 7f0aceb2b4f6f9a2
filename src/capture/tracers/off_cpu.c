/* The events off-cpu and wall: each stack is worth the time until its task runs again. */
#include <bpf/bpf.h>
#include <errno.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "capture/kernel/objects.h"
#include "capture/probe_frames.h"
#include "capture/tracers/off_cpu_shared.h"
#include "capture/tracers/off_cpu_sleepers.h"
#include "profile/timeline.h"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsign-conversion"
#include "capture/off_cpu_program.skel.h"
#pragma GCC diagnostic pop

#define EVENT_OFF_CPU "off-cpu"
/* Thousands of sleepers take seconds, in which the ring and the clock need attention too. */
#define LONGEST_WORK (50 * MILLISECOND)

enum column {
	COLUMN_OFF_CPU,
	COLUMN_BLOCKED,
	COLUMN_RUNNABLE,
	COLUMN_WAITS,
	COLUMN_WALL, /* Only for that event. */
	COLUMN_COUNT
};

enum {
	/* On a timeline, a wait is cut into slices no wider than the bars that the page draws. */
	TIMELINE_BARS = 200
};

struct off_cpu {
	struct tracer tracer;
	struct bpf_link *links[2];
	uint32_t first_column, column_count;
	uint32_t leaves[WAIT_STATE_COUNT]; /* Locations. */
	struct map stacks;		   /* Of open waits, by id: each a struct profile_sample. */
	struct map paths;  /* By id: each the kernel frames alone, as a stack of the profile. */
	struct map joined; /* From a user stack and a path to the stack that has both. */
	struct sleepers sleepers;
	uint64_t started_at, stopped_at;
};

static struct off_cpu *off_cpu_of(struct tracer *tracer)
{
	return (struct off_cpu *)tracer;
}

static struct collector *collector_of(const struct off_cpu *self)
{
	return &tracer_intake(&self->tracer)->collector;
}

static struct error *add_columns(struct off_cpu *self)
{
	static const char *const names[] = { EVENT_OFF_CPU, "blocked", "runnable", "waits",
					     EVENT_WALL };
	struct collector *collector = collector_of(self);
	bool is_wall = !strcmp(self->tracer.event, EVENT_WALL);
	uint32_t column = 0;

	self->column_count = is_wall ? COLUMN_COUNT : COLUMN_WALL;
	for (uint32_t i = 0; i < self->column_count; i++) {
		TRY(collector_add_column(collector, names[i],
					 i == COLUMN_WAITS ? "count" : "nanoseconds", &column));
		self->first_column = column - i;
	}
	if (is_wall)
		collector->tick[column] = (int64_t)self->tracer.engine->setting.period;
	collector_show_column(collector, is_wall ? column : self->first_column);
	return NULL;
}

static struct error *configure(const struct tracer *tracer)
{
	const struct recorder_options *options = tracer_options(tracer);
	struct off_cpu_config config = { 0 };
	struct stat cgroup;

	if (options->target == TARGET_CGROUP) {
		if (fstat(tracer->engine->setting.cgroup_fd, &cgroup))
			return error_errno(errno, "cannot find the id of %s", options->cgroup);
		config.cgroup = cgroup.st_ino;
	}
	return object_set_section(tracer->object, OFF_CPU_SECTION, &config, sizeof config);
}

static struct error *set_up(struct tracer *tracer)
{
	TRY(add_columns(off_cpu_of(tracer)));
	TRY(tracer_open(tracer, off_cpu_program__elf_bytes));
	TRY(configure(tracer));
	return tracer_load(tracer);
}

static struct error *start(struct tracer *tracer)
{
	/* In this order, no wait is opened whose waking could be missed. */
	static const char *const programs[] = { "on_wakeup", "on_switch" };
	struct off_cpu *self = off_cpu_of(tracer);

	for (size_t i = 0; i < ARRAY_COUNT(programs); i++) {
		self->started_at = clock_now();
		self->links[i] = bpf_program__attach(
			bpf_object__find_program_by_name(tracer->object, programs[i]));
		if (!self->links[i])
			return error_errno(errno, "cannot attach to the scheduler's tracepoints");
	}
	warn_of(tracer_options(tracer)->warnings,
		sleepers_find(&self->sleepers, tracer, self->started_at));
	return NULL;
}

/* To build the sleepers' tables in start() would hold up the other events. */
static struct error *work(struct tracer *tracer)
{
	return sleepers_hand_in(&off_cpu_of(tracer)->sleepers, tracer, clock_now() + LONGEST_WORK);
}

static void detach(struct off_cpu *self)
{
	for (size_t i = ARRAY_COUNT(self->links); i-- > 0;)
		bpf_link__destroy(TAKE(self->links[i]));
}

static void stop(struct tracer *tracer)
{
	struct off_cpu *self = off_cpu_of(tracer);

	self->stopped_at = clock_now();
	warn_of(tracer_options(tracer)->warnings,
		sleepers_hand_in(&self->sleepers, tracer, UINT64_MAX));
	detach(self);
}

static struct error *take_path(struct off_cpu *self, const struct path_message *message)
{
	struct collector *collector = collector_of(self);
	struct map_entry *entry;
	uint32_t stack = 0, location;

	if (map_find(&self->paths, message->id))
		return NULL;
	/* Upside down, so that its callers lead inwards. */
	for (size_t i = 0; i < message->count; i++) {
		TRY(locations_add_kernel(&collector->locations, message->frames[i] - (i > 0),
					 &location));
		TRY(profile_add_stack(collector->profile, stack, location, &stack));
	}
	TRY(map_enter(&self->paths, message->id, &entry));
	entry->number = stack;
	return NULL;
}

/* Puts the kernel frames of a path inside `*stack`. */
static struct error *add_path(struct off_cpu *self, uint64_t id, uint32_t *stack)
{
	struct profile *profile = collector_of(self)->profile;
	struct map_entry *entry = map_find(&self->paths, id);
	uint32_t path = entry ? (uint32_t)entry->number : 0;

	TRY(map_enter(&self->joined, (uint64_t)path << 32 | *stack, &entry));
	if (!entry->number) {
		for (; path; path = profile->stacks.items[path].callers)
			TRY(profile_add_stack(profile, *stack, profile->stacks.items[path].location,
					      stack));
		entry->number = *stack;
	}
	*stack = (uint32_t)entry->number;
	return NULL;
}

static struct error *take_stack(struct tracer *tracer, const struct sample *sample,
				struct profile_sample stack)
{
	struct map_entry *entry;

	if (sample->value)
		TRY(add_path(off_cpu_of(tracer), sample->value, &stack.stack));
	TRY(map_enter(&off_cpu_of(tracer)->stacks, sample->id, &entry));
	entry->number = (uint64_t)stack.stack << 32 | stack.labels;
	return NULL;
}

/* Puts a frame that names the state inside `*stack`. */
static struct error *add_leaf(struct off_cpu *self, enum wait_state state, uint32_t *stack)
{
	static const char *const names[] = {
		[WAIT_SLEEPING] = "[sleeping]",
		[WAIT_UNINTERRUPTIBLE] = "[uninterruptible]",
		[WAIT_IO] = "[waiting for I/O]",
		[WAIT_STOPPED] = "[stopped]",
		[WAIT_RUNNABLE] = "[waiting for a CPU]",
	};
	struct profile *profile = collector_of(self)->profile;

	if (!self->leaves[state])
		TRY(probe_frames_add_state(profile, names[state], &self->leaves[state]));
	return profile_add_stack(profile, *stack, self->leaves[state], stack);
}

/* Moves `*labels` to the time `from`, and gives the end of the slice that begins there. */
static struct error *begin_slice(const struct collector *collector, uint64_t from, uint64_t *until,
				 uint32_t *labels)
{
	uint64_t offset = from - collector->time_origin, width = MILLISECOND;
	int64_t labelled = timeline_time(collector->profile, collector->keys.time, *labels);

	while (10 * width * TIMELINE_BARS <= *until - collector->time_origin)
		width *= 10;
	*until = MIN(*until, from + width - offset % width);
	return timeline_shift(collector->profile, collector->keys.time,
			      (int64_t)(offset - offset % TIMELINE_TICK) - labelled, labels);
}

struct span {
	enum wait_state state;
	uint64_t from, until;
	bool begins_wait;
};

static struct error *count_span(struct off_cpu *self, struct profile_sample stack, struct span span)
{
	struct collector *collector = collector_of(self);

	if (span.from >= span.until)
		return NULL;
	TRY(add_leaf(self, span.state, &stack.stack));
	while (span.from < span.until) {
		int64_t values[COLUMN_COUNT] = { [COLUMN_WAITS] = span.begins_wait };
		uint64_t until = span.until;

		if (collector->keys.time)
			TRY(begin_slice(collector, span.from, &until, &stack.labels));
		values[COLUMN_OFF_CPU] = values[COLUMN_WALL] = (int64_t)(until - span.from);
		values[span.state == WAIT_RUNNABLE ? COLUMN_RUNNABLE : COLUMN_BLOCKED] =
			values[COLUMN_OFF_CPU];
		TRY(collector_count(collector, stack, self->first_column, values,
				    self->column_count));
		span.from = until;
		span.begins_wait = false;
	}
	return NULL;
}

static struct error *close_wait(struct off_cpu *self, const struct wait *wait, uint64_t until)
{
	const struct map_entry *entry = map_find(&self->stacks, wait->id);
	uint64_t since = MAX(wait->since, self->started_at), woken;
	struct profile_sample stack;

	if (!entry)
		return NULL;
	stack = (struct profile_sample){ (uint32_t)(entry->number >> 32), (uint32_t)entry->number };
	map_remove(&self->stacks, wait->id);
	if (self->stopped_at)
		until = MIN(until, self->stopped_at);
	if (until < since || until - since < tracer_options(&self->tracer)->events.min_wait)
		return NULL;
	woken = wait->woken ? MIN(MAX(wait->woken, since), until) : until;
	TRY(count_span(self, stack,
		       (struct span){ (enum wait_state)wait->state, since, woken, true }));
	return count_span(self, stack,
			  (struct span){ WAIT_RUNNABLE, woken, until, woken == since });
}

static struct error *take_message(struct tracer *tracer, struct bytes bytes)
{
	const struct wait_message *message = (const void *)bytes.data;

	if (bytes.size == sizeof(struct path_message))
		return take_path(off_cpu_of(tracer), (const void *)bytes.data);
	if (message->wait.id & SLEEPER_ID)
		TRY(sleepers_hand_in_one(&off_cpu_of(tracer)->sleepers, tracer, message->wait.id));
	return close_wait(off_cpu_of(tracer), &message->wait,
			  message->header.time - message->has_run);
}

static struct error *finish(struct tracer *tracer, uint64_t time)
{
	int fd = bpf_object__find_map_fd_by_name(tracer->object, "waits");
	struct wait wait;
	uint64_t key;

	for (const uint64_t *last = NULL; !bpf_map_get_next_key(fd, last, &key); last = &key)
		if (!bpf_map_lookup_elem(fd, &key, &wait))
			TRY(close_wait(off_cpu_of(tracer), &wait, time));
	return NULL;
}

static void deinit(struct tracer *tracer)
{
	detach(off_cpu_of(tracer));
	sleepers_deinit(&off_cpu_of(tracer)->sleepers);
	map_deinit(&off_cpu_of(tracer)->stacks);
	map_deinit(&off_cpu_of(tracer)->paths);
	map_deinit(&off_cpu_of(tracer)->joined);
}

static bool recognises(const char *event, struct error **error)
{
	(void)error;
	return !strcmp(event, EVENT_OFF_CPU) || !strcmp(event, EVENT_WALL);
}

static const struct tracer_methods methods = {
	.set_up = set_up,
	.start = start,
	.work = work,
	.stop = stop,
	.finish = finish,
	.take_stack = take_stack,
	.take_message = take_message,
	.deinit = deinit,
};

const struct tracer_type off_cpu_tracer = { &methods, sizeof(struct off_cpu), recognises };
