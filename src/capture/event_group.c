#include "capture/event_group.h"

#include <bpf/libbpf.h>
#include <errno.h>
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
		/* perf grants a task's event on any possible CPU, and refuses only the others. */
		if (cpu_state_of(cpu) != CPU_ONLINE)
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
	close_rings(group);
}

struct error *event_group_open_on(struct event_group *group, struct perf_event_attr attributes,
				  pid_t task, size_t cpu, unsigned long flags, int *fd)
{
	AUTO_FD event = -1;

	if (cpu >= group->rings.count || !group->rings.items[cpu].control)
		return error_with_code(ENODEV, "CPU %zu is not online", cpu);
	TRY(VECTOR_RESERVE(&group->events, 1));
	event = perf_open(&attributes, task, (int)cpu, flags);
	if (event < 0)
		return error_errno(errno, "cannot open a perf event");
	if (ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, group->rings.items[cpu].fd))
		return error_errno(errno, "cannot give a perf event its ring buffer");
	*fd = group->events.items[group->events.count++] = take_fd(&event);
	return NULL;
}

struct error *event_group_open(struct event_group *group, struct perf_event_attr attributes,
			       pid_t task, unsigned long flags)
{
	int fd;

	for (size_t cpu = 0; cpu < group->rings.count; cpu++)
		if (group->rings.items[cpu].control)
			TRY(event_group_open_on(group, attributes, task, cpu, flags, &fd));
	return NULL;
}

void event_group_control(const struct event_group *group, unsigned long request)
{
	VECTOR_EACH(fd, &group->events)
		ioctl(*fd, request, 0);
}
