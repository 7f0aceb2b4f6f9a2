/* Where the names of one address space's JIT code come from: its files, and its parent's. */
#pragma once

#include "jit/file.h"
#include "process/code.h"

/* What all sources share. */
struct jit_setting {
	const struct warnings *warnings;
	uint64_t began_at, began_at_ticks;
};

void jit_setting_init(struct jit_setting *setting, const struct warnings *warnings);

struct jit_source {
	const struct jit_setting *setting;
	size_t users;
	pid_t pid;
	struct process *process; /* NULL once the address space is gone. */
	struct jit_source *parent;
	uint64_t forked_at, read_at;
	bool is_identified;
	struct jit_owner owner;
	int tmp_fd;
	struct jit_file files[JIT_FORMAT_COUNT];
};

/* It starts with one user. */
MUST_CHECK struct error *jit_source_create(const struct jit_setting *setting,
					   struct process *process, struct jit_source **source);
/* Accepts NULL. */
void jit_source_release(struct jit_source *source);

/* The code of `parent`, as it was at `time`, is the child's too. */
void jit_source_inherit(struct jit_source *child, struct jit_source *parent, uint64_t time);

/* Finds out who the process is. If it is a fork that still shares its parent's code, gives that. */
pid_t jit_source_identify(struct jit_source *source, const struct process_view *view);

/* Reads what was written up to `view->time`, by the process and by those it was forked from. */
void jit_source_update(struct jit_source *source, const struct process_view *view, bool is_end);

/*
 * Whether the bytes now at `address` are other than those of the jitdump file's code `number`.
 * False if either cannot be read.
 */
bool jit_source_is_replaced(const struct jit_source *source, const struct process_view *view,
			    uint32_t number, uint64_t address);

struct jit_name {
	const char *name, *file; /* Good while the source is, and the same for equal text. */
	uint32_t line;
};

/* The name is NULL unless one function was at `address` all through `from` to `until`. */
struct jit_name jit_source_find(const struct jit_source *source, uint64_t address, uint64_t from,
				uint64_t until);
