/* x86-64 instructions, through Zydis. */
#include <Zydis/Zydis.h>

#include "arch/port.h"

enum {
	RBP = 6,
	RSP = 7
};

struct decoded {
	ZydisDecodedInstruction zydis;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static bool decode(struct bytes code, struct decoded *decoded)
{
	ZydisDecoderContext context;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	return code.size &&
	       ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, &context, code.data, code.size,
							  &decoded->zydis)) &&
	       ZYAN_SUCCESS(ZydisDecoderDecodeOperands(&decoder, &context, &decoded->zydis,
						       decoded->operands,
						       decoded->zydis.operand_count));
}

/* The DWARF number of a 64-bit general register. */
static uint8_t number_of(ZydisRegister reg)
{
	static const uint8_t numbers[] = { 0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15 };

	if (reg < ZYDIS_REGISTER_RAX || reg > ZYDIS_REGISTER_R15)
		return NO_REGISTER;
	return numbers[reg - ZYDIS_REGISTER_RAX];
}

static uint8_t register_of(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? number_of(operand->reg.value)
							    : NO_REGISTER;
}

/* The same for a register of any width. */
static uint8_t enclosing_register_of(const ZydisDecodedOperand *operand)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
		return NO_REGISTER;
	return number_of(
		ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value));
}

static bool is_flat_memory(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
	       operand->mem.segment != ZYDIS_REGISTER_FS &&
	       operand->mem.segment != ZYDIS_REGISTER_GS;
}

/* The register of an operand such as 8(%rbp). */
static uint8_t base_of(const ZydisDecodedOperand *operand)
{
	return is_flat_memory(operand) && !operand->mem.index ? number_of(operand->mem.base)
							      : NO_REGISTER;
}

static bool add(struct instruction *instruction, enum effect_kind kind, uint8_t to, uint8_t from,
		int64_t amount, unsigned size)
{
	if (to == NO_REGISTER || amount != (int32_t)amount)
		return false;
	instruction->effects[instruction->effect_count++] =
		(struct effect){ (uint8_t)kind, to, from, (uint8_t)size, (int32_t)amount };
	return true;
}

static bool add_move(struct instruction *instruction, uint8_t to, const ZydisDecodedOperand *from)
{
	if (register_of(from) != NO_REGISTER)
		return add(instruction, EFFECT_SUM, to, register_of(from), 0, 8);
	if (base_of(from) != NO_REGISTER && from->size == 64)
		return add(instruction, EFFECT_LOAD, to, base_of(from), from->mem.disp.value, 8);
	if (is_flat_memory(from) && from->mem.index && from->size >= 32 &&
	    from->mem.scale * 8 == from->size)
		return add(instruction, EFFECT_LOAD_ENTRY, to, number_of(from->mem.base),
			   from->mem.disp.value, from->mem.scale);
	return false;
}

static bool add_push(struct instruction *instruction, uint8_t from, unsigned size)
{
	return add(instruction, EFFECT_STORE, RSP, from, -(int64_t)size, size) &&
	       add(instruction, EFFECT_SUM, RSP, RSP, -(int64_t)size, 8);
}

static bool add_pop(struct instruction *instruction, const ZydisDecodedOperand *to, unsigned size)
{
	uint8_t number = enclosing_register_of(to);

	if (number == RSP)
		return false;
	if (!add(instruction, EFFECT_LOAD, register_of(to), RSP, 0, 8) && number != NO_REGISTER)
		instruction->clobbers = 1U << number;
	return add(instruction, EFFECT_SUM, RSP, RSP, size, 8);
}

static bool add_mov(struct instruction *instruction, const ZydisDecodedOperand *operands)
{
	/* musl loads the numbers of system calls so. */
	if (operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
	    operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
	    operands[0].reg.value == ZYDIS_REGISTER_AL)
		return add(instruction, EFFECT_LOW_BYTE, 0, 0, (uint8_t)operands[1].imm.value.u, 1);
	if (operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return operands[0].size >= 32 && operands[1].imm.value.s >= 0 &&
		       add(instruction, EFFECT_SUM, enclosing_register_of(&operands[0]),
			   NO_REGISTER, operands[1].imm.value.s, 8);
	if (register_of(&operands[1]) != NO_REGISTER && base_of(&operands[0]) != NO_REGISTER)
		return add(instruction, EFFECT_STORE, base_of(&operands[0]),
			   register_of(&operands[1]), operands[0].mem.disp.value, 8);
	return add_move(instruction, register_of(&operands[0]), &operands[1]);
}

/* Whether the effects say all that the instruction does to general registers. */
static bool add_effects(struct instruction *instruction, const struct decoded *decoded)
{
	const ZydisDecodedOperand *operands = decoded->operands, *second = &operands[1];
	unsigned width = decoded->zydis.operand_width / 8U;
	uint8_t first = decoded->zydis.operand_count ? register_of(operands) : NO_REGISTER;
	bool by_constant =
		decoded->zydis.operand_count > 1 && second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;

	switch (decoded->zydis.mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
		return add_push(instruction, first, width);
	case ZYDIS_MNEMONIC_PUSHFQ:
		return add_push(instruction, NO_REGISTER, width);
	case ZYDIS_MNEMONIC_POP:
		return add_pop(instruction, operands, width);
	case ZYDIS_MNEMONIC_POPFQ:
		return add(instruction, EFFECT_SUM, RSP, RSP, 8, 8);
	case ZYDIS_MNEMONIC_ENTER:
		return !second->imm.value.u && add(instruction, EFFECT_STORE, RSP, RBP, -8, 8) &&
		       add(instruction, EFFECT_SUM, RBP, RSP, -8, 8) &&
		       add(instruction, EFFECT_SUM, RSP, RBP, -(int64_t)operands->imm.value.u, 8);
	case ZYDIS_MNEMONIC_LEAVE:
		return add(instruction, EFFECT_LOAD, SCRATCH_REGISTER, RBP, 0, 8) &&
		       add(instruction, EFFECT_SUM, RSP, RBP, 8, 8) &&
		       add(instruction, EFFECT_SUM, RBP, SCRATCH_REGISTER, 0, 8);
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_MOVSXD:
		return add_mov(instruction, operands);
	case ZYDIS_MNEMONIC_LEA:
		if (second->mem.base == ZYDIS_REGISTER_RIP)
			return add(instruction, EFFECT_SUM, first, NO_REGISTER,
				   (int64_t)instruction->data, 8);
		return base_of(second) != NO_REGISTER &&
		       add(instruction, EFFECT_SUM, first, base_of(second), second->mem.disp.value,
			   8);
	case ZYDIS_MNEMONIC_ADD:
		if (by_constant)
			return add(instruction, EFFECT_SUM, first, first, second->imm.value.s, 8);
		return register_of(second) != NO_REGISTER &&
		       add(instruction, EFFECT_ADD, first, register_of(second), 0, 8);
	case ZYDIS_MNEMONIC_SUB:
		if (by_constant)
			return add(instruction, EFFECT_SUM, first, first, -second->imm.value.s, 8);
		return first == RSP && register_of(second) != NO_REGISTER &&
		       add(instruction, EFFECT_SUBTRACT, RSP, register_of(second), 0, 8);
	case ZYDIS_MNEMONIC_AND:
		return by_constant && first == RSP &&
		       add(instruction, EFFECT_ALIGN, RSP, RSP, 0, 8);
	case ZYDIS_MNEMONIC_XOR:
		return second->type == ZYDIS_OPERAND_TYPE_REGISTER && width >= 4 &&
		       operands->type == second->type && operands->reg.value == second->reg.value &&
		       add(instruction, EFFECT_SUM, enclosing_register_of(second), NO_REGISTER, 0,
			   8);
	case ZYDIS_MNEMONIC_CMP:
		return register_of(second) != NO_REGISTER &&
		       add(instruction, EFFECT_COMPARE, first, register_of(second), 0, 8);
	default:
		return false;
	}
}

static void add_clobbers(struct instruction *instruction, const struct decoded *decoded)
{
	instruction->effect_count = 0;
	for (unsigned i = 0; i < decoded->zydis.operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoded->operands[i];
		uint8_t number;

		if (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;
		number = enclosing_register_of(operand);
		if (number != NO_REGISTER)
			instruction->clobbers |= 1U << number;
		/* What is read too, as by `lock or $0,(%rsp)`, is not being put to a new use. */
		else if (!instruction->effect_count && base_of(operand) != NO_REGISTER &&
			 !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ))
			add(instruction, EFFECT_STORE, base_of(operand), NO_REGISTER,
			    operand->mem.disp.value, operand->size > 512 ? 64 : operand->size / 8U);
	}
}

static void find_data(struct instruction *instruction, const struct decoded *decoded)
{
	for (unsigned i = 0; i < decoded->zydis.operand_count_visible; i++) {
		const ZydisDecodedOperand *operand = &decoded->operands[i];

		if (is_flat_memory(operand) && operand->mem.base == ZYDIS_REGISTER_RIP)
			instruction->data =
				instruction_end(instruction) + (uint64_t)operand->mem.disp.value;
		else if (is_flat_memory(operand) && !operand->mem.base)
			instruction->data = (uint64_t)operand->mem.disp.value;
	}
}

static enum flow flow_of(const ZydisDecodedInstruction *zydis)
{
	switch (zydis->mnemonic) {
	case ZYDIS_MNEMONIC_JMP:
		return FLOW_JUMP;
	case ZYDIS_MNEMONIC_CALL:
		return FLOW_CALL;
	case ZYDIS_MNEMONIC_RET:
		return FLOW_RETURN;
	case ZYDIS_MNEMONIC_SYSCALL:
		return FLOW_SYSTEM_CALL;
	case ZYDIS_MNEMONIC_HLT:
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
	case ZYDIS_MNEMONIC_IRETQ:
		return FLOW_STOP;
	default:
		return zydis->attributes & ZYDIS_ATTRIB_IS_RELATIVE &&
				       zydis->meta.category == ZYDIS_CATEGORY_COND_BR &&
				       zydis->raw.imm[0].is_relative
			       ? FLOW_BRANCH
			       : FLOW_NEXT;
	}
}

static void describe_transfer(struct instruction *instruction, const struct decoded *decoded)
{
	const ZydisDecodedOperand *where = decoded->operands;

	instruction->is_indirect = where->type != ZYDIS_OPERAND_TYPE_IMMEDIATE;
	if (instruction->is_indirect)
		add_move(instruction, SCRATCH_REGISTER, where);
	else
		instruction->target = instruction_end(instruction) + where->imm.value.u;
	if (decoded->zydis.mnemonic == ZYDIS_MNEMONIC_JZ)
		instruction->condition = IF_EQUAL;
	if (decoded->zydis.mnemonic == ZYDIS_MNEMONIC_JNZ)
		instruction->condition = IF_NOT_EQUAL;
	if (decoded->zydis.mnemonic == ZYDIS_MNEMONIC_JNBE)
		instruction->condition = IF_ABOVE;
	/* A call of the next instruction is a way to push its address. */
	if (instruction->flow == FLOW_CALL && instruction->target == instruction_end(instruction)) {
		instruction->flow = FLOW_NEXT;
		add_push(instruction, NO_REGISTER, 8);
	}
}

/* Plain direct jumps and calls are a fifth of all instructions, and no cache can help with them. */
static bool decode_direct(struct bytes code, uint64_t address, struct instruction *instruction)
{
	static const uint8_t conditions[16] = {
		[4] = IF_EQUAL, [5] = IF_NOT_EQUAL, [7] = IF_ABOVE
	};
	struct instruction direct = { .address = address,
				      .flow = FLOW_BRANCH,
				      .is_relative = true };
	int32_t distance = 0;
	uint8_t opcode;

	if (code.size < 6)
		return false;
	opcode = code.data[0];
	if (opcode >> 4 == 7 || opcode == 0xeb) {
		direct.length = 2;
		distance = (code.data[1] ^ 0x80) - 0x80;
	} else if (opcode == 0xe8 || opcode == 0xe9 || (opcode == 0x0f && code.data[1] >> 4 == 8)) {
		direct.length = opcode == 0x0f ? 6 : 5;
		memcpy(&distance, code.data + direct.length - sizeof distance, sizeof distance);
	}
	if (!distance)
		return false;
	if (opcode >= 0xe8)
		direct.flow = opcode == 0xe8 ? FLOW_CALL : FLOW_JUMP;
	else
		direct.condition = conditions[code.data[opcode == 0x0f] & 15];
	direct.target = instruction_end(&direct) + (uint64_t)(int64_t)distance;
	*instruction = direct;
	return true;
}

bool x86_64_decode(struct bytes code, uint64_t address, struct instruction *instruction)
{
	struct decoded decoded;

	if (decode_direct(code, address, instruction))
		return true;
	if (!decode(code, &decoded))
		return false;
	*instruction = (struct instruction){
		.address = address,
		.length = decoded.zydis.length,
		.flow = (uint8_t)flow_of(&decoded.zydis),
		.is_relative = decoded.zydis.attributes & ZYDIS_ATTRIB_IS_RELATIVE,
		.is_padding = decoded.zydis.mnemonic == ZYDIS_MNEMONIC_NOP ||
			      decoded.zydis.mnemonic == ZYDIS_MNEMONIC_INT3 ||
			      (decoded.zydis.length == 2 && !code.data[0] && !code.data[1]),
	};
	if (instruction->is_padding)
		return true;
	find_data(instruction, &decoded);
	switch (instruction->flow) {
	case FLOW_JUMP:
	case FLOW_BRANCH:
	case FLOW_CALL:
		describe_transfer(instruction, &decoded);
		break;
	case FLOW_SYSTEM_CALL:
		instruction->clobbers = 1U << 0 | 1U << 2 | 1U << 11; /* rax, rcx, r11 */
		break;
	case FLOW_NEXT:
		if (!add_effects(instruction, &decoded))
			add_clobbers(instruction, &decoded);
		break;
	default:
		break;
	}
	return true;
}

bool x86_64_format(struct bytes code, uint64_t address, char *text, size_t size)
{
	ZydisFormatter formatter;
	struct decoded decoded;

	ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_ATT);
	ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
	ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
				  (ZyanUPointer)ZYDIS_PADDING_DISABLED);
	return decode(code, &decoded) &&
	       ZYAN_SUCCESS(ZydisFormatterFormatInstruction(
		       &formatter, &decoded.zydis, decoded.operands,
		       decoded.zydis.operand_count_visible, text, size, address, NULL));
}
