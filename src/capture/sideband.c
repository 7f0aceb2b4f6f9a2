#include "capture/sideband.h"

#include <limits.h>

#include "base/clock.h"
#include "base/numbers.h"

enum {
	RING_SIZE = 512 << 10,
	LONGEST_RECORD = PATH_MAX + 128
};

enum change_kind {
	FORKED,
	CALLED_EXEC,
	RENAMED,
	MAPPED,
	EXITED,
	LOST
};

struct change {
	uint64_t time, sequence;
	enum change_kind kind;
	pid_t pid;
	pid_t other; /* The parent for FORKED, and otherwise the thread. */
	struct map_report map;
	char *text; /* The path or the name. */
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
}

struct error *sideband_watch(struct sideband *sideband, pid_t task, unsigned long flags)
{
	struct perf_event_attr attributes = perf_dummy_event();

	attributes.mmap = attributes.mmap2 = attributes.task = 1;
	attributes.comm = attributes.comm_exec = 1;
	attributes.inherit = task != EVERY_TASK && !flags;
	attributes.sample_id_all = 1;
	attributes.sample_type = PERF_SAMPLE_TIME;
	TRY(event_group_open(&sideband->group, attributes, task, flags));
	sideband->sees_every_task |= !attributes.inherit;
	return NULL;
}

static struct error *enqueue(struct sideband *sideband, struct change change, const char *text)
{
	TRY(VECTOR_RESERVE(&sideband->pending, 1));
	if (text && !(change.map.path = change.text = strdup(text)))
		return error_no_memory();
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

static int by_time(const void *left, const void *right)
{
	const struct change *a = left, *b = right;

	return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->sequence, b->sequence);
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
	VECTOR_EACH(ring, &sideband->group.rings)
		TRY(read_ring(sideband, ring));
	sideband->read_at = now;
	if (sideband->pending.count > waiting) {
		for (size_t i = 0; i < sideband->pending.count; i++)
			sideband->pending.items[i].sequence = i;
		VECTOR_SORT(&sideband->pending, by_time);
	}
	return NULL;
}

static struct error *apply_to(struct process_table *table, struct process *process,
			      const struct change *change)
{
	switch (change->kind) {
	case MAPPED:
		return process_mapped(table, process, &change->map, change->time);
	case EXITED:
		process->lost_a_thread = true;
		process->lost_main_thread |= change->other == change->pid;
		return NULL;
	case CALLED_EXEC:
	case RENAMED:
		snprintf(process->comm, sizeof process->comm, "%s", change->text);
		return NULL;
	default:
		return NULL;
	}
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
		return process_forked(table, change->other, change->pid);
	if (change->kind == CALLED_EXEC)
		TRY(process_called_exec(table, change->pid));
	process = process_find(table, change->pid);
	if (!process)
		return NULL;
	if (change->time < sideband->losing_until)
		process_distrust(table, process);
	return apply_to(table, process, change);
}

struct error *sideband_advance(struct sideband *sideband, uint64_t time)
{
	if (time > sideband->read_at)
		TRY(sideband_read(sideband));
	while (sideband->applied < sideband->pending.count &&
	       sideband->pending.items[sideband->applied].time <= time) {
		struct change *change = &sideband->pending.items[sideband->applied++];
		struct error *error = apply(sideband, change);

		free(TAKE(change->text));
		TRY(error);
	}
	return NULL;
}

struct error *sideband_recover(struct sideband *sideband, struct process *process, pid_t task)
{
	AUTO(proc_maps) maps = { 0 };

	process->snapshot_time = clock_now();
	error_destroy(proc_maps_init(&maps, task));
	if (!maps.entries.count)
		return NULL;
	TRY(sideband_read(sideband));
	VECTOR_EACH(change, &sideband->pending) {
		if (change->pid != process->pid)
			continue;
		if (change->kind == FORKED || change->kind == CALLED_EXEC)
			return NULL;
		if (change->kind != MAPPED)
			continue;
		VECTOR_EACH(report, &maps.entries)
			if (report->start < change->map.end && change->map.start < report->end)
				report->is_executable = false;
	}
	return process_take_snapshot(sideband->table, process, &maps);
}
