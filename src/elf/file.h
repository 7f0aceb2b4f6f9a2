/*
 * An open ELF file. Contents are read, never mapped, so a file that shrinks gives an error and
 * not a signal. An "address" is one of the file's own, as in its program headers.
 */
#pragma once

#include <stdbool.h>

#include "arch/arch.h"
#include "base/cleanup.h"
#include "base/open.h"
#include "base/reader.h"
#include "base/vector.h"

enum {
	ELF_BUILD_ID_MAX = 64,
	ELF_SEGMENTS_MAX = 256, /* So they can be searched in turn, for each symbol or function. */
	ELF_DATA_MAX = 1 << 30, /* The most bytes that one read, or one inflated section, gives. */
};

struct elf_segment {
	uint32_t type, flags;
	uint64_t offset, address, file_size, memory_size, alignment;
};

struct elf_section {
	const char *name;
	uint32_t type, link, info;
	uint64_t flags, address, offset, size, alignment, entry_size;
};

struct elf_file {
	char *name; /* For messages. */
	int fd;
	uint64_t size;
	struct author author;	 /* Its owner, who chose the paths in it. */
	const struct arch *arch; /* NULL for a 32-bit file or an unknown machine: names only. */
	bool is_64_bit;
	uint16_t type;
	uint64_t entry;
	VECTOR(struct elf_segment) segments;
	VECTOR(struct elf_section) sections; /* Empty if the headers are absent or damaged. */
	bool has_damaged_sections;
	char *section_names;
	char build_id[2 * ELF_BUILD_ID_MAX + 1]; /* In hexadecimal; "" if there is none. */
};

/* Bytes read from a file, and the address at which they load (0 if they do not). */
struct elf_data {
	uint8_t *data; /* Followed by a NUL. */
	size_t size;
	uint64_t address;
};

void elf_data_deinit(struct elf_data *data);

static inline struct bytes elf_data_bytes(const struct elf_data *data)
{
	return (struct bytes){ data->data, data->size };
}

/* Takes `fd`, also on failure. The error's code is ENOEXEC if this is not ELF at all. */
MUST_CHECK struct error *elf_file_create(int fd, const char *name, struct elf_file **elf);
/* Refuses anything but a regular file, without opening it. */
MUST_CHECK struct error *elf_file_open(const char *path, struct elf_file **elf);
/* Copies an image from memory, such as the vdso. */
MUST_CHECK struct error *elf_file_of_bytes(struct bytes image, const char *name,
					   struct elf_file **elf);
void elf_file_destroy(struct elf_file *elf);
DEFINE_AUTO_PTR(elf_file)

/* A name that starts with .debug_ also finds its compressed .zdebug_ form. */
const struct elf_section *elf_find_section(const struct elf_file *elf, const char *name);
const struct elf_segment *elf_find_segment(const struct elf_file *elf, uint32_t type);
/* The PT_LOAD whose bytes in the file hold `address`, or NULL. */
const struct elf_segment *elf_segment_at(const struct elf_file *elf, uint64_t address);

static inline bool elf_holds(const struct elf_file *elf, uint64_t offset, uint64_t size)
{
	return offset <= elf->size && size <= elf->size - offset;
}

MUST_CHECK struct error *elf_read(const struct elf_file *elf, uint64_t offset, void *buffer,
				  size_t size);
MUST_CHECK struct error *elf_read_range(const struct elf_file *elf, uint64_t offset, uint64_t size,
					struct elf_data *data);
/* Inflates a compressed section. One of type SHT_NOBITS is empty. */
MUST_CHECK struct error *elf_read_section(const struct elf_file *elf,
					  const struct elf_section *section, struct elf_data *data);
/* The size that elf_read_section() would give, or 0 if that cannot be told. */
uint64_t elf_inflated_size(const struct elf_file *elf, const struct elf_section *section);
/* For a search through segments: adds `size` to `*searched`, and fails once that is too much. */
MUST_CHECK struct error *elf_count_search(uint64_t *searched, uint64_t size, const char *sought);

/* Reads `size` bytes at `address`, or fewer if its segment ends first. */
MUST_CHECK struct error *elf_read_address(const struct elf_file *elf, uint64_t address,
					  uint64_t size, struct elf_data *data);
