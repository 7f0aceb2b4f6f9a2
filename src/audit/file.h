/* The audit of one ELF file. */
#pragma once

#include "audit/tally.h"
#include "elf/debug_file.h"

/* Why a file that could be read has no figures. */
enum exclusion {
	EXCLUDED_NOT,
	EXCLUDED_32_BIT,
	EXCLUDED_MACHINE,
	EXCLUDED_UNLINKED,
	EXCLUDED_CORE,
	EXCLUDED_NO_CODE,
	EXCLUSION_COUNT,
};

const char *exclusion_describe(enum exclusion exclusion);

struct audited_function {
	uint64_t address, size;
	enum frame_use use;
	char *name;
};

struct file_audit {
	char *path;
	const struct arch *arch;
	enum exclusion exclusion;
	bool has_sections; /* Without them, data in an executable segment counts as code. */
	bool allows_shadow_stack;
	struct tally tally;
	/* Those that break the walk, then the frameless leaves; each kind largest first. */
	VECTOR(struct audited_function) functions;
};

/* Lists at most `most_listed` functions of each kind. Damaged unwind data is a warning. */
MUST_CHECK struct error *file_audit_init(struct file_audit *audit, const struct elf_file *elf,
					 const struct debug_search *search, size_t most_listed,
					 const struct warnings *warnings);
void file_audit_deinit(struct file_audit *audit);
