#include "rows/code/frame_rule.h"

static struct symbol cfa_symbol(const struct arch *arch)
{
	return symbol_plus(symbol_of_register(arch->sp), arch->call_pushes);
}

static struct symbol return_address_symbol(const struct arch *arch)
{
	return arch->has_link ? symbol_of_register(arch->ra_column)
			      : (struct symbol){ SYMBOL_LOADED, arch->sp, 0 };
}

struct rule rule_at_entry(const struct arch *arch)
{
	struct rule rule = { .cfa = { CFA_SUM, arch->sp, .offset = arch->call_pushes },
			     .source = SOURCE_CODE };

	if (!arch->has_link)
		rule.ra = (struct value_rule){ VALUE_LOAD, RULE_BASE_CFA,
					       .offset = -arch->call_pushes };
	return rule;
}

uint32_t rule_flags_of_signing(enum signing signing)
{
	return (signing ? RULE_RA_SIGNED : 0) | (signing == SIGNING_KEY_B ? RULE_KEY_B : 0);
}

void frame_at_entry(struct frame *frame, const struct arch *arch)
{
	frame_at_origin(frame, arch);
	if (!arch->has_link)
		frame_store(frame, arch, symbol_of_register(arch->sp), return_address_symbol(arch),
			    8);
}

static void place(struct frame *frame, const struct arch *arch, const struct value_rule *rule,
		  struct symbol value)
{
	if (rule->kind == VALUE_LOAD && rule->base == RULE_BASE_CFA)
		frame_store(frame, arch, symbol_plus(cfa_symbol(arch), rule->offset), value, 8);
	else if (rule->kind == VALUE_SUM && !rule->offset && rule->base < arch->register_count)
		frame->registers[rule->base] = value;
}

bool frame_of_rule(struct frame *frame, const struct arch *arch, const struct rule *rule)
{
	frame_at_origin(frame, arch);
	frame->is_outermost = rule->ra.kind == VALUE_UNDEFINED;
	if (frame->is_outermost)
		return true;
	if (rule->cfa.kind != CFA_SUM || rule->cfa.scale ||
	    rule->cfa.base >= arch->register_count || rule->flags & RULE_SIGNAL ||
	    rule->cfa.offset != (int32_t)rule->cfa.offset)
		return false;
	for (unsigned number = 0; number < arch->register_count; number++)
		if (rule->registers[number].kind != VALUE_SAME ||
		    !(arch->callee_saved >> number & 1))
			frame->registers[number] = (struct symbol){ 0 };
	if (arch->has_link && rule->ra.kind == VALUE_SAME)
		frame->registers[arch->ra_column] = return_address_symbol(arch);
	if (rule->flags & RULE_RA_SIGNED)
		frame->signing = rule->flags & RULE_KEY_B ? SIGNING_KEY_B : SIGNING_KEY_A;
	frame->relies_on_fp = rule->cfa.base == arch->fp;
	place(frame, arch, &rule->ra, return_address_symbol(arch));
	for (unsigned number = 0; number < arch->register_count; number++)
		place(frame, arch, &rule->registers[number], symbol_of_register(number));
	frame->registers[rule->cfa.base] = symbol_plus(cfa_symbol(arch), -rule->cfa.offset);
	return true;
}

static bool is_from_entry(const struct arch *arch, struct symbol symbol)
{
	return symbol.kind == SYMBOL_SUM && symbol.base == arch->sp;
}

bool frame_height(const struct frame *frame, const struct arch *arch, int64_t *height)
{
	*height = arch->call_pushes - (int64_t)frame->registers[arch->sp].offset;
	return is_from_entry(arch, frame->registers[arch->sp]);
}

bool frame_has_link(const struct frame *frame, const struct arch *arch)
{
	return symbol_equals(frame->registers[arch->ra_column], return_address_symbol(arch));
}

bool frame_has_saved_link(const struct frame *frame, const struct arch *arch)
{
	for (unsigned i = 0; i < frame->slot_count; i++)
		if (symbol_equals(frame->slots[i].value, return_address_symbol(arch)))
			return true;
	return false;
}

bool frame_contradicts(const struct frame *frame, const struct arch *arch, const struct rule *rule)
{
	struct symbol base;

	if (rule->cfa.kind != CFA_SUM || rule->cfa.scale ||
	    rule->cfa.base >= arch->register_count || rule->ra.kind == VALUE_UNDEFINED ||
	    frame->is_outermost)
		return false;
	if (arch->has_link && rule->ra.kind == VALUE_SAME && !frame_has_link(frame, arch) &&
	    frame_has_saved_link(frame, arch))
		return true;
	base = frame->registers[rule->cfa.base];
	if (is_from_entry(arch, base))
		return base.offset + rule->cfa.offset != arch->call_pushes;
	/* A frame of unknown size is still not empty. */
	return rule->cfa.base == arch->sp && rule->cfa.offset == arch->call_pushes &&
	       frame->slot_count > !arch->has_link;
}

/* Gives an address on a realigned stack as a register and an offset. */
static bool reach(const struct frame *frame, const struct arch *arch, struct symbol address,
		  uint8_t *number, int32_t *offset)
{
	const uint8_t pointers[] = { arch->fp, arch->sp };

	for (size_t i = 0; i < sizeof pointers; i++) {
		struct symbol pointer = frame->registers[pointers[i]];

		if (pointer.kind == SYMBOL_SUM && pointer.base == address.base &&
		    !__builtin_sub_overflow(address.offset, pointer.offset, offset)) {
			*number = pointers[i];
			return true;
		}
	}
	return false;
}

static bool cfa_from_register(const struct frame *frame, const struct arch *arch, uint32_t among,
			      struct cfa_rule *cfa)
{
	for (; among; among &= among - 1) {
		uint8_t number = (uint8_t)__builtin_ctz(among);

		if (is_from_entry(arch, frame->registers[number])) {
			*cfa = (struct cfa_rule){
				CFA_SUM, number,
				.offset =
					arch->call_pushes - (int64_t)frame->registers[number].offset
			};
			return true;
		}
	}
	return false;
}

static bool cfa_from_memory(const struct frame *frame, const struct arch *arch,
			    struct cfa_rule *cfa)
{
	for (const struct frame_slot *slot = frame->slots; slot < frame->slots + frame->slot_count;
	     slot++) {
		int32_t offset;
		uint8_t base;

		if (is_from_entry(arch, slot->value) &&
		    reach(frame, arch, slot->address, &base, &offset)) {
			*cfa = (struct cfa_rule){ CFA_LOAD, base, .offset = offset,
						  .addend =
							  arch->call_pushes - slot->value.offset };
			return true;
		}
	}
	return false;
}

/* Where there is a choice, it is the one that GCC makes. */
static bool find_cfa(const struct frame *frame, const struct arch *arch, struct cfa_rule *cfa)
{
	struct symbol fp = frame->registers[arch->fp];
	bool has_frame_pointer = is_from_entry(arch, fp) &&
				 symbol_equals(frame_load(frame, fp), symbol_of_register(arch->fp));
	bool prefers_fp = has_frame_pointer && (!arch->has_link || frame->relies_on_fp);

	return cfa_from_register(frame, arch, 1U << (prefers_fp ? arch->fp : arch->sp), cfa) ||
	       (has_frame_pointer && cfa_from_register(frame, arch, 1U << arch->fp, cfa)) ||
	       cfa_from_register(frame, arch, arch->callee_saved, cfa) ||
	       cfa_from_memory(frame, arch, cfa) || cfa_from_register(frame, arch, UINT32_MAX, cfa);
}

static struct value_rule find_value(const struct frame *frame, const struct arch *arch,
				    struct symbol value)
{
	struct value_rule rule = { .kind = VALUE_LOAD, .base = RULE_BASE_CFA };

	for (const struct frame_slot *slot = frame->slots; slot < frame->slots + frame->slot_count;
	     slot++) {
		if (!symbol_equals(slot->value, value))
			continue;
		if (is_from_entry(arch, slot->address)
			    ? !__builtin_sub_overflow(slot->address.offset, arch->call_pushes,
						      &rule.offset)
			    : reach(frame, arch, slot->address, &rule.base, &rule.offset))
			return rule;
	}
	if (value.kind == SYMBOL_SUM && symbol_equals(frame->registers[value.base], value))
		return (struct value_rule){ .kind = VALUE_SAME };
	for (uint8_t number = 0; number < arch->register_count; number++)
		if (symbol_equals(frame->registers[number], value))
			return (struct value_rule){ .kind = VALUE_SUM, .base = number };
	return (struct value_rule){ .kind = VALUE_UNKNOWN };
}

void frame_to_rule(const struct frame *frame, const struct arch *arch, struct rule *rule)
{
	struct value_rule ra = find_value(frame, arch, return_address_symbol(arch));

	*rule = (struct rule){ .source = SOURCE_CODE };
	if (frame->is_outermost) {
		rule->ra.kind = VALUE_UNDEFINED;
		return;
	}
	if (ra.kind == VALUE_UNKNOWN || !find_cfa(frame, arch, &rule->cfa)) {
		rule->cfa.kind = CFA_UNKNOWN;
		return;
	}
	rule->ra = ra;
	rule->flags = (frame->may_be_new_thread ? RULE_NEW_THREAD : 0) |
		      rule_flags_of_signing(frame->signing);
	for (uint32_t left = arch->callee_saved; left; left &= left - 1) {
		unsigned number = (unsigned)__builtin_ctz(left);

		rule->registers[number] = find_value(frame, arch, symbol_of_register(number));
	}
}

bool frame_is_at_top(const struct frame *frame, const struct arch *arch)
{
	struct rule entry = rule_at_entry(arch);

	return !frame_contradicts(frame, arch, &entry);
}
