#include "capture/tracers/uprobe_processes.h"

#include <errno.h>

static struct error *link_placement(struct probed_processes *set, struct probed_process *process,
				    struct placement *placement)
{
	struct error *error = probed_file_link(placement->file, process->anchor, set->warnings,
					       &placement->links);

	if (error && error->code == ESRCH) {
		error_destroy(TAKE(error));
		process->lost_anchor = true;
	}
	return error_prefix(error, "%s", placement->file->elf->name);
}

static void link_or_warn(struct probed_processes *set, struct probed_process *process,
			 struct placement *placement)
{
	struct error *error = link_placement(set, process, placement);

	warn_of(placement->file->has_warned ? NULL : set->warnings, error);
	placement->file->has_warned |= error != NULL;
}

struct error *probed_processes_place(struct probed_processes *set, struct probed_process *process,
				     struct probed_file *file)
{
	VECTOR_EACH(placement, &process->placements)
		if (placement->file == file)
			return NULL;
	if (!file || probed_file_is_stale(file))
		return NULL;
	TRY(VECTOR_PUSH(&process->placements, (struct placement){ .file = file }));
	if (set->is_started)
		link_or_warn(set, process,
			     &process->placements.items[process->placements.count - 1]);
	return NULL;
}

static void unlink_process(struct probed_processes *set, struct probed_process *process)
{
	VECTOR_EACH(placement, &process->placements)
		link_closer_take(&set->closer, &placement->links);
}

static void release(struct probed_processes *set, struct probed_process *process)
{
	unlink_process(set, process);
	VECTOR_DEINIT(&process->placements);
	free(process);
}

void probed_processes_forget(struct probed_processes *set, struct probed_process *process)
{
	map_remove(&set->by_pid, (uint64_t)process->pid);
	release(set, process);
}

void probed_processes_move_anchor(struct probed_processes *set, struct probed_process *process,
				  pid_t thread)
{
	unlink_process(set, process);
	/* A multi link outlives its thread, and would count each call a second time. */
	if (set->uses_multi_links)
		link_closer_finish(&set->closer);
	process->anchor = thread;
	process->lost_anchor = false;
	VECTOR_EACH(placement, &process->placements)
		if (set->is_started && !probed_file_is_stale(placement->file))
			link_or_warn(set, process, placement);
}

struct error *probed_processes_add(struct probed_processes *set, pid_t pid,
				   struct probed_process **result)
{
	AUTO_FREE struct probed_process *process = malloc(sizeof *process);

	if (!process)
		return error_no_memory();
	*process = (struct probed_process){ pid, pid, .since = clock_now() };
	if (pid != EVERY_PROCESS && !set->uses_multi_links)
		process->anchor = proc_find_live_thread(pid) ?: pid;
	TRY(map_put(&set->by_pid, (uint64_t)pid, process));
	*result = TAKE(process);
	return NULL;
}

struct error *probed_processes_check_anchors(struct probed_processes *set, bool checks_all)
{
	AUTO_VECTOR VECTOR(struct probed_process *) ended = { 0 };

	MAP_EACH(entry, &set->by_pid) {
		struct probed_process *process = entry->pointer;
		pid_t thread;

		if (process->pid == EVERY_PROCESS || !(process->lost_anchor || checks_all) ||
		    proc_has_memory(process->anchor))
			continue;
		thread = proc_find_live_thread(process->pid);
		if (!thread)
			TRY(VECTOR_PUSH(&ended, process));
		else if (!set->uses_multi_links)
			probed_processes_move_anchor(set, process, thread);
	}
	VECTOR_EACH(process, &ended)
		probed_processes_forget(set, *process);
	return NULL;
}

void probed_processes_unlink_stale(struct probed_processes *set, const struct probed_files *files)
{
	VECTOR_EACH(file, &files->all) {
		if (!(*file)->list.sites.count || !probed_file_is_stale(*file))
			continue;
		(*file)->list.sites.count = 0;
		MAP_EACH(entry, &set->by_pid)
			VECTOR_EACH(placement,
				    &((struct probed_process *)entry->pointer)->placements)
				if (placement->file == *file)
					link_closer_take(&set->closer, &placement->links);
	}
}

struct error *probed_processes_start(struct probed_processes *set)
{
	struct error *first = NULL;
	bool has_links = false;

	set->is_started = true;
	MAP_EACH(entry, &set->by_pid) {
		struct probed_process *process = entry->pointer;

		VECTOR_EACH(placement, &process->placements) {
			struct error *error = link_placement(set, process, placement);

			has_links |= !error;
			if (first)
				error_destroy(error);
			else
				first = error;
		}
	}
	if (has_links)
		warn_of(set->warnings, TAKE(first));
	return first;
}

void probed_processes_stop(struct probed_processes *set)
{
	set->is_started = false;
	MAP_EACH(entry, &set->by_pid)
		unlink_process(set, entry->pointer);
	link_closer_finish(&set->closer);
}

void probed_processes_deinit(struct probed_processes *set)
{
	MAP_EACH(entry, &set->by_pid)
		release(set, entry->pointer);
	map_deinit(&set->by_pid);
}
