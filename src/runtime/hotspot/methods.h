/* The names and lines of Java methods. */
#pragma once

#include "runtime/hotspot/vm.h"
#include "runtime/memory.h"

struct java_line {
	uint32_t bytecode, line;
};

struct java_method {
	char *name;    /* package.Class.method */
	char *file;    /* package/File.java, or NULL. */
	uint64_t code; /* The address of its bytecode. */
	uint32_t code_size, first_line;
	VECTOR(struct java_line) lines;
	uint64_t fingerprint;
	uint32_t checked_after; /* A compile id that existed when this was last seen to hold. */
};

/* All zero but `metadata` is empty. */
struct java_methods {
	struct vm_metadata metadata;
	struct map by_address;
	size_t bytes; /* Of their names and lines. */
	uint32_t newest_compile_id;
};

void java_methods_deinit(struct java_methods *methods);

/* Keeps the set from growing without end. What java_methods_find() gave is good until this. */
void java_methods_trim(struct java_methods *methods);

/* NULL if what is at `address` is no longer a Method with this fingerprint. */
const struct java_method *java_methods_find(struct java_methods *methods, struct memory *memory,
					    uint64_t address, uint64_t fingerprint);

/* For a method of an nmethod, which keeps it loaded. The caller checks that that still exists. */
const struct java_method *java_methods_find_compiled(struct java_methods *methods,
						     struct memory *memory, uint64_t address,
						     uint32_t compile_id);

/* 0 if it is not known. */
uint32_t java_method_line(const struct java_method *method, uint64_t bytecode);

/* Reads one of HotSpot's compressed integers, and advances `*address`. */
uint32_t read_compressed(const struct vm_metadata *metadata, struct memory *memory,
			 uint64_t *address);
