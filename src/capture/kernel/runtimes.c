#include "capture/kernel/runtimes.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/numbers.h"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsign-conversion"
#include "capture/runtime_skeletons.h"
#pragma GCC diagnostic pop

#define OBJECT_BYTES(name) name##_program__elf_bytes,

static struct bpf_object *open_object(unsigned id)
{
	static const void *(*const objects[])(size_t * size) = { RUNTIMES(OBJECT_BYTES) NULL };
	struct bpf_object_open_opts options = { .sz = sizeof options, .object_name = "sampler" };
	const void *bytes;
	size_t size;

	bytes = objects[id](&size);
	return bpf_object__open_mem(bytes, size, &options);
}

void kernel_runtimes_deinit(struct kernel_runtimes *runtimes)
{
	for (size_t id = 0; id < MAX_RUNTIMES; id++)
		bpf_object__close(TAKE(runtimes->objects[id]));
}

/* Both objects declare the same maps and variables, so the new one takes the sampler's. */
static struct error *share_maps(struct bpf_object *object, const struct bpf_object *sampler)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, object)
	{
		const struct bpf_map *shared =
			bpf_object__find_map_by_name(sampler, bpf_map__name(map));

		if (shared && bpf_map__value_size(shared) != bpf_map__value_size(map))
			return error_new("its %s differs from the sampler's", bpf_map__name(map));
		if (shared && bpf_map__reuse_fd(map, bpf_map__fd(shared)))
			return error_errno(errno, "cannot share %s", bpf_map__name(map));
	}
	return NULL;
}

static int program_fd(const struct bpf_object *object)
{
	return bpf_program__fd(bpf_object__next_program(object, NULL));
}

static struct error *load(struct kernel_runtimes *runtimes, uint32_t id)
{
	struct bpf_object *object = runtimes->objects[id] = open_object(id);
	int fd;

	if (!object)
		return programs_load_failure(errno);
	TRY(share_maps(object, runtimes->sampler->obj));
	if (bpf_object__load(object))
		return programs_load_failure(errno);
	fd = program_fd(object);
	if (bpf_map_update_elem(bpf_map__fd(runtimes->sampler->maps.runtime_programs), &id, &fd,
				BPF_ANY))
		return error_errno(errno, "cannot link its program to the sampler");
	return NULL;
}

void kernel_runtimes_load(struct kernel_runtimes *runtimes, unsigned wanted)
{
	libbpf_print_fn_t print = programs_silence_libbpf();

	for (unsigned id = 0; runtime_of(id); id++) {
		if (!(wanted & ~runtimes->tried & 1U << id))
			continue;
		runtimes->tried |= 1U << id;
		warn_of(runtimes->warnings,
			error_prefix(load(runtimes, id), "cannot walk %s frames in the kernel",
				     runtime_of(id)->name));
	}
	libbpf_set_print(print);
}

void kernel_runtimes_publish(const struct kernel_runtimes *runtimes, const struct process *process,
			     uint32_t global_pid)
{
	for (unsigned id = 0; runtime_of(id); id++) {
		const struct attached_runtime *attached = runtimes_find(process, id);
		struct layout_key key = { global_pid, id };
		struct layout layout = { .salt = process->salt };

		if (!attached)
			continue;
		memcpy(layout.words, attached->instance.layout, sizeof layout.words);
		/* Without it, the runtime's frames are deferred. */
		bpf_map_update_elem(bpf_map__fd(runtimes->sampler->maps.layouts), &key, &layout,
				    BPF_ANY);
	}
}

void kernel_runtimes_withdraw(const struct kernel_runtimes *runtimes, const struct process *process)
{
	for (unsigned id = 0; runtime_of(id); id++) {
		struct layout_key key = { process->global_pid, id };

		if (runtimes_find(process, id))
			bpf_map_delete_elem(bpf_map__fd(runtimes->sampler->maps.layouts), &key);
	}
}

uint64_t kernel_runtimes_verified(const struct kernel_runtimes *runtimes)
{
	uint64_t most = 0;

	for (size_t id = 0; id < MAX_RUNTIMES; id++) {
		struct bpf_prog_info program = { 0 };
		uint32_t size = sizeof program;

		if (runtimes->objects[id])
			bpf_obj_get_info_by_fd(program_fd(runtimes->objects[id]), &program, &size);
		most = MAX(most, program.verified_insns);
	}
	return most;
}
