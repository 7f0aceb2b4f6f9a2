/* What fake_process.c builds, and fake_run.c damages and samples. */
#pragma once

#include "fake_process.h"
#include "walk/host.h"

enum {
	FAKE_BYTES = FAKE_END - FAKE_HEAP,
	FAKE_PAGE_BYTES = 4096,
	FAKE_REGISTERS = 16,
};

struct fake_memory {
	uint8_t bytes[FAKE_BYTES];
	uint32_t unmapped; /* A bit for each page. */
};

struct fake_field {
	uint64_t address;
	size_t size;
};

struct fake_sample {
	uint64_t registers; /* Where they are in the heap, followed by the PC. */
	bool is_interrupted;
	const char *expected;
};

struct fake_symbol {
	const char *name;
	uint64_t entry; /* Where its struct elf_export is in the file. */
};

struct fake_image {
	struct fake_memory memory;
	struct elf_file file;
	VECTOR(struct fake_field) fields;
	VECTOR(struct fake_sample) samples;
	VECTOR(struct fake_symbol) symbols;
	uint64_t thread_pointer;
	uint64_t note; /* Where its address and size are. */
	size_t used[FAKE_BYTES / FAKE_PAGE_BYTES];
};

/* The process as it is now, and how often it has been read. */
extern struct fake_memory fake_memory;
extern uint64_t fake_reads, fake_bytes_read;

void fake_image_build(struct fake_image *image, unsigned variant);
/* Starts the process afresh. */
void fake_image_load(struct fake_image *image);

/* Gives how many of the bytes there were. */
size_t fake_read(uint64_t address, void *into, size_t size);
uint64_t fake_get(uint64_t address, size_t size);
/* Leaves out what falls outside the areas. */
void fake_write(uint64_t address, const void *bytes, size_t size);
