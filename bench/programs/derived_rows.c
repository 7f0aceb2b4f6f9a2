/*
 * derived_rows FILE [list]: derives rows with the file's .eh_frame hidden, and compares them with
 * it at each instruction that is not padding. With "list", also prints those that do not agree.
 */
#include <inttypes.h>

#include "base/clock.h"
#include "rows/cfi/cfi.h"
#include "rows/code/derive.h"
#include "rows/code/text.h"
#include "rows/compare.h"

static void list(const struct arch *arch, uint64_t address, enum agreement agreement,
		 const struct rule *derived, const struct rule *compiled)
{
	char ours[256] = "no row", theirs[256];

	if (derived)
		rule_describe(derived, arch, ours, sizeof ours);
	rule_describe(compiled, arch, theirs, sizeof theirs);
	printf("%s %" PRIx64 ": derived %s; compiled %s\n",
	       agreement == RULES_CONTRADICT ? "contradicts" : "silent", address, ours, theirs);
}

static struct error *compare(const char *path, bool lists)
{
	AUTO_PTR(elf_file) elf = NULL;
	AUTO(row_set) compiled = { 0 };
	AUTO(row_set) derived = { 0 };
	AUTO(text) text = { 0 };
	uint64_t counts[RULES_CONTRADICT + 1] = { 0 }, time, at = 0;

	TRY(elf_file_open(path, &elf));
	compiled.arch = elf->arch;
	TRY(cfi_read_eh_frame(elf, &compiled, NULL));
	time = clock_read(CLOCK_PROCESS_CPUTIME_ID);
	TRY(code_derive_rows(elf, &(struct row_set){ .arch = elf->arch }, &derived));
	time = clock_read(CLOCK_PROCESS_CPUTIME_ID) - time;
	TRY(text_init(&text, elf));
	VECTOR_EACH(row, &compiled.rows) {
		const struct rule *reference = row_set_rule(&compiled, row->rule);
		struct instruction instruction;

		/* A signal trampoline's FDE begins one byte early. */
		if (row->starts_function || at < row->start)
			at = row->start + !!(reference->flags & RULE_SIGNAL);
		for (; at < row_end(row) && text_fetch(&text, at, &instruction);
		     at += instruction.length) {
			const struct row *found = row_set_find(&derived, at);
			const struct rule *rule =
				found ? row_set_rule(&derived, found->rule) : NULL;
			enum agreement agreement = RULES_ONE_IS_SILENT;

			if (instruction.is_padding)
				continue;
			if (rule)
				agreement = rules_compare(elf->arch, rule, reference, at,
							  elf->arch->callee_saved);
			counts[agreement]++;
			if (lists && agreement != RULES_AGREE)
				list(elf->arch, at, agreement, rule, reference);
		}
	}
	printf("{\"agree\": %" PRIu64 ", \"silent\": %" PRIu64 ", \"contradict\": %" PRIu64
	       ", \"code_bytes\": %" PRIu64 ", \"nanoseconds\": %" PRIu64 "}\n",
	       counts[RULES_AGREE], counts[RULES_ONE_IS_SILENT], counts[RULES_CONTRADICT],
	       text.size, time);
	return NULL;
}

int main(int argc, char **argv)
{
	struct error *error = argc > 1 ? compare(argv[1], argc > 2)
				       : error_new("usage: derived_rows FILE [list]");

	if (error)
		fprintf(stderr, "derived_rows: %s\n", error->message);
	error_destroy(error);
	return error != NULL;
}
