/* An audit of files, directories and processes: how well their code can be unwound. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "audit/file.h"
#include "audit/shadow.h"
#include "elf/tree.h"

struct audit_failure {
	char *path;
	struct error *error;
};

/* Executable memory with no ELF file behind it, such as a JIT compiler's. */
struct anonymous_code {
	pid_t pid;
	uint64_t start, end;
	char *name; /* As the kernel gives it; often "". */
};

struct audited_process {
	pid_t pid;
	enum shadow_state shadow_stack;
};

struct audit_options {
	size_t most_listed; /* For each file and kind of function. */
	bool lists_first_file_only;
	const struct warnings *warnings;
	/* Called before each file, if set. */
	void (*progress)(size_t files_done);
};

/* Set `options`, and zero the rest. */
struct audit {
	struct audit_options options;
	VECTOR(struct file_audit) files;
	VECTOR(struct audit_failure) failures;
	VECTOR(struct anonymous_code) anonymous;
	VECTOR(struct audited_process) processes;
	size_t audited_count; /* Files that are not excluded. */
	bool has_failed;      /* Also where there was no memory to say of what. */
	struct tally total;
	struct elf_tree tree;
	struct intern mapped; /* The identities of the mapped files seen so far. */
};

void audit_deinit(struct audit *audit);

/* What cannot be read joins the failures, and the rest is still audited. */
void audit_add_path(struct audit *audit, const char *path);
void audit_add_process(struct audit *audit, pid_t pid);

/* For those two. `search` may be NULL. audit_note_failure() takes `error`, which may be NULL. */
MUST_CHECK struct error *audit_add_file(struct audit *audit, const struct elf_file *elf,
					const struct debug_search *search);
void audit_note_failure(struct audit *audit, const char *path, struct error *error);

/* How many audited files get each verdict. Returns the worst. */
enum verdict audit_count_verdicts(const struct audit *audit,
				  enum verdict (*judge)(const struct tally *tally),
				  size_t counts[VERDICT_COUNT]);

void audit_write_table(const struct audit *audit, FILE *stream);
void audit_write_json(const struct audit *audit, FILE *stream);
