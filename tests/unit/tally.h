/* How two sets of a file's rows compare, instruction by instruction. */
#pragma once

#include "elf/file.h"
#include "rows/rows.h"

enum agreement {
	RULES_AGREE,
	RULES_ONE_IS_SILENT, /* `rule` lacks the CFA, or a register that `reference` has. */
	RULES_CONTRADICT,
};

struct tally {
	uint64_t counts[RULES_CONTRADICT + 1]; /* Of instructions, by enum agreement. */
	uint64_t code_bytes;
};

/* Told of an instruction at which the two do not agree. `rule` is NULL if there is no row. */
typedef void (*tally_listener)(const struct arch *arch, uint64_t address, enum agreement agreement,
			       const struct rule *rule, const struct rule *reference);

/* Counts every instruction that `reference` covers, padding aside. `listener` may be NULL. */
MUST_CHECK struct error *tally_rows(const struct elf_file *elf, const struct row_set *rows,
				    const struct row_set *reference, tally_listener listener,
				    struct tally *tally);
