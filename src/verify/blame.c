#include "verify/blame.h"

static struct error *name_at(struct methods *methods, struct code_memory *code, uint64_t address,
			     struct findings *findings, const char **kept)
{
	const char *name = "[anonymous]";
	struct code_place place;

	if (!code_find(&code->view, address, &place))
		return NULL;
	if (place.image)
		TRY(methods_name(methods, place.image, address - place.part.bias, &name));
	return findings_keep_text(findings, name, kept);
}

/* Where the call that returns to `pc` begins; `pc` if there is none. */
static uint64_t start_of_call(struct code_memory *code, uint64_t pc)
{
	/* The commonest first, since the end of one call can look like a shorter one. */
	static const uint8_t lengths[] = { 5, 6, 7, 3, 2, 4, 8 };
	uint8_t bytes[LONGEST_INSTRUCTION];
	struct instruction call;

	for (size_t i = 0; i < sizeof lengths; i++) {
		uint64_t start = pc - lengths[i];
		struct bytes read = { bytes, code_memory_read(code, start, bytes, lengths[i]) };

		if (instruction_decode(arch_of_host(), read, start, &call) &&
		    call.flow == FLOW_CALL && call.length == lengths[i])
			return start;
	}
	return pc;
}

static struct error *describe_rule(const struct rule *rule, struct findings *findings,
				   struct finding *finding)
{
	static const char *const sources[SOURCE_COUNT] = { "cfi", "sframe", "code", "fp" };
	char text[512];

	if (!rule)
		return NULL;
	rule_describe(rule, arch_of_host(), text, sizeof text);
	finding->source = sources[rule->source % SOURCE_COUNT];
	return findings_keep_text(findings, text, &finding->rule);
}

struct error *blame_describe(struct methods *methods, struct code_memory *code,
			     const struct walked *walked, struct findings *findings,
			     struct finding *finding)
{
	uint64_t inside = walked_address(walked, finding->depth);
	uint64_t start =
		walked->is_exact[finding->depth] ? inside : start_of_call(code, inside + 1);
	uint8_t bytes[LONGEST_INSTRUCTION];
	struct bytes read = { bytes, code_memory_read(code, start, bytes, sizeof bytes) };
	struct code_place place;
	char text[256];

	finding->file = finding->function = "[unmapped]";
	if (code_find(&code->view, inside, &place))
		TRY(findings_keep_text(
			findings, place.mapping->file ? place.mapping->file->path : "[anonymous]",
			&finding->file));
	finding->address = start - (place.image ? place.part.bias : 0);
	TRY(name_at(methods, code, inside, findings, &finding->function));
	TRY(findings_keep_text(
		findings,
		instruction_format(arch_of_host(), read, finding->address, text, sizeof text)
			? text
			: "(unknown)",
		&finding->instruction));
	TRY(describe_rule(methods_rule(methods, &place, inside), findings, finding));
	if (finding->kind == FINDING_STACK_POINTER || finding->kind == FINDING_FRAME_POINTER)
		return NULL;
	TRY(name_at(methods, code, finding->walked - 1, findings, &finding->walked_name));
	return name_at(methods, code, finding->truth - 1, findings, &finding->true_name);
}
