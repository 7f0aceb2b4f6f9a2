/*
 * Writing SFrame. A plan holds all of a section but its address, so the size is known first:
 *
 *	AUTO(sframe_plan) plan = { 0 };
 *
 *	TRY(sframe_plan_file(elf, &options, warnings, &plan));
 *	... find an address and a buffer for sframe_plan_size(&plan) bytes ...
 *	TRY(sframe_plan_encode(&plan, address, buffer));
 *
 * The same input always gives the same bytes.
 */
#pragma once

#include "elf/file.h"
#include "rows/rows.h"

struct sframe_options {
	uint8_t version; /* 2 or 3. */
	bool derive;	 /* Also cover code without CFI, from the machine code. */
};

/* Why code that has a row got no SFrame. */
enum sframe_omission {
	SFRAME_OMIT_NONE,
	SFRAME_OMIT_NEEDS_VERSION_3,
	SFRAME_OMIT_CFA,
	SFRAME_OMIT_RETURN_ADDRESS,
	SFRAME_OMIT_FRAME_POINTER,
	SFRAME_OMIT_STACK_POINTER,
	SFRAME_OMIT_NEW_THREAD,
	SFRAME_OMIT_UNKNOWN,
	SFRAME_OMIT_COUNT,
};

/* For people: "the CFA needs an expression". */
const char *sframe_omission_text(enum sframe_omission reason);

struct sframe_gap {
	uint64_t start, end;
	enum sframe_omission reason;
};

struct sframe_report {
	/* Bytes of code that have CFI, and how many of them have SFrame. */
	uint64_t cfi_bytes, cfi_bytes_covered;
	uint64_t derived_bytes_covered; /* Further bytes, whose rows come from the machine code. */
	uint64_t omitted_bytes[SFRAME_OMIT_COUNT];
	VECTOR(struct sframe_gap) gaps; /* By address. None spans two functions. */
};

/* An FDE to be. */
struct sframe_planned_function {
	uint64_t start;
	uint32_t size;
	uint32_t offset; /* Into the plan's `row_area`. */
	uint16_t row_count;
	uint8_t info, repeat_size;
};

/* All zero is an empty plan. */
struct sframe_plan {
	const struct arch *arch;
	uint8_t version;
	VECTOR(struct sframe_planned_function) functions; /* By address. */
	VECTOR(uint8_t) row_area;
	uint32_t row_count;
	struct sframe_report report;
};

void sframe_plan_deinit(struct sframe_plan *plan);

/*
 * Fills the empty `plan` from the file's .eh_frame and .debug_frame; any SFrame that it has is
 * ignored. Damaged CFI is a warning. The error's code is ENODATA if no code at all can be
 * described, since the kernel refuses an empty section, and ENOTSUP for a kind of file, or an
 * architecture to derive, that is not supported. Errors do not name the file.
 */
MUST_CHECK struct error *sframe_plan_file(const struct elf_file *elf,
					  const struct sframe_options *options,
					  const struct warnings *warnings,
					  struct sframe_plan *plan);

/* Also makes the empty `eh_frame` that section's rows as written, for sframe_check_against(). */
MUST_CHECK struct error *sframe_plan_keeping_rows(const struct elf_file *elf,
						  const struct sframe_options *options,
						  const struct warnings *warnings,
						  struct sframe_plan *plan,
						  struct row_set *eh_frame);

/* The same from finished rows. The plan may have no functions. */
MUST_CHECK struct error *sframe_plan_rows(const struct row_set *rows, uint8_t version,
					  struct sframe_plan *plan);

size_t sframe_plan_size(const struct sframe_plan *plan);

/*
 * Writes sframe_plan_size() bytes, for a section that loads at `address`. Fails only in version 2,
 * if a function is more than 2 GiB away.
 */
MUST_CHECK struct error *sframe_plan_encode(const struct sframe_plan *plan, uint64_t address,
					    uint8_t *section);
