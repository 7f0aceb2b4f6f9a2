#include "capture/event_group.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "base/cleanup.h"
#include "process/procfs.h"

#define CPU_DIRECTORY "/sys/devices/system/cpu"

enum {
	SMALLEST_RING = 32 << 10
};

size_t possible_cpus(void)
{
	int count = libbpf_num_possible_cpus();

	return (size_t)(count > 0 ? count : sysconf(_SC_NPROCESSORS_CONF));
}

enum cpu_state cpu_state_of(size_t cpu)
{
	char path[64];

	snprintf(path, sizeof path, CPU_DIRECTORY "/cpu%zu", cpu);
	if (cpu >= possible_cpus() || (access(path, F_OK) && !access(CPU_DIRECTORY "/cpu0", F_OK)))
		return CPU_ABSENT;
	/* A CPU that cannot go offline has no such file. */
	snprintf(path, sizeof path, CPU_DIRECTORY "/cpu%zu/online", cpu);
	return proc_read_number(path, 1) ? CPU_ONLINE : CPU_OFFLINE;
}

static void close_rings(struct event_group *group)
{
	VECTOR_EACH(ring, &group->rings)
		perf_ring_deinit(ring);
	VECTOR_DEINIT(&group->rings);
}

static struct error *open_rings(struct event_group *group, size_t size, int epoll_fd)
{
	size_t cpus = possible_cpus();

	for (size_t cpu = 0; cpu < cpus; cpu++) {
		struct epoll_event readable = { .events = EPOLLIN };
		struct perf_ring *ring;
		struct error *error;

		TRY(VECTOR_PUSH(&group->rings, (struct perf_ring){ 0 }));
		/* The ring is a task's event, which perf grants and keeps on an offline CPU too. */
		if (cpu_state_of(cpu) == CPU_ABSENT)
			continue;
		ring = &group->rings.items[cpu];
		error = perf_ring_init_shared(
			ring, (int)cpu, size,
			group->is_urgent ? 1 : size / (group->is_patient ? 2 : 4));
		if (error && error->code != ENODEV)
			return error;
		error_destroy(error);
		if (ring->control && epoll_ctl(epoll_fd, EPOLL_CTL_ADD, ring->fd, &readable))
			return error_errno(errno, "cannot wait for a perf ring buffer");
	}
	return NULL;
}

struct error *event_group_init(struct event_group *group, size_t ring_size, int epoll_fd)
{
	for (;; ring_size /= 2) {
		struct error *error = open_rings(group, ring_size, epoll_fd);

		if (!error || ring_size <= SMALLEST_RING ||
		    (error->code != EPERM && error->code != ENOMEM))
			return error;
		error_destroy(error);
		close_rings(group);
	}
}

void event_group_deinit(struct event_group *group)
{
	VECTOR_EACH(fd, &group->events)
		close(*fd);
	VECTOR_DEINIT(&group->events);
	VECTOR_DEINIT(&group->cpu_events);
	cpu_watch_deinit(&group->watch);
	close_rings(group);
}

static struct error *attach_program(int event, int program_fd)
{
	if (event >= 0 && program_fd >= 0 && ioctl(event, PERF_EVENT_IOC_SET_BPF, program_fd))
		return error_errno(errno, "cannot attach the BPF program to its event");
	return NULL;
}

/* An event that was open before keeps its descriptor. */
static struct error *open_event(struct event_group *group, struct cpu_event *event)
{
	struct perf_event_attr attributes = event->attributes;
	AUTO_FD fd = -1;

	TRY(VECTOR_RESERVE(&group->events, 1));
	attributes.disabled |= event->program_fd >= 0;
	fd = perf_open(&attributes, event->task, (int)event->cpu, event->flags);
	if (fd < 0)
		return error_errno(errno, "cannot open a perf event");
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, group->rings.items[event->cpu].fd))
		return error_errno(errno, "cannot give a perf event its ring buffer");
	TRY(attach_program(fd, event->program_fd));
	if (attributes.disabled && !event->attributes.disabled)
		ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
	if (event->fd < 0)
		event->fd = group->events.items[group->events.count++] = take_fd(&fd);
	else if (dup3(fd, event->fd, O_CLOEXEC) < 0)
		return error_errno(errno, "cannot replace a perf event");
	return NULL;
}

static struct error *watch_cpus(struct event_group *group)
{
	TRY(cpu_watch_init(&group->watch, group->rings.count));
	for (size_t cpu = 0; cpu < group->rings.count; cpu++)
		if (group->rings.items[cpu].control)
			cpu_watch_has_returned(&group->watch, cpu);
	return NULL;
}

static struct error *add_event(struct event_group *group, struct cpu_event event)
{
	struct error *error;

	event.fd = event.program_fd = -1;
	if (event.cpu >= group->rings.count || !group->rings.items[event.cpu].control)
		return error_with_code(ENODEV, "there is no CPU %zu", event.cpu);
	if (event.task != EVERY_TASK && !(event.flags & PERF_FLAG_PID_CGROUP))
		return open_event(group, &event);
	if (!group->watch.wires.count)
		TRY(watch_cpus(group));
	error = open_event(group, &event);
	if (error && cpu_state_of(event.cpu) != CPU_OFFLINE)
		return error;
	error_destroy(error);
	return VECTOR_PUSH(&group->cpu_events, event);
}

struct error *event_group_open_on(struct event_group *group, struct perf_event_attr attributes,
				  pid_t task, size_t cpu, unsigned long flags)
{
	return add_event(group, (struct cpu_event){ attributes, task, flags, .cpu = cpu });
}

struct error *event_group_open(struct event_group *group, struct perf_event_attr attributes,
			       pid_t task, unsigned long flags)
{
	for (size_t cpu = 0; cpu < group->rings.count; cpu++)
		if (group->rings.items[cpu].control)
			TRY(event_group_open_on(group, attributes, task, cpu, flags));
	return NULL;
}

struct error *event_group_open_for(struct event_group *group, const void *owner,
				   struct perf_event_attr attributes, size_t cpu)
{
	return add_event(group,
			 (struct cpu_event){ attributes, EVERY_TASK, 0, cpu, .owner = owner });
}

struct error *event_group_set_program(struct event_group *group, const void *owner, int program_fd)
{
	VECTOR_EACH(event, &group->cpu_events) {
		if (event->owner != owner)
			continue;
		event->program_fd = program_fd;
		TRY(attach_program(event->fd, program_fd));
	}
	return NULL;
}

void event_group_enable(struct event_group *group, const void *owner, bool is_on)
{
	unsigned long request = is_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE;

	VECTOR_EACH(event, &group->cpu_events) {
		if (!owner || event->owner == owner)
			event->attributes.disabled = !is_on;
		if (owner && event->owner == owner && event->fd >= 0)
			ioctl(event->fd, request, 0);
	}
	for (size_t i = 0; !owner && i < group->events.count; i++)
		ioctl(group->events.items[i], request, 0);
}

/* An owner's event may be one that this kind of core lacks. For the others, we try again. */
static void reopen_events(struct event_group *group, size_t cpu)
{
	VECTOR_EACH(event, &group->cpu_events) {
		struct error *error = event->cpu == cpu ? open_event(group, event) : NULL;

		if (error && !event->owner)
			cpu_watch_forget(&group->watch, cpu);
		error_destroy(error);
	}
}

uint64_t event_group_follow_cpus(struct event_group *group)
{
	uint64_t checked_at = group->watch.checked_at, unseen_since = 0;

	if (!cpu_watch_is_due(&group->watch))
		return 0;
	for (size_t cpu = 0; cpu < group->rings.count; cpu++) {
		if (group->rings.items[cpu].control && cpu_watch_has_returned(&group->watch, cpu)) {
			reopen_events(group, cpu);
			unseen_since = checked_at;
		}
	}
	return unseen_since;
}
