#include "capture/kernel/walkers.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <fcntl.h>

#include "base/numbers.h"
#include "capture/kernel/objects.h"
#include "runtime/runtime.h"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsign-conversion"
#include "capture/probe_program.skel.h"
#include "capture/runtime_skeletons.h"
#pragma GCC diagnostic pop

#define OBJECT_BYTES(name) name##_program__elf_bytes,
#define TRACEPOINT_TYPE_PREFIX "btf_trace_"

enum {
	MOST_USED_MAPS = 64, /* The kernel's limit for a program. */
	LONGEST_SYMBOL = 512,
};

struct kernel_walker {
	int array_fd, calls_fd;
	uint32_t tracer;
	enum bpf_prog_type type;
	enum bpf_attach_type attach_type;
	char target[LONGEST_SYMBOL]; /* For the types that are verified against one. */
	struct bpf_object *objects[1 + MAX_RUNTIMES];
};

void kernel_walkers_deinit(struct kernel_walkers *walkers)
{
	VECTOR_EACH(walker, &walkers->all) {
		for (size_t i = 0; i < ARRAY_COUNT(walker->objects); i++)
			bpf_object__close(walker->objects[i]);
		fd_cleanup(&walker->array_fd);
		fd_cleanup(&walker->calls_fd);
	}
	VECTOR_DEINIT(&walkers->all);
}

static struct bpf_program *program_of(const struct bpf_object *object)
{
	return bpf_object__next_program(object, NULL);
}

static struct error *aim(struct bpf_program *program, const char *target)
{
	SILENCE_LIBBPF();
	int code = -bpf_program__set_attach_target(program, 0, target);

	return code ? error_errno(code, "cannot find %s in the kernel", target) : NULL;
}

static struct error *load(const struct kernel_walkers *walkers, struct kernel_walker *walker,
			  uint32_t place)
{
	static const object_bytes objects[] = { probe_program__elf_bytes, RUNTIMES(OBJECT_BYTES) };
	struct bpf_program *program;
	struct bpf_object *object;
	int fd;

	TRY(object_open(walkers->sampler, objects[place], walker->tracer, &walker->objects[place]));
	object = walker->objects[place];
	TRY(object_share_map(object, "unspool_walker", walker->array_fd));
	TRY(object_share_map(object, "unspool_calls", walker->calls_fd));
	program = program_of(object);
	bpf_program__set_type(program, walker->type);
	bpf_program__set_expected_attach_type(program, walker->attach_type);
	if (*walker->target)
		TRY(aim(program, walker->target));
	TRY(object_load(object));
	fd = bpf_program__fd(program);
	if (bpf_map_update_elem(walker->array_fd, &place, &fd, BPF_ANY))
		return error_errno(errno, "cannot link the walker to its caller");
	return NULL;
}

static void load_runtimes(const struct kernel_walkers *walkers, struct kernel_walker *walker,
			  unsigned wanted)
{
	for (unsigned id = 0; runtime_of(id); id++)
		if (wanted & 1U << id)
			warn_of(walkers->warnings,
				error_prefix(load(walkers, walker, 1 + id),
					     "cannot walk %s frames in the kernel",
					     runtime_of(id)->name));
}

void kernel_walkers_add_runtimes(struct kernel_walkers *walkers, unsigned wanted)
{
	VECTOR_EACH(walker, &walkers->all)
		load_runtimes(walkers, walker, wanted & ~walkers->runtimes);
	walkers->runtimes |= wanted;
}

/* The name that libbpf would take for a program's place of attachment. */
static struct error *find_target(const struct bpf_prog_info *program, char *target)
{
	SILENCE_LIBBPF();
	struct btf *kernel = btf__load_vmlinux_btf();
	const struct btf_type *type =
		kernel ? btf__type_by_id(kernel, program->attach_btf_id) : NULL;
	const char *name = type ? btf__name_by_offset(kernel, type->name_off) : "";

	if (!strncmp(name, TRACEPOINT_TYPE_PREFIX, strlen(TRACEPOINT_TYPE_PREFIX)))
		name += strlen(TRACEPOINT_TYPE_PREFIX);
	snprintf(target, LONGEST_SYMBOL, "%s", name);
	btf__free(kernel);
	return *target ? NULL : error_new("cannot tell what %s is attached to", program->name);
}

/*
 * The target in the section's name is tried first: it costs no second reading of the kernel's BTF,
 * and may be in a module. It is wrong only if a loader has aimed the program elsewhere.
 */
static struct error *load_entry(const struct kernel_walkers *walkers, struct kernel_walker *walker,
				const struct bpf_prog_info *caller)
{
	if (!caller->attach_btf_id)
		return load(walkers, walker, 0);
	if (*walker->target) {
		struct error *error = load(walkers, walker, 0);

		if (!error)
			return NULL;
		error_destroy(error);
		bpf_object__close(TAKE(walker->objects[0]));
	}
	TRY(find_target(caller, walker->target));
	return load(walkers, walker, 0);
}

static struct error *add(struct kernel_walkers *walkers, const struct bpf_object *object,
			 const struct bpf_map *array, const struct bpf_program *caller,
			 const struct bpf_prog_info *loaded, uint32_t tracer)
{
	const char *place = strchr(bpf_program__section_name(caller), '/');
	struct kernel_walker *walker;

	if (bpf_program__flags(caller) & BPF_F_SLEEPABLE)
		return error_with_code(EINVAL, "%s is sleepable, and so cannot call the walker",
				       bpf_program__name(caller));
	TRY(VECTOR_RESERVE(&walkers->all, 1));
	walker = &walkers->all.items[walkers->all.count++];
	*walker = (struct kernel_walker){
		.array_fd = fcntl(bpf_map__fd(array), F_DUPFD_CLOEXEC, 0),
		.calls_fd = fcntl(bpf_object__find_map_fd_by_name(object, "unspool_calls"),
				  F_DUPFD_CLOEXEC, 0),
		.tracer = tracer,
		.type = bpf_program__type(caller),
		.attach_type = bpf_program__expected_attach_type(caller),
	};
	if (walker->array_fd < 0 || walker->calls_fd < 0)
		return error_errno(errno, "cannot hold on to the BPF map %s", bpf_map__name(array));
	if (loaded->attach_btf_id && place)
		snprintf(walker->target, sizeof walker->target, "%s", place + 1);
	if (tracer)
		TRY(error_prefix(load_entry(walkers, walker, loaded),
				 "cannot load the walker for %s", bpf_program__name(caller)));
	load_runtimes(walkers, walker, walkers->runtimes);
	return NULL;
}

/* A program that is loaded and uses the map, or NULL. */
static const struct bpf_program *find_user(const struct bpf_object *object,
					   const struct bpf_map *map, struct bpf_prog_info *loaded)
{
	struct bpf_map_info wanted = { 0 };
	uint32_t size = sizeof wanted, ids[MOST_USED_MAPS];
	struct bpf_program *program;

	if (bpf_obj_get_info_by_fd(bpf_map__fd(map), &wanted, &size))
		return NULL;
	bpf_object__for_each_program(program, object)
	{
		*loaded =
			(struct bpf_prog_info){ .nr_map_ids = MOST_USED_MAPS,
						.map_ids = (uintptr_t)memset(ids, 0, sizeof ids) };
		size = sizeof *loaded;
		if (bpf_obj_get_info_by_fd(bpf_program__fd(program), loaded, &size))
			continue;
		for (size_t i = 0; i < MOST_USED_MAPS; i++)
			if (ids[i] == wanted.id)
				return program;
	}
	return NULL;
}

struct error *kernel_walkers_serve(struct kernel_walkers *walkers, const struct bpf_object *object,
				   uint32_t tracer)
{
	size_t before = walkers->all.count;
	struct bpf_map *map;

	bpf_object__for_each_map(map, object)
	{
		const struct bpf_program *caller = NULL;
		struct bpf_prog_info loaded;

		if (object_map_is_for_calls(map) && bpf_map__type(map) == BPF_MAP_TYPE_PROG_ARRAY)
			caller = find_user(object, map, &loaded);
		if (caller)
			TRY(add(walkers, object, map, caller, &loaded, tracer));
	}
	if (walkers->all.count == before)
		return error_with_code(EINVAL, "no loaded program in %s calls unspool_get_stack()",
				       bpf_object__name(object));
	return NULL;
}

struct error *kernel_walkers_serve_sampler(struct kernel_walkers *walkers)
{
	return kernel_walkers_serve(walkers, walkers->sampler->obj, 0);
}

uint64_t kernel_walkers_verified(const struct kernel_walkers *walkers)
{
	uint64_t most = 0;

	VECTOR_EACH(walker, &walkers->all) {
		for (size_t i = 0; i < ARRAY_COUNT(walker->objects); i++) {
			struct bpf_prog_info program = { 0 };
			uint32_t size = sizeof program;

			if (walker->objects[i])
				bpf_obj_get_info_by_fd(
					bpf_program__fd(program_of(walker->objects[i])), &program,
					&size);
			most = MAX(most, program.verified_insns);
		}
	}
	return most;
}
