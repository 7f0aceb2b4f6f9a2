/* BPF objects that work beside the sampler, and use its maps. */
#pragma once

#include "capture/kernel/programs.h"

/* What a skeleton's NAME__elf_bytes() is. */
typedef const void *(*object_bytes)(size_t *size);

/*
 * Opens an object for the tracer of that number, and gives it the sampler's maps and variables. The
 * maps of unspool.bpf.h stay its own. The caller closes `*object`, even after a failure.
 */
MUST_CHECK struct error *object_open(const struct sampler *sampler, object_bytes bytes,
				     uint32_t tracer, struct bpf_object **object);

MUST_CHECK struct error *object_load(struct bpf_object *object);

/* Before it is loaded: makes its map of that name the one behind `fd`. */
MUST_CHECK struct error *object_share_map(struct bpf_object *object, const char *name, int fd);

/* Before it is loaded: sets all the variables of one section. */
MUST_CHECK struct error *object_set_section(struct bpf_object *object, const char *section,
					    const void *value, size_t size);

/* Whether unspool.bpf.h declared the map. */
bool object_map_is_for_calls(const struct bpf_map *map);
