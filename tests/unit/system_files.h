/* The machine's own libraries as test input. */
#pragma once

#include <elf.h>

#include "checks.h"
#include "elf/file.h"

#if defined(__x86_64__)
#define LIBRARIES "/usr/lib/x86_64-linux-gnu/"
#define LOADER LIBRARIES "ld-linux-x86-64.so.2"
#else
#define LIBRARIES "/usr/lib/aarch64-linux-gnu/"
#define LOADER LIBRARIES "ld-linux-aarch64.so.1"
#endif

static inline struct elf_file *open_or_skip(const char *path)
{
	struct elf_file *elf = NULL;

	if (access(path, R_OK) != 0) {
		print_message("skipped: %s is not installed\n", path);
		skip();
	}
	assert_succeeds(elf_file_open(path, &elf));
	return elf;
}

/* A copy of the file, to damage. */
static inline struct elf_data image_of(const struct elf_file *elf)
{
	struct elf_data image = { 0 };

	assert_succeeds(elf_read_range(elf, 0, elf->size, &image));
	return image;
}

static inline struct elf_file *open_image(const struct elf_data *image)
{
	struct elf_file *elf = NULL;

	assert_succeeds(elf_file_of_bytes(elf_data_bytes(image), "copy", &elf));
	return elf;
}

static inline Elf64_Ehdr *header_of(const struct elf_data *image)
{
	return (Elf64_Ehdr *)image->data;
}

static inline Elf64_Shdr *section_headers_of(const struct elf_data *image)
{
	return (Elf64_Shdr *)(image->data + header_of(image)->e_shoff);
}
