/* What HotSpot's step and its namer share. */
#pragma once

#include <stdint.h>

enum {
	HOTSPOT_HEAPS = 4,
	HOTSPOT_MOST_BODY_BYTES = 128, /* Of a ConstMethod, up to the fields that the step reads. */
	HOTSPOT_HEADER_BYTES = 448,
	HOTSPOT_STUB_HEADER_BYTES = 128
};

struct hotspot_heap {
	uint64_t start, end, segment_map;
};

struct hotspot_layout {
	uint64_t code_start, code_end;
	uint64_t interpreter_start, interpreter_end;
	uint64_t call_stub_return;
	struct hotspot_heap heaps[HOTSPOT_HEAPS];
	uint16_t segment_shift;
	uint16_t block_size, block_used; /* A blob follows its block's header. */
	uint16_t nmethod_size;
	/* Offsets in a blob, of fields that are 4 bytes unless noted. */
	uint16_t size, frame_size, name /* 8 */, header_size /* 2 */, frame_complete /* 2 */;
	uint16_t compile_id, original_pc, stubs;
	uint16_t code, deopt_handler, deopt_mh_handler; /* Addresses or offsets: */
	uint16_t has_addresses;
	/* From a Method to its name. */
	uint16_t method_body, body_pool, body_name, pool_holder, class_name;
	/* The collector's barriers move the stack pointer inside a method. */
	uint16_t barriers_push;
};

/*
 * A frame is two words, or three. The first is its kind above an address.
 *
 *   interpreted   the Method   its bytecode pointer, then hotspot_fingerprint()
 *   compiled      the nmethod  its compile id above the PC's offset in it
 *   stub          the blob     the address of its name
 */
enum hotspot_frame_kind {
	HOTSPOT_INTERPRETED,
	HOTSPOT_COMPILED,
	HOTSPOT_COMPILED_EDGE, /* In a prologue or epilogue, where nothing is inlined. */
	HOTSPOT_STUB,
	HOTSPOT_INTERPRETER, /* Between two methods. */
	HOTSPOT_DISPATCH,
};

enum {
	HOTSPOT_KIND_SHIFT = 52
};

/* An unloaded class's memory can be another's within a millisecond, but its name's symbol lasts. */
static inline uint64_t hotspot_fingerprint(uint64_t class_name, uint64_t name_index)
{
	return class_name ^ name_index << 48;
}
