/* One rule as the bytes of one SFrame row. */
#pragma once

#include "rows/sframe/generate.h"

enum {
	SFRAME_ROW_WORDS_MAX = 6
};

/* A row but for its start: the info byte and the words. Unused bytes are zero. */
struct sframe_row_body {
	uint8_t size;
	uint8_t bytes[1 + SFRAME_ROW_WORDS_MAX * sizeof(int32_t)];
};

struct sframe_translation {
	enum sframe_omission omission;	 /* Unless this is SFRAME_OMIT_NONE, the rest is zero. */
	struct sframe_row_body ordinary; /* Of size 0 if only a flexible row will do. */
	struct sframe_row_body flexible;
	uint8_t flags; /* RULE_SIGNAL, RULE_RA_SIGNED and RULE_KEY_B. */
};

/* A CFA_PLT rule is translated as it holds at `address`. */
struct sframe_translation sframe_translate(const struct arch *arch, const struct rule *rule,
					   uint64_t address, uint8_t version);
