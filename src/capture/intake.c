#include "capture/intake.h"

#include "base/clock.h"
#include "base/numbers.h"
#include "capture/managed.h"
#include "capture/sideband_watch.h"
#include "capture/tracer.h"
#include "runtime/instances.h"

/* Code that mremap has moved comes with no record. Look for it, but not on every sample. */
#define SNAPSHOT_INTERVAL SECOND

struct finishing {
	struct process_view view;
	const struct sample *sample;
	struct last_seen *last_seen;
	bool is_gone;	 /* The process is, so `last_seen` stands in for its memory. */
	bool has_failed; /* A read of that memory has. */
};

static bool find_code(void *context, uint64_t address, struct walk_code *code)
{
	const struct finishing *finishing = context;

	return runtimes_find_code(&finishing->view, address, code);
}

static const uint64_t *find_layout(void *context, unsigned runtime)
{
	const struct finishing *finishing = context;

	return runtimes_find(finishing->view.process, runtime)->instance.layout;
}

static bool read_live(void *context, uint64_t address, void *into, size_t size)
{
	struct finishing *finishing = context;
	const struct process_view *view = &finishing->view;
	const struct runtime_process process = { .view = view };
	bool is_read =
		finishing->is_gone
			? last_seen_recall(finishing->last_seen, view->process->pid, view->time,
					   address, into, size)
			: last_seen_read(finishing->last_seen, &process, address, into, size);

	finishing->has_failed |= !is_read;
	return is_read;
}

static size_t read_code(void *context, uint64_t address, void *into, size_t size)
{
	const struct process_view *view = &((const struct finishing *)context)->view;
	const struct mapping *mapping = space_find(&view->process->space, address);

	if (!view->process->runtimes || !mapping || !mapping_is_anonymous_code(mapping))
		return code_read(view, address, into, size);
	size = MIN(size, mapping->end - address);
	return read_live(context, address, into, size) ? size : 0;
}

static const struct stack_piece *piece_at(const struct sample *sample, uint64_t address)
{
	for (size_t i = 0; i < sample->piece_count; i++)
		if (address - sample->pieces[i].address < sample->pieces[i].size)
			return &sample->pieces[i];
	return NULL;
}

static size_t read_captured(void *context, uint64_t address, void *into, size_t size)
{
	const struct finishing *finishing = context;
	const struct stack_piece *piece;
	size_t done = 0;

	while (done < size && (piece = piece_at(finishing->sample, address + done))) {
		size_t offset = address + done - piece->address;
		size_t count = MIN(size - done, piece->size - offset);

		memcpy((char *)into + done, piece->bytes + offset, count);
		done += count;
	}
	return done;
}

static size_t read_in_place(void *context, uint64_t address, void *into, size_t size)
{
	return proc_read_memory(((const struct finishing *)context)->view.task, address, into,
				size);
}

static struct walk_result walk_on(struct intake *intake, struct finishing *finishing)
{
	const struct sample *sample = finishing->sample;
	struct walk_target target = {
		.find_code = find_code,
		.read = read_captured,
		.read_code = read_code,
		.find_layout = find_layout,
		.read_live = read_live,
		.managed = sample->managed,
		.hijacked = sample->hijacked,
		.hardware = &sample->hardware,
		.context = finishing,
		.salt = finishing->view.process->salt,
		.lacks_red_zone = sample->lacks_red_zone,
	};

	if (sample->has_not_run && sample->has_not_run(sample->context)) {
		struct walk_target stopped = target;
		struct walk_result result;

		stopped.read = read_in_place;
		stopped.is_stopped = true;
		result = walker_walk(intake->walker, &stopped, sample->position, NULL, 0);
		if (sample->has_not_run(sample->context))
			return result;
	}
	return walker_walk(intake->walker, &target, sample->position, sample->frames,
			   sample->count);
}

/* A step may take a failed read for an answer, so the walk counts only if it had every page. */
static struct walk_result walk_after_exit(struct intake *intake, struct finishing *finishing)
{
	struct walk_result result;

	finishing->is_gone = true;
	finishing->has_failed = false;
	result = walk_on(intake, finishing);
	finishing->is_gone = false;
	return finishing->has_failed ? walk_on(intake, finishing) : result;
}

static struct error *finish_walk(struct intake *intake, const struct process_view *view,
				 const struct sample *sample, struct walk_result *result)
{
	struct finishing finishing = { *view, sample, .last_seen = &intake->last_seen };
	uint64_t salt = view->process->salt;

	*result = walk_on(intake, &finishing);
	/* The walk has opened the files in which a runtime may be found. */
	runtimes_update(view, false);
	if (view->process->salt != salt)
		*result = walk_on(intake, &finishing);
	if (result->outcome == OUTCOME_NO_MAPPING &&
	    view->process->snapshot_time + SNAPSHOT_INTERVAL < sample->time) {
		TRY(sideband_recover(&intake->sideband, view->process, sample->tid, sample->time));
		*result = walk_on(intake, &finishing);
	}
	if (result->outcome != OUTCOME_WHOLE && finishing.has_failed &&
	    !proc_has_memory(view->task) && !proc_has_memory(view->process->pid))
		*result = walk_after_exit(intake, &finishing);
	if (result->outcome == OUTCOME_NOT_CAPTURED && sample->status == OUTCOME_OVER_BUDGET)
		result->outcome = OUTCOME_OVER_BUDGET;
	/* The PC is no guess, even where nothing is known to be mapped. */
	if (!result->count) {
		result->frames = &sample->position->frame;
		result->count = 1;
	}
	result->sources += sample->sources;
	return NULL;
}

/* Makes sure that the mappings of `process` are those that the sample ran in, or are none. */
static struct error *confirm(struct intake *intake, struct process *process,
			     const struct sample *sample)
{
	struct process_table *table = &intake->processes;
	bool is_stranger = process->start_time && process->start_time != sample->start_time;

	if (is_stranger || (process->lost_main_thread && sample->tid == sample->pid))
		process->is_watched = false;
	if (!process->is_watched || (process->start_time && process->exec_id != sample->exec_id))
		process_reset(table, process);
	if (!process->is_watched)
		sideband_watch_again(&intake->sideband, process);
	/* While it was in another cgroup, we may not have had its records. */
	if (intake->sideband.sees_one_cgroup && process->cgroup &&
	    process->cgroup != sample->cgroup)
		process_distrust(table, process);
	if (!process_is_trusted(table, process) && sample->time >= process->checked_until)
		TRY(sideband_recover(&intake->sideband, process, sample->tid, sample->time));
	process->start_time = sample->start_time;
	process->exec_id = sample->exec_id;
	process->cgroup = sample->cgroup;
	return NULL;
}

static void count_sample(struct recorder_stats *stats, const struct sample *sample,
			 const struct walk_result *result)
{
	stats->samples++;
	stats->outcomes[result->outcome]++;
	stats->whole += result->outcome == OUTCOME_WHOLE;
	stats->walked_in_kernel += result->outcome == OUTCOME_WHOLE && !sample->position;
	stats->deferred += sample->position != NULL;
	stats->frames += result->count + sample->kernel_count;
	stats->with_branches += sample->hardware.branch_count != 0;
	stats->with_shadow_stack += sample->hardware.shadow_top != 0;
	stats->from_branches += result->from_branches;
	stats->from_shadow_stack += result->from_shadow;
	stats->bridged += result->from_branches || result->from_shadow;
	for (int source = 0; source < SOURCE_COUNT; source++)
		stats->steps[source] += result->sources >> 16 * source & 0xffff;
}

struct error *intake_sample(struct intake *intake, const struct sample *sample,
			    struct process **walked)
{
	struct process_view view = { &intake->processes, .task = sample->tid,
				     .time = sample->time };
	struct walk_result result = { (enum outcome)sample->status, sample->frames, sample->count,
				      .sources = sample->sources };
	struct profile_sample stack;
	struct tracer *tracer;

	*walked = NULL;
	TRY(sideband_advance(&intake->sideband, sample->time));
	if (sample->pid)
		TRY(process_enter(&intake->processes, sample->pid, &view.process));
	if (view.process)
		TRY(process_catch_up(&intake->processes, view.process));
	if (view.process && view.process->awaits_exec)
		return NULL;
	if (view.process && (sample->count || sample->position))
		TRY(confirm(intake, view.process, sample));
	if (view.process && sample->position) {
		TRY(finish_walk(intake, &view, sample, &result));
		*walked = view.process;
	}
	if (view.process)
		TRY(managed_take_notes(view.process, sample->notes));
	TRY(collector_add(&intake->collector, &view, sample, &result, &stack));
	count_sample(&intake->stats, sample, &result);
	intake->stats.missing_managed += intake->collector.lacks_managed;
	if (!sample->tracer)
		return collector_count_tick(&intake->collector, stack);
	tracer = intake_tracer(intake, sample->tracer);
	return tracer->methods->take_stack(tracer, sample, stack);
}
