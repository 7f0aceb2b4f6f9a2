#include "capture/sideband.h"

#include <limits.h>
#include <poll.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "capture/jit_names.h"

#define WATCH_CHECK_INTERVAL (SECOND / 2)

enum {
	MOST_ANCESTORS = 16,
	RING_SIZE = 512 << 10,
	LONGEST_RECORD = PATH_MAX + 128,
	MOST_SHARED_TEXTS = 4096,
	LONGEST_SHARED_TEXT = 200,
};

struct error *sideband_init(struct sideband *sideband, struct process_table *table, int epoll_fd)
{
	sideband->table = table;
	return event_group_init(&sideband->group, RING_SIZE, epoll_fd);
}

void sideband_deinit(struct sideband *sideband)
{
	event_group_deinit(&sideband->group);
	VECTOR_EACH(change, &sideband->pending)
		free(change->text);
	VECTOR_DEINIT(&sideband->pending);
	VECTOR_DEINIT(&sideband->spare);
	intern_deinit(&sideband->texts);
	VECTOR_DEINIT(&sideband->watches);
	VECTOR_DEINIT(&sideband->listeners);
}

struct error *sideband_listen(struct sideband *sideband, struct sideband_listener *listener)
{
	return VECTOR_PUSH(&sideband->listeners, listener);
}

void sideband_stop_listening(struct sideband *sideband, const struct sideband_listener *listener)
{
	size_t kept = 0;

	VECTOR_EACH(other, &sideband->listeners)
		if (*other != listener)
			sideband->listeners.items[kept++] = *other;
	sideband->listeners.count = kept;
}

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

static struct error *keep_text(struct intern *texts, const char *text, struct change *change)
{
	size_t size = strlen(text);
	uint32_t id;

	if (!intern_find(texts, text, size, &id)) {
		if (size > LONGEST_SHARED_TEXT || intern_count(texts) == MOST_SHARED_TEXTS) {
			change->map.path = change->text = strdup(text);
			return change->text ? NULL : error_no_memory();
		}
		TRY(intern_add(texts, text, size, &id));
	}
	change->map.path = intern_data(texts, id);
	return NULL;
}

static struct error *enqueue(struct sideband *sideband, struct change change, const char *text)
{
	TRY(VECTOR_RESERVE(&sideband->pending, 1));
	if (text)
		TRY(keep_text(&sideband->texts, text, &change));
	sideband->pending.items[sideband->pending.count++] = change;
	return NULL;
}

static struct error *take_record(struct sideband *sideband, const struct perf_event_header *record,
				 uint64_t *time)
{
	struct reader reader = perf_record_reader(record), ending = reader;
	struct change change = { .pid = (pid_t)reader_u32(&reader) };

	change.other = (pid_t)reader_u32(&reader);
	reader_seek(&ending, ending.end - 8);
	change.time = reader_u64(&ending);
	if (record->type == PERF_RECORD_THROTTLE)
		sideband->throttles++;
	if (record->type == PERF_RECORD_LOST)
		sideband->lost_records += reader_u64(&reader);
	/* A task outside our PID namespace has the id 0. */
	if (change.pid <= 0)
		return NULL;
	switch (record->type) {
	case PERF_RECORD_MMAP2:
		change.kind = MAPPED;
		change.map = map_report_of_record(&reader);
		*time = change.time;
		return enqueue(sideband, change, change.map.path);
	case PERF_RECORD_COMM:
		change.kind = record->misc & PERF_RECORD_MISC_COMM_EXEC ? CALLED_EXEC : RENAMED;
		*time = change.time;
		return change.pid == change.other
			       ? enqueue(sideband, change, reader_string(&reader))
			       : NULL;
	case PERF_RECORD_FORK:
		change.kind = FORKED;
		*time = change.time;
		return (pid_t)reader_u32(&reader) == change.pid ? enqueue(sideband, change, NULL)
								: NULL;
	case PERF_RECORD_EXIT:
		change.kind = EXITED;
		change.other = (pid_t)reader_u32(&reader);
		*time = change.time;
		return enqueue(sideband, change, NULL);
	default:
		return NULL;
	}
}

/*
 * The kernel reports a loss only with the next record that fits, and samples can come before that.
 * So a ring that was nearly full counts as having lost records, from its last one until now.
 */
static struct error *read_ring(struct sideband *sideband, struct perf_ring *ring)
{
	uint64_t last = sideband->read_at;
	bool was_full = false;

	for (const struct perf_event_header *record; (record = perf_ring_peek(ring));
	     perf_ring_pop(ring, record)) {
		was_full |= perf_ring_used(ring) + LONGEST_RECORD > ring->size;
		TRY(take_record(sideband, record, &last));
	}
	if (!was_full)
		return NULL;
	return enqueue(sideband,
		       (struct change){ .time = last, .kind = LOST, .map.end = clock_now() }, NULL);
}

static size_t end_of_run(const struct change *changes, size_t count, size_t start)
{
	size_t end = MIN(start + 1, count);

	while (end < count && changes[end - 1].time <= changes[end].time)
		end++;
	return end;
}

/* Each ring is in order, or nearly, so merging runs beats qsort(). Equal times keep their order. */
static struct error *sort_pending(struct sideband *sideband)
{
	size_t count = sideband->pending.count;

	while (end_of_run(sideband->pending.items, count, 0) < count) {
		__auto_type from = sideband->pending;
		struct change *to;

		sideband->spare.count = 0;
		TRY(VECTOR_RESERVE(&sideband->spare, count));
		to = sideband->spare.items;
		for (size_t left = 0, end; left < count; left = end) {
			size_t middle = end_of_run(from.items, count, left), right = middle;

			end = end_of_run(from.items, count, middle);
			while (left < middle && right < end)
				*to++ = from.items[from.items[right].time < from.items[left].time
							   ? right++
							   : left++];
			to = mempcpy(to, from.items + left, (middle - left) * sizeof *to);
			to = mempcpy(to, from.items + right, (end - right) * sizeof *to);
		}
		sideband->pending = sideband->spare;
		sideband->pending.count = count;
		sideband->spare = from;
	}
	return NULL;
}

static struct error *tell_listeners(struct sideband *sideband)
{
	VECTOR_EACH(change, &sideband->pending) {
		if (change->is_told)
			continue;
		change->is_told = true;
		VECTOR_EACH(listener, &sideband->listeners)
			TRY((*listener)->hear(*listener, change));
	}
	return NULL;
}

/* The events of a task outlast a CPU's absence, but those of every task have to be made anew. */
static struct error *follow_cpus(struct sideband *sideband)
{
	uint64_t since = event_group_follow_cpus(&sideband->group);

	if (!since || !sideband->sees_every_task)
		return NULL;
	return enqueue(sideband,
		       (struct change){ .time = since, .kind = LOST, .map.end = clock_now() },
		       NULL);
}

struct error *sideband_read(struct sideband *sideband)
{
	size_t waiting = sideband->pending.count - sideband->applied;
	uint64_t now = clock_now();

	if (sideband->applied) {
		memmove(sideband->pending.items, sideband->pending.items + sideband->applied,
			waiting * sizeof(struct change));
		sideband->pending.count = waiting;
		sideband->applied = 0;
	}
	TRY(follow_cpus(sideband));
	VECTOR_EACH(ring, &sideband->group.rings)
		TRY(read_ring(sideband, ring));
	sideband->read_at = now;
	if (sideband->pending.count > waiting) {
		TRY(sort_pending(sideband));
		TRY(tell_listeners(sideband));
	}
	return NULL;
}

static struct error *apply_to(const struct sideband *sideband, struct process *process,
			      const struct change *change)
{
	struct process_table *table = sideband->table;

	switch (change->kind) {
	case MAPPED:
		process->checked_until = 0;
		if (sideband->postpones && !process->start_time && !change->text)
			return process_postpone_mapping(table, process, &change->map, change->time);
		TRY(process_catch_up(table, process));
		return process_mapped(table, process, &change->map, change->time);
	case EXITED:
		process->lost_a_thread = true;
		process->lost_main_thread |= change->other == change->pid;
		/* Should other threads live on, it is read from /proc when one is sampled. */
		if (sideband->postpones && process->lost_main_thread && !process->start_time)
			process->gone_at = change->time;
		/* This is all that a set-user-ID command shows of its exec. */
		process->awaits_exec = false;
		return NULL;
	case CALLED_EXEC:
	case RENAMED:
		strncpy(process->comm, change->map.path, sizeof process->comm - 1);
		return NULL;
	default:
		return NULL;
	}
}

/* The child may be gone before its own mappings could be read. */
static struct error *apply_fork(struct sideband *sideband, const struct change *change)
{
	struct process *parent = process_find(sideband->table, change->other);
	pid_t parent_pid = change->other, child_pid = change->pid;

	if (parent)
		TRY(process_catch_up(sideband->table, parent));
	if (parent && !process_is_trusted(sideband->table, parent) &&
	    change->time >= MAX(sideband->losing_until, parent->checked_until))
		TRY(sideband_recover(sideband, parent, parent_pid, change->time));
	TRY(process_forked(sideband->table, parent_pid, child_pid));
	if (!parent || !sideband->jit)
		return NULL;
	return jit_names_forked(
		sideband->jit,
		&(struct process_view){ sideband->table, parent, parent_pid, change->time },
		process_find(sideband->table, child_pid));
}

static struct error *apply(struct sideband *sideband, const struct change *change)
{
	struct process_table *table = sideband->table;
	struct process *process;

	if (change->kind == LOST) {
		process_table_distrust(table);
		sideband->losing_until = MAX(sideband->losing_until, change->map.end);
		return NULL;
	}
	if (change->kind == FORKED)
		return apply_fork(sideband, change);
	sideband->has_seen_exit |= change->kind == EXITED;
	if (change->kind == CALLED_EXEC)
		TRY(process_called_exec(table, change->pid));
	process = process_find(table, change->pid);
	if (!process)
		return NULL;
	if (change->time < sideband->losing_until)
		process_distrust(table, process);
	return apply_to(sideband, process, change);
}

struct error *sideband_advance(struct sideband *sideband, uint64_t time)
{
	if (time > sideband->read_at)
		TRY(sideband_read(sideband));
	while (sideband->applied < sideband->pending.count &&
	       sideband->pending.items[sideband->applied].time <= time) {
		/* A copy, because to apply it may be to read more. */
		struct change change = sideband->pending.items[sideband->applied];
		struct error *error;

		sideband->pending.items[sideband->applied++].text = NULL;
		error = apply(sideband, &change);
		free(change.text);
		TRY(error);
	}
	if (!sideband->has_seen_exit || time < sideband->watches_checked_at + WATCH_CHECK_INTERVAL)
		return NULL;
	sideband->has_seen_exit = false;
	sideband->watches_checked_at = time;
	return close_idle_watches(sideband);
}

/*
 * Takes out of `maps` what the process mapped after the time that the table has reached. Gives the
 * time up to which records may be missing.
 */
static uint64_t rewind_maps(const struct sideband *sideband, pid_t pid, struct proc_maps *maps)
{
	uint64_t losing_until = sideband->losing_until;

	VECTOR_EACH(change, &sideband->pending) {
		if (change->kind == LOST)
			losing_until = MAX(losing_until, change->map.end);
		if (change->pid != pid)
			continue;
		if (change->kind == FORKED || change->kind == CALLED_EXEC)
			maps->entries.count = 0;
		if (change->kind != MAPPED)
			continue;
		VECTOR_EACH(report, &maps->entries)
			if (report->start < change->map.end && change->map.start < report->end)
				report->is_executable = false;
	}
	return losing_until;
}

struct error *sideband_recover(struct sideband *sideband, struct process *process, pid_t task,
			       uint64_t time)
{
	AUTO(proc_maps) maps = { 0 };
	uint64_t losing_until;

	process->snapshot_time = clock_now();
	error_destroy(process_read_maps(process, task, &maps));
	TRY(sideband_read(sideband));
	losing_until = rewind_maps(sideband, process->pid, &maps);
	if (!process_is_trusted(sideband->table, process))
		process_prune(sideband->table, process, &maps, time < losing_until);
	/* What is mapped now may have come later, in a record that was lost. */
	if (time < losing_until)
		process->checked_until = losing_until;
	else if (maps.entries.count)
		TRY(process_take_snapshot(sideband->table, process, &maps));
	return NULL;
}
