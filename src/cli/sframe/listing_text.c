#include <inttypes.h>

#include "base/text.h"
#include "cli/sframe/listing.h"
#include "rows/rows.h"

static void begin(const char *path)
{
	text_write_terminal(stdout, path);
	puts(":");
}

static void write_section(const struct sframe_section *section, size_t index)
{
	printf("%sSFrame version %u for %s, %zu bytes at 0x%" PRIx64 "\n", index ? "\n" : "",
	       section->version, section->arch->name, section->bytes.size, section->address);
	printf("%u functions, %u rows; %s%s%s\n", section->function_count, section->row_count,
	       section->flags & SFRAME_SORTED ? "sorted" : "unsorted",
	       section->flags & SFRAME_PCREL ? ", PC-relative" : "",
	       section->flags & SFRAME_FRAME_POINTER ? ", all keep a frame pointer" : "");
}

static void write_function(const struct sframe_function *function, const char *name, size_t index)
{
	(void)index;
	printf("\n0x%" PRIx64 "-0x%" PRIx64, function->start, function->start + function->size);
	if (name) {
		putchar(' ');
		text_write_terminal(stdout, name);
	}
	if (function->repeat_size)
		printf(" (repeats every %u bytes)", function->repeat_size);
	printf("%s%s\n", function->is_flexible ? " (flexible)" : "",
	       function->is_signal ? " (signal frame)" : "");
}

static void write_row(const struct sframe_section *section, const struct sframe_function *function,
		      const struct sframe_row *row, size_t index)
{
	struct rule rule = { .cfa = row->cfa, .ra = row->ra };
	char text[128] = "outermost";

	(void)index;
	rule.registers[section->arch->fp] = row->fp;
	rule.flags = sframe_signing_flags(function, row);
	if (row->ra.kind != VALUE_UNDEFINED)
		rule_describe(&rule, section->arch, text, sizeof text);
	if (function->repeat_size)
		printf("  +%-3u  %s\n", row->offset, text);
	else
		printf("  0x%" PRIx64 "  %s\n", function->start + row->offset, text);
}

static void end_function(const struct error *damage)
{
	if (damage)
		printf("  damaged: %s\n", damage->message);
}

const struct listing text_listing = {
	begin, write_section, write_function, write_row, end_function, "", "",
};
