#include "capture/kernel/branches.h"

#include <errno.h>

#include "base/clock.h"
#include "base/numbers.h"

#define CALIBRATION (2 * MILLISECOND)

void branch_events_deinit(struct branch_events *events)
{
	VECTOR_DEINIT(&events->configs);
	VECTOR_DEINIT(&events->targets);
}

/* Reference cycles come at one rate whatever the CPU's speed, so a sample stands for a time. */
static struct perf_event_attr counter(uint64_t config)
{
	struct perf_event_attr attributes = perf_dummy_event();

	attributes.type = PERF_TYPE_HARDWARE;
	attributes.config = config;
	return attributes;
}

static struct perf_event_attr sampler(uint64_t config, uint64_t period)
{
	struct perf_event_attr attributes = counter(config);

	attributes.disabled = 1;
	attributes.sample_period = period;
	attributes.sample_type = PERF_SAMPLE_BRANCH_STACK;
	/* With user calls alone, a sample in the kernel finds them as they were at its entry. */
	attributes.branch_sample_type = PERF_SAMPLE_BRANCH_CALL_STACK | PERF_SAMPLE_BRANCH_USER |
					PERF_SAMPLE_BRANCH_NO_FLAGS | PERF_SAMPLE_BRANCH_NO_CYCLES;
	return attributes;
}

/* The event on the small cores of a hybrid processor. On any other, the usual one. */
static uint64_t small_core_config(void)
{
	long type = proc_read_number("/sys/bus/event_source/devices/cpu_atom/type", 0);

	return (uint64_t)type << PERF_PMU_TYPE_SHIFT | PERF_COUNT_HW_REF_CPU_CYCLES;
}

/* Gives 0 or perf's errno. */
static int try_event(struct perf_event_attr attributes, int cpu)
{
	AUTO_FD fd = perf_open(&attributes, 0, cpu, 0);

	return fd < 0 ? errno : 0;
}

static struct error *find_config(int cpu, uint64_t *config)
{
	int code;

	*config = PERF_COUNT_HW_REF_CPU_CYCLES;
	if (try_event(counter(*config), cpu))
		*config = small_core_config();
	code = try_event(sampler(*config, INT32_MAX), cpu);
	if (!code)
		return NULL;
	if (code != ENOENT && code != EOPNOTSUPP && code != EINVAL && code != ENODEV)
		return error_errno(code, "cannot open a hardware event");
	if (try_event(counter(PERF_COUNT_HW_CPU_CYCLES), -1))
		return error_new("this machine has no hardware counters, as in most virtual ones");
	return error_new("this CPU, or its hypervisor, offers none in call-stack mode");
}

struct error *branch_events_probe(void)
{
	uint64_t config;

	return find_config(-1, &config);
}

/* Cycles in a nanosecond, or 0 if we did not run on that kind of core. */
static double measure_rate(uint64_t config)
{
	struct perf_event_attr attributes = counter(config);
	uint64_t until = clock_now() + CALIBRATION, count_and_time[2];
	AUTO_FD fd = -1;

	attributes.exclude_kernel = 0;
	attributes.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
	fd = perf_open(&attributes, 0, -1, 0);
	while (clock_now() < until)
		;
	if (read(fd, count_and_time, sizeof count_and_time) < 0 ||
	    count_and_time[1] < CALIBRATION / 4)
		return 0;
	return (double)count_and_time[0] / (double)count_and_time[1];
}

struct error *branch_events_init(struct branch_events *events, const struct engine_setting *setting)
{
	const struct event_group *group = &setting->intake->sideband.group;
	double rate = 0;

	for (size_t cpu = 0; cpu < group->rings.count; cpu++) {
		uint64_t config = 0;

		if (cpu_state_of(cpu) == CPU_ONLINE && engine_samples_cpu(setting, cpu))
			TRY(find_config((int)cpu, &config));
		TRY(VECTOR_PUSH(&events->configs, config));
	}
	for (int round = 0; round < 8 && rate <= 0; round++)
		rate = measure_rate(round % 2 ? small_core_config() : PERF_COUNT_HW_REF_CPU_CYCLES);
	events->period = (uint64_t)(rate * (double)setting->period);
	return events->period ? NULL : error_new("the counter of reference cycles does not count");
}

struct perf_event_attr branch_event(const struct branch_events *events,
				    const struct engine_setting *setting, size_t cpu)
{
	struct perf_event_attr attributes = sampler(events->configs.items[cpu], events->period);

	attributes.exclude_kernel = 0;
	attributes.inherit = branch_events_are_per_task(events, setting) &&
			     setting->options->target != TARGET_THREADS;
	return attributes;
}

struct error *branch_events_add_target(struct branch_events *events, pid_t id)
{
	VECTOR_EACH(target, &events->targets)
		if (*target == id)
			return NULL;
	return VECTOR_PUSH(&events->targets, id);
}

struct error *branch_events_list_tasks(const struct branch_events *events,
				       const struct engine_setting *setting, struct id_list *tasks)
{
	VECTOR_EACH(target, &events->targets) {
		AUTO(id_list) threads = { 0 };

		if (setting->options->target == TARGET_THREADS)
			TRY(VECTOR_PUSH(&threads.ids, *target));
		else /* It may have ended. */
			error_destroy(proc_list_threads(*target, &threads));
		VECTOR_EACH(thread, &threads.ids)
			TRY(VECTOR_PUSH(&tasks->ids, *thread));
	}
	return NULL;
}
