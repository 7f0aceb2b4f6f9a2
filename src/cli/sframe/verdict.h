/* How `sframe check` shows its results, on stdout. */
#pragma once

#include "rows/sframe/check.h"

struct check_totals {
	uint64_t checked, absent, unreadable; /* Files. The rest are about those checked. */
	uint64_t malformed, contradicting, accepted[SFRAME_CONSUMER_COUNT];
	uint64_t cfi_bytes, covered_bytes;
};

void check_totals_add(struct check_totals *totals, const struct sframe_verdict *verdict);

/* Lists at most `most_listed` contradictions. */
void verdict_write_text(const struct elf_file *elf, const struct sframe_verdict *verdict,
			size_t most_listed);
void check_totals_write_text(const struct check_totals *totals);

void verdict_write_json(const struct elf_file *elf, const struct sframe_verdict *verdict);
void check_totals_write_json(const struct check_totals *totals);
