/* Putting a recorder together from its options, and taking it apart. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "capture/attach.h"
#include "capture/choose.h"
#include "capture/foresee.h"
#include "capture/location_names.h"
#include "capture/recorder_state.h"
#include "capture/tracer.h"
#include "process/namespaces.h"
#include "runtime/instances.h"

void recorder_release_table(void *context, struct image *image)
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
	recorder_release_table(recorder, image);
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
	intake->processes.files.images =
		(struct image_set){ .warnings = options->warnings,
				    .retire = retire_image,
				    .release_table = recorder_release_table,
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
