/* Rows derived from a file's machine code, for the tests of each architecture. */
#pragma once

#include "rows/cfi/cfi.h"
#include "rows/code/derive.h"
#include "rows/code/text.h"
#include "tally.h"
#include "workbench.h"

struct subject {
	struct elf_file *elf;
	struct row_set rows;
	struct text text;
};

static inline void subject_deinit(struct subject *subject)
{
	text_deinit(&subject->text);
	row_set_deinit(&subject->rows);
	elf_file_destroy(subject->elf);
}

static inline void derive(struct subject *subject, const char *path)
{
	must(elf_file_open(path, &subject->elf));
	must(text_init(&subject->text, subject->elf));
	must(code_derive_rows(subject->elf, &(struct row_set){ .arch = subject->elf->arch },
			      &subject->rows));
}

/* With the file's CFI hidden, at least `percent` of instructions agree, and hardly any differ. */
static inline void assert_agrees_with_compiler(const char *path, uint64_t percent)
{
	AUTO(subject) subject = { 0 };
	AUTO(row_set) compiled = { 0 };
	struct tally tally;
	uint64_t all;

	derive(&subject, path);
	compiled.arch = subject.elf->arch;
	must(cfi_read_eh_frame(subject.elf, &compiled, NULL));
	must(tally_rows(subject.elf, &subject.rows, &compiled, NULL, &tally));
	all = tally.counts[RULES_AGREE] + tally.counts[RULES_ONE_IS_SILENT] +
	      tally.counts[RULES_CONTRADICT];
	assert_true(all > 100000);
	assert_in_range(100 * tally.counts[RULES_AGREE], percent * all, 100 * all);
	assert_in_range(2000 * tally.counts[RULES_CONTRADICT], 0, all - 1);
}

/* `tools` is the prefix of binutils' names. The labels are only in the file "full". */
static inline void assemble_with(struct subject *subject, const char *tools, const char *stub,
				 const char *code)
{
	AUTO_FREE char *source = NULL;

	assert_true(asprintf(&source, "%s%s\n", stub, code) > 0);
	write_text("code.s", source);
	SHELL("%sas -o code.o code.s && %sld -o full code.o && %sstrip -o stripped full", tools,
	      tools, tools);
	derive(subject, "stripped");
}

static inline const struct rule *rule_at(const struct subject *subject, uint64_t address)
{
	const struct row *row = row_set_find(&subject->rows, address);

	return row ? row_set_rule(&subject->rows, row->rule) : NULL;
}

static inline void assert_rule(const struct subject *subject, const struct rule *rule,
			       const char *where, const char *wanted)
{
	char text[256] = "no row";

	if (rule)
		rule_describe(rule, subject->elf->arch, text, sizeof text);
	if (strcmp(text, wanted) != 0)
		fail_msg("at %s: %s, and not %s", where, text, wanted);
}
