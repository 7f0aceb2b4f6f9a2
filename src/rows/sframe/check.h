/* Whether a file's SFrame is well formed, agrees with its .eh_frame, and suits each consumer. */
#pragma once

#include "rows/sframe/sframe.h"

enum sframe_consumer {
	SFRAME_FOR_LINUX,
	SFRAME_FOR_GLIBC,
	SFRAME_CONSUMER_COUNT,
};

/* "linux" and "glibc". */
extern const char *const sframe_consumer_names[SFRAME_CONSUMER_COUNT];

enum {
	SFRAME_CONTRADICTIONS_KEPT = 1000,
};

/* Addresses at which the two sources give different callers, and what each says at the first. */
struct sframe_contradiction {
	uint64_t start, end;
	char sframe[96], cfi[96];
};

struct sframe_comparison {
	uint64_t cfi_bytes;	/* The code that .eh_frame describes, */
	uint64_t covered_bytes; /* and how much of that SFrame describes too. */
	uint64_t extra_bytes;	/* Code that only SFrame describes, which nothing has checked. */
	uint64_t contradiction_count, contradicted_bytes;
	VECTOR(struct sframe_contradiction) contradictions; /* The first ones. */
};

/* All zero is an empty verdict. It owns its errors, whose messages do not name the file. */
struct sframe_verdict {
	bool is_present;
	uint8_t version; /* 0 if the header cannot be read. */
	uint64_t size, function_count, row_count;
	struct error *malformation; /* The first, or NULL. */
	/* The first requirement that is not met; NULL if that consumer accepts the file. */
	struct error *refusals[SFRAME_CONSUMER_COUNT];
	struct sframe_comparison comparison;
};

void sframe_comparison_deinit(struct sframe_comparison *comparison);
void sframe_verdict_deinit(struct sframe_verdict *verdict);

/*
 * Fills the empty `verdict`. A fault of the SFrame goes there, and is no error. `warnings` hears of
 * damage to .eh_frame.
 */
MUST_CHECK struct error *sframe_check(const struct elf_file *elf, const struct warnings *warnings,
				      struct sframe_verdict *verdict);

/* The same, for a caller that already has the rows of the file's .eh_frame. */
MUST_CHECK struct error *sframe_check_against(const struct elf_file *elf, const struct row_set *cfi,
					      struct sframe_verdict *verdict);

/* An error if the SFrame is absent or malformed, or contradicts .eh_frame. */
MUST_CHECK struct error *sframe_verdict_fault(const struct sframe_verdict *verdict);

/* An error if `consumer` would not use it. */
MUST_CHECK struct error *sframe_verdict_refusal(const struct sframe_verdict *verdict,
						enum sframe_consumer consumer);

/*
 * Compares two finished sets at every address. `version` is that of the SFrame. It may agree
 * instead with `mended`, which is `cfi` after sframe_mend_rows(), or NULL.
 */
MUST_CHECK struct error *sframe_compare(const struct row_set *sframe, unsigned version,
					const struct row_set *cfi, const struct row_set *mended,
					struct sframe_comparison *comparison);
