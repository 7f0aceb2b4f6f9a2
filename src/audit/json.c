/* An audit as JSON. docs/audit.md describes the fields. */
#include <inttypes.h>

#include "audit/audit.h"
#include "base/text.h"

static const char *const use_names[USE_COUNT] = {
	[USE_KEEPS_FRAME] = "keeps_frame",
	[USE_POINTER_AS_DATA] = "pointer_as_data",
	[USE_CALLS_WITHOUT_FRAME] = "calls_without_frame",
	[USE_FRAMELESS_LEAF] = "frameless_leaf",
	[USE_EXEMPT] = "exempt",
	[USE_UNKNOWN] = "unknown",
};

static void write_share(FILE *stream, const char *key, uint64_t bytes, const struct tally *tally)
{
	fprintf(stream, "\"%s\": {\"bytes\": %" PRIu64 ", \"share\": %.6f}", key, bytes,
		tally->code ? (double)bytes / (double)tally->code : 0);
}

static void write_tally(FILE *stream, const struct tally *tally)
{
	fprintf(stream, "\"code_bytes\": %" PRIu64 ", \"padding_bytes\": %" PRIu64 ",\n    ",
		tally->code, tally->padding);
	fputs("\"coverage\": {", stream);
	for (enum unwind_source source = 0; source < UNWIND_SOURCE_COUNT; source++) {
		write_share(stream, unwind_source_name(source), tally->covered[source], tally);
		fputs(", ", stream);
	}
	write_share(stream, "frame_pointers", tally->uses[USE_KEEPS_FRAME].bytes, tally);
	fputs(",\n      ", stream);
	write_share(stream, "left_to_analysis", tally->left, tally);
	fputs(", ", stream);
	write_share(stream, "derived", tally->derived, tally);
	fputs(", ", stream);
	write_share(stream, "unknown", tally_unknown(tally), tally);
	fputs("},\n    \"frames\": {", stream);
	for (int use = 0; use < USE_COUNT; use++)
		fprintf(stream, "%s\"%s\": {\"functions\": %" PRIu64 ", \"bytes\": %" PRIu64 "}",
			use ? ", " : "", use_names[use], tally->uses[use].functions,
			tally->uses[use].bytes);
	fputc('}', stream);
}

static void write_verdicts(FILE *stream, enum verdict unspool, enum verdict perf)
{
	fprintf(stream, ",\n    \"rebuild\": {\"unspool\": \"%s\", \"perf\": \"%s\"}",
		verdict_name(unspool), verdict_name(perf));
}

/* Starts an object in a list, up to the end of its first field. */
static void begin_item(FILE *stream, bool is_first, const char *indent, const char *key,
		       const char *text)
{
	fprintf(stream, "%s\n%s{\"%s\": ", is_first ? "" : ",", indent, key);
	text_write_json(stream, text);
}

static void write_file(FILE *stream, const struct file_audit *file)
{
	if (file->exclusion) {
		fprintf(stream, ", \"audited\": false, \"note\": \"%s\"}",
			exclusion_describe(file->exclusion));
		return;
	}
	fprintf(stream,
		", \"audited\": true, \"arch\": \"%s\", \"code_analysed\": true, "
		"\"has_sections\": %s,\n    ",
		file->arch->name, file->has_sections ? "true" : "false");
	fprintf(stream, "\"shadow_stack\": %s, ", file->allows_shadow_stack ? "true" : "false");
	write_tally(stream, &file->tally);
	write_verdicts(stream, verdict_for_unspool(&file->tally), verdict_for_perf(&file->tally));
	fputs(",\n    \"functions\": [", stream);
	VECTOR_EACH(function, &file->functions) {
		begin_item(stream, function == file->functions.items, "      ", "name",
			   function->name);
		fprintf(stream,
			", \"address\": \"0x%" PRIx64 "\", \"bytes\": %" PRIu64
			", \"kind\": \"%s\"}",
			function->address, function->size, use_names[function->use]);
	}
	fputs("]}", stream);
}

void audit_write_json(const struct audit *audit, FILE *stream)
{
	size_t counts[VERDICT_COUNT];

	fputs("{\"files\": [", stream);
	VECTOR_EACH(file, &audit->files) {
		begin_item(stream, file == audit->files.items, "  ", "path", file->path);
		write_file(stream, file);
	}
	fputs("],\n \"anonymous\": [", stream);
	VECTOR_EACH(code, &audit->anonymous) {
		begin_item(stream, code == audit->anonymous.items, "  ", "name", code->name);
		fprintf(stream,
			", \"pid\": %d, \"address\": \"0x%" PRIx64 "\", \"bytes\": %" PRIu64 "}",
			code->pid, code->start, code->end - code->start);
	}
	fputs("],\n \"processes\": [", stream);
	VECTOR_EACH(process, &audit->processes) {
		begin_item(stream, process == audit->processes.items, "  ", "shadow_stack",
			   shadow_state_name(process->shadow_stack));
		fprintf(stream, ", \"pid\": %d}", process->pid);
	}
	fputs("],\n \"failures\": [", stream);
	VECTOR_EACH(failure, &audit->failures) {
		begin_item(stream, failure == audit->failures.items, "  ", "path", failure->path);
		fputs(", \"error\": ", stream);
		text_write_json(stream, failure->error->message);
		fputc('}', stream);
	}
	fprintf(stream, "],\n \"total\": {\"files\": %zu, ", audit->audited_count);
	write_tally(stream, &audit->total);
	if (audit->audited_count)
		write_verdicts(stream, audit_count_verdicts(audit, verdict_for_unspool, counts),
			       audit_count_verdicts(audit, verdict_for_perf, counts));
	fputs("}}\n", stream);
}
