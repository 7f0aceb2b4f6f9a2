/* What CPython's step and its namer share. */
#pragma once

#include <stdint.h>

/* How a call of the evaluation loop marks, on the C stack, which Python frames are its own. */
enum cpython_scheme {
	CPYTHON_ONE_FRAME_EACH, /* 3.10: a CFrame, for one Python frame. */
	CPYTHON_CFRAME_CHAINS,	/* 3.11: a CFrame, with the frames up to the outer CFrame's. */
	CPYTHON_ENTRY_FRAMES,	/* Later: a frame of its own, whose owner is the C stack. */
};

struct cpython_layout {
	uint64_t interpreters; /* Where the first one's address is. */
	uint64_t code_type;
	uint64_t loop;
	uint16_t prologue_size; /* Up to where the loop has filled in its CFrame, if it has one. */
	uint16_t scheme;
	/* Offsets. Zero stands for none in those marked so. */
	uint16_t interpreter_next, interpreter_threads;
	uint16_t thread_next, thread_id, thread_frame, thread_cframe /* none */;
	uint16_t cframe_frame, cframe_previous;
	uint16_t frame_previous, frame_code, frame_instruction, frame_owner, frame_copy /* none */;
	uint16_t code_file, code_name, code_qualified_name, code_lines, code_first_line;
	uint16_t code_instructions, code_copies, code_serial;
	uint16_t object_size; /* Of the header, which ends in the type. */
	uint16_t string_size, wide_string_size, string_kind_bit;
};

/* A frame is the code object's address, then its fingerprint above a byte offset in its code. */

enum {
	CPYTHON_FRAME_BYTES = 112,
	CPYTHON_CODE_BYTES = 176
};

/* A code object, sent when it is first seen. Each array is the beginning of the object named. */
struct cpython_note {
	uint64_t code, fingerprint, first_line, lines_address;
	uint8_t name[352], file[640], lines[3072];
};

/* What tells a code object from others that have had its address. */
struct cpython_traits {
	uint64_t name, file, lines; /* Their addresses, which are reused just as its own is. */
	uint64_t name_hash, first_line;
	/* From 3.12, `co_version`. Earlier, its size or stack size, and its file's last bytes. */
	uint64_t serial, file_ending;
};

static inline __attribute__((always_inline)) uint32_t
cpython_fingerprint(const struct cpython_traits *traits)
{
	const uint64_t odd = 0x9e3779b97f4a7c15;
	uint64_t hash = traits->name_hash;

	hash = hash * odd + traits->name;
	hash = hash * odd + traits->file;
	hash = hash * odd + traits->lines;
	hash = hash * odd + traits->first_line;
	hash = hash * odd + traits->serial;
	hash = hash * odd + traits->file_ending;
	return (uint32_t)(hash * odd >> 32);
}
