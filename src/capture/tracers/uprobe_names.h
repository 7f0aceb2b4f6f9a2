/* From what a user names to places in a file. The sites that these add have no program yet. */
#pragma once

#include "base/spelling.h"
#include "capture/tracers/uprobe_sites.h"

/* Each adds at least one site, or fails with the reason. Its message does not name the file. */
MUST_CHECK struct error *uprobe_find_function(const struct uprobe_file *file, const char *wanted,
					      struct uprobe_site_list *list);
/* `wanted` is PROVIDER:NAME. */
MUST_CHECK struct error *usdt_find_probe(const struct uprobe_file *file, const char *wanted,
					 struct uprobe_site_list *list);

/* False unless `address` is in a segment of code. */
bool uprobe_code_offset_of(const struct elf_file *elf, uint64_t address, uint64_t *offset);

enum {
	MOST_NEAR_NAMES = 4
};

/* The few names that are most like one that was not found. All zero but `wanted` is empty. */
struct near_names {
	const char *wanted;
	size_t slack; /* How many more mistakes than usual still count as near. */
	struct near_name {
		size_t distance;
		char text[LONGEST_SPELLING];
	} best[MOST_NEAR_NAMES];
};

void near_names_consider(struct near_names *near, const char *name);
/* Takes `error`, and ends it with "; did you mean ...?" if any name was near. */
ERROR_MAKER struct error *near_names_suggest(const struct near_names *near, struct error *error);
