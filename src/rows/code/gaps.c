#include "rows/code/gaps.h"

#include "base/numbers.h"

enum {
	/* In more code than this, what looks like alignment is not worth reading the file for. */
	MUCH_CODE_BYTES = 8 << 20,
	HUGE_CODE_BYTES = 24 << 20,
	FEW_GAP_BYTES = 4096,
	WIDEST_ALIGNMENT = 64,
};

static bool is_much(const struct text *text)
{
	return text->size > MUCH_CODE_BYTES;
}

static bool is_huge(const struct text *text)
{
	return text->size >= HUGE_CODE_BYTES;
}

static struct error *add(struct gaps *gaps, const struct text *text, uint64_t start, uint64_t end)
{
	bool aligns = end - start < FUNCTION_ALIGNMENT &&
		      (end % FUNCTION_ALIGNMENT == 0 || end - start == 1);

	if (start >= end || (aligns && is_much(text)))
		return NULL;
	return VECTOR_PUSH(&gaps->list, (struct gap){ start, end });
}

static struct error *find(struct gaps *gaps, const struct text *text, const struct row_set *known)
{
	VECTOR_EACH(stretch, &text->stretches) {
		size_t next = VECTOR_UPPER_BOUND(&known->rows, start, stretch->start);
		uint64_t at = stretch->start;

		for (next -= next > 0; next < known->rows.count && at < stretch->end; next++) {
			TRY(add(gaps, text, at, MIN(known->rows.items[next].start, stretch->end)));
			at = MAX(at, row_end(&known->rows.items[next]));
		}
		TRY(add(gaps, text, at, stretch->end));
	}
	return NULL;
}

static bool is_likely_padding(const struct gap *gap)
{
	return gap->end - gap->start < WIDEST_ALIGNMENT && gap->end % FUNCTION_ALIGNMENT == 0;
}

static void drop_likely_padding(struct gaps *gaps)
{
	size_t kept = 0;

	VECTOR_EACH(gap, &gaps->list)
		if (!is_likely_padding(gap))
			gaps->list.items[kept++] = *gap;
	gaps->list.count = kept;
}

static bool are_few(const struct gaps *gaps)
{
	uint64_t bytes = 0;

	VECTOR_EACH(gap, &gaps->list)
		if (!is_likely_padding(gap))
			bytes += gap->end - gap->start;
	return bytes <= FEW_GAP_BYTES;
}

struct error *gaps_init(struct gaps *gaps, const struct text *text, const struct row_set *known)
{
	TRY(find(gaps, text, known));
	if (is_huge(text) && are_few(gaps)) {
		drop_likely_padding(gaps);
		gaps->skips_symbols = true;
	}
	return NULL;
}

void gaps_deinit(struct gaps *gaps)
{
	VECTOR_DEINIT(&gaps->list);
}

/* Takes `error`. What is wrong with the code is told when its gaps are read. */
static bool succeeds(struct error *error)
{
	bool has_succeeded = !error;

	error_destroy(error);
	return has_succeeded;
}

bool gaps_are_cheap_to_fill(const struct elf_file *elf, const struct row_set *known)
{
	AUTO(text) text = { 0 };
	AUTO(gaps) gaps = { 0 };

	return succeeds(text_init_extent(&text, elf)) && is_much(&text) &&
	       succeeds(find(&gaps, &text, known)) && are_few(&gaps);
}

bool code_is_huge(const struct elf_file *elf)
{
	AUTO(text) text = { 0 };

	/* Code that is too much to analyse has its size all the same. */
	error_destroy(text_init_extent(&text, elf));
	return is_huge(&text);
}
