#include "rows/code/frame.h"

#include "arch/idioms.h"

enum {
	SMALLEST_PROBED_FRAME = 4096
};

static const struct symbol unknown;

struct symbol symbol_plus(struct symbol symbol, int64_t amount)
{
	int64_t sum;

	if (!amount)
		return symbol;
	if ((symbol.kind != SYMBOL_SUM && symbol.kind != SYMBOL_CONSTANT) ||
	    __builtin_add_overflow(symbol.offset, amount, &sum) || sum != (int32_t)sum)
		return unknown;
	symbol.offset = (int32_t)sum;
	return symbol;
}

void frame_at_origin(struct frame *frame, const struct arch *arch)
{
	*frame = (struct frame){ .compared = { NO_REGISTER, NO_REGISTER } };
	for (unsigned number = 0; number < arch->register_count; number++)
		frame->registers[number] = symbol_of_register(number);
}

static bool is_on_stack(const struct frame *frame, const struct arch *arch, struct symbol address)
{
	return address.kind == SYMBOL_SUM &&
	       (address.base == arch->sp || address.base >= FIRST_ALIGNED_BASE ||
		(frame->is_lookahead && address.base == arch->fp));
}

struct symbol frame_load(const struct frame *frame, struct symbol address)
{
	for (unsigned i = 0; i < frame->slot_count; i++)
		if (symbol_equals(frame->slots[i].address, address))
			return frame->slots[i].value;
	if (!frame->is_lookahead || address.kind != SYMBOL_SUM ||
	    address.base >= FIRST_ALIGNED_BASE)
		return unknown;
	address.kind = SYMBOL_LOADED;
	return address;
}

/* Forgets the slots of one base that overlap [low, high). */
static void drop_slots(struct frame *frame, unsigned base, int64_t low, int64_t high)
{
	uint8_t kept = 0;

	for (unsigned i = 0; i < frame->slot_count; i++) {
		struct symbol address = frame->slots[i].address;

		if (address.base != base || address.offset >= high ||
		    address.offset + INT64_C(8) <= low)
			frame->slots[kept++] = frame->slots[i];
	}
	frame->slot_count = kept;
}

/* The registers whose values at a function's entry its caller needs. */
static uint32_t wanted_registers(const struct arch *arch)
{
	return arch->callee_saved | (uint32_t)arch->has_link << arch->ra_column;
}

static bool is_worth_keeping(const struct frame *frame, const struct arch *arch,
			     struct symbol value)
{
	for (unsigned i = 0; i < frame->slot_count; i++)
		if (symbol_equals(frame->slots[i].value, value))
			return false;
	if (value.kind != SYMBOL_SUM || value.base >= arch->register_count)
		return value.kind == SYMBOL_LOADED;
	/* A realigned frame keeps its way back in memory. */
	if (value.base == arch->sp)
		return frame->registers[arch->sp].base >= FIRST_ALIGNED_BASE &&
		       value.offset >= -128;
	return !value.offset && wanted_registers(arch) >> value.base & 1;
}

bool frame_store(struct frame *frame, const struct arch *arch, struct symbol address,
		 struct symbol value, unsigned size)
{
	uint8_t count = frame->slot_count;

	if (!is_on_stack(frame, arch, address))
		return false;
	drop_slots(frame, address.base, address.offset, (int64_t)address.offset + size);
	if (frame->slot_count == FRAME_SLOTS || !is_worth_keeping(frame, arch, value))
		return frame->slot_count != count;
	frame->slots[frame->slot_count++] = (struct frame_slot){ address, value };
	return true;
}

static bool may_be_in_rule(const struct arch *arch, struct symbol value)
{
	if (value.kind != SYMBOL_SUM)
		return value.kind == SYMBOL_LOADED;
	return value.base == arch->sp || value.base >= FIRST_ALIGNED_BASE ||
	       wanted_registers(arch) >> value.base & 1;
}

/* Gives whether a rule can have changed. */
static bool set_register(struct frame *frame, const struct arch *arch, unsigned number,
			 struct symbol value)
{
	struct symbol old = frame->registers[number];

	frame->registers[number] = value;
	return may_be_in_rule(arch, old) || may_be_in_rule(arch, value);
}

/* What the stack pointer has risen past is free for a signal handler or a callee to overwrite. */
static void set_stack_pointer(struct frame *frame, const struct arch *arch, struct symbol new)
{
	struct symbol old = frame->registers[arch->sp];

	frame->registers[arch->sp] = new;
	if (new.kind != SYMBOL_SUM)
		return;
	if (old.kind != SYMBOL_SUM || old.base != new.base || old.offset < new.offset)
		drop_slots(frame, new.base, INT64_MIN, new.offset);
	if (new.base != arch->sp)
		return;
	for (unsigned i = frame->slot_count; i-- > 0;)
		if (i < frame->slot_count && frame->slots[i].address.base >= FIRST_ALIGNED_BASE)
			drop_slots(frame, frame->slots[i].address.base, INT64_MIN, INT64_MAX);
}

static struct symbol sum_of(struct symbol a, struct symbol b)
{
	/* The entries of a table in position-independent code count from its start. */
	if (a.kind == SYMBOL_ENTRY || b.kind == SYMBOL_ENTRY) {
		struct symbol entry = a.kind == SYMBOL_ENTRY ? a : b;
		struct symbol start = a.kind == SYMBOL_ENTRY ? b : a;

		return start.kind == SYMBOL_CONSTANT && start.offset == entry.offset ? entry
										     : unknown;
	}
	return b.kind == SYMBOL_CONSTANT ? symbol_plus(a, b.offset) : unknown;
}

/* On arm64, they count from some instruction. */
static struct symbol case_of(struct frame *frame, struct symbol origin, struct symbol entry,
			     enum symbol_kind kind)
{
	if (origin.kind != SYMBOL_CONSTANT || entry.kind != SYMBOL_ENTRY)
		return unknown;
	frame->case_origin = origin.offset;
	entry.kind = (uint16_t)kind;
	return entry;
}

static struct symbol result_of(struct frame *frame, const struct arch *arch,
			       const struct effect *effect, uint64_t address)
{
	struct symbol from = effect->from == NO_REGISTER
				     ? (struct symbol){ .kind = SYMBOL_CONSTANT }
				     : frame->registers[effect->from];

	from = symbol_plus(from, effect->amount);
	switch (effect->kind) {
	case EFFECT_SUM:
		return from;
	case EFFECT_ADD:
		if (arch->has_link && from.kind == SYMBOL_ENTRY && from.base == 4)
			return case_of(frame, frame->registers[effect->to], from,
				       SYMBOL_CASE_BYTES);
		return sum_of(frame->registers[effect->to], from);
	case EFFECT_ADD_WORDS:
		return case_of(frame, frame->registers[effect->to], from, SYMBOL_CASE_WORDS);
	case EFFECT_ADD_SIGNED_WORDS:
		return case_of(frame, frame->registers[effect->to], from, SYMBOL_CASE_SIGNED_WORDS);
	case EFFECT_HIGH_HALF:
		from = frame->registers[effect->to];
		from.offset =
			from.offset < 0 ? from.offset : (from.offset & 0xffff) | effect->amount;
		return from.kind == SYMBOL_CONSTANT && from.offset >= 0 ? from : unknown;
	case EFFECT_SUBTRACT:
		/* A probe, such as Rust's, leaves its argument for the caller to subtract. */
		if (frame->probed && effect->from == idiom_probe_register(arch))
			from = (struct symbol){ SYMBOL_CONSTANT, .offset = frame->probed };
		return from.kind == SYMBOL_CONSTANT
			       ? symbol_plus(frame->registers[effect->to], -(int64_t)from.offset)
			       : unknown;
	case EFFECT_LOW_BYTE:
		from = frame->registers[effect->to];
		from.offset = (from.offset & ~0xff) | effect->amount;
		return from.kind == SYMBOL_CONSTANT ? from : unknown;
	case EFFECT_ALIGN:
		return symbol_of_register(FIRST_ALIGNED_BASE +
					  (unsigned)address % (UINT16_MAX - FIRST_ALIGNED_BASE));
	case EFFECT_LOAD:
		return frame_load(frame, from);
	default:
		return from.kind == SYMBOL_CONSTANT
			       ? (struct symbol){ SYMBOL_ENTRY, effect->size, from.offset }
			       : unknown;
	}
}

static void sign(struct frame *frame, enum signing signing)
{
	if (!frame->is_lookahead)
		frame->signing = (uint8_t)signing;
	else if (!frame->knows_signing && signing == SIGNING_NONE)
		frame->signing = SIGNING_KEY_A;
	frame->knows_signing = true;
}

static bool run_effect(struct frame *frame, const struct arch *arch, const struct effect *effect,
		       uint64_t address)
{
	if (effect->kind == EFFECT_COMPARE) {
		frame->compared[0] = effect->to;
		frame->compared[1] = effect->from;
		return false;
	}
	if (effect->kind == EFFECT_LIMIT) {
		frame->limit = effect->amount < UINT16_MAX ? (uint16_t)effect->amount : 0;
		return false;
	}
	if (effect->kind == EFFECT_SIGN) {
		sign(frame, (enum signing)effect->amount);
		return true;
	}
	if (effect->kind == EFFECT_STORE)
		return frame_store(
			frame, arch, symbol_plus(frame->registers[effect->to], effect->amount),
			effect->from == NO_REGISTER ? unknown : frame->registers[effect->from],
			effect->size);
	if (effect->to != arch->sp)
		return set_register(frame, arch, effect->to,
				    result_of(frame, arch, effect, address));
	set_stack_pointer(frame, arch, result_of(frame, arch, effect, address));
	return true;
}

static bool starts_thread(const struct frame *frame, const struct arch *arch)
{
	struct clone_convention clone = idiom_clone(arch);
	struct symbol number = frame->registers[clone.number],
		      stack = frame->registers[clone.stack];

	return number.kind == SYMBOL_CONSTANT &&
	       (number.offset == clone.clone3 ||
		(number.offset == clone.clone &&
		 !(stack.kind == SYMBOL_CONSTANT && !stack.offset)));
}

bool frame_ends_thread(const struct frame *frame, const struct arch *arch)
{
	struct clone_convention clone = idiom_clone(arch);

	return symbol_equals(frame->registers[clone.number],
			     (struct symbol){ SYMBOL_CONSTANT, .offset = clone.exit });
}

bool frame_run(struct frame *frame, const struct arch *arch, const struct instruction *instruction)
{
	uint32_t clobbers = instruction->clobbers;
	bool was_new_thread = frame->may_be_new_thread, changed = false;

	if (instruction->flow != FLOW_BRANCH)
		frame->compared[0] = frame->compared[1] = NO_REGISTER;
	frame->registers[SCRATCH_REGISTER] = unknown;
	if (instruction->flow == FLOW_SYSTEM_CALL)
		frame->may_be_new_thread = starts_thread(frame, arch);
	else if (instruction->effect_count || clobbers || instruction->flow == FLOW_CALL)
		frame->may_be_new_thread = false;
	for (unsigned i = 0; i < instruction->effect_count; i++)
		changed |= run_effect(frame, arch, &instruction->effects[i], instruction->address);
	frame->probed = 0;
	if (instruction->flow == FLOW_CALL) {
		unsigned probe = idiom_probe_register(arch);
		struct symbol sp = frame->registers[arch->sp],
			      size = probe == NO_REGISTER ? unknown : frame->registers[probe];
		uint8_t count = frame->slot_count;

		frame->limit = frame->case_count = 0;
		if (size.kind == SYMBOL_CONSTANT && size.offset >= SMALLEST_PROBED_FRAME)
			frame->probed = size.offset;
		clobbers |= ~(arch->callee_saved | 1U << arch->sp) &
			    (uint32_t)((UINT64_C(1) << arch->register_count) - 1);
		if (sp.kind == SYMBOL_SUM)
			drop_slots(frame, sp.base, INT64_MIN, sp.offset);
		changed |= frame->slot_count != count;
	}
	for (uint32_t left = clobbers; left; left &= left - 1)
		changed |= set_register(frame, arch, (unsigned)__builtin_ctz(left), unknown);
	return changed || frame->may_be_new_thread != was_new_thread;
}

bool frame_take_branch(struct frame *frame, const struct arch *arch,
		       const struct instruction *branch, bool is_taken)
{
	bool is_equal = branch->condition == (is_taken ? IF_EQUAL : IF_NOT_EQUAL);
	bool matters = frame->may_be_new_thread || frame_compares_sp(frame, arch);

	frame->case_count =
		frame->limit && branch->condition == (is_taken ? IF_NOT_ABOVE : IF_ABOVE)
			? frame->limit + 1
			: 0;
	frame->limit = 0;
	/* A loop that probes a large frame ends when the stack pointer reaches its goal. */
	if (is_equal && frame_compares_sp(frame, arch)) {
		struct symbol goal =
			frame->registers[frame->compared[frame->compared[0] == arch->sp]];

		if (goal.kind == SYMBOL_SUM && goal.base == arch->sp)
			frame->registers[arch->sp] = goal;
	}
	if (is_taken || branch->condition == IF_EQUAL || branch->condition == IF_NOT_EQUAL) {
		frame->is_outermost |= frame->may_be_new_thread && is_equal;
		frame->may_be_new_thread = false;
	}
	return matters;
}

static bool merge_cases(struct frame *frame, const struct frame *other)
{
	uint16_t count = frame->case_count;

	if (frame->limit != other->limit)
		frame->limit = 0;
	if (frame->case_origin != other->case_origin)
		frame->case_origin = 0;
	if (count != other->case_count)
		frame->case_count = 0;
	return frame->case_count != count;
}

bool frame_merge(struct frame *frame, const struct frame *other)
{
	uint8_t kept = 0;
	bool changed = (frame->is_outermost && !other->is_outermost) ||
		       (frame->may_be_new_thread && !other->may_be_new_thread);

	frame->is_outermost &= other->is_outermost;
	frame->may_be_new_thread &= other->may_be_new_thread;
	frame->compared[0] = frame->compared[1] = NO_REGISTER;
	frame->probed = 0;
	changed |= merge_cases(frame, other);
	if (!frame->signing && other->signing) {
		frame->signing = other->signing;
		changed = true;
	}
	for (unsigned number = 0; number < SCRATCH_REGISTER; number++) {
		if (frame->registers[number].kind &&
		    !symbol_equals(frame->registers[number], other->registers[number])) {
			frame->registers[number] = unknown;
			changed = true;
		}
	}
	for (unsigned i = 0; i < frame->slot_count; i++)
		if (symbol_equals(frame_load(other, frame->slots[i].address),
				  frame->slots[i].value))
			frame->slots[kept++] = frame->slots[i];
	changed |= kept != frame->slot_count;
	frame->slot_count = kept;
	return changed;
}
