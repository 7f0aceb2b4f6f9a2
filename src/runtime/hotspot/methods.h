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
	uint64_t identity, checked_at;
};

/* All zero but `metadata` is empty. */
struct java_methods {
	struct vm_metadata metadata;
	struct map by_address;
};

void java_methods_deinit(struct java_methods *methods);

/* Keeps the set from growing without end. What java_methods_find() gave is good until this. */
void java_methods_trim(struct java_methods *methods);

/* NULL if what is at `address` is not a Method. */
const struct java_method *java_methods_find(struct java_methods *methods, struct memory *memory,
					    uint64_t address);

/* 0 if it is not known. */
uint32_t java_method_line(const struct java_method *method, uint64_t bytecode);

/* Reads one of HotSpot's compressed integers, and advances `*address`. */
uint32_t read_compressed(const struct vm_metadata *metadata, struct memory *memory,
			 uint64_t *address);
