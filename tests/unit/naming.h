/* What the tests of namers share. */
#pragma once

#include <inttypes.h>

#include "symbols/namer.h"
#include "workbench.h"

struct subject {
	struct elf_file *elf;
	struct namer *namer;
	struct named_frames found;
	char warning[512]; /* The last one. */
};

static inline void subject_deinit(struct subject *subject)
{
	namer_destroy(subject->namer);
	elf_file_destroy(subject->elf);
}

static inline void subject_warn(void *context, const char *message)
{
	struct subject *subject = context;

	snprintf(subject->warning, sizeof(subject->warning), "%s", message);
}

static inline void subject_open(struct subject *subject, const char *path, int root_fd)
{
	must(elf_file_open(path, &subject->elf));
	must(namer_create(subject->elf, &(struct debug_search){ .root_fd = root_fd },
			  &(struct warnings){ subject_warn, subject }, &subject->namer));
}

static inline const char *name_at(struct subject *subject, uint64_t address)
{
	must(namer_lookup(subject->namer, address, &subject->found));
	assert_int_equal(subject->found.count, 1);
	return subject->found.frames[0].name;
}

static inline void assert_nameless(struct subject *subject, uint64_t address, const char *file,
				   uint64_t start)
{
	char expected[128];

	snprintf(expected, sizeof(expected), "%s+0x%" PRIx64, file, start);
	assert_string_equal(name_at(subject, address), expected);
	assert_false(subject->found.has_symbol);
}

/* `file` may come with options for nm. */
static inline uint64_t address_of(const char *file, const char *symbol)
{
	AUTO_FREE char *text = output_of(
		"nm --without-symbol-versions %s | grep -E -m1 ' %s(@.*)?$'", file, symbol);

	return strtoull(text, NULL, 16);
}

/* Zeroes e_shoff and e_shnum, as sstrip does. */
static inline void drop_section_headers(const char *path, bool is_64_bit)
{
	SHELL("z() { dd if=/dev/zero of=%s bs=1 seek=$1 count=4 conv=notrunc status=none; }; "
	      "z %d && z %d",
	      path, is_64_bit ? 40 : 32, is_64_bit ? 60 : 48);
}
