#include "rows/go/frame.h"

enum {
	R12 = 12
};

static enum go_role role_of(const struct go_function *function)
{
	static const struct {
		const char *name;
		enum go_role role;
	} in_assembly[] = {
		{ "_rt0_amd64", GO_OUTERMOST },
		{ "_rt0_amd64_linux", GO_OUTERMOST },
		{ "_rt0_arm64", GO_OUTERMOST },
		{ "_rt0_arm64_linux", GO_OUTERMOST },
		{ "gogo", GO_RESUMES },
		{ "runtime.asyncPreempt", GO_INJECTED },
		{ "runtime.clone", GO_CLONES },
		{ "runtime.mcall", GO_LEAVES_FOR_GOOD },
		{ "runtime.morestack", GO_GROWS_STACK },
		{ "runtime.morestack_noctxt", GO_GROWS_STACK },
		{ "runtime.sigpanic0", GO_INJECTED },
		{ "runtime.sigreturn", GO_SIGNAL_RETURN },
		{ "runtime.sigreturn__sigaction", GO_SIGNAL_RETURN },
		/* Marked as a top frame only because Go's tracebacks do not cross signals. */
		{ "runtime.sigtramp", GO_ORDINARY },
	};

	/* A function in assembly can have a wrapper of the same name. */
	if (!(function->flags & GO_ASSEMBLY))
		return strcmp(function->name, "runtime.sigpanic") ? GO_ORDINARY : GO_INJECTED;
	for (size_t i = 0; i < sizeof in_assembly / sizeof *in_assembly; i++)
		if (!strcmp(function->name, in_assembly[i].name))
			return in_assembly[i].role;
	return function->flags & GO_TOP_FRAME ? GO_OUTERMOST : GO_ORDINARY;
}

static struct reader code_at(const struct go_frame *frame, uint64_t address)
{
	struct reader reader = reader_of(frame->code, "");

	reader_seek(&reader, address - frame->function.start);
	return reader;
}

/* The prologue is `push %rbp` from Go 1.21, and before that `sub $N, %rsp; mov %rbp, N-8(%rsp)`. */
static uint64_t find_saved_fp(const struct go_frame *frame)
{
	struct go_series heights =
		go_series_of(frame->table, &frame->function, frame->function.heights);
	struct reader code;
	int64_t offset;

	while (heights.value <= 0)
		if (!go_series_next(&heights))
			return UINT64_MAX;
	code = code_at(frame, heights.start - 1);
	if (reader_u8(&code) == 0x55 && heights.value == 8)
		return heights.start;
	switch (reader_u32(&code)) {
	case 0x242c8948:
		offset = 0;
		break;
	case 0x246c8948:
		offset = reader_signed(&code, 1);
		break;
	case 0x24ac8948:
		offset = reader_signed(&code, 4);
		break;
	default:
		return UINT64_MAX;
	}
	return offset == heights.value - 8 ? frame->function.start + code.offset : UINT64_MAX;
}

struct go_frame go_frame_of(const struct go_table *table, const struct go_function *function,
			    struct bytes code)
{
	struct go_frame frame = { table, *function, code, .role = role_of(function) };

	frame.saves_fp = go_table_is_arm64(table) ? UINT64_MAX : find_saved_fp(&frame);
	return frame;
}

struct rule go_rule_without_caller(void)
{
	return (struct rule){ .cfa = { CFA_SUM, arch_x86_64.sp, .offset = 8 },
			      .ra.kind = VALUE_UNKNOWN };
}

/* Around vfork, the return address is popped into r12, where the child cannot overwrite it. */
static struct rule rule_after_pop(const struct go_frame *frame, uint64_t address)
{
	struct go_series heights =
		go_series_of(frame->table, &frame->function, frame->function.heights);
	struct rule rule = go_rule_without_caller();
	struct reader code;

	if (!(frame->function.flags & GO_ASSEMBLY) || !strstr(frame->function.name, "Vfork") ||
	    go_series_seek(&heights, address) != -8)
		return rule;
	code = code_at(frame, heights.start - 2);
	if (reader_u16(&code) == 0x5c41) {
		rule.cfa.offset = 0;
		rule.ra = (struct value_rule){ VALUE_SUM, R12, .offset = 0 };
	}
	return rule;
}

struct rule go_frame_rule(const struct go_frame *frame, uint64_t address, int32_t height)
{
	const struct arch *arch = &arch_x86_64;
	struct rule rule = { .cfa = { CFA_SUM, arch->sp, .offset = (int64_t)height + 8 },
			     .ra = { VALUE_LOAD, RULE_BASE_CFA, .offset = -8 } };

	if (frame->role == GO_OUTERMOST)
		return (struct rule){ .cfa = rule.cfa, .ra.kind = VALUE_UNDEFINED };
	if (height < 0)
		return rule_after_pop(frame, address);
	/* Go preserves no register but the frame pointer. */
	for (uint32_t left = arch->callee_saved & ~(1U << arch->fp | 1U << arch->sp); left;
	     left &= left - 1)
		rule.registers[__builtin_ctz(left)].kind = VALUE_UNKNOWN;
	if (height >= 8 && address >= frame->saves_fp)
		rule.registers[arch->fp] =
			(struct value_rule){ VALUE_LOAD, RULE_BASE_CFA, .offset = -16 };
	if (frame->role == GO_INJECTED)
		rule.flags = RULE_SIGNAL | RULE_INJECTED;
	return rule;
}
