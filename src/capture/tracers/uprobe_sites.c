#include "capture/tracers/uprobe_sites.h"

#include "capture/command_files.h"
#include "capture/tracers/uprobe_processes.h"

/* For what no record tells: a file is rewritten, a process joins the cgroup or ends unseen. */
#define SWEEP_INTERVAL (100 * MILLISECOND)

struct uprobe_sites {
	struct sideband_listener listener;
	struct tracer *tracer;
	struct probed_files files;
	struct probed_processes processes;
	VECTOR(struct change) news; /* Each owns its text. */
	uint64_t swept_at;
	bool is_machine_wide, has_warned_of_main_thread;
};

static const struct recorder_options *options_of(const struct uprobe_sites *sites)
{
	return tracer_options(sites->tracer);
}

static struct probed_process *find_process(const struct uprobe_sites *sites, pid_t pid)
{
	return map_get(&sites->processes.by_pid,
		       (uint64_t)(sites->is_machine_wide ? EVERY_PROCESS : pid));
}

static struct error *add_process(struct uprobe_sites *sites, pid_t pid,
				 struct probed_process **result)
{
	TRY(probed_processes_add(&sites->processes, pid, result));
	VECTOR_EACH(file, &sites->files.all)
		if ((*file)->is_expected)
			TRY(probed_processes_place(&sites->processes, *result, *file));
	return NULL;
}

static struct error *take_mapping(struct uprobe_sites *sites, struct probed_process *process,
				  pid_t task, const struct map_report *mapping)
{
	size_t before = process->placements.count;
	struct probed_file *file;

	if (!mapping->is_executable || !map_report_has_file(mapping) || *mapping->path != '/')
		return NULL;
	TRY(probed_files_locate(&sites->files, task, mapping, &file));
	TRY(probed_processes_place(&sites->processes, process, file));
	if (process->placements.count > before && sites->processes.uses_multi_links &&
	    process->pid && !sites->has_warned_of_main_thread && !proc_has_memory(process->pid) &&
	    proc_has_memory(task)) {
		sites->has_warned_of_main_thread = true;
		warn_of(options_of(sites)->warnings,
			error_new("%s is not probed in process %d, whose main thread has exited; "
				  "record it again with -p",
				  mapping->path, process->pid));
	}
	return NULL;
}

/* Takes a process as /proc shows it now. */
static struct error *scan(struct uprobe_sites *sites, pid_t pid)
{
	struct probed_process *process = find_process(sites, pid);
	pid_t task = proc_find_live_thread(pid);
	AUTO(proc_maps) maps = { 0 };

	if (!task || pid == getpid())
		return NULL;
	if (!process)
		TRY(add_process(sites, pid, &process));
	error_destroy(proc_maps_init(&maps, task));
	VECTOR_EACH(mapping, &maps.entries)
		TRY(take_mapping(sites, process, task, mapping));
	return NULL;
}

static bool follows_children(const struct uprobe_sites *sites)
{
	return !options_of(sites)->no_children && options_of(sites)->target != TARGET_THREADS;
}

/* Whether the sideband tells of no process but the target's. */
static bool hears_only_target(const struct uprobe_sites *sites)
{
	const struct sideband *sideband = &tracer_intake(sites->tracer)->sideband;

	return follows_children(sites) && (!sideband->sees_every_task || sideband->sees_one_cgroup);
}

static struct error *take_fork(struct uprobe_sites *sites, const struct change *change)
{
	struct probed_process *parent = find_process(sites, change->other);
	struct probed_process *child = find_process(sites, change->pid);

	if (sites->is_machine_wide)
		return NULL;
	if (child && child->since < change->time)
		probed_processes_forget(&sites->processes, TAKE(child));
	if (!parent || !follows_children(sites))
		return NULL;
	if (!child)
		TRY(add_process(sites, change->pid, &child));
	VECTOR_EACH(placement, &parent->placements)
		TRY(probed_processes_place(&sites->processes, child, placement->file));
	return NULL;
}

/* A child needs no file to be read, so it need not wait for the recorder's thread. */
static struct error *hear(struct sideband_listener *listener, const struct change *change)
{
	struct uprobe_sites *sites = (struct uprobe_sites *)listener;
	struct change copy = *change;

	if (change->kind == FORKED)
		TRY(take_fork(sites, change));
	TRY(VECTOR_RESERVE(&sites->news, 1));
	copy.map.path = copy.text = strdup(change->map.path ?: "");
	if (!copy.text)
		return error_no_memory();
	sites->news.items[sites->news.count++] = copy;
	return NULL;
}

static struct error *list_target(const struct uprobe_sites *sites, struct id_list *pids)
{
	if (sites->is_machine_wide)
		return proc_list_processes(pids);
	if (options_of(sites)->target == TARGET_CGROUP)
		return cgroup_list_processes(sites->tracer->engine->setting.cgroup_fd, pids);
	MAP_EACH(entry, &tracer_intake(sites->tracer)->processes.processes)
		if (!((struct process *)entry->pointer)->awaits_exec &&
		    (!sites->swept_at || hears_only_target(sites) ||
		     find_process(sites, (pid_t)entry->key)))
			TRY(VECTOR_PUSH(&pids->ids, (pid_t)entry->key));
	return NULL;
}

static struct error *scan_target(struct uprobe_sites *sites, bool only_new)
{
	AUTO(id_list) pids = { 0 };

	error_destroy(list_target(sites, &pids));
	VECTOR_EACH(pid, &pids.ids)
		if (!only_new || !find_process(sites, *pid))
			TRY(scan(sites, *pid));
	return NULL;
}

static struct error *take_news(struct uprobe_sites *sites, const struct change *change)
{
	struct probed_process *process = find_process(sites, change->pid);

	if (change->kind == LOST)
		return scan_target(sites, false);
	if (change->kind == FORKED)
		return take_fork(sites, change);
	if (!process)
		return change->kind != EXITED && hears_only_target(sites) ? scan(sites, change->pid)
									  : NULL;
	if (change->kind == MAPPED)
		return take_mapping(sites, process, change->other, &change->map);
	if (change->kind == EXITED && change->other == process->anchor)
		process->lost_anchor = true;
	/* Another thread has called exec, and taken the main thread's id. */
	if (change->kind == CALLED_EXEC && process->lost_anchor)
		probed_processes_move_anchor(&sites->processes, process, process->pid);
	return NULL;
}

static void clear_news(struct uprobe_sites *sites)
{
	VECTOR_EACH(change, &sites->news)
		free(change->text);
	sites->news.count = 0;
}

struct error *uprobe_sites_work(struct uprobe_sites *sites)
{
	bool is_sweep_due = clock_now() >= sites->swept_at + SWEEP_INTERVAL;

	probed_processes_unlink_stale(&sites->processes, &sites->files);
	VECTOR_EACH(change, &sites->news)
		warn_of(options_of(sites)->warnings, take_news(sites, change));
	clear_news(sites);
	TRY(probed_processes_check_anchors(&sites->processes, is_sweep_due));
	if (!is_sweep_due)
		return NULL;
	sites->swept_at = clock_now();
	return sites->is_machine_wide ? NULL : scan_target(sites, true);
}

/* A multi link finds a process's memory through its main thread. */
static bool all_have_main_threads(const struct uprobe_sites *sites)
{
	AUTO(id_list) pids = { 0 };

	if (!sites->is_machine_wide)
		error_destroy(list_target(sites, &pids));
	VECTOR_EACH(pid, &pids.ids)
		if (!proc_has_memory(*pid) && proc_find_live_thread(*pid))
			return false;
	return true;
}

struct error *uprobe_sites_create(struct tracer *tracer, uprobe_picker pick,
				  struct uprobe_sites **result)
{
	enum target_kind target = tracer_options(tracer)->target;
	struct uprobe_sites *sites = *result = calloc(1, sizeof *sites);

	if (!sites)
		return error_no_memory();
	sites->listener.hear = hear;
	sites->tracer = sites->files.tracer = tracer;
	sites->files.pick = pick;
	sites->processes.warnings = tracer_options(tracer)->warnings;
	/* A threaded cgroup has no list of processes. */
	sites->is_machine_wide =
		target == TARGET_SYSTEM ||
		(target == TARGET_CGROUP && cgroup_is_threaded(tracer->engine->setting.cgroup_fd));
	sites->processes.uses_multi_links =
		uprobe_multi_links_work() && all_have_main_threads(sites);
	/* Only a uprobe that is a perf event takes it. */
	tracer->needs_admin = !sites->processes.uses_multi_links;
	if (sites->processes.uses_multi_links)
		uprobe_prepare_for_multi_links(tracer->object);
	return NULL;
}

static struct error *find_for_command(struct uprobe_sites *sites)
{
	const struct recorder_options *options = options_of(sites);
	struct probed_process *process;
	AUTO(path_list) paths = { 0 };

	TRY(add_process(sites, options->ids[0], &process));
	TRY(command_files(options->command, options->arguments, &paths));
	VECTOR_EACH(path, &paths.paths) {
		struct probed_file *file;

		error_destroy(probed_files_open(&sites->files, -1, *path, &file));
		TRY(probed_processes_place(&sites->processes, process, file));
	}
	return NULL;
}

struct error *uprobe_sites_find(struct uprobe_sites *sites)
{
	struct probed_process *everyone;

	if (sites->is_machine_wide)
		TRY(add_process(sites, EVERY_PROCESS, &everyone));
	if (options_of(sites)->target == TARGET_COMMAND)
		TRY(find_for_command(sites));
	else
		TRY(scan_target(sites, false));
	sites->swept_at = clock_now();
	return sideband_listen(&tracer_intake(sites->tracer)->sideband, &sites->listener);
}

struct error *uprobe_sites_expect(struct uprobe_sites *sites, int root_fd, const char *path)
{
	struct probed_file *file;

	TRY(probed_files_open(&sites->files, root_fd, path, &file));
	if (file)
		file->is_expected = true;
	MAP_EACH(entry, &sites->processes.by_pid)
		TRY(probed_processes_place(&sites->processes, entry->pointer, file));
	return NULL;
}

struct error *uprobe_sites_start(struct uprobe_sites *sites)
{
	return probed_processes_start(&sites->processes);
}

void uprobe_sites_stop(struct uprobe_sites *sites)
{
	sideband_stop_listening(&tracer_intake(sites->tracer)->sideband, &sites->listener);
	probed_processes_stop(&sites->processes);
}

void uprobe_sites_destroy(struct uprobe_sites *sites)
{
	if (!sites)
		return;
	uprobe_sites_stop(sites);
	probed_processes_deinit(&sites->processes);
	clear_news(sites);
	VECTOR_DEINIT(&sites->news);
	probed_files_deinit(&sites->files);
	free(sites);
}
