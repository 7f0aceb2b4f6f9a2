/* What a file says about the V8 in it. */
#pragma once

#include "arch/native.h"
#include "elf/file.h"
#include "walk/runtimes/v8_layout.h"

enum {
	V8_MOST_BYTECODES = 256,
	V8_OPERAND_SCALES = 3,
	V8_STACK_SCANNER_BYTES = NATIVE_HAS_LINK ? 60 : 33,
};

/* What the postmortem symbols leave out. Offsets are in bytes. */
struct v8_version {
	int32_t major, minor;
	uint8_t stream_header; /* From an InstructionStream to its instructions. */
	uint8_t code_data, code_positions, code_flags, code_size;
	uint8_t bytecode_positions;
	bool scope_starts_with_position;
	bool has_known_maglev; /* Its tables are as maglev.c reads them. */
};

struct v8_release {
	struct v8_version version;
	struct v8_layout layout;
	uint64_t builtins_start, builtins_end; /* Offsets in the file. */
	uint64_t stack_scanner;		       /* That of PushAllRegistersAndIterateStack, or 0. */
	struct {
		uint16_t shared, script, scope, debug_info, code, stream, bytecode, first_nonstring;
	} types;
	uint16_t shared_name, bytecode_data;
	uint16_t baseline_kind;
	/* Indexes in DeoptimizationData. */
	uint16_t deopt_literals, deopt_inlinings;
	uint8_t bytecode_sizes[V8_OPERAND_SCALES][V8_MOST_BYTECODES]; /* All zero if not known. */
};

/* As a runtime's recognise(). The result is for free(). */
MUST_CHECK struct error *v8_release_find(const struct elf_file *elf, struct v8_release **found);
