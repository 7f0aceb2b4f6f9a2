/*
 * A made-up x86-64 process, for the fuzzers of runtimes. Random bytes would fail a reader's first
 * check, so each fuzzer builds a sound process, and the input is a list of ways to damage it.
 */
#pragma once

#include "fuzz.h"
#include "runtime/runtime.h"

enum {
	/* The areas, in order. The last two are also its file, which zeros then make longer. */
	FAKE_HEAP = 0x400000,
	FAKE_STACK = FAKE_HEAP + 0x6000,
	FAKE_JIT = FAKE_STACK + 0x3000,
	FAKE_DATA = FAKE_JIT + 0x2000, /* It begins with .eh_frame_hdr. */
	FAKE_CODE = FAKE_DATA + 0x1000,
	FAKE_END = FAKE_CODE + 0x4000,
	FAKE_FILE_END = FAKE_END + (1 << 20),
	FAKE_HEADER_BYTES = 64,

	/* The code begins with functions that have rows. The first is the outermost. */
	FAKE_FUNCTIONS = 8,
	FAKE_FUNCTION_BYTES = 256,
	FAKE_WITHOUT_ROWS = FAKE_CODE + FAKE_FUNCTIONS * FAKE_FUNCTION_BYTES,
	/* The others have a frame of this size at first, and from these offsets on, other rules. */
	FAKE_FRAME_BYTES = 128,
	FAKE_BY_FP = 128,
	FAKE_CALLER_LOST = 160,
	FAKE_CFA_LOADED = 192,

	FAKE_MOST_VARIANTS = 5,
};

/* From here on, the areas repeat for 4 GiB. That is where a huge object can be read whole. */
#define FAKE_MIRROR (UINT64_C(1) << 32)

/* Each fuzzer defines this. */
extern const struct fake_runtime {
	enum runtime_id id;
	unsigned variants; /* Releases, say. */
	void (*build)(unsigned variant);
	/* So many more variants are built to strain a limit. They are slow, so each runs once. */
	unsigned hostile;
} fake_runtime;

/* Defines what the linker calls in place of `function`. */
#define FAKE_IN_PLACE_OF(function) __typeof__(function) fake_##function __asm__("__wrap_" #function)

static inline uint64_t fake_function(unsigned number)
{
	return FAKE_CODE + (uint64_t)number * FAKE_FUNCTION_BYTES;
}

struct elf_file *fake_file(void);
void fake_export(const char *name, uint64_t address, uint64_t size);

/* Zeros, aligned to 8. In FAKE_JIT, the next bytes. */
uint64_t fake_new(uint64_t area, size_t size);

/* These write fields, which are what an input damages. Those that take bytes give their end. */
void fake_put(uint64_t address, size_t size, uint64_t value);
uint64_t fake_bytes(uint64_t address, const void *bytes, size_t size);
uint64_t fake_code(uint64_t address, const char *hexadecimal);
/* New objects in the heap. Only the start of a text is a field. */
uint64_t fake_word(uint64_t value);
uint64_t fake_text(const char *text);

static inline void fake_set(uint64_t address, uint64_t value)
{
	fake_put(address, 8, value);
}

struct fake_frame {
	uint64_t pc, sp, fp;
};

/* Puts a call before `address`, and gives that. */
uint64_t fake_after_call(uint64_t address);
/* The outermost frame of a new stack. */
struct fake_frame fake_stack(size_t size);
/* A callee, with `size` bytes under its frame record. */
struct fake_frame fake_call(struct fake_frame caller, uint64_t pc, size_t size);

/*
 * Adds a sample that was interrupted in `frame`, or that waits there for a call. Undamaged, it must
 * give `expected`, unless that is NULL: "NAME:LINE" for a managed frame, "?" for a missing one and
 * "-" for a native one, each before a space, and then the outcome.
 */
void fake_interrupt(struct fake_frame frame, const char *expected);
void fake_wait(struct fake_frame frame, const char *expected);
/* For the last sample. */
void fake_register(unsigned number, uint64_t value);

/* For all samples. */
void fake_thread_pointer(uint64_t address);
void fake_note(uint64_t address, size_t size);
