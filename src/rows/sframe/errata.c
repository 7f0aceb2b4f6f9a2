#include "rows/sframe/errata.h"

static bool is_in(const struct elf_section *section, const struct row *row)
{
	return section && row->start - section->address < section->size;
}

void sframe_drop_known_errors(const struct elf_file *elf, struct row_set *rows)
{
	const struct elf_section *got_stubs = elf_find_section(elf, ".plt.got");
	const struct elf_section *second_stubs = elf_find_section(elf, ".plt.sec");
	bool is_entry = false;
	size_t kept = 0;

	VECTOR_EACH(row, &rows->rows) {
		const struct rule *rule = row_set_rule(rows, row->rule);

		if (row->starts_function)
			is_entry = row->start == elf->entry;
		/* Before version 3, gas had no way to say that the entry point has no caller. */
		if (is_entry && rule->ra.kind != VALUE_UNDEFINED)
			continue;
		/* These stubs only jump, but ld describes them as if they pushed, like .plt's. */
		if (elf->arch == &arch_x86_64 &&
		    (is_in(got_stubs, row) || is_in(second_stubs, row)) &&
		    (rule->cfa.kind != CFA_SUM || rule->cfa.offset != 8))
			continue;
		rows->rows.items[kept++] = *row;
	}
	rows->rows.count = kept;
}
