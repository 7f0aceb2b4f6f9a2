/*
 * What each architecture supplies for interpreter.h. The interpreter is written in assembly, so its
 * bytes do not depend on the compiler or its options.
 */
#pragma once

#include "arch/arch.h"
#include "base/reader.h"
#include "walk/runtimes/luajit_layout.h"

struct luajit_port {
	uint16_t elf_machine;
	uint8_t rule[11]; /* How the interpreter's FDE goes on after its range. */
	/* Fills in a layout that has its start and size. `code` goes on past vm_ffi_call. */
	bool (*scan)(const struct arch *arch, struct bytes code, struct luajit_layout *layout);
};

extern const struct luajit_port luajit_x86_64, luajit_arm64;

/* False if there is no room. */
static inline bool luajit_add_span(struct luajit_layout *layout, size_t start,
				   enum luajit_span_kind kind, unsigned bytes)
{
	if (layout->span_count == LUAJIT_SPANS)
		return false;
	layout->spans[layout->span_count++] =
		(struct luajit_span){ (uint16_t)start, (uint8_t)kind, (uint8_t)bytes };
	return true;
}
