#include "capture/sideband.h"

#include "base/clock.h"
#include "base/numbers.h"
#include "capture/jit_names.h"
#include "capture/sideband_watch.h"

enum {
	RING_SIZE = 512 << 10
};

/*
 * An exec writes its records before it lets anyone open or read the new memory. All that it shows
 * of a set-user-ID program may be an exit of the main thread.
 */
static enum space_fate fate_of_space(void *context, const struct process_view *view, pid_t task)
{
	struct sideband *sideband = context;
	pid_t pid = view->process->pid;
	bool is_in_doubt;

	sideband->failure = sideband_read(sideband);
	if (task == pid && view->process->lost_main_thread)
		return SPACE_LEFT;
	is_in_doubt = sideband->failure || view->time < sideband->losing_until;
	for (size_t i = sideband->changes.taken; i < sideband->changes.list.count; i++) {
		const struct change *change = &sideband->changes.list.items[i];

		is_in_doubt |= change->kind == LOST;
		if (change->pid != pid)
			continue;
		if (change->kind == FORKED || change->kind == CALLED_EXEC ||
		    (change->kind == EXITED && change->other == task))
			return SPACE_LEFT;
		is_in_doubt |= change->kind == EXITED && change->other == pid;
	}
	return is_in_doubt ? SPACE_IN_DOUBT : SPACE_STAYS;
}

struct error *sideband_init(struct sideband *sideband, struct process_table *table, int epoll_fd)
{
	sideband->table = table;
	table->memories.fate_of = fate_of_space;
	table->memories.context = sideband;
	return event_group_init(&sideband->group, RING_SIZE, epoll_fd);
}

void sideband_deinit(struct sideband *sideband)
{
	event_group_deinit(&sideband->group);
	changes_deinit(&sideband->changes);
	error_destroy(TAKE(sideband->failure));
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

static struct error *tell_listeners(struct sideband *sideband)
{
	VECTOR_EACH(change, &sideband->changes.list) {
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
	return changes_add_loss(&sideband->changes, since);
}

struct error *sideband_read(struct sideband *sideband)
{
	size_t waiting = changes_drop_taken(&sideband->changes);
	uint64_t now = clock_now();

	TRY(TAKE(sideband->failure));
	TRY(follow_cpus(sideband));
	VECTOR_EACH(ring, &sideband->group.rings)
		TRY(changes_read_ring(&sideband->changes, ring, sideband->read_at));
	sideband->read_at = now;
	if (sideband->changes.list.count > waiting) {
		TRY(changes_sort(&sideband->changes));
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
	/* A copy, because to apply it may be to read more. */
	for (struct change change; changes_take(&sideband->changes, time, &change);) {
		struct error *error = apply(sideband, &change);

		free(change.text);
		TRY(error);
	}
	return sideband_tidy_watches(sideband, time);
}

/*
 * Takes out of `maps` what the process mapped after the time that the table has reached. Gives the
 * time up to which records may be missing.
 */
static uint64_t rewind_maps(const struct sideband *sideband, pid_t pid, struct proc_maps *maps)
{
	uint64_t losing_until = sideband->losing_until;

	VECTOR_EACH(change, &sideband->changes.list) {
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
