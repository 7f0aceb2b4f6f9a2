/* perf's software, hardware and cache events, on every CPU. They belong to the sideband. */
#include <errno.h>

#include "capture/tracers/occurrences.h"
#include "capture/tracers/perf_event_names.h"

enum {
	SHORTEST_CLOCK_PERIOD = 10000 /* The kernel's timer goes no lower, whatever it is told. */
};

struct perf_event_tracer {
	struct occurrence_tracer counting;
};

/* It is asked last, and so takes every name, to say what an unknown one may have meant. */
static bool recognises(const char *event, struct error **error)
{
	*error = perf_event_parse(event, &(struct perf_event_attr){ 0 });
	return true;
}

static bool is_clock(const struct perf_event_attr *event)
{
	return event->type == PERF_TYPE_SOFTWARE && (event->config == PERF_COUNT_SW_CPU_CLOCK ||
						     event->config == PERF_COUNT_SW_TASK_CLOCK);
}

/* Such an event can run the program each time, which then counts only the target's. */
static bool is_counted_by_program(const struct perf_event_attr *event)
{
	return event->type == PERF_TYPE_SOFTWARE && !is_clock(event);
}

static struct error *choose_rate(const struct recorder_options *options,
				 struct perf_event_attr *event)
{
	long fastest = proc_read_number("/proc/sys/kernel/perf_event_max_sample_rate", INT32_MAX);

	event->sample_period = is_counted_by_program(event) ? 1 : options->events.period;
	if (!event->sample_period) {
		event->freq = 1;
		event->sample_freq = options->frequency;
		if (options->frequency > fastest)
			return error_new("-F is above kernel.perf_event_max_sample_rate, %ld",
					 fastest);
	} else if (is_clock(event) && event->sample_period < SHORTEST_CLOCK_PERIOD) {
		return error_new("a clock's -c is in nanoseconds, and at least %d",
				 SHORTEST_CLOCK_PERIOD);
	}
	return NULL;
}

static bool can_count(struct perf_event_attr event, size_t cpu)
{
	AUTO_FD fd = perf_open(&(struct perf_event_attr){ .type = event.type,
							  .config = event.config,
							  .config1 = event.config1,
							  .config2 = event.config2,
							  .disabled = 1 },
			       EVERY_TASK, (int)cpu, 0);

	return fd >= 0;
}

static struct error *describe_absence(struct perf_event_attr event, size_t cpu)
{
	if (can_count(event, cpu))
		return error_new("this machine can count the event, but cannot take samples on it");
	if (event.type == PERF_TYPE_SOFTWARE)
		return error_new("this kernel does not have the event");
	if (can_count((struct perf_event_attr){ .type = PERF_TYPE_HARDWARE }, cpu))
		return error_new("this CPU does not have the event");
	return error_new("this machine has no hardware counters, as is usual in a virtual one; "
			 "cpu-clock needs none");
}

static bool is_absence(const struct error *error)
{
	return error && (error->code == ENOENT || error->code == EOPNOTSUPP ||
			 error->code == EINVAL || error->code == ENODEV || error->code == ENXIO);
}

/* Where cores are of two kinds, an event may be on only some. */
static struct error *open_events(struct perf_event_tracer *perf, struct perf_event_attr event)
{
	const struct engine_setting *setting = &perf->counting.tracer.engine->setting;
	struct event_group *group = &setting->intake->sideband.group;
	size_t having = 0, lacking = 0, lacking_cpu = 0;

	for (size_t cpu = 0; cpu < group->rings.count; cpu++) {
		struct error *error;

		if (!group->rings.items[cpu].control || !engine_samples_cpu(setting, cpu))
			continue;
		error = event_group_open_for(group, perf, event, cpu);
		if (!is_absence(error)) {
			TRY(error);
			having += cpu_state_of(cpu) == CPU_ONLINE;
			continue;
		}
		error_destroy(error);
		lacking++;
		lacking_cpu = cpu;
	}
	if (!having)
		return describe_absence(event, lacking_cpu);
	if (lacking)
		warn_of(setting->options->warnings,
			error_new("%s: only %zu of %zu CPUs have the event",
				  perf->counting.tracer.event, having, having + lacking));
	return NULL;
}

static struct error *set_up(struct tracer *tracer)
{
	struct perf_event_tracer *perf = (struct perf_event_tracer *)tracer;
	const struct recorder_options *options = tracer_options(tracer);
	struct perf_event_attr event = perf_dummy_event();

	event.config = 0;
	event.disabled = 1;
	TRY(perf_event_parse(tracer->event, &event));
	TRY(choose_rate(options, &event));
	TRY(open_events(perf, event));
	TRY(occurrences_set_up(&perf->counting, "on_perf_event",
			       is_clock(&event) ? "nanoseconds" : "count",
			       is_counted_by_program(&event) ? options->events.period ?: 1 : 1));
	return event_group_set_program(&tracer_intake(tracer)->sideband.group, tracer,
				       perf->counting.program_fd);
}

static struct error *start(struct tracer *tracer)
{
	event_group_enable(&tracer_intake(tracer)->sideband.group, tracer, true);
	return NULL;
}

static void stop(struct tracer *tracer)
{
	event_group_enable(&tracer_intake(tracer)->sideband.group, tracer, false);
}

static const struct tracer_methods methods = {
	.set_up = set_up,
	.start = start,
	.stop = stop,
	.take_stack = occurrences_take_stack,
};

const struct tracer_type perf_event_tracer = { &methods, sizeof(struct perf_event_tracer),
					       recognises };
