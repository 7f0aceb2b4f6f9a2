#include "rows/go/switches.h"

#include "arch/instruction.h"

enum {
	RBX = 3,
	GOBUF_PC = 8,
	MOST_INSTRUCTIONS = 1 << 16,
	MOST_ROUNDS = 16,
};

/* What holds before an instruction, on every path to it. */
struct state {
	bool is_reached;
	bool is_away;	   /* The stack pointer may not be where the table says. */
	bool has_frame;	   /* rbp points just below the return address. */
	bool has_cloned;   /* A system call may have been made. */
	uint8_t copy;	   /* A register that holds the stack pointer from before, if any, */
	int32_t copy_size; /* and the height then. */
};

struct step {
	struct instruction instruction;
	struct state state;
	int32_t height;
	bool switches;	   /* It writes the stack pointer, and the height does not change. */
	uint8_t restores;  /* The register from which the next switch takes the stack pointer. */
	bool is_returning; /* It leads straight to a return, so the stack pointer is back. */
};

struct steps {
	VECTOR(struct step) all;
};

static bool writes(const struct instruction *instruction, unsigned number)
{
	for (size_t i = 0; i < instruction->effect_count; i++) {
		const struct effect *effect = &instruction->effects[i];

		if (effect->to == number && effect->kind != EFFECT_STORE &&
		    effect->kind != EFFECT_COMPARE)
			return true;
	}
	return instruction->clobbers >> number & 1;
}

static uint8_t source_of_copy(const struct instruction *instruction)
{
	const struct effect *effect = &instruction->effects[0];

	return instruction->effect_count == 1 && effect->kind == EFFECT_SUM && !effect->amount
		       ? effect->from
		       : NO_REGISTER;
}

/* Leaves `steps` empty unless all of the function can be decoded. */
static struct error *decode(const struct go_frame *frame, struct steps *steps)
{
	const struct go_function *function = &frame->function;
	struct go_series heights = go_series_of(frame->table, function, function->heights);
	uint64_t address = function->start;
	uint8_t restores = NO_REGISTER;
	bool is_returning = false;

	for (int32_t height = go_series_seek(&heights, address); address < heights.end;) {
		size_t offset = address - function->start;
		struct bytes code = { frame->code.data + offset, frame->code.size - offset };
		struct step step = { .height = height };

		if (steps->all.count == MOST_INSTRUCTIONS ||
		    !instruction_decode(&arch_x86_64, code, address, &step.instruction)) {
			steps->all.count = 0;
			return NULL;
		}
		address = instruction_end(&step.instruction);
		height = go_series_seek(&heights, address);
		step.switches = step.instruction.flow == FLOW_NEXT && height == step.height &&
				writes(&step.instruction, arch_x86_64.sp);
		TRY(VECTOR_PUSH(&steps->all, step));
	}
	for (size_t i = steps->all.count; i-- > 0;) {
		struct step *step = &steps->all.items[i];

		is_returning &= step->instruction.flow == FLOW_NEXT && !step->switches;
		is_returning |= step->instruction.flow == FLOW_RETURN;
		step->is_returning = is_returning;
		step->restores = restores;
		if (step->switches || step->instruction.flow != FLOW_NEXT)
			restores =
				step->switches ? source_of_copy(&step->instruction) : NO_REGISTER;
	}
	return NULL;
}

static bool keeps_copy(const struct go_frame *frame, const struct step *call)
{
	struct go_function callee;

	/* The function relies on that itself, so it is calling C. */
	if (call->restores == call->state.copy && arch_x86_64.callee_saved >> call->restores & 1)
		return true;
	/* The runtime's helper that notes where a goroutine stands. It changes only r9. */
	return !call->instruction.is_indirect &&
	       go_table_find(frame->table, call->instruction.target, &callee) &&
	       !strcmp(callee.name, "gosave_systemstack_switch");
}

static struct state state_after(const struct go_frame *frame, const struct step *step)
{
	const struct instruction *instruction = &step->instruction;
	const struct effect *first = &instruction->effects[0];
	const struct arch *arch = &arch_x86_64;
	struct state state = step->state;

	state.has_frame &= !writes(instruction, arch->fp);
	if (state.copy != NO_REGISTER &&
	    (writes(instruction, state.copy) || instruction->flow == FLOW_SYSTEM_CALL ||
	     (instruction->flow == FLOW_CALL && !keeps_copy(frame, step))))
		state.copy = NO_REGISTER;
	if (!state.is_away && instruction->effect_count == 1 && first->kind == EFFECT_SUM &&
	    first->from == arch->sp && first->to != arch->sp && first->to < arch->register_count) {
		if (first->to == arch->fp) {
			state.has_frame = instruction->address >= frame->saves_fp &&
					  (int64_t)first->amount + 8 == step->height;
		} else if (!first->amount) {
			state.copy = first->to;
			state.copy_size = step->height;
		}
	}
	state.is_away |= step->switches;
	state.has_cloned |= instruction->flow == FLOW_SYSTEM_CALL;
	return state;
}

/* Gives whether that changed anything. */
static bool merge(struct state *into, struct state state)
{
	struct state old = *into;

	if (old.is_reached) {
		state.is_away |= old.is_away;
		state.has_frame &= old.has_frame;
		state.has_cloned |= old.has_cloned;
		if (state.copy != old.copy || state.copy_size != old.copy_size)
			state.copy = NO_REGISTER;
	}
	*into = state;
	return !old.is_reached || state.is_away != old.is_away || state.copy != old.copy ||
	       state.has_frame != old.has_frame || state.has_cloned != old.has_cloned;
}

/* Gives whether another round is needed. */
static bool propagate(const struct go_frame *frame, struct steps *steps)
{
	bool has_changed = false;

	for (size_t i = 0; i < steps->all.count; i++) {
		const struct step *step = &steps->all.items[i];
		const struct instruction *instruction = &step->instruction;
		struct state after;
		size_t found;

		if (!step->state.is_reached)
			continue;
		after = state_after(frame, step);
		if (instruction_falls_through(instruction) && i + 1 < steps->all.count)
			merge(&steps->all.items[i + 1].state, after);
		if ((instruction->flow != FLOW_JUMP && instruction->flow != FLOW_BRANCH) ||
		    instruction->is_indirect)
			continue;
		found = VECTOR_UPPER_BOUND(&steps->all, instruction.address, instruction->target);
		if (found && steps->all.items[found - 1].instruction.address == instruction->target)
			has_changed |= merge(&steps->all.items[found - 1].state, after);
	}
	return has_changed;
}

/* gogo has the goroutine's saved state at rbx, until it loads the PC there for its jump. */
static struct rule rule_of_resuming(const struct instruction *instruction, struct rule rule)
{
	rule.cfa.offset = 0;
	rule.ra = instruction->flow == FLOW_JUMP
			  ? (struct value_rule){ VALUE_SUM, RBX, .offset = 0 }
			  : (struct value_rule){ VALUE_LOAD, RBX, .offset = GOBUF_PC };
	rule.registers[arch_x86_64.fp] = (struct value_rule){ .kind = VALUE_UNKNOWN };
	rule.flags = RULE_SIGNAL | RULE_INJECTED;
	return rule;
}

static struct rule rule_of(const struct go_frame *frame, const struct step *step,
			   struct state state)
{
	uint64_t address = step->instruction.address;
	struct rule rule = go_frame_rule(frame, address, step->height);

	if (!state.is_reached)
		return go_rule_without_caller();
	if (!state.is_away || step->is_returning) {
		if (frame->role == GO_CLONES && state.has_cloned)
			rule.flags |= RULE_NEW_THREAD;
		return rule;
	}
	if (frame->role == GO_LEAVES_FOR_GOOD || frame->role == GO_CLONES)
		return (struct rule){ .cfa = rule.cfa, .ra.kind = VALUE_UNDEFINED };
	if (frame->role == GO_RESUMES)
		return rule_of_resuming(&step->instruction, rule);
	if (!state.has_frame && state.copy == NO_REGISTER)
		return go_rule_without_caller();
	rule = go_frame_rule(frame, address, state.has_frame ? 8 : state.copy_size);
	rule.cfa.base = state.has_frame ? arch_x86_64.fp : state.copy;
	return rule;
}

struct error *go_add_switching_rows(const struct go_frame *frame, struct row_set *rows)
{
	AUTO_VECTOR struct steps steps = { 0 };
	struct rule rule = go_rule_without_caller();
	unsigned rounds = 0;

	TRY(decode(frame, &steps));
	if (steps.all.count)
		steps.all.items[0].state = (struct state){ true, .copy = NO_REGISTER };
	while (rounds < MOST_ROUNDS && propagate(frame, &steps))
		rounds++;
	if (!steps.all.count || rounds == MOST_ROUNDS)
		return row_set_add(rows, frame->function.start, frame->function.end, &rule, true);
	VECTOR_EACH(step, &steps.all) {
		uint64_t start = step->instruction.address;

		rule = rule_of(frame, step, step->state);
		TRY(row_set_add(rows, start, start + 1, &rule, step == steps.all.items));
		/* A frame that waits for a call is looked up inside it, and has lost registers. */
		if (step->instruction.flow == FLOW_CALL)
			rule = rule_of(frame, step, state_after(frame, step));
		TRY(row_set_add(rows, start + 1, instruction_end(&step->instruction), &rule,
				false));
	}
	return NULL;
}
