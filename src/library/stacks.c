#include "library/stacks.h"

#include <errno.h>
#include <poll.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "capture/kernel/engine.h"
#include "capture/location_names.h"
#include "capture/stand_in.h"

/* For a program that was preempted while it wrote to the ring, and so holds up what follows. */
#define LONGEST_STALL SECOND
#define STALL_NAP_US 100

static struct error *set_up(struct tracer *tracer)
{
	const struct unspool_options *options = ((struct tool_stacks *)tracer)->options;
	struct collector *collector = &tracer_intake(tracer)->collector;
	uint32_t column;

	if (options->value_name)
		TRY(collector_add_column(collector, options->value_name,
					 options->value_unit ?: "count", &column));
	TRY(collector_add_column(collector, "stacks", "count", &column));
	collector_show_column(collector, 0);
	return NULL;
}

static struct error *take_stack(struct tracer *tracer, const struct sample *sample,
				struct profile_sample stack)
{
	struct tool_stacks *stacks = (struct tool_stacks *)tracer;
	struct collector *collector = &tracer_intake(tracer)->collector;
	size_t columns = collector->profile->value_types.count;
	const int64_t values[] = { columns > 1 ? (int64_t)sample->value : 1, 1 };

	stacks->latest_time = MAX(stacks->latest_time, sample->time);
	if (stacks->options->flags & UNSPOOL_KEEP_PROFILE)
		TRY(collector_count(collector, stack, 0, values, columns));
	return VECTOR_PUSH(&stacks->unnamed,
			   (struct arrival){ sample->id, sample->value, sample->time, stack });
}

static void deinit(struct tracer *tracer)
{
	struct tool_stacks *stacks = (struct tool_stacks *)tracer;

	VECTOR_DEINIT(&stacks->unnamed);
	shelf_deinit(&stacks->newer);
	shelf_deinit(&stacks->older);
}

struct error *tool_stacks_create(struct recorder *recorder, const struct unspool_options *options,
				 struct tool_stacks **stacks)
{
	static const struct tracer_methods methods = { .set_up = set_up,
						       .take_stack = take_stack,
						       .deinit = deinit };

	*stacks = calloc(1, sizeof **stacks);
	if (!*stacks)
		return error_no_memory();
	**stacks = (struct tool_stacks){
		.tracer = { &methods, .event = "libunspool", .lets_stacks_go = true },
		.recorder = recorder,
		.options = options,
	};
	return recorder_add_tracer(recorder, &(*stacks)->tracer);
}

static void name_new_locations(struct tool_stacks *stacks)
{
	struct intake *intake = tracer_intake(&stacks->tracer);
	struct collector *collector = &intake->collector;
	struct stand_in stand_in;

	if (stacks->named_locations == collector->profile->locations.count)
		return;
	/* The first name from a file can take longer than the rings last. */
	stand_in_begin(&stand_in, stacks->tracer.engine);
	locations_name_all(&collector->locations, &intake->processes.files.images);
	stand_in_end(&stand_in);
	jit_names_settle(&collector->jit, &intake->processes);
	stacks->named_locations = collector->profile->locations.count;
}

static struct error *shelve(struct tool_stacks *stacks)
{
	const struct profile *profile = tracer_intake(&stacks->tracer)->collector.profile;
	const struct unspool_options *options = stacks->options;
	size_t count = stacks->unnamed.count;

	stacks->unnamed.count = 0;
	if (count)
		name_new_locations(stacks);
	for (size_t i = 0; i < count; i++) {
		const struct arrival *arrival = &stacks->unnamed.items[i];
		struct unspool_stack stack;

		TRY(shelf_add(&stacks->newer, profile, arrival));
		if (options->on_stack && shelf_find(&stacks->newer, arrival->id, &stack))
			options->on_stack(options->context, &stack);
	}
	if (stacks->newer.stacks.count < options->kept_stacks)
		return NULL;
	shelf_deinit(&stacks->older);
	stacks->older = stacks->newer;
	stacks->newer = (struct shelf){ 0 };
	if (options->flags & UNSPOOL_KEEP_PROFILE)
		return NULL;
	stacks->named_locations = 0;
	return recorder_forget_samples(stacks->recorder);
}

struct error *tool_stacks_work(struct tool_stacks *stacks)
{
	TRY(recorder_work(stacks->recorder));
	return shelve(stacks);
}

/* A record that is still being written counts too. */
static bool ring_has_records(const struct tool_stacks *stacks)
{
	const struct sampler *sampler = kernel_engine_walkers(stacks->tracer.engine)->sampler;

	return poll(&(struct pollfd){ bpf_map__fd(sampler->maps.ring), .events = POLLIN }, 1, 0) >
	       0;
}

struct error *tool_stacks_flush(struct tool_stacks *stacks, uint64_t wanted)
{
	struct engine *engine = stacks->tracer.engine;
	uint64_t asked_at = clock_now(), moved_at = asked_at;
	struct unspool_stack stack;

	/* A stack that was begun after this call lies behind all those that were sent before it. */
	while (stacks->latest_time <= asked_at && !tool_stacks_find(stacks, wanted, &stack)) {
		bool is_empty, has_moved;

		TRY(sideband_read(&engine->setting.intake->sideband));
		TRY(engine->methods->drain(engine, &is_empty));
		has_moved = stacks->unnamed.count || !is_empty;
		TRY(shelve(stacks));
		if (has_moved)
			moved_at = clock_now();
		else if (!ring_has_records(stacks))
			break;
		else if (clock_now() - moved_at > LONGEST_STALL)
			return error_with_code(EAGAIN, "a preempted program holds up the stacks");
		else
			usleep(STALL_NAP_US);
	}
	return NULL;
}

bool tool_stacks_find(const struct tool_stacks *stacks, uint64_t id, struct unspool_stack *stack)
{
	return shelf_find(&stacks->newer, id, stack) || shelf_find(&stacks->older, id, stack);
}
