#include "rows/gather.h"

#include <elf.h>

#include "rows/cfi/cfi.h"

enum {
	LONGEST_ENTRY_STUB = 128
};

static struct error *add_debug_frame(const struct elf_file *elf, const struct warnings *warnings,
				     struct row_set *rows)
{
	AUTO(row_set) more = { .arch = elf->arch };

	TRY(cfi_read_debug_frame(elf, &more, warnings));
	return more.rows.count ? row_set_fill_gaps(rows, &more) : NULL;
}

/* A library's entry address is often just the start of its text, so the code has to tell. */
static bool is_entry_stub(const struct elf_data *code)
{
	static const char *const openings[] = {
		"\x31\xed",	/* xor %ebp, %ebp */
		"\x48\x31\xed", /* xor %rbp, %rbp */
		"\x48\x89\xe7", /* mov %rsp, %rdi */
	};
	size_t skip = code->size >= 4 && !memcmp(code->data, "\xf3\x0f\x1e\xfa", 4) ? 4 : 0;

	for (size_t i = 0; i < sizeof openings / sizeof *openings; i++)
		if (code->size >= skip + 3 &&
		    !memcmp(code->data + skip, openings[i], strlen(openings[i])))
			return true;
	return false;
}

/* ld.so's entry stub has no FDE. It is an outermost frame, and ends where the next FDE begins. */
static struct error *add_entry_stub(const struct elf_file *elf, struct row_set *rows)
{
	const struct rule outermost = { .ra.kind = VALUE_UNDEFINED, .source = SOURCE_CODE };
	size_t next = VECTOR_UPPER_BOUND(&rows->rows, start, elf->entry);
	AUTO(row_set) stub = { .arch = elf->arch };
	AUTO(elf_data) code = { 0 };

	if (elf->arch != &arch_x86_64 || row_set_find(rows, elf->entry) ||
	    !elf_segment_at(elf, elf->entry) || next == rows->rows.count ||
	    rows->rows.items[next].start - elf->entry > LONGEST_ENTRY_STUB)
		return NULL;
	TRY(elf_read_address(elf, elf->entry, 8, &code));
	if (!is_entry_stub(&code))
		return NULL;
	TRY(row_set_add(&stub, elf->entry, rows->rows.items[next].start, &outermost, true));
	TRY(row_set_finish(&stub));
	return row_set_fill_gaps(rows, &stub);
}

struct error *rows_gather(const struct elf_file *elf, const struct debug_search *search,
			  const struct warnings *warnings, struct row_set *rows)
{
	AUTO_PTR(elf_file) debug = debug_file_find(elf, search);

	rows->arch = elf->arch;
	warn_of(warnings, cfi_read_eh_frame(elf, rows, warnings));
	warn_of(warnings, add_debug_frame(elf, warnings, rows));
	if (debug && debug->arch == elf->arch)
		warn_of(warnings, add_debug_frame(debug, warnings, rows));
	return add_entry_stub(elf, rows);
}
