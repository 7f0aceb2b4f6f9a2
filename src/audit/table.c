/* An audit for people: the table, the functions, notes, and the verdict last. */
#include <inttypes.h>

#include "audit/audit.h"
#include "base/numbers.h"
#include "base/plural.h"
#include "base/text.h"

enum {
	MOST_NAMED_IN_NOTE = 5
};

struct cell {
	char text[24];
};

/* Only all is 100%, and only none is 0%. */
static struct cell share(uint64_t part, uint64_t whole)
{
	double percent = whole ? 100 * (double)part / (double)whole : 0;
	struct cell cell;

	if (!part || part == whole)
		snprintf(cell.text, sizeof cell.text, "%.0f%%", percent);
	else if (percent < 0.1)
		snprintf(cell.text, sizeof cell.text, "<0.1%%");
	else
		snprintf(cell.text, sizeof cell.text, "%.1f%%", MIN(percent, 99.9));
	return cell;
}

static struct cell size(uint64_t bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB" };
	double value = (double)bytes;
	struct cell cell;
	size_t unit = 0;

	for (; value >= 1000 && unit + 1 < ARRAY_COUNT(units); unit++)
		value /= 1024;
	snprintf(cell.text, sizeof cell.text, "%.*f %s", unit && value < 99.95, value, units[unit]);
	return cell;
}

static void write_heading(FILE *stream)
{
	int width = 0;

	for (enum unwind_source source = 0; source < UNWIND_SOURCE_COUNT; source++)
		width += (int)strlen(unwind_source_name(source)) + 1;
	fprintf(stream, "%9s %-*s %-22s  %-20s  %s\n%8s ", "", width, "unwind data",
		" machine code", "frame pointers", "rebuild for", "code");
	for (enum unwind_source source = 0; source < UNWIND_SOURCE_COUNT; source++)
		fprintf(stream, " %s", unwind_source_name(source));
	fprintf(stream, "  %6s %7s %7s  %6s %6s %6s  %-7s %-6s  file\n", "left", "derived",
		"unknown", "kept", "broken", "leaves", "unspool", "perf");
}

static void write_row(FILE *stream, const struct tally *tally, enum verdict unspool,
		      enum verdict perf, const char *name)
{
	uint64_t code = tally->code;

	fprintf(stream, "%8s ", size(code).text);
	for (enum unwind_source source = 0; source < UNWIND_SOURCE_COUNT; source++)
		fprintf(stream, " %*s", (int)strlen(unwind_source_name(source)),
			share(tally->covered[source], code).text);
	fprintf(stream, "  %6s %7s %7s  %6s %6s %6s  %-7s %-6s  ", share(tally->left, code).text,
		share(tally->derived, code).text, share(tally_unknown(tally), code).text,
		share(tally->uses[USE_KEEPS_FRAME].bytes, code).text,
		share(tally_breaking(tally).bytes, code).text,
		share(tally->uses[USE_FRAMELESS_LEAF].bytes, code).text, verdict_name(unspool),
		verdict_name(perf));
	text_write_terminal(stream, name);
	fputc('\n', stream);
}

static void write_rows(const struct audit *audit, FILE *stream)
{
	size_t counts[VERDICT_COUNT];
	char total[48];

	write_heading(stream);
	VECTOR_EACH(file, &audit->files)
		if (!file->exclusion)
			write_row(stream, &file->tally, verdict_for_unspool(&file->tally),
				  verdict_for_perf(&file->tally), file->path);
	snprintf(total, sizeof total, "total of %zu files", audit->audited_count);
	if (audit->audited_count > 1)
		write_row(stream, &audit->total,
			  audit_count_verdicts(audit, verdict_for_unspool, counts),
			  audit_count_verdicts(audit, verdict_for_perf, counts), total);
}

static void write_functions(FILE *stream, const struct file_audit *file, bool breaking)
{
	uint64_t count = breaking ? tally_breaking(&file->tally).functions
				  : file->tally.uses[USE_FRAMELESS_LEAF].functions;
	uint64_t listed = 0;
	char as_data[24];

	if (!count)
		return;
	snprintf(as_data, sizeof as_data, "uses %s as data",
		 file->arch->register_names[file->arch->fp]);
	fputc('\n', stream);
	text_write_terminal(stream, file->path);
	fprintf(stream, ": %" PRIu64 " function%s where a frame-pointer walk %s\n", count,
		plural(count),
		breaking ? "loses or invents frames, in callees too" : "loses one caller");
	fprintf(stream, "%8s  %10s  %-19s  function\n", "bytes", "address", "why");
	VECTOR_EACH(function, &file->functions) {
		const char *why = breaking ? "calls with no frame" : "leaf with no frame";

		if (use_breaks_walk(function->use) != breaking)
			continue;
		fprintf(stream, "%8" PRIu64 "  %#10" PRIx64 "  %-19s  ", function->size,
			function->address, function->use == USE_POINTER_AS_DATA ? as_data : why);
		text_write_terminal(stream, function->name);
		fputc('\n', stream);
		listed++;
	}
	if (listed < count)
		fprintf(stream, "%8s  and %" PRIu64 " more, which --functions lists\n", "",
			count - listed);
}

/* A file has at most one note. */
static const char *note_on(const struct file_audit *file)
{
	if (file->exclusion)
		return exclusion_describe(file->exclusion);
	return file->has_sections ? NULL
				  : "no section headers, so data among the code counts as unknown";
}

/* Writes the note of `first` once, for all the files that have it. */
static void write_note(const struct audit *audit, FILE *stream, const struct file_audit *first)
{
	size_t count = 0;

	fprintf(stream, "\n%s: %s\n", first->exclusion ? "Not audited" : "Note", note_on(first));
	VECTOR_EACH(file, &audit->files) {
		if (note_on(file) != note_on(first) || count++ >= MOST_NAMED_IN_NOTE)
			continue;
		fputs("  ", stream);
		text_write_terminal(stream, file->path);
		fputc('\n', stream);
	}
	if (count > MOST_NAMED_IN_NOTE)
		fprintf(stream, "  and %zu more, which --json lists\n", count - MOST_NAMED_IN_NOTE);
}

static void write_notes(const struct audit *audit, FILE *stream)
{
	const char *written[EXCLUSION_COUNT + 2];
	size_t count = 0;

	VECTOR_EACH(file, &audit->files) {
		bool is_new = note_on(file);

		for (size_t i = 0; i < count; i++)
			is_new &= written[i] != note_on(file);
		if (is_new && count < ARRAY_COUNT(written)) {
			written[count++] = note_on(file);
			write_note(audit, stream, file);
		}
	}
}

static void write_anonymous(const struct audit *audit, FILE *stream)
{
	uint64_t bytes = 0;

	VECTOR_EACH(code, &audit->anonymous)
		bytes += code->end - code->start;
	if (!bytes)
		return;
	fprintf(stream,
		"\nAnonymous executable memory: %s in %zu mapping%s. It has no unwind data, so\n"
		"unspool and perf both need the code in it to keep frame pointers.\n",
		size(bytes).text, audit->anonymous.count, plural(audit->anonymous.count));
	VECTOR_EACH(code, &audit->anonymous) {
		fprintf(stream, "%8s  at %#" PRIx64 " in process %d%s",
			size(code->end - code->start).text, code->start, code->pid,
			code->name[0] ? "  " : "");
		text_write_terminal(stream, code->name);
		fputc('\n', stream);
	}
}

static void write_shadow_stacks(const struct audit *audit, FILE *stream)
{
	static const char *const states[] = {
		[SHADOW_UNREPORTED] = "is on a kernel that reports none",
		[SHADOW_OFF] = "runs without one",
		[SHADOW_ON] = "runs with one",
	};
	size_t marked = 0, named = 0;
	bool names_marked;

	VECTOR_EACH(file, &audit->files)
		marked += file->allows_shadow_stack;
	names_marked = 2 * marked <= audit->audited_count;
	fprintf(stream, "\nShadow stacks: %zu of %zu file%s marked for them.\n", marked,
		audit->audited_count, audit->audited_count == 1 ? " is" : "s are");
	VECTOR_EACH(file, &audit->files) {
		if (file->exclusion || file->allows_shadow_stack != names_marked ||
		    named++ >= MOST_NAMED_IN_NOTE)
			continue;
		fputs(names_marked ? "  marked: " : "  not marked: ", stream);
		text_write_terminal(stream, file->path);
		fputc('\n', stream);
	}
	if (named > MOST_NAMED_IN_NOTE)
		fprintf(stream, "  and %zu more, which --json lists\n", named - MOST_NAMED_IN_NOTE);
	VECTOR_EACH(process, &audit->processes)
		fprintf(stream, "  Process %d %s.\n", process->pid, states[process->shadow_stack]);
}

/* Begins an answer with the worst verdict, and how many files have each. */
static enum verdict write_answer(const struct audit *audit, FILE *stream, const char *tool,
				 enum verdict (*judge)(const struct tally *tally))
{
	size_t counts[VERDICT_COUNT];
	enum verdict worst = audit_count_verdicts(audit, judge, counts);

	fprintf(stream, "  For %s: %s", tool, verdict_name(worst));
	if (worst != VERDICT_NO && audit->audited_count > 1)
		fprintf(stream, ", for %zu of %zu files", counts[worst], audit->audited_count);
	for (enum verdict lesser = worst; lesser-- > VERDICT_MAYBE;)
		if (counts[lesser])
			fprintf(stream, "; %s for %zu", verdict_name(lesser), counts[lesser]);
	fputs(".\n    ", stream);
	return worst;
}

static void write_verdict(const struct audit *audit, FILE *stream)
{
	const struct tally *total = &audit->total;
	struct amount breaking = tally_breaking(total), leaves = total->uses[USE_FRAMELESS_LEAF];
	uint64_t unknown = tally_unknown(total);
	enum verdict verdict;

	fputs("\nDo I need to rebuild with frame pointers?\n", stream);
	verdict = write_answer(audit, stream, "unspool", verdict_for_unspool);
	fprintf(stream, "It has a rule for %s of the code.\n",
		share(total->code - unknown, total->code).text);
	if (verdict != VERDICT_NO)
		fprintf(stream,
			"    The other %s may be data. If it runs, it needs frame pointers or "
			"CFI.\n",
			size(unknown).text);
	verdict = write_answer(audit, stream, "perf --call-graph fp", verdict_for_perf);
	if (breaking.functions)
		fprintf(stream, "The walk breaks in %" PRIu64 " function%s, %s of the code.\n",
			breaking.functions, plural(breaking.functions),
			share(breaking.bytes, total->code).text);
	else
		fputs("No function is known to break the walk.\n", stream);
	if (verdict == VERDICT_NO && breaking.functions)
		fputs("    That is little, but it matters if they are on the stacks that you "
		      "sample.\n",
		      stream);
	if (verdict == VERDICT_PARTLY)
		fputs("    Most code keeps frame pointers: look for assembly and static "
		      "libraries.\n",
		      stream);
	if (verdict == VERDICT_MAYBE)
		fputs("    But too much of the code is unknown to tell.\n", stream);
	if (leaves.functions)
		fprintf(stream,
			"    It loses one caller in %" PRIu64 " leaf function%s, %s of the code.\n",
			leaves.functions, plural(leaves.functions),
			share(leaves.bytes, total->code).text);
	if (audit->failures.count)
		fprintf(stream, "  This leaves out %zu path%s that could not be read.\n",
			audit->failures.count, plural(audit->failures.count));
}

void audit_write_table(const struct audit *audit, FILE *stream)
{
	bool has_lists = !audit->options.lists_first_file_only || audit->audited_count == 1;

	if (audit->audited_count)
		write_rows(audit, stream);
	else if (!audit->has_failed)
		fputs("No x86-64 or aarch64 program or library was found.\n", stream);
	VECTOR_EACH(file, &audit->files)
		if (has_lists && !file->exclusion) {
			write_functions(stream, file, true);
			write_functions(stream, file, false);
		}
	write_notes(audit, stream);
	write_anonymous(audit, stream);
	if (!audit->audited_count)
		return;
	write_shadow_stacks(audit, stream);
	write_verdict(audit, stream);
}
