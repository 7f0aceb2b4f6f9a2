/* The executable mappings of one address space. Nothing reports munmap, so some may be gone. */
#pragma once

#include "process/files.h"

struct mapping {
	uint64_t start, end;
	struct mapped_file *file; /* NULL for anonymous memory. */
	uint64_t shift;		  /* An address minus this is an offset in the file. */
	/*
	 * Anonymous memory may be a copy of a file's text, as huge-page remappers make. Until that
	 * is settled, `file` and `shift` are those of a mapping of the file at `anchor`.
	 */
	uint64_t anchor;
	/* If it took the place of other code: from the space's count, and when. Otherwise 0. */
	uint64_t serial, replaced_at;
	uint64_t serial_if_copy; /* A copy that lies where its original did has changed no rule. */
	bool is_tried;		 /* The file has been looked for. */
	bool is_cached;		 /* Rules from it may be cached, here or in the kernel. */
	bool is_sampled;
	bool is_postponed; /* Its file was too new for a sample, which went without. */
};

struct address_space {
	VECTOR(struct mapping) mappings; /* Sorted, and none overlaps. */
	uint64_t serial;
};

void space_clear(struct address_space *space, struct file_set *files);
MUST_CHECK struct error *space_copy(struct address_space *copy, const struct address_space *space);

/*
 * Maps over whatever was there. `neighbour` is a file mapping whose text an anonymous one may be,
 * or NULL. Sets `*invalidates` if cached rules are now wrong.
 */
MUST_CHECK struct error *space_map(struct address_space *space, struct file_set *files,
				   const struct map_report *report,
				   const struct map_report *neighbour, uint64_t time,
				   bool *invalidates);

struct mapping *space_find(const struct address_space *space, uint64_t address);

bool map_report_has_file(const struct map_report *report);

/* The part of a mapping that lies in one executable segment of its file. */
struct mapping_part {
	uint64_t start, end;
	uint64_t bias; /* An address minus this is the file's own. */
	const struct elf_segment *segment;
};

/* The first part that ends above `address`, of a mapping of `elf`. */
bool mapping_next_part(const struct mapping *mapping, const struct elf_file *elf, uint64_t address,
		       struct mapping_part *part);
