/* Giving one file SFrame. Errors do not name the file; warnings do. */
#pragma once

#include "attach/attach.h"
#include "attach/headers.h"
#include "rows/sframe/generate.h"

/* Set the first four; the rest starts as zero. */
struct conversion {
	const struct elf_file *elf;
	struct sframe_options options;
	bool is_in_place;
	const struct warnings *warnings;

	struct headers headers;
	struct row_set eh_frame;
	struct sframe_plan plan;
	bool had_sframe;
	bool is_needless; /* The file has this very SFrame already. */
};

void conversion_deinit(struct conversion *conversion);

/* The error's code is ENOEXEC for what is no x86-64 or aarch64 program, or has no code. */
MUST_CHECK struct error *conversion_prepare(struct conversion *conversion);

/* What a prepared conversion will come to, but for the new size. */
struct attach_result conversion_result(const struct conversion *conversion);

/* Writes the new file to the empty `fd`, then reads it back and checks it. */
MUST_CHECK struct error *conversion_write(const struct conversion *conversion, int fd,
					  uint64_t *size);
