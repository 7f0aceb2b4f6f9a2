#include <inttypes.h>

#include "base/text.h"
#include "cli/sframe/listing.h"

static const char *truth(bool value)
{
	return value ? "true" : "false";
}

static void begin(const char *path)
{
	fputs("{\"path\": ", stdout);
	text_write_json(stdout, path);
	fputs(", \"sections\": [", stdout);
}

static void write_section(const struct sframe_section *section, size_t index)
{
	printf("%s\n {\"version\": %u, \"architecture\": \"%s\", \"address\": \"0x%" PRIx64
	       "\", \"size\": %zu, \"sorted\": %s, \"pc_relative\": %s, \"frame_pointers\": %s, "
	       "\"fixed_fp_offset\": %d, \"fixed_ra_offset\": %d, \"function_count\": %u, "
	       "\"row_count\": %u, \"functions\": [",
	       index ? "," : "", section->version, section->arch->name, section->address,
	       section->bytes.size, truth(section->flags & SFRAME_SORTED),
	       truth(section->flags & SFRAME_PCREL), truth(section->flags & SFRAME_FRAME_POINTER),
	       section->fixed_fp_offset, section->fixed_ra_offset, section->function_count,
	       section->row_count);
}

static void write_function(const struct sframe_function *function, const char *name, size_t index)
{
	printf("%s\n  {\"start\": \"0x%" PRIx64 "\", \"size\": %u, \"name\": ", index ? "," : "",
	       function->start, function->size);
	if (name)
		text_write_json(stdout, name);
	else
		fputs("null", stdout);
	printf(", \"repeat_size\": %u, \"flexible\": %s, \"signal\": %s, \"key_b\": %s, \"rows\": "
	       "[",
	       function->repeat_size, truth(function->is_flexible), truth(function->is_signal),
	       truth(function->has_key_b));
}

static void write_rule(const struct arch *arch, const char *key, struct value_rule value)
{
	printf(", \"%s\": ", key);
	if (value.kind == VALUE_LOAD || value.kind == VALUE_SUM)
		printf("{\"base\": \"%s\", \"offset\": %d, \"load\": %s}",
		       value.base == RULE_BASE_CFA ? "cfa" : arch->register_names[value.base],
		       value.offset, truth(value.kind == VALUE_LOAD));
	else
		fputs(value.kind == VALUE_SAME ? "\"same\"" : "\"unknown\"", stdout);
}

static void write_row(const struct sframe_section *section, const struct sframe_function *function,
		      const struct sframe_row *row, size_t index)
{
	struct value_rule cfa = { row->cfa.kind == CFA_LOAD ? VALUE_LOAD : VALUE_SUM, row->cfa.base,
				  .offset = (int32_t)row->cfa.offset };

	(void)function;
	if (row->cfa.kind == CFA_UNKNOWN)
		cfa.kind = VALUE_UNKNOWN;
	printf("%s\n   {\"offset\": %u, \"outermost\": %s", index ? "," : "", row->offset,
	       truth(row->ra.kind == VALUE_UNDEFINED));
	if (row->ra.kind != VALUE_UNDEFINED) {
		write_rule(section->arch, "cfa", cfa);
		write_rule(section->arch, "ra", row->ra);
		write_rule(section->arch, "fp", row->fp);
		printf(", \"ra_signed\": %s", truth(row->is_ra_signed));
	}
	putchar('}');
}

static void end_function(const struct error *damage)
{
	putchar(']');
	if (damage) {
		fputs(", \"damage\": ", stdout);
		text_write_json(stdout, damage->message);
	}
	putchar('}');
}

const struct listing json_listing = {
	begin, write_section, write_function, write_row, end_function, "]}", "]}\n",
};
