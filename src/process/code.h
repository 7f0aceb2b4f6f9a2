/* From an address in a process to the file and the table behind it. Files open on first use. */
#pragma once

#include "process/processes.h"
#include "walk/host.h"

/* A process, seen through one of its threads. */
struct process_view {
	struct process_table *table;
	struct process *process;
	pid_t task;
	uint64_t time;
};

struct code_place {
	struct mapping *mapping;
	struct image *image; /* NULL unless the address is in an executable segment of one. */
	struct mapping_part part;
};

/* Opens the file of a mapping that holds `address`, unless that has been tried. */
void code_open(const struct process_view *view, struct mapping *mapping, uint64_t address);

/* False if no known mapping holds `address`. */
bool code_find(const struct process_view *view, uint64_t address, struct code_place *place);

/* For a walk_target. Builds the table if need be. */
bool code_find_for_walk(const struct process_view *view, uint64_t address, struct walk_code *code);

/* For a walk_target: from the file if that is open, and otherwise from the live process. */
size_t code_read(const struct process_view *view, uint64_t address, void *into, size_t size);

/* The writer of a jitdump file maps it as code, so that profilers hear of it. */
static inline bool mapping_is_jitdump(const struct mapping *mapping)
{
	const char *name = mapping->file ? basename(mapping->file->path) : "";

	return !strncmp(name, "jit-", 4) && strstr(name, ".dump");
}

/* Whether the mapping is known to hold code that no ELF file describes, as a JIT's does. */
static inline bool mapping_is_anonymous_code(const struct mapping *mapping)
{
	return !mapping->file || (!mapping->anchor && mapping->file->is_not_elf);
}
