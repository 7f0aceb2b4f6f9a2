#include "capture/kernel/spaces.h"

#include <bpf/bpf.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "capture/bpf/shared.h"

/*
 * The kernel hears of a replaced mapping only after we do, and walks through it until then are cut
 * short. Code that has just replaced other code may well be replaced again, so for this long its
 * walks are left to user space, which always knows.
 */
#define SETTLING_TIME SECOND

static bool add_region(struct space *space, struct region region)
{
	struct region *last = space->count ? &space->regions[space->count - 1] : NULL;

	/* A JIT can make thousands of mappings side by side. */
	if (last && region.table == REGION_ANONYMOUS && last->table == region.table &&
	    last->runtime == region.runtime &&
	    (last->index == REGION_FILE_CLAIM) == (region.index == REGION_FILE_CLAIM) &&
	    last->start + last->size == region.start && region.size <= UINT32_MAX - last->size) {
		last->size += region.size;
		return true;
	}
	if (space->count == SPACE_REGIONS)
		return false;
	space->regions[space->count++] = region;
	return true;
}

static bool add_range(struct space *space, const struct process *process, const struct table *table,
		      uint32_t slot, struct mapping_part part)
{
	while (part.start < part.end) {
		struct region region = table_region(table, part.start, part.end, part.bias);

		region.table = (uint16_t)slot;
		runtimes_claim(process, &region);
		if (!add_region(space, region))
			return false;
		part.start += region.size;
	}
	return true;
}

/* A runtime's range for code takes in the pages that it has yet to map, up to the next mapping. */
static uint64_t end_of_claim(const struct process *process, const struct mapping *mapping)
{
	const struct mapping *last =
		&process->space.mappings.items[process->space.mappings.count - 1];
	uint64_t room = mapping < last ? mapping[1].start - mapping->end : UINT32_MAX;
	struct region beyond = { mapping->end, .size = (uint32_t)MIN(room, UINT32_MAX) };

	runtimes_claim(process, &beyond);
	return mapping->end + (beyond.table == REGION_ANONYMOUS ? beyond.size : 0);
}

/* False once the space is full. */
static bool add_mapping(struct space *space, const struct process *process, struct mapping *mapping)
{
	const struct image *image = mapping->file ? mapping->file->image : NULL;
	struct mapping_part part = { mapping->start, mapping->end, 0, NULL };

	/* The kernel compares addresses by subtraction, which [vsyscall] would upset. */
	if (mapping->anchor || native_is_kernel_address(mapping->start))
		return true;
	if (!image || image->table_failed) {
		struct region probe = { mapping->start, .size = 1, .table = REGION_ANONYMOUS };

		runtimes_claim(process, &probe);
		if (!(mapping->is_sampled || (probe.runtime && !mapping->file)) ||
		    runtimes_are_waiting(process))
			return true;
		mapping->is_cached = true;
		if (!mapping->file)
			part.end = end_of_claim(process, mapping);
		return add_range(space, process, &(struct table){ 0 },
				 mapping_is_anonymous_code(mapping) ? REGION_ANONYMOUS
								    : REGION_NO_FILE,
				 part);
	}
	if (!image->in_kernel)
		return true;
	mapping->is_cached = true;
	for (uint64_t at = mapping->start; mapping_next_part(mapping, image->elf, at, &part);
	     at = part.end) {
		part.start = part.start < at ? at : part.start;
		if (!add_range(space, process, &image->table, kernel_table_slot(image->in_kernel),
			       part))
			return false;
	}
	return true;
}

static bool describe(struct space *space, struct process *process, bool only_sampled)
{
	uint64_t now = clock_now();

	space->count = 0;
	VECTOR_EACH(mapping, &process->space.mappings) {
		if ((only_sampled && !mapping->is_sampled) ||
		    (mapping->replaced_at && now < mapping->replaced_at + SETTLING_TIME))
			continue;
		if (!add_mapping(space, process, mapping))
			return false;
	}
	return true;
}

static void warn_once(struct kernel_spaces *spaces, struct error *error)
{
	warn_of(spaces->has_warned ? NULL : spaces->warnings, error);
	spaces->has_warned |= error != NULL;
}

static void move_tables(struct kernel_spaces *spaces, const struct process *process)
{
	VECTOR_EACH(mapping, &process->space.mappings) {
		struct image *image = mapping->file ? mapping->file->image : NULL;

		if (image && image->table.words && !image->in_kernel &&
		    spaces->tables.bytes + table_footprint(&image->table) <=
			    spaces->max_table_bytes)
			warn_once(spaces, error_prefix(kernel_tables_add(&spaces->tables, image),
						       "%s: will be walked in user space",
						       image->elf->name));
	}
}

void kernel_spaces_publish(struct kernel_spaces *spaces, struct process *process,
			   uint32_t global_pid)
{
	struct space space = {
		.identity = { process->start_time, process->exec_id },
		.salt = process->salt,
		.serial = process->space.serial,
	};
	uint64_t hash;

	move_tables(spaces, process);
	if (!describe(&space, process, false))
		describe(&space, process, true);
	hash = hash_bytes(&space,
			  offsetof(struct space, regions) + space.count * sizeof(struct region)) |
	       1;
	if (hash == process->published || !space.count)
		return;
	kernel_runtimes_publish(spaces->layouts_fd, process, global_pid);
	/* If the map is full, this process's samples stay deferred. */
	if (bpf_map_update_elem(spaces->fd, &global_pid, &space, BPF_ANY))
		return;
	__atomic_fetch_add(spaces->changes, 1, __ATOMIC_RELEASE);
	process->published = hash;
	process->global_pid = global_pid;
}

void kernel_spaces_withdraw(const struct kernel_spaces *spaces, const struct process *process)
{
	struct space space;

	/* Inside a PID namespace, another of our processes may have the global id by now. */
	if (process->global_pid == (uint32_t)process->pid ||
	    (!bpf_map_lookup_elem(spaces->fd, &process->global_pid, &space) &&
	     space.salt == process->salt)) {
		bpf_map_delete_elem(spaces->fd, &process->global_pid);
		__atomic_fetch_add(spaces->changes, 1, __ATOMIC_RELEASE);
		kernel_runtimes_withdraw(spaces->layouts_fd, process);
	}
}
