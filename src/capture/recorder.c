#include "capture/recorder.h"

#include <sys/epoll.h>
#include <sys/resource.h>

#include "base/numbers.h"
#include "capture/foresee.h"
#include "capture/location_names.h"
#include "capture/probe_frames.h"
#include "capture/recorder_state.h"
#include "capture/renew.h"
#include "capture/tracer.h"
#include "runtime/instances.h"

/* A sample can be held up this long on its way into the ring, and others behind it. */
#define LATEST_SAMPLE (50 * MILLISECOND)
#define SWEEP_INTERVAL (100 * MILLISECOND)
/* A table that was used this recently is not evicted: it would only be built again. */
#define TABLE_GRACE SECOND
/* Names are read ahead once the first tables, which take the most memory to build, are done. */
#define READ_AHEAD_DELAY (500 * MILLISECOND)
/* By then a command has loaded its libraries. */
#define COMMAND_START_TIME (500 * MILLISECOND)
#define CONTINUOUS_SWEEP_INTERVAL (RECORDER_CONTINUOUS_INTERVAL_MS * MILLISECOND)

enum {
	/* The weight of 28 ordinary threads. */
	TRACING_NICENESS = -15
};

static struct error *prepare_process(struct recorder *recorder, struct process *process)
{
	struct engine *engine = recorder->engine;
	struct process_view view = { &recorder->intake.processes, process,
				     proc_find_live_thread(process->pid), clock_now() };
	unsigned runtimes;

	if (!view.task)
		return NULL;
	if (!engine->methods->prepare) {
		runtimes_update(&view, true);
		return NULL;
	}
	runtimes = foresee_process(&view, engine->setting.has_tracers);
	engine->methods->prepare(engine, runtimes);
	return engine->setting.has_tracers ? engine->methods->introduce(engine, &view) : NULL;
}

/* Frames on the heap cannot be had later, so runtimes that are running already are found first. */
static struct error *prepare_runtimes(struct recorder *recorder)
{
	if (recorder->options.target != TARGET_PROCESSES &&
	    recorder->options.target != TARGET_THREADS)
		return NULL;
	MAP_EACH(entry, &recorder->intake.processes.processes)
		TRY(prepare_process(recorder, entry->pointer));
	return NULL;
}

/* The same for a command, as it starts. Every stack from before `now` has been taken in. */
static struct error *prepare_command(struct recorder *recorder, uint64_t now)
{
	struct process *process;

	if (!recorder->awaits_runtime || !recorder->started_at ||
	    now > recorder->started_at + COMMAND_START_TIME)
		return NULL;
	TRY(sideband_advance(&recorder->intake.sideband, now));
	process = process_find(&recorder->intake.processes, recorder->options.ids[0]);
	return process && !process->awaits_exec ? prepare_process(recorder, process) : NULL;
}

/*
 * Probes fire as fast as the target runs, so a reader that is one of many busy threads can find the
 * ring full before it has read the first stack. A niceness that the user chose is left alone.
 */
static void take_priority(struct recorder *recorder)
{
	recorder->has_priority = recorder->engine->setting.has_tracers &&
				 !recorder->options.is_embedded && !getpriority(PRIO_PROCESS, 0) &&
				 !setpriority(PRIO_PROCESS, 0, TRACING_NICENESS);
}

struct error *recorder_start(struct recorder *recorder)
{
	TRY(prepare_runtimes(recorder));
	take_priority(recorder);
	recorder->intake.collector.profile->start_time = (int64_t)clock_read(CLOCK_REALTIME);
	recorder->started_at = clock_now();
	if (recorder->options.timeline)
		TRY(collector_keep_times(&recorder->intake.collector, recorder->started_at));
	VECTOR_EACH(tracer, &recorder->intake.tracers)
		if ((*tracer)->methods->start)
			TRY(error_prefix((*tracer)->methods->start(*tracer), "%s",
					 (*tracer)->event));
	return recorder->engine->methods->start(recorder->engine);
}

bool recorder_needs_admin(const struct recorder *recorder)
{
	VECTOR_EACH(tracer, &recorder->intake.tracers)
		if ((*tracer)->needs_admin)
			return true;
	return false;
}

int recorder_fd(const struct recorder *recorder)
{
	return recorder->epoll_fd;
}

/* Keeps the most recently used tables that fit. The sweep has put those images first. */
static void evict_tables(struct recorder *recorder, uint64_t now)
{
	uint64_t bytes = 0;

	VECTOR_EACH(entry, &recorder->intake.processes.files.images.images) {
		struct image *image = *entry;
		uint64_t size = table_footprint(&image->table);

		if (size && bytes + size > recorder->options.max_memory &&
		    image->last_used + TABLE_GRACE < now) {
			recorder_release_table(recorder, image);
			recorder->intake.stats.tables_evicted++;
		} else {
			bytes += size;
		}
	}
}

struct error *recorder_work(struct recorder *recorder)
{
	struct epoll_event ready[64];
	uint64_t now = clock_now();
	bool is_empty;

	/* This only clears the wake-ups. All the rings are read, whichever of them asked. */
	epoll_wait(recorder->epoll_fd, ready, ARRAY_COUNT(ready), 0);
	TRY(cgroup_labels_read(&recorder->intake.collector.cgroups));
	TRY(sideband_read(&recorder->intake.sideband));
	VECTOR_EACH(tracer, &recorder->intake.tracers)
		if ((*tracer)->methods->work)
			TRY((*tracer)->methods->work(*tracer));
	TRY(recorder->engine->methods->drain(recorder->engine, &is_empty));
	if (!is_empty || now < LATEST_SAMPLE)
		return NULL;
	TRY(prepare_command(recorder, now));
	TRY(sideband_advance(&recorder->intake.sideband, now - LATEST_SAMPLE));
	if (now - recorder->swept_at >=
	    (recorder->options.is_continuous ? CONTINUOUS_SWEEP_INTERVAL : SWEEP_INTERVAL)) {
		recorder->swept_at = now;
		process_table_sweep(&recorder->intake.processes, now - LATEST_SAMPLE);
		evict_tables(recorder, now);
		if (now - recorder->started_at >= READ_AHEAD_DELAY)
			locations_read_ahead(&recorder->intake.collector.locations,
					     &recorder->intake.processes.files.images);
	}
	return NULL;
}

void recorder_read_stats(struct recorder *recorder, struct recorder_stats *stats)
{
	const struct intake *intake = &recorder->intake;

	*stats = intake->stats;
	stats->engine = recorder->engine->methods->kind;
	stats->lost_records = intake->sideband.changes.lost_records;
	stats->throttled = intake->sideband.changes.throttles;
	stats->tables = intake->processes.files.images.tables_built;
	stats->table_rows = intake->processes.files.images.rows_built;
	recorder->engine->methods->add_stats(recorder->engine, stats);
}

static struct error *finish_tracers(struct recorder *recorder)
{
	VECTOR_EACH(tracer, &recorder->intake.tracers)
		if ((*tracer)->methods->finish)
			TRY((*tracer)->methods->finish(*tracer, recorder->stopped_at));
	return NULL;
}

struct error *recorder_stop(struct recorder *recorder)
{
	recorder->engine->methods->stop(recorder->engine);
	recorder->stopped_at = clock_now();
	VECTOR_EACH(tracer, &recorder->intake.tracers)
		if ((*tracer)->methods->stop)
			(*tracer)->methods->stop(*tracer);
	if (recorder->has_priority)
		setpriority(PRIO_PROCESS, 0, 0);
	for (bool is_empty = false; !is_empty;)
		TRY(recorder->engine->methods->drain(recorder->engine, &is_empty));
	TRY(finish_tracers(recorder));
	return sideband_read(&recorder->intake.sideband);
}

/* All that comes after the naming of native code. */
static struct error *complete_profile(struct recorder *recorder, struct profile **profile)
{
	struct collector *collector = &recorder->intake.collector;

	jit_names_settle(&collector->jit, &recorder->intake.processes);
	if (recorder->started_at)
		collector->profile->duration =
			(int64_t)((recorder->stopped_at ?: clock_now()) - recorder->started_at);
	*profile = collector->profile;
	return recorder->intake.tracers.count ? probe_frames_remove(collector) : NULL;
}

struct error *recorder_profile(struct recorder *recorder, struct profile **profile)
{
	struct collector *collector = &recorder->intake.collector;
	const struct image_set *images = &recorder->intake.processes.files.images;

	if (recorder->options.is_continuous)
		TRY(locations_refresh(&collector->locations, images,
				      MAX(clock_now(), CONTINUOUS_LINGER) - CONTINUOUS_LINGER));
	locations_name_all(&collector->locations, images);
	return complete_profile(recorder, profile);
}

struct error *recorder_empty_profile(const struct recorder *recorder, struct profile **profile)
{
	return profile_create_like(recorder->intake.collector.profile, recorder->lasting_strings,
				   profile);
}

bool recorder_is_reading_names(struct recorder *recorder)
{
	return locations_are_being_read(&recorder->intake.collector.locations);
}

void recorder_prepare_fork(struct recorder *recorder)
{
	locations_prepare_draft(&recorder->intake.collector.locations);
}

struct error *recorder_profile_in_child(struct recorder *recorder, uint64_t time,
					struct profile **profile)
{
	/* The parent will warn of whatever is still wrong at the end. */
	recorder->options.warnings = recorder->intake.collector.jit.setting.warnings = NULL;
	recorder->stopped_at = time;
	TRY(finish_tracers(recorder));
	TRY(locations_draft_names(&recorder->intake.collector.locations,
				  &recorder->intake.processes.files.images));
	return complete_profile(recorder, profile);
}

struct error *recorder_forget_samples(struct recorder *recorder)
{
	return intake_forget_samples(&recorder->intake, recorder->lasting_strings);
}
