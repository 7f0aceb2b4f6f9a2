#include "capture/attach.h"

#include <errno.h>

#include "capture/sideband_watch.h"
#include "process/namespaces.h"

enum {
	/* Tasks that start while we attach are found by looking again. */
	MOST_ROUNDS = 8,
	/* Past this many descriptors, take every task's records, if that is allowed. */
	MOST_TASK_EVENTS = 1 << 15,
};

struct attaching {
	struct engine *engine;
	const struct recorder_options *options;
	struct intake *intake;
	struct map processes, threads; /* Sets of the ids that are followed. */
};

static void attaching_deinit(struct attaching *attaching)
{
	map_deinit(&attaching->processes);
	map_deinit(&attaching->threads);
}

static bool is_gone(const struct error *error)
{
	return error && (error->code == ESRCH || error->code == ENOENT);
}

static struct error *unless_gone(struct error *error)
{
	if (is_gone(error))
		error_destroy(TAKE(error));
	return error;
}

static bool is_sampled(const struct recorder_options *options, pid_t tid)
{
	for (size_t i = 0; i < options->id_count; i++)
		if (options->ids[i] == tid)
			return true;
	return options->target != TARGET_THREADS;
}

/* Any thread can map code, so all are watched, whichever are sampled. */
static struct error *follow_thread(struct attaching *attaching, pid_t pid, pid_t tid)
{
	struct sideband *sideband = &attaching->intake->sideband;

	if (!sideband->sees_every_task && sideband->group.events.count > MOST_TASK_EVENTS)
		error_destroy(sideband_watch(sideband, EVERY_TASK, 0));
	if (!sideband->sees_every_task)
		TRY(sideband_watch(sideband, tid, 0));
	if (is_sampled(attaching->options, tid))
		TRY(attaching->engine->methods->follow(attaching->engine, pid, tid));
	return NULL;
}

static struct error *follow_process(struct attaching *attaching, pid_t pid)
{
	AUTO(id_list) threads = { 0 };

	TRY(proc_list_threads(pid, &threads));
	VECTOR_EACH(tid, &threads.ids) {
		if (map_find(&attaching->threads, (uint64_t)*tid))
			continue;
		TRY(map_put(&attaching->threads, (uint64_t)*tid, NULL));
		TRY(unless_gone(follow_thread(attaching, pid, *tid)));
	}
	return NULL;
}

static struct error *add_descendants(struct attaching *attaching)
{
	AUTO_VECTOR VECTOR(struct proc_status) all = { 0 };
	AUTO(id_list) pids = { 0 };

	TRY(proc_list_processes(&pids));
	VECTOR_EACH(pid, &pids.ids) {
		struct proc_status status = { 0 };

		error_destroy(proc_read_status(*pid, &status));
		TRY(VECTOR_PUSH(&all, status));
	}
	for (size_t before = 0; before != attaching->processes.count;) {
		before = attaching->processes.count;
		VECTOR_EACH(status, &all)
			if (status->pid != getpid() &&
			    map_find(&attaching->processes, (uint64_t)status->parent))
				TRY(map_put(&attaching->processes, (uint64_t)status->pid, NULL));
	}
	return NULL;
}

static struct error *add_named_task(struct attaching *attaching, pid_t id)
{
	const char *kind = attaching->options->target == TARGET_THREADS ? "thread" : "process";
	struct proc_status status;
	struct error *error = proc_read_status(id, &status);

	if (!error)
		error = map_put(&attaching->processes, (uint64_t)status.pid, NULL);
	if (!error)
		error = follow_process(attaching, status.pid);
	if (!is_gone(error))
		return error_prefix(error, "cannot profile %s %d", kind, id);
	error_destroy(error);
	return error_with_code(ESRCH, "no %s has the id %d", kind, id);
}

static struct error *attach_to_tasks(struct attaching *attaching)
{
	const struct recorder_options *options = attaching->options;
	size_t before = 0;

	for (size_t i = 0; i < options->id_count; i++)
		TRY(add_named_task(attaching, options->ids[i]));
	for (int round = 0; round < MOST_ROUNDS && before != attaching->threads.count; round++) {
		before = attaching->threads.count;
		if (options->target == TARGET_PROCESSES && !options->no_children)
			TRY(add_descendants(attaching));
		MAP_EACH(entry, &attaching->processes)
			warn_of(options->warnings,
				error_prefix(
					unless_gone(follow_process(attaching, (pid_t)entry->key)),
					"cannot profile process %d", (pid_t)entry->key));
	}
	MAP_EACH(entry, &attaching->processes)
		warn_of(options->warnings,
			unless_gone(process_discover(&attaching->intake->processes,
						     (pid_t)entry->key)));
	return NULL;
}

static struct error *attach_to_command(struct attaching *attaching)
{
	pid_t pid = attaching->options->ids[0];
	struct process *process;

	TRY(follow_thread(attaching, pid, pid));
	TRY(process_enter(&attaching->intake->processes, pid, &process));
	process->awaits_exec = true;
	process->parent = getpid();
	return NULL;
}

/* A child that is forked and gone in a millisecond can only be known by its parent's mappings. */
static struct error *discover_all(struct intake *intake, const struct id_list *pids)
{
	VECTOR_EACH(pid, &pids->ids) {
		error_destroy(process_discover(&intake->processes, *pid));
		TRY(sideband_read(&intake->sideband));
	}
	return NULL;
}

/*
 * perf cannot choose by a v2 cgroup while its controller is bound to v1. And what a thread outside
 * a threaded cgroup maps is there for those inside.
 */
static bool watch_only_cgroup(struct attaching *attaching)
{
	int fd = attaching->engine->setting.cgroup_fd;
	struct error *error;

	if (attaching->intake->collector.cgroups.has_v1_perf_event || cgroup_is_threaded(fd))
		return false;
	error = sideband_watch(&attaching->intake->sideband, fd, PERF_FLAG_PID_CGROUP);
	error_destroy(error);
	return !error;
}

/* For the whole system, or a cgroup. */
static struct error *attach_to_cpus(struct attaching *attaching)
{
	const struct engine_setting *setting = &attaching->engine->setting;
	bool is_cgroup = attaching->options->target == TARGET_CGROUP;
	struct intake *intake = attaching->intake;
	AUTO(id_list) pids = { 0 };

	if (!is_cgroup || !watch_only_cgroup(attaching))
		TRY(sideband_watch(&intake->sideband, EVERY_TASK, 0));
	cgroup_labels_watch(&intake->collector.cgroups, setting->epoll_fd);
	if (is_cgroup && !cgroup_is_threaded(setting->cgroup_fd))
		TRY(cgroup_list_processes(setting->cgroup_fd, &pids));
	else
		TRY(proc_list_processes(&pids));
	if (in_pid_namespace())
		warn_of(attaching->options->warnings,
			error_new("running in a PID namespace: tasks outside it, kernel threads "
				  "among them, are not seen"));
	return discover_all(intake, &pids);
}

struct error *attach_to_target(struct engine *engine)
{
	AUTO(attaching) attaching = { engine, engine->setting.options,
				      .intake = engine->setting.intake };

	switch (attaching.options->target) {
	case TARGET_COMMAND:
		return attach_to_command(&attaching);
	case TARGET_PROCESSES:
	case TARGET_THREADS:
		return attach_to_tasks(&attaching);
	default:
		return attach_to_cpus(&attaching);
	}
}
