#include "capture/kernel/objects.h"

#include <errno.h>

#define CALL_MAP_PREFIX "unspool_"

bool object_map_is_for_calls(const struct bpf_map *map)
{
	return !strncmp(bpf_map__name(map), CALL_MAP_PREFIX, strlen(CALL_MAP_PREFIX));
}

struct error *object_share_map(struct bpf_object *object, const char *name, int fd)
{
	struct bpf_map *map = bpf_object__find_map_by_name(object, name);

	if (!map || bpf_map__reuse_fd(map, fd))
		return error_errno(errno, "cannot share the BPF map %s", name);
	return NULL;
}

struct error *object_set_section(struct bpf_object *object, const char *section, const void *value,
				 size_t size)
{
	struct bpf_map *map = bpf_object__find_map_by_name(object, section);

	if (!map || bpf_map__set_initial_value(map, value, size))
		return error_errno(errno, "cannot set the BPF variables in %s", section);
	return NULL;
}

static struct error *share_maps(struct bpf_object *object, const struct bpf_object *sampler)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, object)
	{
		const char *name = bpf_map__name(map);
		const struct bpf_map *shared = bpf_object__find_map_by_name(sampler, name);

		if (!shared || object_map_is_for_calls(map) || !strcmp(name, ROLE_SECTION))
			continue;
		if (bpf_map__value_size(shared) != bpf_map__value_size(map))
			return error_new("its %s differs from the sampler's", name);
		TRY(object_share_map(object, name, bpf_map__fd(shared)));
	}
	return NULL;
}

struct error *object_open(const struct sampler *sampler, object_bytes bytes, uint32_t tracer,
			  struct bpf_object **object)
{
	/* The maps that hold variables are named after the object. */
	struct bpf_object_open_opts options = { .sz = sizeof options, .object_name = "sampler" };
	SILENCE_LIBBPF();
	size_t size;
	const void *image = bytes(&size);

	*object = bpf_object__open_mem(image, size, &options);
	if (!*object)
		return programs_load_failure(errno);
	TRY(share_maps(*object, sampler->obj));
	return object_set_section(*object, ROLE_SECTION, &(struct role){ tracer },
				  sizeof(struct role));
}

struct error *object_load(struct bpf_object *object)
{
	SILENCE_LIBBPF();
	int code = -bpf_object__load(object);

	return code ? programs_load_failure(code) : NULL;
}
