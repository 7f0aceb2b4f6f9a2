#include "rows/sframe/check.h"

#include <errno.h>
#include <inttypes.h>

#include "base/numbers.h"
#include "rows/cfi/cfi.h"
#include "rows/sframe/consumers.h"
#include "rows/sframe/mend.h"

const char *const sframe_consumer_names[SFRAME_CONSUMER_COUNT] = { "linux", "glibc" };

void sframe_verdict_deinit(struct sframe_verdict *verdict)
{
	error_destroy(verdict->malformation);
	for (size_t i = 0; i < SFRAME_CONSUMER_COUNT; i++)
		error_destroy(verdict->refusals[i]);
	sframe_comparison_deinit(&verdict->comparison);
}

/* Takes `error`, and keeps it if it is the first. */
static struct error *note_malformation(struct sframe_verdict *verdict, struct error *error)
{
	if (error && error->code == ENOMEM)
		return error;
	if (verdict->malformation)
		error_destroy(error);
	else
		verdict->malformation = error;
	return NULL;
}

struct damage_note {
	const struct elf_file *elf;
	struct sframe_verdict *verdict;
};

static void note_damage(void *context, const char *message)
{
	const struct damage_note *note = context;

	/* The warning starts with the file's name and ": ". */
	if (!note->verdict->malformation)
		note->verdict->malformation =
			error_new("%s", message + strlen(note->elf->name) + 2);
}

/* Consumers go by the segment, and tools such as strip and readelf by the section header. */
static struct error *check_container(const struct elf_file *elf)
{
	const struct elf_segment *segment = sframe_find_segment(elf);
	const struct elf_section *header = sframe_find_section(elf);

	if (segment && header &&
	    (segment->address != header->address || segment->offset != header->offset))
		return error_new("PT_GNU_SFRAME and the section header give different places");
	return NULL;
}

static int compare_ranges(const void *left, const void *right)
{
	const struct function_range *a = left, *b = right;

	return COMPARE(a->start, b->start);
}

/* The faults that reading rows can get past, but that would mislead a search of the section. */
static struct error *check_index(const struct sframe_section *section,
				 struct function_ranges *functions)
{
	uint64_t rows = 0, last = 0;

	for (uint32_t i = 0; i < section->function_count; i++) {
		struct sframe_function function;

		TRY(sframe_function_parse(section, i, &function));
		if (section->flags & SFRAME_SORTED && function.start < last)
			return error_new("the functions are marked as sorted, but %#" PRIx64
					 " follows %#" PRIx64,
					 function.start, last);
		if (function.size)
			TRY(VECTOR_PUSH(&functions->ranges,
					(struct function_range){ function.start,
								 function.start + function.size }));
		last = function.start;
		rows += function.row_count;
	}
	if (rows != section->row_count)
		return error_new("the header counts %u rows, and the functions have %" PRIu64,
				 section->row_count, rows);
	if (rows > sframe_row_limit(section->bytes.size))
		return error_new("the functions share more rows than can be checked");
	return NULL;
}

static struct error *check_functions(const struct located_sframe *sframe)
{
	AUTO(function_ranges) functions = { 0 };

	VECTOR_EACH(section, &sframe->sections)
		TRY(check_index(section, &functions));
	if (sframe->sections.count > 1 || !(sframe->sections.items->flags & SFRAME_SORTED))
		VECTOR_SORT(&functions.ranges, compare_ranges);
	for (size_t i = 1; i < functions.ranges.count; i++) {
		const struct function_range *one = &functions.ranges.items[i - 1], *next = one + 1;

		/* A linker that folds identical code leaves an entry for each copy. */
		if (next->start < one->end && memcmp(one, next, sizeof *one) != 0)
			return error_new("the functions at %#" PRIx64 " and %#" PRIx64 " overlap",
					 one->start, next->start);
	}
	return NULL;
}

static void ask_consumers(const struct elf_file *elf, const struct located_sframe *sframe,
			  struct sframe_verdict *verdict)
{
	static struct error *(*const judges[])(const struct elf_file *,
					       const struct sframe_section *) = {
		[SFRAME_FOR_LINUX] = sframe_suits_linux,
		[SFRAME_FOR_GLIBC] = sframe_suits_glibc,
	};

	for (size_t i = 0; i < SFRAME_CONSUMER_COUNT; i++) {
		if (!verdict->is_present)
			verdict->refusals[i] = error_new("there is no SFrame");
		else if (verdict->malformation)
			verdict->refusals[i] = error_new("the section is malformed");
		else if (sframe->sections.count > 1)
			verdict->refusals[i] =
				error_new("the linker has not merged the %zu sections",
					  sframe->sections.count);
		else
			verdict->refusals[i] = judges[i](elf, sframe->sections.items);
	}
}

/* Where the instructions show the CFI's frame pointer to be stale, SFrame may follow either. */
static struct error *compare(const struct elf_file *elf, const struct row_set *rows,
			     const struct row_set *cfi, struct sframe_verdict *verdict)
{
	struct sframe_comparison *comparison = &verdict->comparison;
	AUTO(row_set) mended = { .arch = cfi->arch };

	/* Most files need no look at their code. */
	TRY(sframe_compare(rows, verdict->version, cfi, NULL, comparison));
	if (!comparison->contradiction_count)
		return NULL;
	TRY(row_set_fill_gaps(&mended, cfi));
	TRY(sframe_mend_rows(elf, &mended));
	sframe_comparison_deinit(comparison);
	*comparison = (struct sframe_comparison){ 0 };
	return sframe_compare(rows, verdict->version, cfi, &mended, comparison);
}

struct error *sframe_check_against(const struct elf_file *elf, const struct row_set *cfi,
				   struct sframe_verdict *verdict)
{
	struct damage_note note = { elf, verdict };
	const struct warnings damage = { note_damage, &note };
	AUTO(located_sframe) sframe = { 0 };
	AUTO(row_set) rows = { .arch = elf->arch };

	verdict->is_present = sframe_is_present(elf);
	if (elf->type == ET_REL)
		TRY(sframe_locate(elf, &sframe));
	TRY(note_malformation(verdict, sframe_locate(elf, &sframe)));
	TRY(note_malformation(verdict, check_container(elf)));
	VECTOR_EACH(section, &sframe.sections) {
		verdict->version = MAX(verdict->version, section->version);
		verdict->size += section->bytes.size;
		verdict->function_count += section->function_count;
		verdict->row_count += section->row_count;
	}
	TRY(sframe_read_located(elf, &sframe, &rows, &damage));
	if (sframe.sections.count)
		TRY(note_malformation(verdict, check_functions(&sframe)));
	ask_consumers(elf, &sframe, verdict);
	return compare(elf, &rows, cfi, verdict);
}

struct error *sframe_check(const struct elf_file *elf, const struct warnings *warnings,
			   struct sframe_verdict *verdict)
{
	AUTO(row_set) cfi = { .arch = elf->arch };

	if (sframe_is_present(elf))
		TRY(cfi_read_eh_frame(elf, &cfi, warnings));
	return sframe_check_against(elf, &cfi, verdict);
}

struct error *sframe_verdict_fault(const struct sframe_verdict *verdict)
{
	const struct sframe_contradiction *first = verdict->comparison.contradictions.items;

	if (!verdict->is_present)
		return error_new("there is no SFrame");
	if (verdict->malformation)
		return error_new("malformed SFrame: %s", verdict->malformation->message);
	if (first)
		return error_new("at %#" PRIx64 " SFrame says %s, and .eh_frame says %s",
				 first->start, first->sframe, first->cfi);
	return NULL;
}

struct error *sframe_verdict_refusal(const struct sframe_verdict *verdict,
				     enum sframe_consumer consumer)
{
	const struct error *refusal = verdict->refusals[consumer];

	return refusal ? error_new("%s would refuse the SFrame: %s",
				   sframe_consumer_names[consumer], refusal->message)
		       : NULL;
}
