#include "capture/recorder.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "capture/attach.h"
#include "capture/choose.h"
#include "capture/foresee.h"
#include "capture/location_names.h"
#include "capture/probe_frames.h"
#include "capture/renew.h"
#include "capture/stand_in.h"
#include "capture/tracer.h"
#include "process/namespaces.h"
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
/* A continuous recording sees a short command only now and then, and keeps what it made for it. */
#define CONTINUOUS_FILE_HOLD (60 * SECOND)
#define CONTINUOUS_LINGER (300 * SECOND)
#define CONTINUOUS_SWEEP_INTERVAL (RECORDER_CONTINUOUS_INTERVAL_MS * MILLISECOND)

enum {
	/* The weight of 28 ordinary threads. */
	TRACING_NICENESS = -15
};

struct recorder {
	struct recorder_options options;
	struct intake intake;
	struct engine *engine;
	struct stand_in stand_in;
	int epoll_fd, cgroup_fd;
	bool awaits_runtime; /* The command is traced, and seems to have one. */
	bool has_priority;
	uint64_t started_at, stopped_at, swept_at;
	uint32_t lasting_strings; /* Those that the profile had before its first sample. */
};

static void release_table(void *context, struct image *image)
{
	struct recorder *recorder = context;

	if (recorder->engine && recorder->engine->methods->release_table)
		recorder->engine->methods->release_table(recorder->engine, image);
	table_deinit(&image->table);
}

static void set_busy(void *context, bool is_busy)
{
	struct recorder *recorder = context;

	if (is_busy)
		stand_in_begin(&recorder->stand_in, recorder->engine);
	else
		stand_in_end(&recorder->stand_in);
}

static void make_room(void *context)
{
	struct intake *intake = &((struct recorder *)context)->intake;

	locations_make_room(&intake->collector.locations, &intake->processes.files.images);
}

static void retire_image(void *context, struct image *image)
{
	struct recorder *recorder = context;

	if (recorder->engine) {
		set_busy(recorder, true);
		warn_of(recorder->options.warnings,
			locations_name_image(&recorder->intake.collector.locations, image));
		set_busy(recorder, false);
	}
	locations_forget_image(&recorder->intake.collector.locations, image);
	runtimes_forget_image(image);
	release_table(recorder, image);
}

static void forget_space(void *context, struct process *process)
{
	struct intake *intake = context;

	jit_names_forget(&intake->collector.jit, &intake->processes, process);
}

/* There is a descriptor for each thread on each CPU, and one for each file. */
static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit)) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

static struct error *check_cpus(const struct recorder_options *options)
{
	for (size_t i = 0; i < options->cpu_count; i++) {
		uint32_t cpu = options->cpus[i];
		enum cpu_state state = cpu_state_of(cpu);

		if (state == CPU_ABSENT)
			return error_with_code(ENODEV, "there is no CPU %u", cpu);
		if (state == CPU_OFFLINE)
			return error_with_code(ENODEV, "CPU %u is offline", cpu);
	}
	return NULL;
}

/* Takes `error`. The user engine leaves the choice of tasks to perf's cgroup controller. */
static struct error *explain_for_cgroup(const struct recorder *recorder, struct error *error)
{
	if (!error || error->code != ENOENT || recorder->options.target != TARGET_CGROUP)
		return error;
	error_destroy(error);
	return error_with_code(ENOENT,
			       "cannot record the cgroup %s without BPF: the perf_event controller "
			       "is %s",
			       recorder->options.cgroup,
			       recorder->intake.collector.cgroups.has_v1_perf_event
				       ? "bound to cgroup v1"
				       : "not active in it");
}

static void choose_events(struct engine_setting *setting)
{
	const struct event_options *events = &setting->options->events;
	bool needs_clock = !events->count && !events->has_own_tracer;

	setting->has_tracers = events->has_own_tracer;
	for (size_t i = 0; i < events->count; i++) {
		needs_clock |= event_needs_cpu_clock(events->names[i]);
		setting->has_tracers |= strcmp(events->names[i], EVENT_CPU_CLOCK) != 0;
	}
	setting->period = needs_clock ? SECOND / setting->options->frequency : 0;
}

struct error *recorder_add_tracer(struct recorder *recorder, struct tracer *tracer)
{
	struct error *error = VECTOR_PUSH(&recorder->intake.tracers, tracer);

	if (error) {
		free(tracer);
		return error;
	}
	tracer->engine = recorder->engine;
	tracer->number = (uint32_t)recorder->intake.tracers.count;
	TRY(engine_explain_refusal(tracer->methods->set_up(tracer)));
	/* The names of its columns. */
	recorder->lasting_strings = intern_count(&recorder->intake.collector.profile->strings);
	return NULL;
}

static struct error *add_events(struct recorder *recorder)
{
	const struct event_options *events = &recorder->options.events;
	struct collector *collector = &recorder->intake.collector;
	uint32_t clock_column = 0;

	if (recorder->engine->setting.period)
		TRY(collector_add_clock(collector, recorder->engine->setting.period,
					&clock_column));
	for (size_t i = 0; i < events->count; i++) {
		const struct tracer_type *type;
		struct tracer *tracer;

		TRY(tracer_type_of(events->names[i], &type));
		if (!type) {
			if (events->count > 1)
				collector_show_column(collector, clock_column);
			continue;
		}
		tracer = calloc(1, type->size);
		if (!tracer)
			return error_no_memory();
		*tracer = (struct tracer){ type->methods, .event = events->names[i] };
		TRY(error_prefix(recorder_add_tracer(recorder, tracer), "%s", events->names[i]));
	}
	return NULL;
}

static void economise(struct recorder *recorder)
{
	struct intake *intake = &recorder->intake;

	intake->is_continuous = true;
	/* The user engine looks at mappings before it hands a sample in. */
	intake->sideband.postpones = recorder->engine->methods->kind == ENGINE_BPF;
	intake->processes.files.hold_time = CONTINUOUS_FILE_HOLD;
	intake->processes.files.images.extra_linger = CONTINUOUS_LINGER;
	/* Sooner or later a sample falls in a gap, and the whole table would be built twice. */
	intake->processes.files.images.derives_at_once = true;
	cgroup_labels_economise(&intake->collector.cgroups);
}

static struct error *set_up(struct recorder *recorder)
{
	const struct recorder_options *options = &recorder->options;
	struct intake *intake = &recorder->intake;
	struct engine_setting setting = { options, .intake = intake };

	choose_events(&setting);
	TRY(use_own_proc());
	TRY(check_cpus(options));
	if (options->target == TARGET_CGROUP)
		TRY(cgroup_open(options->cgroup, &recorder->cgroup_fd));
	if (!options->is_embedded)
		raise_descriptor_limit();
	intake->processes.forget_runtimes = runtimes_forget_process;
	intake->processes.forget_space = forget_space;
	intake->processes.forget_context = intake;
	intake->processes.files.images = (struct image_set){ .warnings = options->warnings,
							     .retire = retire_image,
							     .release_table = release_table,
							     .make_room = make_room,
							     .set_busy = set_busy,
							     .context = recorder };
	setting.epoll_fd = recorder->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (recorder->epoll_fd < 0)
		return error_errno(errno, "cannot create an epoll descriptor");
	setting.cgroup_fd = recorder->cgroup_fd;
	TRY(walker_create(&intake->walker));
	TRY(collector_init(&intake->collector, options->warnings));
	intake->collector.locations.symbols_only =
		options->symbols_only ||
		(options->is_live && !options->is_continuous && !options->is_embedded);
	intake->collector.locations.is_live = options->is_live;
	TRY(explain_for_cgroup(recorder, engine_choose(&setting, &recorder->engine)));
	if (options->is_continuous)
		economise(recorder);
	if (options->command && recorder->engine->methods->prepare) {
		unsigned runtimes = foresee_command(&intake->processes.files.images,
						    options->command, setting.has_tracers);

		recorder->engine->methods->prepare(recorder->engine, runtimes);
		recorder->awaits_runtime = runtimes && setting.has_tracers;
	}
	TRY(engine_explain_refusal(attach_to_target(recorder->engine)));
	TRY(add_events(recorder));
	recorder->lasting_strings = intern_count(&intake->collector.profile->strings);
	return NULL;
}

struct error *recorder_create(const struct recorder_options *options, struct recorder **recorder)
{
	AUTO_PTR(recorder) fresh = calloc(1, sizeof *fresh);

	if (!fresh)
		return error_no_memory();
	fresh->options = *options;
	fresh->epoll_fd = fresh->cgroup_fd = -1;
	if (!options->max_memory)
		fresh->options.max_memory = RECORDER_DEFAULT_MAX_MEMORY;
	if (!options->frequency)
		return error_with_code(EINVAL, "the frequency must be at least 1 Hz");
	TRY(set_up(fresh));
	*recorder = TAKE(fresh);
	return NULL;
}

void recorder_destroy(struct recorder *recorder)
{
	if (!recorder)
		return;
	VECTOR_EACH(tracer, &recorder->intake.tracers)
		tracer_destroy(*tracer);
	VECTOR_DEINIT(&recorder->intake.tracers);
	if (recorder->engine)
		recorder->engine->methods->destroy(recorder->engine);
	recorder->engine = NULL;
	sideband_deinit(&recorder->intake.sideband);
	recorder->intake.processes.forget_space = NULL;
	process_table_deinit(&recorder->intake.processes);
	collector_deinit(&recorder->intake.collector);
	walker_destroy(recorder->intake.walker);
	last_seen_deinit(&recorder->intake.last_seen);
	fd_cleanup(&recorder->epoll_fd);
	fd_cleanup(&recorder->cgroup_fd);
	free(recorder);
}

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
			release_table(recorder, image);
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
