#include "capture/kernel/introduce.h"

#include <bpf/bpf.h>

#include "capture/bpf/identity.h"
#include "capture/kernel/objects.h"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsign-conversion"
#include "capture/identity_program.skel.h"
#pragma GCC diagnostic pop

void introducer_deinit(struct introducer *introducer)
{
	bpf_object__close(TAKE(introducer->object));
}

void introducer_prepare(struct introducer *introducer)
{
	size_t size;
	const void *image = identity_program__elf_bytes(&size);
	struct error *error;

	if (introducer->object || introducer->has_failed)
		return;
	introducer->object = bpf_object__open_mem(image, size, NULL);
	error = introducer->object ? object_load(introducer->object) : NULL;
	introducer->has_failed = error || !introducer->object;
	error_destroy(error);
}

static bool identify(const struct introducer *introducer, pid_t task,
		     struct task_identity *identity)
{
	union bpf_iter_link_info which = { .task.tid = (uint32_t)task };
	struct bpf_link_create_opts options = { sizeof options, .iter_info = &which,
						.iter_info_len = sizeof which };
	AUTO_FD link =
		bpf_link_create(bpf_program__fd(bpf_object__next_program(introducer->object, NULL)),
				0, BPF_TRACE_ITER, &options);
	AUTO_FD fd = link < 0 ? -1 : bpf_iter_create(link);

	return fd >= 0 && read(fd, identity, sizeof *identity) == sizeof *identity;
}

/* Whether the table still has the address space that the process has now. */
static bool is_current(const struct sideband *sideband, const struct process *process)
{
	for (size_t i = sideband->changes.taken; i < sideband->changes.list.count; i++) {
		const struct change *change = &sideband->changes.list.items[i];

		if (change->kind == LOST ||
		    (change->pid == process->pid &&
		     (change->kind == FORKED || change->kind == CALLED_EXEC)))
			return false;
	}
	return process->is_watched && process_is_trusted(sideband->table, process);
}

struct error *introduce(struct introducer *introducer, struct kernel_spaces *spaces,
			struct sideband *sideband, const struct process_view *view)
{
	struct process *process = view->process;
	struct task_identity identity;

	introducer_prepare(introducer);
	if (introducer->has_failed || !identify(introducer, view->task, &identity))
		return NULL;
	/* An exec writes its record before it changes the identity. */
	TRY(sideband_read(sideband));
	if (!is_current(sideband, process) ||
	    (process->start_time &&
	     (process->start_time != identity.start_time || process->exec_id != identity.exec_id)))
		return NULL;
	process->start_time = identity.start_time;
	process->exec_id = identity.exec_id;
	kernel_spaces_publish(spaces, process, (uint32_t)identity.global_pid);
	return NULL;
}
