#include "rows/go/go.h"

#include <inttypes.h>

#include "arch/idioms.h"
#include "base/numbers.h"
#include "rows/code/derive.h"
#include "rows/go/arm64.h"
#include "rows/go/module.h"
#include "rows/go/switches.h"

static struct error *add_plain_rows(const struct go_frame *frame, struct row_set *rows)
{
	const struct go_function *function = &frame->function;
	struct go_series heights = go_series_of(frame->table, function, function->heights);

	while (go_series_next(&heights)) {
		uint64_t start = heights.start;
		struct rule rule = go_frame_rule(frame, start, heights.value);

		if (start < frame->saves_fp && frame->saves_fp < heights.end) {
			TRY(row_set_add(rows, start, frame->saves_fp, &rule,
					start == function->start));
			start = frame->saves_fp;
			rule = go_frame_rule(frame, start, heights.value);
		}
		TRY(row_set_add(rows, start, heights.end, &rule, start == function->start));
	}
	return NULL;
}

static struct error *add_function(const struct go_table *table, const struct go_function *function,
				  struct bytes text, struct row_set *rows)
{
	size_t offset = function->start - table->text;
	const struct go_frame frame =
		go_frame_of(table, function,
			    (struct bytes){ text.data + offset, function->end - function->start });
	size_t size = frame.role == GO_SIGNAL_RETURN
			      ? idiom_signal_trampoline(&arch_x86_64, frame.code)
			      : 0;

	if (go_table_is_arm64(table))
		return go_add_arm64_rows(&frame, rows);
	if (size) {
		struct rule rule = code_signal_rule(&arch_x86_64);
		/* A handler's return address is looked up a byte before, unless that is `ret`. */
		bool starts_early = offset && text.data[offset - 1] != 0xc3;

		rule.source = SOURCE_CFI;
		return row_set_add(rows, function->start - starts_early, function->start + size,
				   &rule, true);
	}
	if (function->flags & GO_WRITES_SP && frame.role != GO_OUTERMOST)
		return go_add_switching_rows(&frame, rows);
	return add_plain_rows(&frame, rows);
}

struct error *go_rows_of_table(const struct go_table *table, struct bytes text,
			       const char *file_name, struct row_set *rows,
			       const struct warnings *warnings)
{
	uint64_t covered = table->text;
	uint32_t damaged = 0;

	for (uint32_t i = 0; i < table->count; i++) {
		struct go_function function;

		if (!go_table_function(table, i, &function) || function.start < covered ||
		    function.start - table->text > text.size) {
			damaged++;
			continue;
		}
		covered = function.end = MIN(function.end, table->text + text.size);
		/* Go's own linker lists C functions too, with nothing but a name. */
		if (function.heights)
			TRY(add_function(table, &function, text, rows));
	}
	if (damaged)
		warn_of(warnings, error_new("%s: Go's PC table is damaged; %" PRIu32 " of %" PRIu32
					    " functions skipped",
					    file_name, damaged, table->count));
	return row_set_finish(rows);
}

struct error *go_read_rows(const struct elf_file *elf, struct row_set *rows,
			   const struct warnings *warnings)
{
	AUTO(go_module) module = { 0 };
	AUTO(elf_data) text = { 0 };

	if (!elf->arch)
		return NULL;
	TRY(go_module_read(elf, &module));
	if (!module.table.count || go_table_is_arm64(&module.table) != (elf->arch == &arch_arm64))
		return NULL;
	TRY(elf_read_address(elf, module.table.text, module.text_size, &text));
	return error_prefix(
		go_rows_of_table(&module.table, elf_data_bytes(&text), elf->name, rows, warnings),
		"%s", elf->name);
}
