/* Follows the stack pointer and the return address through Go's assembly for arm64. */
#include "arch/instruction.h"
#include "rows/go/arm64.h"

enum {
	REGISTERS = 32,
	MOST_INSTRUCTIONS = 1 << 14,
	MOST_ROUNDS = 16,
	LARGEST_FRAME = 1 << 28,
	GOBUF = 5, /* The register in which gogo has the goroutine's saved state. */
	GOBUF_PC = 8,
	CALLERS_LINK = 3, /* The one in which morestack has its caller's return address. */
	LINKER_SCRATCH = 27,
};

/* A value is an offset from the CFA, or one of these. */
enum {
	UNKNOWN = INT32_MIN,
	RETURN_ADDRESS,
	CALLERS_FP,
	INTERRUPTED_LINK,
};

/* What holds before an instruction, on every path to it. */
struct state {
	int32_t registers[REGISTERS];
	int32_t return_slot, fp_slot; /* Where those are saved, or UNKNOWN. */
	bool is_reached, has_cloned;
	bool changes_g; /* It has saved the register, as it does for a caller in C. */
};

struct step {
	struct instruction instruction;
	struct state state;
	int32_t height;
	bool is_returning; /* It leads straight to a return, so the stack pointer is back. */
};

struct steps {
	VECTOR(struct step) all;
	int32_t gobuf_link; /* Where gogo loads the link register from. */
};

static bool is_offset(int32_t value)
{
	return value > -LARGEST_FRAME && value < LARGEST_FRAME;
}

static int32_t plus(int32_t value, int32_t amount)
{
	if (!amount)
		return value;
	return is_offset(value) && is_offset(amount) ? value + amount : UNKNOWN;
}

/* Whether it sets the stack pointer from something else. */
static bool switches(const struct instruction *instruction)
{
	const struct effect *effect = &instruction->effects[0];

	return instruction->clobbers >> GO_ARM64_SP & 1 ||
	       (instruction->effect_count && effect->kind == EFFECT_SUM &&
		effect->to == GO_ARM64_SP && effect->from != GO_ARM64_SP);
}

/* Leaves `steps` empty if the function is too long. */
static struct error *decode(const struct go_frame *frame, struct steps *steps)
{
	const struct go_function *function = &frame->function;
	struct go_series heights = go_series_of(frame->table, function, function->heights);
	bool is_returning = false;

	for (size_t at = 0; at + 4 <= frame->code.size && frame->code.size <= 4 * MOST_INSTRUCTIONS;
	     at += 4) {
		struct step step = { .height = go_series_seek(&heights, function->start + at) };
		const struct effect *effect = &step.instruction.effects[0];

		if (!instruction_decode(&arch_arm64, (struct bytes){ frame->code.data + at, 4 },
					function->start + at, &step.instruction))
			step.instruction = (struct instruction){ function->start + at, .length = 4,
								 .flow = FLOW_STOP };
		if (effect->kind == EFFECT_LOAD && effect->to == GO_ARM64_LINK &&
		    effect->from == GOBUF)
			steps->gobuf_link = effect->amount;
		TRY(VECTOR_PUSH(&steps->all, step));
	}
	for (size_t i = steps->all.count; i-- > 0;) {
		struct step *step = &steps->all.items[i];

		is_returning &=
			step->instruction.flow == FLOW_NEXT && !switches(&step->instruction);
		is_returning |= step->instruction.flow == FLOW_RETURN;
		step->is_returning = is_returning;
	}
	return NULL;
}

static bool sets_register(const struct effect *effect)
{
	return effect->kind != EFFECT_STORE && effect->kind != EFFECT_COMPARE &&
	       effect->kind != EFFECT_LIMIT && effect->kind != EFFECT_SIGN &&
	       effect->to < REGISTERS;
}

static int32_t value_of(const struct state *state, unsigned number)
{
	return number < REGISTERS ? state->registers[number] : UNKNOWN;
}

static void store(const struct go_frame *frame, const struct effect *effect, struct state *state)
{
	int32_t slot = plus(value_of(state, effect->to), effect->amount);
	int32_t value = value_of(state, effect->from);

	if (!is_offset(slot))
		return;
	if (slot == state->return_slot)
		state->return_slot = UNKNOWN;
	if (slot == state->fp_slot)
		state->fp_slot = UNKNOWN;
	if (value == RETURN_ADDRESS && state->return_slot == UNKNOWN)
		state->return_slot = slot;
	if (value == CALLERS_FP && state->fp_slot == UNKNOWN)
		state->fp_slot = slot;
	state->changes_g |= effect->from == GO_ARM64_G && frame->role != GO_INJECTED;
}

static int32_t load(const struct go_frame *frame, const struct effect *effect,
		    const struct state *state)
{
	int32_t slot = plus(value_of(state, effect->from), effect->amount);

	if (!is_offset(slot))
		return UNKNOWN;
	if (slot == 0 && frame->role == GO_INJECTED)
		return INTERRUPTED_LINK;
	if (slot == state->return_slot)
		return RETURN_ADDRESS;
	return slot == state->fp_slot ? CALLERS_FP : UNKNOWN;
}

/* The registers that a call changes. The runtime's code relies on what its helpers leave alone. */
static uint32_t changed_by(const struct go_frame *frame, const struct instruction *call)
{
	const uint32_t usual = ~(1U << GO_ARM64_FP | 1U << GO_ARM64_SP);
	struct go_function callee;

	if (call->is_indirect || !go_table_find(frame->table, call->target, &callee))
		return usual;
	if (!strcmp(callee.name, "runtime.abort")) /* It does not return. */
		return 0;
	if (!strcmp(callee.name, "gosave_systemstack_switch") ||
	    !strcmp(callee.name, "runtime.save_g") || !strcmp(callee.name, "runtime.load_g"))
		return 1U | 1U << LINKER_SCRATCH | 1U << GO_ARM64_LINK;
	if (!strcmp(callee.name, "runtime.morestack") ||
	    !strcmp(callee.name, "runtime.morestack_noctxt"))
		return usual & ~(1U << GO_ARM64_LINK);
	return usual;
}

static struct state state_after(const struct go_frame *frame, const struct step *step)
{
	const struct instruction *instruction = &step->instruction;
	uint32_t lost = instruction->clobbers;
	struct state state = step->state;

	for (size_t i = 0; i < instruction->effect_count; i++) {
		const struct effect *effect = &instruction->effects[i];

		if (effect->kind == EFFECT_STORE)
			store(frame, effect, &state);
		else if (!sets_register(effect))
			continue;
		else if (effect->kind == EFFECT_SUM)
			state.registers[effect->to] =
				plus(value_of(&state, effect->from), effect->amount);
		else
			state.registers[effect->to] =
				effect->kind == EFFECT_LOAD ? load(frame, effect, &state) : UNKNOWN;
	}
	/* Older releases save it with an index in a register, which no effect describes. */
	if (frame->role == GO_INJECTED && state.return_slot == UNKNOWN &&
	    is_offset(state.registers[GO_ARM64_SP]) && state.registers[GO_ARM64_SP] < 0)
		state.return_slot = state.registers[GO_ARM64_SP];
	if (instruction->flow == FLOW_CALL)
		lost |= changed_by(frame, instruction);
	if (instruction->flow == FLOW_SYSTEM_CALL) {
		lost |= 1;
		state.has_cloned = frame->role == GO_CLONES;
	}
	for (; lost; lost &= lost - 1)
		state.registers[__builtin_ctz(lost)] = UNKNOWN;
	return state;
}

static bool merge_value(int32_t *into, int32_t value)
{
	bool has_changed = *into != value && *into != UNKNOWN;

	if (has_changed)
		*into = UNKNOWN;
	return has_changed;
}

/* Gives whether that changed anything. */
static bool merge(struct step *step, struct state state)
{
	struct state *into = &step->state;
	bool has_changed;

	if (step->is_returning && !is_offset(state.registers[GO_ARM64_SP]) && step->height >= 0)
		state.registers[GO_ARM64_SP] = -step->height;
	if (!into->is_reached) {
		*into = state;
		return true;
	}
	has_changed = state.has_cloned > into->has_cloned || state.changes_g > into->changes_g;
	into->has_cloned |= state.has_cloned;
	into->changes_g |= state.changes_g;
	has_changed |= merge_value(&into->return_slot, state.return_slot);
	has_changed |= merge_value(&into->fp_slot, state.fp_slot);
	for (size_t i = 0; i < REGISTERS; i++)
		has_changed |= merge_value(&into->registers[i], state.registers[i]);
	return has_changed;
}

/* Gives whether another round is needed. */
static bool propagate(const struct go_frame *frame, struct steps *steps)
{
	bool has_changed = false;

	for (size_t i = 0; i < steps->all.count; i++) {
		const struct step *step = &steps->all.items[i];
		const struct instruction *instruction = &step->instruction;
		uint64_t target = (instruction->target - frame->function.start) / 4;
		struct state after;

		if (!step->state.is_reached)
			continue;
		after = state_after(frame, step);
		if (instruction_falls_through(instruction) && i + 1 < steps->all.count)
			merge(&steps->all.items[i + 1], after);
		if ((instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH) &&
		    !instruction->is_indirect && target < steps->all.count)
			has_changed |= merge(&steps->all.items[target], after) && target <= i;
	}
	return has_changed;
}

static struct rule rule_with(enum value_kind return_address)
{
	return (struct rule){ .cfa = { .kind = CFA_SUM, .base = GO_ARM64_SP },
			      .ra.kind = (uint8_t)return_address };
}

/* gogo is on its way into the goroutine whose state it has. */
static struct rule rule_of_resuming(const struct steps *steps, const struct state *state,
				    bool has_link)
{
	struct rule rule = go_arm64_rule(GO_ARM64_SP, 0);

	if (is_offset(state->registers[GO_ARM64_SP]))
		rule.cfa = (struct cfa_rule){ CFA_LOAD, GOBUF, .offset = 0 };
	rule.ra = (struct value_rule){ VALUE_LOAD, GOBUF, .offset = GOBUF_PC };
	if (!has_link)
		rule.registers[GO_ARM64_LINK] =
			(struct value_rule){ VALUE_LOAD, GOBUF, .offset = steps->gobuf_link };
	rule.registers[GO_ARM64_FP].kind = VALUE_UNKNOWN;
	rule.flags = RULE_SIGNAL | RULE_INJECTED;
	return steps->gobuf_link ? rule : rule_with(VALUE_UNKNOWN);
}

/* Where `value` is: saved, or in its own register, or in another. */
static struct value_rule place_of(const struct state *state, int32_t value, unsigned own,
				  int32_t slot)
{
	int32_t sp = state->registers[GO_ARM64_SP];

	if (is_offset(slot) && (!is_offset(sp) || slot >= sp - 8))
		return (struct value_rule){ VALUE_LOAD, RULE_BASE_CFA, .offset = slot };
	if (state->registers[own] == value)
		return (struct value_rule){ .kind = VALUE_SAME };
	for (unsigned number = 0; number < REGISTERS; number++)
		if (state->registers[number] == value)
			return (struct value_rule){ VALUE_SUM, (uint8_t)number, .offset = 0 };
	return (struct value_rule){ .kind = VALUE_UNKNOWN };
}

static struct rule ordinary_rule(const struct state *state)
{
	unsigned base = GO_ARM64_SP;
	struct rule rule;

	/* The stack pointer, or else the frame pointer, or else any copy. */
	while (base && !is_offset(state->registers[base]))
		base--;
	if (!is_offset(state->registers[base]))
		return rule_with(VALUE_UNKNOWN);
	rule = go_arm64_rule((uint8_t)base, -(int64_t)state->registers[base]);
	rule.ra = place_of(state, RETURN_ADDRESS, GO_ARM64_LINK, state->return_slot);
	rule.registers[GO_ARM64_FP] = place_of(state, CALLERS_FP, GO_ARM64_FP, state->fp_slot);
	if (state->changes_g)
		rule.registers[GO_ARM64_G].kind = VALUE_UNKNOWN;
	return rule;
}

static struct rule rule_of(const struct go_frame *frame, const struct state *state)
{
	struct rule rule = state->is_reached ? ordinary_rule(state) : rule_with(VALUE_UNKNOWN);

	if (rule.ra.kind == VALUE_UNKNOWN)
		return rule_with(frame->role == GO_LEAVES_FOR_GOOD ? VALUE_UNDEFINED
								   : VALUE_UNKNOWN);
	if (state->has_cloned)
		rule.flags = RULE_NEW_THREAD;
	if (frame->role == GO_INJECTED)
		go_arm64_inject(&rule);
	/* At the very end it has popped what the handler pushed. */
	if (frame->role == GO_INJECTED && state->registers[GO_ARM64_LINK] == INTERRUPTED_LINK)
		rule.registers[GO_ARM64_LINK] = (struct value_rule){ .kind = VALUE_SAME };
	/* Its caller has no frame yet, so is like a function that was interrupted. */
	if (frame->role == GO_GROWS_STACK) {
		rule.registers[GO_ARM64_LINK] =
			(struct value_rule){ VALUE_SUM, CALLERS_LINK, .offset = 0 };
		rule.flags = RULE_SIGNAL | RULE_INJECTED;
	}
	return rule;
}

static struct error *add_rows(const struct go_frame *frame, const struct steps *steps,
			      struct row_set *rows)
{
	bool has_called = false, has_returned = false, has_link = false;

	VECTOR_EACH(step, &steps->all) {
		const struct instruction *instruction = &step->instruction;
		struct rule before = rule_of(frame, &step->state), inside = before;
		uint64_t start = instruction->address;

		/* A frame that waits for a call is looked up inside it, and has lost registers. */
		if (instruction->flow == FLOW_CALL) {
			struct state after = state_after(frame, step);

			inside = rule_of(frame, &after);
		}
		/* Only the new thread gets past clone's first return. */
		if (frame->role == GO_CLONES && has_returned)
			before = inside = rule_with(VALUE_UNDEFINED);
		if (frame->role == GO_RESUMES && has_called)
			before = rule_of_resuming(steps, &step->state, has_link);
		has_called |= instruction->flow == FLOW_CALL;
		if (frame->role == GO_RESUMES && has_called)
			inside = rule_of_resuming(steps, &step->state, has_link);
		has_returned |= instruction->flow == FLOW_RETURN;
		has_link |= instruction->effects[0].kind == EFFECT_LOAD &&
			    instruction->effects[0].to == GO_ARM64_LINK;
		TRY(row_set_add(rows, start, start + 1, &before, step == steps->all.items));
		TRY(row_set_add(rows, start + 1, start + 4, &inside, false));
	}
	return NULL;
}

/* Whether it never moves the stack pointer or touches the link register, as most assembly. */
static bool is_plain_leaf(const struct go_frame *frame, const struct steps *steps)
{
	VECTOR_EACH(step, &steps->all) {
		const struct instruction *instruction = &step->instruction;

		if (instruction->flow == FLOW_CALL || instruction->clobbers >> GO_ARM64_FP)
			return false;
		for (size_t i = 0; i < instruction->effect_count; i++)
			if (sets_register(&instruction->effects[i]) &&
			    instruction->effects[i].to >= GO_ARM64_FP)
				return false;
	}
	return frame->role == GO_ORDINARY && steps->all.count;
}

struct error *go_add_arm64_traced_rows(const struct go_frame *frame, struct row_set *rows)
{
	AUTO_VECTOR struct steps steps = { 0 };
	struct state entry = { .return_slot = UNKNOWN, .fp_slot = UNKNOWN, .is_reached = true };
	struct rule rule = rule_with(VALUE_UNKNOWN);
	unsigned rounds = 0;

	TRY(decode(frame, &steps));
	/* Such a function can have jump tables, and be entered in its middle. */
	if (is_plain_leaf(frame, &steps)) {
		rule = go_arm64_rule(GO_ARM64_SP, 0);
	} else if (steps.all.count) {
		for (size_t i = 0; i < GO_ARM64_FP; i++)
			entry.registers[i] = UNKNOWN;
		entry.registers[GO_ARM64_FP] = CALLERS_FP;
		entry.registers[GO_ARM64_LINK] = RETURN_ADDRESS;
		steps.all.items[0].state = entry;
		while (rounds < MOST_ROUNDS && propagate(frame, &steps))
			rounds++;
		if (rounds < MOST_ROUNDS)
			return add_rows(frame, &steps, rows);
	}
	return row_set_add(rows, frame->function.start, frame->function.end, &rule, true);
}
