#include "capture/sideband_watch.h"

#include <poll.h>

#include "base/clock.h"

#define WATCH_CHECK_INTERVAL (SECOND / 2)

enum {
	MOST_ANCESTORS = 16
};

struct error *sideband_watch(struct sideband *sideband, pid_t task, unsigned long flags)
{
	struct perf_event_attr attributes = perf_dummy_event();
	size_t first = sideband->group.events.count;

	attributes.mmap = attributes.mmap2 = attributes.task = 1;
	attributes.comm = attributes.comm_exec = 1;
	attributes.inherit = task != EVERY_TASK && !flags;
	attributes.sample_id_all = 1;
	attributes.sample_type = PERF_SAMPLE_TIME;
	TRY(event_group_open(&sideband->group, attributes, task, flags));
	sideband->sees_every_task |= !attributes.inherit;
	sideband->sees_one_cgroup = flags & PERF_FLAG_PID_CGROUP;
	for (size_t i = first; attributes.inherit && i < sideband->group.events.count; i++)
		TRY(VECTOR_PUSH(&sideband->watches, sideband->group.events.items[i]));
	return NULL;
}

/* An event hangs up once its task, and every task that inherited it, has exited. */
static struct error *close_idle_watches(struct sideband *sideband)
{
	AUTO_VECTOR VECTOR(struct pollfd) polled = { 0 };
	AUTO(map) closed = { 0 };
	size_t kept = 0;

	VECTOR_EACH(fd, &sideband->watches)
		TRY(VECTOR_PUSH(&polled, (struct pollfd){ .fd = *fd }));
	if (poll(polled.items, polled.count, 0) <= 0)
		return NULL;
	VECTOR_EACH(watch, &polled)
		if (watch->revents & POLLHUP)
			TRY(map_put(&closed, (uint64_t)watch->fd, NULL));
	sideband->watches.count = 0;
	VECTOR_EACH(watch, &polled)
		if (watch->revents & POLLHUP)
			close(watch->fd);
		else
			sideband->watches.items[sideband->watches.count++] = watch->fd;
	VECTOR_EACH(fd, &sideband->group.events)
		if (!map_find(&closed, (uint64_t)*fd))
			sideband->group.events.items[kept++] = *fd;
	sideband->group.events.count = kept;
	return NULL;
}

static void watch_threads(struct sideband *sideband, struct process *process)
{
	AUTO(id_list) threads = { 0 };

	process->is_watched = true;
	error_destroy(proc_list_threads(process->pid, &threads));
	VECTOR_EACH(thread, &threads.ids)
		error_destroy(sideband_watch(sideband, *thread, 0));
}

/* Lists the ancestors that lack events. None if the line does not lead back to the target. */
static size_t find_unwatched_ancestors(const struct process_table *table, pid_t pid,
				       pid_t ancestors[MOST_ANCESTORS])
{
	for (size_t count = 0; count < MOST_ANCESTORS; count++) {
		struct proc_status status = { 0 };
		const struct process *parent;

		error_destroy(proc_read_status(pid, &status));
		if (!status.parent)
			break;
		pid = ancestors[count] = status.parent;
		parent = process_find(table, pid);
		if (parent && parent->is_watched)
			return count + parent->lost_main_thread;
	}
	return 0;
}

void sideband_watch_again(struct sideband *sideband, struct process *process)
{
	pid_t ancestors[MOST_ANCESTORS];
	size_t count;

	process->is_watched = true;
	if (sideband->sees_every_task)
		return;
	count = find_unwatched_ancestors(sideband->table, process->pid, ancestors);
	watch_threads(sideband, process);
	for (size_t i = 0; i < count; i++) {
		struct process *ancestor = NULL;

		error_destroy(process_enter(sideband->table, ancestors[i], &ancestor));
		if (ancestor) {
			process_reset(sideband->table, ancestor);
			watch_threads(sideband, ancestor);
		}
	}
}

struct error *sideband_tidy_watches(struct sideband *sideband, uint64_t time)
{
	if (!sideband->has_seen_exit || time < sideband->watches_checked_at + WATCH_CHECK_INTERVAL)
		return NULL;
	sideband->has_seen_exit = false;
	sideband->watches_checked_at = time;
	return close_idle_watches(sideband);
}
