/*
 * The BPF engine. It samples every CPU and leaves the choice of tasks to the program, because an
 * inherited event starts its period afresh in each child and so misses short processes.
 */
#include "capture/kernel/engine.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "capture/kernel/branches.h"
#include "capture/kernel/introduce.h"
#include "capture/kernel/lanes.h"
#include "capture/kernel/pace.h"
#include "capture/kernel/records.h"
#include "capture/kernel/ring.h"
#include "capture/kernel/spaces.h"
#include "capture/stand_in.h"
#include "capture/tracer.h"

/* However fast samples come, the caller gets to look at its signals. */
#define LONGEST_DRAIN (100 * MILLISECOND)

struct kernel_engine {
	struct engine engine;
	struct sampler *programs;
	struct bpf_ring ring;
	struct lane_reader lanes;
	struct record_assembler assembler;
	struct kernel_spaces spaces;
	struct kernel_walkers walkers;
	struct introducer introducer;
	/* Like the CPUs', they belong to the sideband, which gets their throttle records. */
	VECTOR(int) task_events;
	struct pace pace;
	struct branch_events branches;
};

static struct kernel_engine *kernel_of(struct engine *engine)
{
	return (struct kernel_engine *)engine;
}

struct kernel_walkers *kernel_engine_walkers(struct engine *engine)
{
	return &kernel_of(engine)->walkers;
}

static void prepare(struct engine *engine, unsigned wanted)
{
	struct kernel_walkers *walkers = kernel_engine_walkers(engine);
	struct stand_in stand_in;

	if (!(wanted & ~walkers->runtimes))
		return;
	stand_in_begin(&stand_in, engine);
	kernel_walkers_add_runtimes(walkers, wanted);
	if (engine->setting.has_tracers)
		introducer_prepare(&kernel_of(engine)->introducer);
	stand_in_end(&stand_in);
}

static struct error *introduce_process(struct engine *engine, const struct process_view *view)
{
	struct kernel_engine *kernel = kernel_of(engine);

	return introduce(&kernel->introducer, &kernel->spaces, &engine->setting.intake->sideband,
			 view);
}

static struct error *take_sample(struct kernel_engine *kernel, const struct sample *sample,
				 const struct sample_record *record)
{
	struct process *process;

	TRY(intake_sample(kernel->engine.setting.intake, sample, &process));
	if (process) {
		prepare(&kernel->engine, runtimes_in_process(process));
		kernel_spaces_publish(&kernel->spaces, process, record->global_pid);
		pace_note_deferred(&kernel->pace, sample->time);
	}
	return NULL;
}

static struct error *take_record(struct kernel_engine *kernel, struct bytes record)
{
	const struct record_header *header = (const void *)record.data;
	struct sample sample;
	bool is_complete;

	if (header->kind == RECORD_MESSAGE) {
		struct tracer *tracer =
			intake_tracer(kernel->engine.setting.intake, header->tracer);

		return tracer->methods->take_message(tracer, record);
	}
	TRY(record_assembler_add(&kernel->assembler, header, record.size, &sample, &is_complete));
	return is_complete ? take_sample(kernel, &sample, (const void *)header) : NULL;
}

/*
 * Takes the lanes' samples that are older than the ring's next record. If it has none, then nothing
 * older than those gathered so far can come.
 */
static struct error *take_lanes(struct kernel_engine *kernel, const struct record_header *next)
{
	uint64_t until = next ? next->time : UINT64_MAX;

	if (next && until > kernel->lanes.gathered_at)
		TRY(lane_reader_gather(&kernel->lanes));
	for (struct bytes record; (record = lane_reader_take(&kernel->lanes, until)).size;)
		TRY(take_record(kernel, record));
	return NULL;
}

static struct error *drain(struct engine *engine, bool *is_empty)
{
	struct kernel_engine *kernel = kernel_of(engine);
	uint64_t until = clock_now() + LONGEST_DRAIN;
	struct bytes record;

	TRY(lane_reader_gather(&kernel->lanes));
	do {
		TRY(bpf_ring_take(&kernel->ring, &record));
		TRY(take_lanes(kernel, (const void *)record.data));
		if (record.size)
			TRY(take_record(kernel, record));
	} while (record.size && clock_now() < until);
	*is_empty = !record.size;
	pace_plan_waking(&kernel->pace);
	return NULL;
}

static void spill(struct engine *engine)
{
	bpf_ring_spill(&kernel_of(engine)->ring);
}

static struct error *follow(struct engine *engine, pid_t pid, pid_t tid)
{
	const struct sampler *programs = kernel_of(engine)->programs;
	uint32_t key = (uint32_t)(programs->rodata->config.scope == SCOPE_THREADS ? tid : pid);
	uint64_t start_time = 0;

	if (kernel_of(engine)->branches.period)
		TRY(branch_events_add_target(&kernel_of(engine)->branches, (pid_t)key));
	if (programs->rodata->config.pid_namespace)
		key |= FOLLOWED_LOCAL_ID;
	if (bpf_map_update_elem(bpf_map__fd(programs->maps.followed), &key, &start_time,
				BPF_NOEXIST) &&
	    errno != EEXIST)
		return error_errno(errno, "cannot add %d to the BPF program's targets", pid);
	return NULL;
}

static void enable(struct kernel_engine *kernel, bool is_on)
{
	event_group_enable(&kernel->engine.setting.intake->sideband.group, kernel, is_on);
	VECTOR_EACH(event, &kernel->task_events)
		ioctl(*event, is_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

static struct error *open_for_task(struct kernel_engine *kernel, struct perf_event_attr attributes,
				   pid_t task, size_t cpu)
{
	struct event_group *group = &kernel->engine.setting.intake->sideband.group;
	int event;

	TRY(event_group_open_on(group, attributes, task, cpu, 0));
	event = group->events.items[group->events.count - 1];
	if (ioctl(event, PERF_EVENT_IOC_SET_BPF,
		  bpf_program__fd(kernel->programs->progs.on_sample)))
		return error_errno(errno, "cannot attach the BPF program to its event");
	return VECTOR_PUSH(&kernel->task_events, event);
}

static struct error *open_events(struct kernel_engine *kernel, pid_t task)
{
	const struct engine_setting *setting = &kernel->engine.setting;
	struct event_group *group = &setting->intake->sideband.group;

	for (size_t cpu = 0; cpu < group->rings.count; cpu++) {
		/* What a CPU can record of branches is not known while it is off line. */
		struct perf_event_attr attributes =
			kernel->branches.period && cpu_state_of(cpu) == CPU_ONLINE
				? branch_event(&kernel->branches, setting, cpu)
				: engine_event(setting);

		if (!group->rings.items[cpu].control || !engine_samples_cpu(setting, cpu))
			continue;
		TRY(task == EVERY_TASK ? event_group_open_for(group, kernel, attributes, cpu)
				       : open_for_task(kernel, attributes, task, cpu));
	}
	return event_group_set_program(group, kernel,
				       bpf_program__fd(kernel->programs->progs.on_sample));
}

static struct error *open_task_events(struct kernel_engine *kernel)
{
	AUTO(id_list) tasks = { 0 };

	TRY(branch_events_list_tasks(&kernel->branches, &kernel->engine.setting, &tasks));
	VECTOR_EACH(task, &tasks.ids) {
		struct error *error = open_events(kernel, *task);

		if (error && error->code != ESRCH)
			return error_prefix(error, "--lbr: thread %d", *task);
		error_destroy(error);
	}
	return NULL;
}

static struct error *start(struct engine *engine)
{
	if (branch_events_are_per_task(&kernel_of(engine)->branches, &engine->setting))
		TRY(open_task_events(kernel_of(engine)));
	enable(kernel_of(engine), true);
	return NULL;
}

static void stop(struct engine *engine)
{
	enable(kernel_of(engine), false);
}

static void unpublish(void *context, struct process *process)
{
	kernel_spaces_withdraw(context, process);
}

static bool maps_image(const struct process *process, const struct image *image)
{
	VECTOR_EACH(mapping, &process->space.mappings)
		if (mapping->file && mapping->file->image == image)
			return true;
	return false;
}

static void release_table(struct engine *engine, struct image *image)
{
	struct process_table *table = &engine->setting.intake->processes;

	if (!image->in_kernel)
		return;
	MAP_EACH(entry, &table->processes)
		if (maps_image(entry->pointer, image))
			process_invalidate(table, entry->pointer);
	kernel_tables_remove(&kernel_of(engine)->spaces.tables, image);
}

static void add_stats(struct engine *engine, struct recorder_stats *stats)
{
	const struct kernel_engine *kernel = kernel_of(engine);
	struct bpf_prog_info program = { 0 };
	uint32_t size = sizeof program;

	bpf_obj_get_info_by_fd(bpf_program__fd(kernel->programs->progs.on_sample), &program, &size);
	stats->lost += kernel->programs->bss->counters.lost;
	stats->lost_records += kernel->programs->bss->counters.unfollowed;
	stats->table_bytes = kernel->spaces.tables.most_bytes;
	stats->verified_instructions =
		program.verified_insns + kernel_walkers_verified(&kernel->walkers);
	stats->bpf_run_time = program.run_time_ns;
	stats->bpf_run_count = program.run_cnt;
}

static void destroy(struct engine *engine)
{
	struct kernel_engine *kernel = kernel_of(engine);

	engine->setting.intake->processes.unpublish = NULL;
	introducer_deinit(&kernel->introducer);
	kernel_walkers_deinit(&kernel->walkers);
	kernel_tables_deinit(&kernel->spaces.tables);
	record_assembler_deinit(&kernel->assembler);
	branch_events_deinit(&kernel->branches);
	pace_deinit(&kernel->pace);
	lane_reader_deinit(&kernel->lanes);
	bpf_ring_deinit(&kernel->ring);
	sampler__destroy(kernel->programs);
	VECTOR_DEINIT(&kernel->task_events);
	free(kernel);
}

static const struct engine_methods methods = {
	.kind = ENGINE_BPF,
	.follow = follow,
	.start = start,
	.stop = stop,
	.drain = drain,
	.release_table = release_table,
	.add_stats = add_stats,
	.destroy = destroy,
	.spill = spill,
	.prepare = prepare,
	.introduce = introduce_process,
};

static struct error *set_up(struct kernel_engine *kernel)
{
	const struct engine_setting *setting = &kernel->engine.setting;
	int ring_fd;

	TRY(programs_load(setting, &kernel->programs));
	kernel->spaces.fd = bpf_map__fd(kernel->programs->maps.spaces);
	kernel->spaces.changes = &kernel->programs->bss->counters.space_changes;
	kernel->spaces.tables.outer_fd = bpf_map__fd(kernel->programs->maps.tables);
	kernel->spaces.layouts_fd = bpf_map__fd(kernel->programs->maps.layouts);
	kernel->walkers =
		(struct kernel_walkers){ kernel->programs, .warnings = setting->options->warnings };
	kernel->spaces.max_table_bytes = setting->options->max_memory;
	kernel->spaces.warnings = setting->options->warnings;
	ring_fd = bpf_map__fd(kernel->programs->maps.ring);
	TRY(bpf_ring_init(&kernel->ring, ring_fd, kernel->programs->rodata->config.ring_size));
	TRY(pace_init(&kernel->pace, setting->epoll_fd, ring_fd));
	if (setting->period) {
		TRY(lane_reader_init(&kernel->lanes, bpf_map__fd(kernel->programs->maps.lanes),
				     kernel->programs->rodata->config.cpus));
		TRY(kernel_walkers_serve_sampler(&kernel->walkers));
		if (setting->options->events.lbr)
			warn_of(setting->options->warnings,
				error_prefix(branch_events_init(&kernel->branches, setting),
					     WITHOUT_BRANCHES));
		if (!branch_events_are_per_task(&kernel->branches, setting))
			TRY(open_events(kernel, EVERY_TASK));
	}
	setting->intake->processes.unpublish = unpublish;
	setting->intake->processes.context = &kernel->spaces;
	return NULL;
}

struct error *kernel_engine_create(const struct engine_setting *setting, struct engine **engine)
{
	struct kernel_engine *kernel = calloc(1, sizeof *kernel);
	struct error *error;

	if (!kernel)
		return error_no_memory();
	kernel->engine = (struct engine){ &methods, *setting };
	kernel->pace.timer_fd = -1;
	error = set_up(kernel);
	if (error)
		destroy(&kernel->engine);
	else
		*engine = &kernel->engine;
	return error;
}
