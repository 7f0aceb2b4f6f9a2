#include "cli/sframe/verdict.h"

#include <inttypes.h>

#include "base/numbers.h"
#include "base/text.h"
#include "symbols/functions.h"

void check_totals_add(struct check_totals *totals, const struct sframe_verdict *verdict)
{
	totals->checked++;
	totals->malformed += verdict->malformation != NULL;
	totals->contradicting += verdict->comparison.contradiction_count != 0;
	for (size_t i = 0; i < SFRAME_CONSUMER_COUNT; i++)
		totals->accepted[i] += !verdict->refusals[i];
	totals->cfi_bytes += verdict->comparison.cfi_bytes;
	totals->covered_bytes += verdict->comparison.covered_bytes;
}

/* NULL if there is nothing to name, or no way to. */
static struct function_index *index_for(const struct elf_file *elf,
					const struct sframe_verdict *verdict)
{
	struct function_index *index = NULL;

	if (verdict->comparison.contradiction_count)
		error_destroy(function_index_create(elf, NULL, NULL, &index));
	return index;
}

/* The function, or else the section, or else "". */
static const char *place_of(const struct elf_file *elf, struct function_index *index,
			    uint64_t address)
{
	struct found_function found = { 0 };

	if (index)
		found = function_index_find(index, address);
	if (found.symbol && !found.is_plt_stub)
		return found.symbol;
	VECTOR_EACH(section, &elf->sections)
		if (section->flags & SHF_EXECINSTR && address - section->address < section->size)
			return section->name;
	return "";
}

/* Rounded down, so that only all of it is 100%. */
static void write_coverage(uint64_t covered, uint64_t all)
{
	unsigned share = (unsigned)((unsigned __int128)covered * 100000 / all);

	printf("%u.%03u%% of the %" PRIu64 " bytes of code under .eh_frame\n", share / 1000,
	       share % 1000, all);
}

static void write_contradictions(const struct elf_file *elf, const struct sframe_verdict *verdict,
				 size_t most_listed)
{
	const struct sframe_comparison *comparison = &verdict->comparison;
	size_t listed = MIN(most_listed, comparison->contradictions.count);
	AUTO_PTR(function_index) index = index_for(elf, verdict);

	for (size_t i = 0; i < listed; i++) {
		const struct sframe_contradiction *found = &comparison->contradictions.items[i];

		printf("  contradiction at 0x%" PRIx64 "-0x%" PRIx64 " ", found->start, found->end);
		text_write_terminal(stdout, place_of(elf, index, found->start));
		printf("\n    .sframe    %s\n    .eh_frame  %s\n", found->sframe, found->cfi);
	}
	if (comparison->contradiction_count > listed)
		printf("  and %" PRIu64 " more\n", comparison->contradiction_count - listed);
}

static const char *outcome_of(const struct sframe_verdict *verdict)
{
	if (verdict->malformation)
		return "MALFORMED";
	if (verdict->comparison.contradiction_count)
		return "CONTRADICTS .eh_frame";
	return verdict->comparison.covered_bytes ? "agrees with .eh_frame"
						 : "well formed, with no .eh_frame to compare";
}

void verdict_write_text(const struct elf_file *elf, const struct sframe_verdict *verdict,
			size_t most_listed)
{
	const struct sframe_comparison *comparison = &verdict->comparison;

	text_write_terminal(stdout, elf->name);
	printf(": %s\n", outcome_of(verdict));
	if (verdict->malformation)
		printf("  %s\n", verdict->malformation->message);
	if (!verdict->version)
		return;
	write_contradictions(elf, verdict, most_listed);
	printf("  version %u for %s: %" PRIu64 " functions, %" PRIu64 " rows, %" PRIu64 " bytes\n",
	       verdict->version, elf->arch->name, verdict->function_count, verdict->row_count,
	       verdict->size);
	if (comparison->cfi_bytes) {
		fputs("  covers ", stdout);
		write_coverage(comparison->covered_bytes, comparison->cfi_bytes);
	}
	if (comparison->extra_bytes)
		printf("  %" PRIu64 " bytes of code have only SFrame, and are not checked\n",
		       comparison->extra_bytes);
	for (size_t i = 0; i < SFRAME_CONSUMER_COUNT; i++) {
		const struct error *refusal = verdict->refusals[i];

		printf("  %s would %s%s\n", sframe_consumer_names[i],
		       refusal ? "refuse it: " : "accept it", refusal ? refusal->message : "");
	}
}

void check_totals_write_text(const struct check_totals *totals)
{
	printf("Files with SFrame: %" PRIu64 "; without: %" PRIu64 "; unreadable: %" PRIu64 "\n"
	       "Malformed: %" PRIu64 "; contradicting .eh_frame: %" PRIu64 "\n",
	       totals->checked, totals->absent, totals->unreadable, totals->malformed,
	       totals->contradicting);
	for (size_t i = 0; i < SFRAME_CONSUMER_COUNT; i++)
		printf("%s %s: %" PRIu64, i ? "; by" : "Would be accepted by",
		       sframe_consumer_names[i], totals->accepted[i]);
	putchar('\n');
	if (totals->cfi_bytes) {
		fputs("Covered: ", stdout);
		write_coverage(totals->covered_bytes, totals->cfi_bytes);
	}
}

static void write_json_error(const struct error *error)
{
	if (error)
		text_write_json(stdout, error->message);
	else
		fputs("null", stdout);
}

void verdict_write_json(const struct elf_file *elf, const struct sframe_verdict *verdict)
{
	const struct sframe_comparison *comparison = &verdict->comparison;
	AUTO_PTR(function_index) index = index_for(elf, verdict);

	fputs("{\"path\": ", stdout);
	text_write_json(stdout, elf->name);
	printf(", \"version\": %u, \"size\": %" PRIu64 ", \"function_count\": %" PRIu64
	       ", \"row_count\": %" PRIu64 ", \"cfi_bytes\": %" PRIu64
	       ", \"covered_bytes\": %" PRIu64 ", \"unchecked_bytes\": %" PRIu64
	       ", \"malformation\": ",
	       verdict->version, verdict->size, verdict->function_count, verdict->row_count,
	       comparison->cfi_bytes, comparison->covered_bytes, comparison->extra_bytes);
	write_json_error(verdict->malformation);
	for (size_t i = 0; i < SFRAME_CONSUMER_COUNT; i++) {
		printf("%s\"%s\": ", i ? ", " : ", \"refusals\": {", sframe_consumer_names[i]);
		write_json_error(verdict->refusals[i]);
	}
	printf("}, \"contradiction_count\": %" PRIu64 ", \"contradicted_bytes\": %" PRIu64
	       ", \"contradictions\": [",
	       comparison->contradiction_count, comparison->contradicted_bytes);
	VECTOR_EACH(found, &comparison->contradictions) {
		printf("%s\n  {\"start\": \"0x%" PRIx64 "\", \"end\": \"0x%" PRIx64
		       "\", \"place\": ",
		       found == comparison->contradictions.items ? "" : ",", found->start,
		       found->end);
		text_write_json(stdout, place_of(elf, index, found->start));
		printf(", \"sframe\": \"%s\", \"eh_frame\": \"%s\"}", found->sframe, found->cfi);
	}
	fputs("]}", stdout);
}

void check_totals_write_json(const struct check_totals *totals)
{
	printf("{\"with_sframe\": %" PRIu64 ", \"without_sframe\": %" PRIu64
	       ", \"unreadable\": %" PRIu64 ", \"malformed\": %" PRIu64
	       ", \"contradicting\": %" PRIu64 ", \"cfi_bytes\": %" PRIu64
	       ", \"covered_bytes\": %" PRIu64,
	       totals->checked, totals->absent, totals->unreadable, totals->malformed,
	       totals->contradicting, totals->cfi_bytes, totals->covered_bytes);
	for (size_t i = 0; i < SFRAME_CONSUMER_COUNT; i++)
		printf("%s\"%s\": %" PRIu64, i ? ", " : ", \"accepted\": {",
		       sframe_consumer_names[i], totals->accepted[i]);
	fputs("}}", stdout);
}
