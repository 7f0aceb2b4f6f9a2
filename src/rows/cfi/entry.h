/*
 * The headers of CIEs and FDEs. A search tries these at every offset, so each parse takes bounded
 * time, and a "problem" is a constant string, or NULL for none.
 */
#pragma once

#include "base/map.h"
#include "rows/cfi/section.h"

struct cie {
	size_t offset;
	struct reader instructions;
	uint64_t code_alignment;
	int64_t data_alignment;
	uint64_t ra_column;
	uint8_t pointer_encoding, segment_size;
	bool has_augmentation_data, is_signal_frame, uses_key_b;
};

enum entry_kind {
	ENTRY_TERMINATOR,
	ENTRY_CIE,
	ENTRY_FDE,
	ENTRY_DISCARDED_FDE, /* Of code that is not in the file, or of no bytes. */
};

struct cfi_entry {
	enum entry_kind kind;
	size_t next; /* The offset after it; 0 if its length is impossible. */
	/* For an FDE: */
	uint32_t cie; /* An index into the parser's `cies`. */
	uint64_t start, end;
	struct reader instructions;
};

/* All zero but `section` is a new parser. */
struct cfi_parser {
	const struct cfi_section *section;
	VECTOR(struct cie) cies;
	struct map cie_at; /* From an offset to an index. */
	uint32_t last_cie;
	const struct elf_segment *last_code;
	bool out_of_memory; /* Which a parse can only report as a problem. */
};

void cfi_parser_deinit(struct cfi_parser *parser);

/* Returns the problem. `kind` and `next` are set even then. */
const char *cfi_parse_entry(struct cfi_parser *parser, size_t offset, struct cfi_entry *entry);

/* Whether the bytes at `offset` point to a CIE as an FDE does, whatever length they give. */
bool cfi_points_to_cie(struct cfi_parser *parser, size_t offset);

/*
 * The first of `from`, `from + step`... that is below `limit` and starts an entry beyond doubt:
 * an FDE of real code, or a CIE with an augmentation. Otherwise `limit`.
 */
size_t cfi_find_entry(struct cfi_parser *parser, size_t from, size_t limit, size_t step,
		      struct cfi_entry *entry);
