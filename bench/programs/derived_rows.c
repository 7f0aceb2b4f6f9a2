/*
 * derived_rows FILE [list]: derives rows with the file's .eh_frame hidden, and compares them with
 * it at each instruction that is not padding. With "list", also prints those that do not agree.
 */
#include <inttypes.h>

#include "base/clock.h"
#include "rows/cfi/cfi.h"
#include "rows/code/derive.h"
#include "tally.h"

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
	struct tally tally;
	uint64_t time;

	TRY(elf_file_open(path, &elf));
	compiled.arch = elf->arch;
	TRY(cfi_read_eh_frame(elf, &compiled, NULL));
	time = clock_read(CLOCK_PROCESS_CPUTIME_ID);
	TRY(code_derive_rows(elf, &(struct row_set){ .arch = elf->arch }, &derived));
	time = clock_read(CLOCK_PROCESS_CPUTIME_ID) - time;
	TRY(tally_rows(elf, &derived, &compiled, lists ? list : NULL, &tally));
	printf("{\"agree\": %" PRIu64 ", \"silent\": %" PRIu64 ", \"contradict\": %" PRIu64
	       ", \"code_bytes\": %" PRIu64 ", \"nanoseconds\": %" PRIu64 "}\n",
	       tally.counts[RULES_AGREE], tally.counts[RULES_ONE_IS_SILENT],
	       tally.counts[RULES_CONTRADICT], tally.code_bytes, time);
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
