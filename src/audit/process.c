/* The audit of what a process has mapped as code. */
#include <errno.h>

#include "audit/audit.h"
#include "process/space.h"

struct target {
	pid_t pid, task; /* The main thread may have left, and its mappings with it. */
	struct proc_maps maps;
	struct identity_probe probe;
};

static void target_deinit(struct target *target)
{
	proc_maps_deinit(&target->maps);
	identity_probe_deinit(&target->probe);
}

static struct error *read_maps(struct target *target)
{
	AUTO(id_list) threads = { 0 };
	struct error *error = proc_list_threads(target->pid, &threads);

	if (error && (error->code == ENOENT || error->code == ESRCH)) {
		error_destroy(error);
		return error_with_code(ESRCH, "no such process");
	}
	TRY(error);
	VECTOR_EACH(thread, &threads.ids) {
		proc_maps_deinit(&target->maps);
		target->maps = (struct proc_maps){ 0 };
		target->task = *thread;
		TRY(proc_maps_init(&target->maps, *thread));
		if (target->maps.entries.count)
			return NULL;
	}
	return error_new("it maps nothing, so it is a kernel thread or has exited");
}

static struct error *add_anonymous(struct audit *audit, pid_t pid, const struct map_report *report)
{
	char *name;

	TRY(VECTOR_RESERVE(&audit->anonymous, 1));
	name = strdup(report->path);
	if (!name)
		return error_no_memory();
	audit->anonymous.items[audit->anonymous.count++] =
		(struct anonymous_code){ pid, report->start, report->end, name };
	return NULL;
}

static struct error *open_mapped(struct target *target, const struct locate_request *where,
				 struct elf_file **elf)
{
	int fd = -1;

	if (!strcmp(where->path, VDSO_PATH))
		return vdso_open(elf);
	TRY(error_prefix(locate_file(&target->probe, where, &fd), "cannot read a mapped file"));
	return elf_file_create(fd, where->path, elf);
}

static struct error *add_mapping(struct audit *audit, struct target *target,
				 const struct map_report *report)
{
	const struct locate_request where = { .identity = &report->identity,
					      .path = report->path,
					      .start = report->start,
					      .end = report->end,
					      .time = clock_now(),
					      .task = target->task };
	AUTO_PTR(elf_file) elf = NULL;
	AUTO_FD root = -1;
	struct error *error;
	uint32_t id;

	if (!map_report_has_file(report))
		return !strncmp(report->path, "[v", 2)
			       ? NULL /* The kernel's own: [vsyscall], or a 32-bit [vdso]. */
			       : add_anonymous(audit, target->pid, report);
	if (intern_find(&audit->mapped, &report->identity, sizeof report->identity, &id))
		return NULL;
	error = open_mapped(target, &where, &elf);
	/* Some JIT compilers keep their code in a memfd. */
	if (error && error->code == ENOEXEC) {
		error_destroy(error);
		return add_anonymous(audit, target->pid, report);
	}
	error_destroy(intern_add(&audit->mapped, &report->identity, sizeof report->identity, &id));
	TRY(error);
	root = locate_foreign_root(&where);
	return audit_add_file(audit, elf, &(struct debug_search){ .root_fd = root });
}

static struct error *add_process(struct audit *audit, struct target *target)
{
	AUTO_FREE char *status = NULL;

	TRY(read_maps(target));
	TRY(proc_read(&status, "/proc/%d/status", target->task));
	return VECTOR_PUSH(&audit->processes,
			   (struct audited_process){ target->pid, shadow_state_in(status) });
}

void audit_add_process(struct audit *audit, pid_t pid)
{
	AUTO(target) target = { .pid = pid };
	char path[32];

	snprintf(path, sizeof path, "/proc/%d", pid);
	audit_note_failure(audit, path,
			   error_prefix(add_process(audit, &target), "process %d", pid));
	VECTOR_EACH(report, &target.maps.entries)
		if (report->is_executable)
			audit_note_failure(audit, report->path,
					   add_mapping(audit, &target, report));
}
