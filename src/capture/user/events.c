#include "capture/user/events.h"

#include <errno.h>

#include "base/cleanup.h"
#include "base/numbers.h"
#include "capture/user/record.h"

enum {
	/* A record's size has 16 bits. The kernel shortens the copy to make room for the rest. */
	LARGEST_STACK_COPY = 65528,
	/* The reader is woken at a quarter, and must come before the rest is used up. */
	FEWEST_SAMPLES_A_RING = 8,
};

/* There, perf's cgroup ids are those of another hierarchy. */
static bool is_on_cgroup_v1(void)
{
	AUTO_FREE char *cgroups = NULL;

	error_destroy(proc_read(&cgroups, "/proc/self/cgroup"));
	return cgroups && strstr(cgroups, "perf_event:");
}

static struct perf_event_attr best_event(const struct engine_setting *setting, size_t ring_size)
{
	struct perf_event_attr attributes = engine_event(setting);
	enum target_kind target = setting->options->target;

	attributes.sample_type = USER_SAMPLE_TYPE | (is_on_cgroup_v1() ? 0 : PERF_SAMPLE_CGROUP);
	attributes.sample_regs_user = NATIVE_PERF_REGISTERS;
	attributes.sample_stack_user =
		(uint32_t)MIN(ring_size / FEWEST_SAMPLES_A_RING, LARGEST_STACK_COPY);
	attributes.exclude_callchain_user = 1;
	attributes.read_format = PERF_FORMAT_LOST;
	attributes.comm = attributes.comm_exec = attributes.task = attributes.sample_id_all = 1;
	attributes.inherit = target == TARGET_COMMAND || target == TARGET_PROCESSES;
	attributes.inherit_thread = attributes.inherit && setting->options->no_children;
	if (attributes.inherit)
		attributes.sample_type |= PERF_SAMPLE_READ; /* See user_event_keep_period(). */
	return attributes;
}

/* The newest feature goes first: they came with Linux 6.12, 6.0, 5.13 and 5.7. */
static bool ask_for_less(struct perf_event_attr *attributes, int refusal)
{
	if ((refusal == EACCES || refusal == EPERM) && !attributes->exclude_kernel)
		attributes->exclude_kernel = attributes->exclude_callchain_kernel = 1;
	else if (refusal == EINVAL && attributes->sample_type & PERF_SAMPLE_READ)
		attributes->sample_type &= ~(uint64_t)PERF_SAMPLE_READ;
	else if (refusal == EINVAL && attributes->read_format)
		attributes->read_format = 0;
	else if (refusal == EINVAL && attributes->inherit_thread)
		attributes->inherit_thread = 0;
	else if (refusal == EINVAL && attributes->sample_type != USER_SAMPLE_TYPE)
		attributes->sample_type = USER_SAMPLE_TYPE;
	else
		return false;
	return true;
}

struct error *user_event_choose(const struct engine_setting *setting, size_t ring_size,
				struct perf_event_attr *attributes)
{
	*attributes = best_event(setting, ring_size);
	for (;;) {
		AUTO_FD trial = perf_open(attributes, 0, -1, 0);

		if (trial >= 0)
			return NULL;
		if (!ask_for_less(attributes, errno))
			return error_errno(errno, "cannot sample stacks with perf events");
	}
}

struct error *user_event_keep_period(const struct perf_event_attr *attributes,
				     struct event_group *group, pid_t tid)
{
	if (!attributes->inherit || attributes->sample_type & PERF_SAMPLE_READ)
		return NULL;
	/* With one event that is not inherited, no child's events are like this thread's. */
	for (size_t cpu = 0; cpu < group->rings.count; cpu++)
		if (group->rings.items[cpu].control)
			return event_group_open_on(group, perf_dummy_event(), tid, cpu, 0);
	return NULL;
}

struct user_event_totals user_event_totals(const struct event_group *group)
{
	struct user_event_totals totals = { 0 };

	VECTOR_EACH(event, &group->events) {
		struct user_event_totals one = { 0 };

		if (read(*event, &one, sizeof one) > 0) {
			totals.time += one.time;
			totals.lost += one.lost;
		}
	}
	return totals;
}
