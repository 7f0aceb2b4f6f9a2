/* The result of a run, for people and as JSON. */
#include <inttypes.h>

#include "base/text.h"
#include "verify/verify.h"

enum {
	FAULTS_SHOWN = 50,
	TRUNCATIONS_SHOWN = 10,
};

static const char *const grades[] = { "right", "truncated", "wrong" };

static const struct {
	const char *name, *text;
	bool has_walked, has_truth;
} kinds[] = {
	[FINDING_TRUNCATION] = { "truncation", "truncation", false, false },
	[FINDING_RETURN_ADDRESS] = { "return_address", "wrong return address", true, true },
	[FINDING_STACK_POINTER] = { "stack_pointer", "wrong stack pointer for the caller", true,
				    true },
	[FINDING_FRAME_POINTER] = { "frame_pointer", "wrong frame pointer for the caller", true,
				    true },
	[FINDING_DEAD_END] = { "dead_end", "the rule leads to no frame", false, true },
	[FINDING_EARLY_END] = { "early_end", "marked as outermost, but it has a caller", false,
				true },
	[FINDING_EXTRA_FRAME] = { "extra_frame", "a caller for the outermost frame", true, false },
};

static void write_value(FILE *stream, const char *label, uint64_t value, const char *name)
{
	fprintf(stream, "  %-12s 0x%" PRIx64, label, value);
	if (name) {
		fputs(" in ", stream);
		text_write_terminal(stream, name);
	}
	fputc('\n', stream);
}

static void write_place(FILE *stream, const struct finding *finding)
{
	text_write_terminal(stream, finding->function);
	fputs(" (", stream);
	text_write_terminal(stream, finding->file);
	fprintf(stream, "+0x%" PRIx64 ")", finding->address);
}

static void write_fault(FILE *stream, const struct finding *fault)
{
	static const char *const effects[] = { "; record copes, so counted as right",
					       "; record cuts the stack, so counted as truncated",
					       "" };

	fprintf(stream, "\nFault: %s, %" PRIu64 " time%s%s\n  %-12s ", kinds[fault->kind].text,
		fault->count, fault->count == 1 ? "" : "s", effects[fault->grade], "function");
	write_place(stream, fault);
	fprintf(stream, "\n  %-12s %s\n", "instruction", fault->instruction);
	if (fault->rule)
		fprintf(stream, "  %-12s %s (%s)\n", "rule", fault->rule, fault->source);
	else
		fprintf(stream, "  %-12s none: a guess from the frame pointer or code\n", "rule");
	if (kinds[fault->kind].has_walked)
		write_value(stream, "walker", fault->walked, fault->walked_name);
	if (kinds[fault->kind].has_truth)
		write_value(stream, "true", fault->truth, fault->true_name);
}

static void write_findings(FILE *stream, const struct findings *findings)
{
	size_t faults = 0, truncations = 0;

	VECTOR_EACH(finding, &findings->list)
		if (finding->kind != FINDING_TRUNCATION && faults++ < FAULTS_SHOWN)
			write_fault(stream, finding);
	if (faults > FAULTS_SHOWN)
		fprintf(stream, "\n%zu rarer faults are left out; --json lists all.\n",
			faults - FAULTS_SHOWN);
	VECTOR_EACH(finding, &findings->list) {
		if (finding->kind != FINDING_TRUNCATION || truncations++ >= TRUNCATIONS_SHOWN)
			continue;
		if (truncations == 1)
			fputs("\nMost often truncated at:\n", stream);
		fprintf(stream, "  %10" PRIu64 "  %-16s ", finding->count,
			outcome_name(finding->outcome));
		write_place(stream, finding);
		fprintf(stream, ": %s\n", finding->instruction);
	}
}

void verify_write_text(FILE *stream, const struct verify_options *options,
		       const struct verify_result *result)
{
	const struct findings *findings = &result->findings;
	uint64_t steps = findings_steps(findings);

	fprintf(stream, "%" PRIu64 " instructions in %.1f s, method %s; ", steps, result->seconds,
		verify_method_name(options->method));
	if (result->end == VERIFY_EXITED)
		fprintf(stream, "the command ended with status %d\n", result->status);
	else
		fputs(result->end == VERIFY_STEP_LIMIT ? "stopped at the limit\n" : "interrupted\n",
		      stream);
	for (size_t i = 0; i < GRADE_COUNT; i++)
		fprintf(stream, "  %-10s %12" PRIu64 " %9.4f%%\n", grades[i], findings->counts[i],
			steps ? 100.0 * (double)findings->counts[i] / (double)steps : 0);
	if (options->hardware)
		fprintf(stream, "A model of %s took %" PRIu64 " of these stacks further.\n",
			verify_hardware_name(options->hardware), findings->bridged);
	write_findings(stream, findings);
}

static void put_text(FILE *stream, const char *key, const char *text)
{
	fprintf(stream, ", \"%s\": ", key);
	if (text)
		text_write_json(stream, text);
	else
		fputs("null", stream);
}

/* As a string, since JSON's numbers do not hold 64 bits. */
static void put_address(FILE *stream, const char *key, uint64_t address, bool is_known)
{
	char text[24];

	snprintf(text, sizeof text, "0x%" PRIx64, address);
	put_text(stream, key, is_known ? text : NULL);
}

static void put_finding(FILE *stream, const struct finding *finding)
{
	fprintf(stream, "\n    {\"count\": %" PRIu64, finding->count);
	put_text(stream, "file", finding->file);
	put_text(stream, "function", finding->function);
	put_address(stream, "address", finding->address, true);
	put_text(stream, "instruction", finding->instruction);
	put_text(stream, "rule", finding->rule);
	put_text(stream, "source", finding->source);
	if (finding->kind == FINDING_TRUNCATION) {
		put_text(stream, "reason", outcome_name(finding->outcome));
	} else {
		put_text(stream, "kind", kinds[finding->kind].name);
		put_text(stream, "counted_as", grades[finding->grade]);
		put_address(stream, "walker_value", finding->walked,
			    kinds[finding->kind].has_walked);
		put_text(stream, "walker_function", finding->walked_name);
		put_address(stream, "true_value", finding->truth, kinds[finding->kind].has_truth);
		put_text(stream, "true_function", finding->true_name);
	}
	fputc('}', stream);
}

static void put_findings(FILE *stream, const struct findings *findings, bool faults)
{
	size_t count = 0;

	fprintf(stream, ",\n  \"%s\": [", faults ? "faults" : "truncations");
	VECTOR_EACH(finding, &findings->list) {
		if ((finding->kind != FINDING_TRUNCATION) != faults)
			continue;
		if (count++)
			fputc(',', stream);
		put_finding(stream, finding);
	}
	fputs(count ? "\n  ]" : "]", stream);
}

void verify_write_json(FILE *stream, const struct verify_options *options,
		       const struct verify_result *result)
{
	static const char *const ends[] = { "exited", "step_limit", "interrupted" };
	const struct findings *findings = &result->findings;

	fprintf(stream, "{\n  \"method\": \"%s\", \"end\": \"%s\", \"status\": ",
		verify_method_name(options->method), ends[result->end]);
	if (result->end == VERIFY_EXITED)
		fprintf(stream, "%d", result->status);
	else
		fputs("null", stream);
	fprintf(stream, ", \"seconds\": %.3f,\n  \"steps\": %" PRIu64, result->seconds,
		findings_steps(findings));
	for (size_t i = 0; i < GRADE_COUNT; i++)
		fprintf(stream, ", \"%s\": %" PRIu64, grades[i], findings->counts[i]);
	fprintf(stream,
		",\n  \"threads\": %" PRIu64 ", \"signals\": %" PRIu64 ", \"transfers\": %" PRIu64
		", \"in_transfer\": %" PRIu64,
		result->threads, result->signals, result->transfers, findings->in_transfer);
	put_text(stream, "hardware", verify_hardware_name(options->hardware));
	fprintf(stream, ", \"bridged\": %" PRIu64, findings->bridged);
	put_findings(stream, findings, true);
	put_findings(stream, findings, false);
	fputs("\n}\n", stream);
}
