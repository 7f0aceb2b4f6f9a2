#include "rows/go/arm64.h"

#define SAVE_FP UINT32_C(0xf81f83fd) /* stur x29, [sp, #-8] */

enum {
	INJECTED_BYTES = 16
};

/* The instruction at `address`, or 0 outside the function. */
static uint32_t instruction_at(const struct go_frame *frame, uint64_t address)
{
	struct reader reader = reader_of(frame->code, "");

	reader_seek(&reader, address - frame->function.start);
	return reader_u32(&reader);
}

struct rule go_arm64_rule(uint8_t base, int64_t offset)
{
	struct rule rule = { .cfa = { CFA_SUM, base, .offset = offset } };

	/* Go preserves no other register but the frame pointer and `g`. */
	for (unsigned number = 19; number < GO_ARM64_G; number++)
		rule.registers[number].kind = VALUE_UNKNOWN;
	return rule;
}

/* The handler has pushed the link register, and put the interrupted PC in its place. */
void go_arm64_inject(struct rule *rule)
{
	rule->registers[GO_ARM64_LINK] =
		(struct value_rule){ VALUE_LOAD, RULE_BASE_CFA, .offset = 0 };
	rule->registers[GO_ARM64_SP] =
		(struct value_rule){ VALUE_SUM, RULE_BASE_CFA, .offset = INJECTED_BYTES };
	rule->flags = RULE_SIGNAL | RULE_INJECTED;
}

/* What `add sp, sp, #N` adds, or 0 for any other instruction. */
static int32_t popped_by(uint32_t code)
{
	if ((code & 0xff8003ff) != 0x910003ff)
		return 0;
	return (int32_t)((code >> 10 & 0xfff) << (code >> 22 & 1 ? 12 : 0));
}

/* `saved` counts the return address, then the frame pointer. */
static struct error *add_row(const struct go_frame *frame, uint64_t start, uint64_t end,
			     int32_t height, unsigned saved, struct row_set *rows)
{
	struct rule rule = go_arm64_rule(GO_ARM64_SP, height);

	if (start >= end)
		return NULL;
	if (frame->role == GO_OUTERMOST) {
		rule.ra.kind = VALUE_UNDEFINED;
	} else if (height < 0 || height > INT32_MAX - 8) {
		rule.ra.kind = VALUE_UNKNOWN;
	} else if (height && saved) {
		rule.ra = (struct value_rule){ VALUE_LOAD, RULE_BASE_CFA, .offset = -height };
		if (saved > 1)
			rule.registers[GO_ARM64_FP] =
				(struct value_rule){ VALUE_LOAD, RULE_BASE_CFA,
						     .offset = -height - 8 };
	}
	if (frame->role == GO_INJECTED)
		go_arm64_inject(&rule);
	return row_set_add(rows, start, end, &rule, start == frame->function.start);
}

struct error *go_add_arm64_rows(const struct go_frame *frame, struct row_set *rows)
{
	const struct go_function *function = &frame->function;
	struct go_series heights = go_series_of(frame->table, function, function->heights);

	if (function->flags & GO_ASSEMBLY && frame->role != GO_OUTERMOST)
		return go_add_arm64_traced_rows(frame, rows);
	while (go_series_next(&heights)) {
		uint64_t start = heights.start, end = heights.end;
		int32_t height = heights.value, popped = 0;

		if (height > 0 && instruction_at(frame, start) == SAVE_FP) {
			TRY(add_row(frame, start, start + 4, height, 1, rows));
			start += 4;
		}
		/* Older releases pop a large frame in two steps; the table has only the last. */
		if (height > 0 && end >= start + 8 && popped_by(instruction_at(frame, end - 4)))
			popped = popped_by(instruction_at(frame, end - 8));
		TRY(add_row(frame, start, popped ? end - 4 : end, height, 2, rows));
		if (popped)
			TRY(add_row(frame, end - 4, end, height - popped, 0, rows));
	}
	return NULL;
}
