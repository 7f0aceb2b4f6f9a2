#include "process/processes.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/hash.h"

/* A build runs the same compiler again and again, so its table is worth keeping for a while. */
#define IMAGE_LINGER (10 * SECOND)

enum {
	SWEEPS_BETWEEN_ROLL_CALLS = 32, /* Those catch the exits whose records were lost. */
	LARGEST_SEGMENT_GAP = 4 << 20,
	MOST_POSTPONED = 64,
};

void process_invalidate(struct process_table *table, struct process *process)
{
	if (process->published && table->unpublish)
		table->unpublish(table->context, process);
	process->published = 0;
	process->salt = hash_mix(0, ++table->generations) | UINT64_C(1) << 63;
}

void process_reset(struct process_table *table, struct process *process)
{
	process_invalidate(table, process);
	if (table->forget_space)
		table->forget_space(table->forget_context, process);
	if (table->forget_runtimes)
		table->forget_runtimes(process);
	process_memory_close(process);
	space_clear(&process->space, &table->files);
	process->postponed.count = 0;
	process->start_time = process->exec_id = process->cgroup = 0;
	process->snapshot_time = process->gone_at = process->checked_until = 0;
	process->lost_main_thread = process->awaits_exec = process->was_pruned = false;
	process_distrust(table, process);
}

static void process_destroy(struct process_table *table, struct process *process)
{
	process_reset(table, process);
	VECTOR_DEINIT(&process->postponed);
	free(process);
}

void process_table_deinit(struct process_table *table)
{
	MAP_EACH(entry, &table->processes)
		process_destroy(table, entry->pointer);
	map_deinit(&table->processes);
	file_set_deinit(&table->files);
}

struct process *process_find(const struct process_table *table, pid_t pid)
{
	return map_get(&table->processes, (uint64_t)pid);
}

struct error *process_enter(struct process_table *table, pid_t pid, struct process **process)
{
	AUTO_FREE struct process *fresh = NULL;

	*process = process_find(table, pid);
	if (*process)
		return NULL;
	fresh = calloc(1, sizeof *fresh);
	if (!fresh)
		return error_no_memory();
	fresh->pid = pid;
	process_reset(table, fresh);
	TRY(map_put(&table->processes, (uint64_t)pid, fresh));
	*process = TAKE(fresh);
	return NULL;
}

struct error *process_forked(struct process_table *table, pid_t parent_pid, pid_t child_pid)
{
	const struct process *parent = process_find(table, parent_pid);
	struct process *child;

	TRY(process_enter(table, child_pid, &child));
	process_reset(table, child);
	child->parent = parent_pid;
	child->is_watched = true;
	memset(child->comm, 0, sizeof child->comm);
	if (!parent)
		return NULL;
	memcpy(child->comm, parent->comm, sizeof child->comm);
	child->trust = parent->trust;
	return space_copy(&child->space, &parent->space);
}

struct error *process_called_exec(struct process_table *table, pid_t pid)
{
	struct process *process;

	TRY(process_enter(table, pid, &process));
	process_reset(table, process);
	process->trust = table->trust;
	process->is_watched = true;
	return NULL;
}

static struct error *map_beside(struct process_table *table, struct process *process,
				const struct map_report *report, const struct map_report *neighbour,
				uint64_t time)
{
	bool invalidates = false;
	struct mapping *mapping;

	TRY(space_map(&process->space, &table->files, report, neighbour, time, &invalidates));
	if (invalidates)
		process_invalidate(table, process);
	mapping = process->was_pruned ? space_find(&process->space, report->start) : NULL;
	if (mapping && !mapping->is_cached)
		mapping->serial = mapping->serial_if_copy = ++process->space.serial;
	return NULL;
}

struct error *process_mapped(struct process_table *table, struct process *process,
			     const struct map_report *report, uint64_t time)
{
	return map_beside(table, process, report, NULL, time);
}

struct error *process_postpone_mapping(struct process_table *table, struct process *process,
				       const struct map_report *report, uint64_t time)
{
	if (process->postponed.count == MOST_POSTPONED)
		TRY(process_catch_up(table, process));
	return VECTOR_PUSH(&process->postponed, (struct postponed_mapping){ *report, time });
}

struct error *process_catch_up(struct process_table *table, struct process *process)
{
	VECTOR_EACH(mapping, &process->postponed)
		TRY(process_mapped(table, process, &mapping->report, mapping->time));
	VECTOR_DEINIT(&process->postponed);
	return NULL;
}

void process_table_distrust(struct process_table *table)
{
	table->trust++;
}

/* The file mapping among whose segments an anonymous one may lie. */
static const struct map_report *neighbour_of(const struct proc_maps *maps,
					     const struct map_report *report)
{
	const struct map_report *first = maps->entries.items, *end = first + maps->entries.count;

	for (const struct map_report *at = report; at > first && at[-1].end == at->start; at--) {
		if (map_report_has_file(&at[-1]))
			return &at[-1];
		if (!at[-1].is_executable)
			break;
	}
	for (const struct map_report *at = report + 1;
	     at < end && at->start - report->end <= LARGEST_SEGMENT_GAP; at++)
		if (map_report_has_file(at))
			return at;
	return NULL;
}

static bool is_borne_out(const struct mapping *mapping, const struct proc_maps *maps)
{
	const struct map_report *report = proc_maps_find(maps, mapping->start);

	if (!report || !report->is_executable || report->end < mapping->end)
		return false;
	if (!map_report_has_file(report))
		return !mapping->file;
	return mapping->file && !mapping->anchor &&
	       mapping->shift == report->start - report->offset &&
	       mapping->file->identity.device == report->identity.device &&
	       mapping->file->identity.inode == report->identity.inode;
}

/* Ends a pass that has moved the mappings to keep to the front. */
static void keep_first(struct process_table *table, struct process *process, size_t kept)
{
	if (kept == process->space.mappings.count)
		return;
	process->space.mappings.count = kept;
	process->was_pruned = true;
	process_invalidate(table, process);
}

void process_prune(struct process_table *table, struct process *process,
		   const struct proc_maps *maps, bool only_steady)
{
	size_t kept = 0;

	VECTOR_EACH(mapping, &process->space.mappings) {
		if (is_borne_out(mapping, maps) && !(only_steady && mapping->replaced_at))
			process->space.mappings.items[kept++] = *mapping;
		else
			file_set_release(&table->files, mapping->file);
	}
	keep_first(table, process, kept);
}

struct error *process_read_maps(const struct process *process, pid_t task, struct proc_maps *maps)
{
	AUTO(id_list) threads = { 0 };

	error_destroy(proc_maps_init(maps, task));
	if (maps->entries.count)
		return NULL;
	TRY(proc_list_threads(process->pid, &threads));
	for (size_t i = 0; i < threads.ids.count && !maps->entries.count; i++) {
		struct error *error;

		proc_maps_deinit(maps);
		error = proc_maps_init(maps, threads.ids.items[i]);
		if (error && error->code != ENOENT && error->code != ESRCH)
			return error;
		error_destroy(error);
	}
	return NULL;
}

struct error *process_take_snapshot(struct process_table *table, struct process *process,
				    const struct proc_maps *maps)
{
	process->snapshot_time = clock_now();
	VECTOR_EACH(report, &maps->entries)
		if (report->is_executable)
			TRY(map_beside(table, process, report,
				       map_report_has_file(report) ? NULL
								   : neighbour_of(maps, report),
				       process->snapshot_time));
	process->trust = table->trust;
	return NULL;
}

struct error *process_discover(struct process_table *table, pid_t pid)
{
	AUTO(proc_maps) maps = { 0 };
	struct proc_status status;
	struct process *process;

	TRY(proc_read_status(pid, &status));
	TRY(process_enter(table, pid, &process));
	/* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): it takes an error for NULL. */
	memcpy(process->comm, status.comm, sizeof process->comm);
	process->parent = status.parent;
	process->is_watched = true;
	TRY(process_read_maps(process, pid, &maps));
	return maps.entries.count ? process_take_snapshot(table, process, &maps) : NULL;
}

static bool was_last_used(const struct mapping *mapping, uint64_t from, uint64_t until)
{
	const struct image *image = mapping->file ? mapping->file->image : NULL;

	return image && mapping->is_sampled && image->last_used >= from && image->last_used < until;
}

/* Nothing reports munmap. So when a file falls out of use, see which such files are still there. */
static void drop_unloaded(struct process_table *table, struct process *process,
			  uint64_t idle_before)
{
	AUTO(proc_maps) maps = { 0 };
	bool has_news = false;
	size_t kept = 0;

	VECTOR_EACH(mapping, &process->space.mappings)
		has_news |= was_last_used(mapping, process->tidied_until, idle_before);
	process->tidied_until = idle_before;
	if (has_news)
		error_destroy(process_read_maps(process, process->pid, &maps));
	if (!maps.entries.count)
		return;
	VECTOR_EACH(mapping, &process->space.mappings) {
		const struct map_report *report = proc_maps_find(&maps, mapping->start);

		if (!was_last_used(mapping, 0, idle_before) || (report && report->is_executable) ||
		    (report && report->identity.inode == mapping->file->identity.inode))
			process->space.mappings.items[kept++] = *mapping;
		else
			file_set_release(&table->files, mapping->file);
	}
	keep_first(table, process, kept);
}

/* A zombie counts, since its parent may never wait for it. */
static bool has_ended(const struct process *process)
{
	AUTO_FD pidfd = -1;

	if (kill(process->pid, 0) && errno == ESRCH)
		return true;
	if (process->lost_main_thread)
		pidfd = (int)syscall(SYS_pidfd_open, process->pid, 0);
	return pidfd >= 0 && poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, 0) > 0;
}

void process_table_sweep(struct process_table *table, uint64_t settled)
{
	AUTO_VECTOR VECTOR(struct process *) over = { 0 };
	bool roll_call = ++table->sweeps % SWEEPS_BETWEEN_ROLL_CALLS == 0;
	uint64_t idle_before = settled > IMAGE_LINGER ? settled - IMAGE_LINGER : 0;

	MAP_EACH(entry, &table->processes) {
		struct process *process = entry->pointer;

		if (process->gone_at) {
			if (process->gone_at < settled)
				error_destroy(VECTOR_PUSH(&over, process));
		} else if (roll_call || process->lost_a_thread || process->lost_main_thread) {
			process->lost_a_thread = false;
			if (has_ended(process))
				process->gone_at = clock_now();
			else if (roll_call)
				drop_unloaded(table, process, idle_before);
		}
	}
	VECTOR_EACH(process, &over) {
		map_remove(&table->processes, (uint64_t)(*process)->pid);
		process_destroy(table, *process);
	}
	file_set_sweep(&table->files, settled);
	image_set_trim(&table->files.images, idle_before);
}
