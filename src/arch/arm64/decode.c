/* A64 instructions, by the groups of the encoding index in Arm's Architecture Reference Manual. */
#include "arch/arm64/word.h"
#include "arch/port.h"

/* For a field in which 31 is the zero register. */
static uint8_t general(uint32_t word, unsigned low)
{
	return register_field(word, low) == SP ? NO_REGISTER : register_field(word, low);
}

static void clobber(struct instruction *instruction, uint8_t number)
{
	if (number < SCRATCH_REGISTER)
		instruction->clobbers |= 1U << number;
}

static void add(struct instruction *instruction, enum effect_kind kind, uint8_t to, uint8_t from,
		int64_t amount, unsigned size)
{
	if (amount != (int32_t)amount)
		clobber(instruction, to);
	else if (to != NO_REGISTER)
		instruction->effects[instruction->effect_count++] =
			(struct effect){ (uint8_t)kind, to, from, (uint8_t)size, (int32_t)amount };
}

static void add_constant(struct instruction *instruction, uint32_t word, uint8_t to, uint64_t value)
{
	add(instruction, EFFECT_SUM, to, NO_REGISTER,
	    is_wide(word) ? (int64_t)value : (uint32_t)value, 8);
}

static void add_or_subtract_constant(struct instruction *instruction, uint32_t word)
{
	int64_t amount = field(word, 10, 12) << 12 * field(word, 22, 1);
	bool subtracts = field(word, 30, 1);
	uint8_t to = field(word, 29, 1) ? general(word, 0) : register_field(word, 0);

	if (to == NO_REGISTER && subtracts && amount)
		add(instruction, EFFECT_LIMIT, register_field(word, 5), NO_REGISTER, amount, 8);
	else if (is_wide(word))
		add(instruction, EFFECT_SUM, to, register_field(word, 5),
		    subtracts ? -amount : amount, 8);
	else
		clobber(instruction, to);
}

static void logical_with_constant(struct instruction *instruction, uint32_t word)
{
	unsigned operation = field(word, 29, 2);
	uint8_t to = operation == 3 ? general(word, 0) : register_field(word, 0);

	if (operation == 1 && general(word, 5) == NO_REGISTER)
		add_constant(instruction, word, to, bit_mask(word));
	else if (operation == 0 && to == SP)
		add(instruction, EFFECT_ALIGN, SP, SP, 0, 8);
	else
		clobber(instruction, to);
}

static void move_wide(struct instruction *instruction, uint32_t word)
{
	unsigned operation = field(word, 29, 2), shift = 16 * field(word, 21, 2);
	uint64_t value = (uint64_t)field(word, 5, 16) << shift;

	if (operation != 3)
		add_constant(instruction, word, general(word, 0), operation ? value : ~value);
	else if (shift == 16)
		add(instruction, EFFECT_HIGH_HALF, general(word, 0), NO_REGISTER, (int64_t)value,
		    8);
	else
		clobber(instruction, general(word, 0));
}

static void with_constant(struct instruction *instruction, uint32_t word)
{
	uint64_t address;

	switch (field(word, 23, 3)) {
	case 0:
	case 1:
		address = relative_address(word, instruction->address);
		instruction->is_relative = true;
		instruction->data = is_wide(word) ? 0 : address;
		add(instruction, EFFECT_SUM, general(word, 0), NO_REGISTER, (int64_t)address, 8);
		break;
	case 2:
		add_or_subtract_constant(instruction, word);
		break;
	case 4:
		logical_with_constant(instruction, word);
		break;
	case 5:
		move_wide(instruction, word);
		break;
	default:
		clobber(instruction, general(word, 0));
	}
}

static void add_or_subtract_register(struct instruction *instruction, uint32_t word)
{
	bool extends = field(word, 21, 1), subtracts = field(word, 30, 1);
	uint8_t to = extends && !field(word, 29, 1) ? register_field(word, 0) : general(word, 0);
	uint8_t left = extends ? register_field(word, 5) : general(word, 5);
	uint8_t right = general(word, 16);
	unsigned shift = field(word, 10, extends ? 3 : 6), extension = field(word, 13, 3);
	bool is_plain = !shift && (!extends || extension % 4 == 3);
	bool adds_words = !subtracts && shift == 2 && !field(word, 22, 2);
	enum effect_kind kind = subtracts ? EFFECT_SUBTRACT : EFFECT_ADD;

	if (!is_wide(word) || left == NO_REGISTER || right == NO_REGISTER ||
	    !(is_plain || adds_words)) {
		clobber(instruction, to);
	} else if (to == NO_REGISTER) {
		if (subtracts && is_plain)
			add(instruction, EFFECT_COMPARE, left, right, 0, 8);
	} else if (is_plain && to == left) {
		add(instruction, kind, to, right, 0, 8);
	} else {
		if (!is_plain)
			kind = extends && extension >= 4 ? EFFECT_ADD_SIGNED_WORDS
							 : EFFECT_ADD_WORDS;
		add(instruction, EFFECT_SUM, SCRATCH_REGISTER, left, 0, 8);
		add(instruction, kind, SCRATCH_REGISTER, right, 0, 8);
		add(instruction, EFFECT_SUM, to, SCRATCH_REGISTER, 0, 8);
	}
}

static void add_signing(struct instruction *instruction, enum signing signing)
{
	add(instruction, EFFECT_SIGN, X30, NO_REGISTER, signing, 8);
}

static void with_registers(struct instruction *instruction, uint32_t word)
{
	if ((word & 0xffe0ffe0) == 0xaa0003e0) /* mov */
		add(instruction, EFFECT_SUM, general(word, 0), general(word, 16), 0, 8);
	else if (field(word, 24, 5) == 0x0b)
		add_or_subtract_register(instruction, word);
	else if ((word & 0xffffebff) == 0xdac103fe) /* pacia, pacib, autia and autib x30, sp */
		add_signing(instruction, field(word, 12, 1)   ? SIGNING_NONE
					 : field(word, 10, 1) ? SIGNING_KEY_B
							      : SIGNING_KEY_A);
	else if (field(word, 21, 8) != 0xd2) /* ccmp and ccmn have flags in that place. */
		clobber(instruction, general(word, 0));
}

static void transfer(struct instruction *instruction, enum flow flow, int64_t words)
{
	instruction->flow = (uint8_t)flow;
	instruction->is_relative = true;
	instruction->target = instruction->address + (uint64_t)(words * WORD_SIZE);
}

static void transfer_by_register(struct instruction *instruction, uint32_t word)
{
	unsigned operation = field(word, 21, 3);
	uint8_t where = general(word, 5);

	if (operation > 2) {
		instruction->flow = FLOW_STOP; /* eret */
	} else if (operation == 2 || (operation == 0 && where == X30)) {
		instruction->flow = FLOW_RETURN;
		if (field(word, 11, 1))
			add_signing(instruction, SIGNING_NONE);
		else if (where != X30)
			add(instruction, EFFECT_SUM, X30, where, 0, 8);
	} else {
		instruction->flow = operation ? FLOW_CALL : FLOW_JUMP;
		instruction->is_indirect = true;
		add(instruction, EFFECT_SUM, SCRATCH_REGISTER, where, 0, 8);
	}
}

static void hint(struct instruction *instruction, unsigned number)
{
	instruction->is_padding = !number;
	if (number >= 28 && number < 32) /* autiaz, autiasp, autibz, autibsp */
		add_signing(instruction, SIGNING_NONE);
	else if (number >= 24 && number < 28)
		add_signing(instruction, number & 2 ? SIGNING_KEY_B : SIGNING_KEY_A);
}

static void branch_or_system(struct instruction *instruction, uint32_t word)
{
	static const uint8_t conditions[16] = { IF_EQUAL, IF_NOT_EQUAL, [8] = IF_ABOVE,
						IF_NOT_ABOVE };

	if (field(word, 26, 5) == 5) {
		transfer(instruction, is_wide(word) ? FLOW_CALL : FLOW_JUMP,
			 signed_field(word, 0, 26));
	} else if (field(word, 25, 6) == 0x1a) { /* cbz, cbnz */
		transfer(instruction, FLOW_BRANCH, signed_field(word, 5, 19));
		instruction->condition = conditions[field(word, 24, 1)];
	} else if (field(word, 25, 6) == 0x1b) { /* tbz, tbnz */
		transfer(instruction, FLOW_BRANCH, signed_field(word, 5, 14));
	} else if (word >> 24 == 0x54) {
		transfer(instruction, field(word, 1, 3) == 7 ? FLOW_JUMP : FLOW_BRANCH,
			 signed_field(word, 5, 19));
		instruction->condition = conditions[field(word, 0, 4)];
	} else if (word >> 25 == 0x6b) {
		transfer_by_register(instruction, word);
	} else if ((word & 0xffe0001f) == 0xd4000001) {
		instruction->flow = FLOW_SYSTEM_CALL;
		clobber(instruction, 0);
	} else if ((word & 0xfffff01f) == WORD_NOP) {
		hint(instruction, field(word, 5, 7));
	} else if (word >> 24 != 0xd5) {
		instruction->flow = FLOW_STOP; /* brk, hlt */
	} else if (field(word, 21, 1)) {
		clobber(instruction, general(word, 0)); /* mrs */
	}
}

struct access {
	uint8_t base, size;
	bool loads, is_vector;
};

static void access_one(struct instruction *instruction, const struct access *access, uint8_t number,
		       int64_t offset)
{
	bool is_whole = access->size == 8 && !access->is_vector;

	if (!access->loads)
		add(instruction, EFFECT_STORE, access->base, is_whole ? number : NO_REGISTER,
		    offset, access->size);
	else if (is_whole)
		add(instruction, EFFECT_LOAD, number, access->base, offset, 8);
	else if (!access->is_vector)
		clobber(instruction, number);
}

enum indexing {
	POST_INDEX = 1,
	PRE_INDEX = 3
};

static void pair(struct instruction *instruction, uint32_t word, struct access access)
{
	unsigned indexing = field(word, 23, 2), width = word >> 30;
	uint8_t numbers[] = { general(word, 0), general(word, 10) };
	int64_t offset, first;
	bool swaps;

	access.loads = field(word, 22, 1);
	access.size = (uint8_t)(4 << (access.is_vector ? width : width / 2));
	/* stgp counts in tag granules. */
	offset = signed_field(word, 15, 7) *
		 (width == 1 && !access.is_vector && !access.loads ? 16 : access.size);
	first = indexing == POST_INDEX ? 0 : offset;
	swaps = access.loads && numbers[0] == access.base;
	access_one(instruction, &access, numbers[swaps], first + (swaps ? access.size : 0));
	access_one(instruction, &access, numbers[!swaps], first + (swaps ? 0 : access.size));
	if (indexing & 1)
		add(instruction, EFFECT_SUM, access.base, access.base, offset, 8);
}

static void single(struct instruction *instruction, uint32_t word, struct access access)
{
	unsigned operation = field(word, 22, 2), indexing = field(word, 10, 2);
	uint8_t number = general(word, 0);
	int64_t offset = signed_field(word, 12, 9);

	access.size = (uint8_t)(access.is_vector && operation >= 2 ? 16 : 1 << (word >> 30));
	access.loads = access.is_vector ? operation & 1 : operation;
	if (access.size == 8 && operation == 2 && (field(word, 24, 1) || !(indexing & 1)) &&
	    (field(word, 24, 1) || !field(word, 21, 1) || indexing))
		return; /* prfm */
	if (field(word, 24, 1)) {
		access_one(instruction, &access, number,
			   (int64_t)field(word, 10, 12) * access.size);
	} else if (!field(word, 21, 1)) {
		access_one(instruction, &access, number, indexing == POST_INDEX ? 0 : offset);
		if (indexing & 1)
			add(instruction, EFFECT_SUM, access.base, access.base, offset, 8);
	} else if (indexing != 2) { /* Atomics, and ldraa */
		clobber(instruction, number);
		if (indexing == PRE_INDEX)
			clobber(instruction, access.base);
	} else if (access.loads && !access.is_vector) {
		if (access.size == 1 || field(word, 12, 1))
			add(instruction, EFFECT_LOAD_ENTRY, number, access.base, 0, access.size);
		else
			clobber(instruction, number);
	}
}

static void exclusive(struct instruction *instruction, uint32_t word)
{
	bool is_ordered = field(word, 23, 1), loads = field(word, 22, 1), two = field(word, 21, 1);

	if (two && (is_ordered || !is_wide(word))) { /* cas, casp */
		clobber(instruction, general(word, 16));
		if (!is_ordered)
			clobber(instruction, general(word | 1 << 16, 16));
	} else if (loads) {
		clobber(instruction, general(word, 0));
		clobber(instruction, general(word, 10));
	} else {
		clobber(instruction, general(word, 16));
	}
}

/* Memory tags, ordered accesses with an offset, and the copy and set instructions. */
static void rare_access(struct instruction *instruction, uint32_t word, uint8_t base)
{
	if (field(word, 21, 1)) {
		if (field(word, 10, 1))
			add(instruction, EFFECT_SUM, base, base, signed_field(word, 12, 9) * 16, 8);
		else if (!field(word, 11, 1) && field(word, 22, 1))
			clobber(instruction, general(word, 0));
	} else if (field(word, 10, 2) == 1) {
		clobber(instruction, general(word, 0));
		clobber(instruction, general(word, 5));
		if (field(word, 22, 2) != 3)
			clobber(instruction, general(word, 16));
	} else if (field(word, 22, 2) && !field(word, 26, 1)) {
		clobber(instruction, general(word, 0));
	}
}

static void load_or_store(struct instruction *instruction, uint32_t word)
{
	struct access access = { register_field(word, 5), .is_vector = field(word, 26, 1) };
	unsigned group = field(word, 28, 2);

	if (group == 3) {
		single(instruction, word, access);
	} else if (group == 2) {
		pair(instruction, word, access);
	} else if (group == 1 && field(word, 24, 1)) {
		rare_access(instruction, word, access.base);
	} else if (group == 1) { /* A literal. */
		instruction->is_relative = true;
		instruction->data =
			instruction->address + (uint64_t)(signed_field(word, 5, 19) * WORD_SIZE);
		if (!access.is_vector && word >> 30 != 3)
			clobber(instruction, general(word, 0));
	} else if (!access.is_vector) {
		exclusive(instruction, word);
	} else if (field(word, 23, 1) && !field(word, 24, 1) && register_field(word, 16) == SP) {
		/* ld1 to st4 of whole registers step over them. By opcode, how many: */
		static const uint8_t counts[16] = { 4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2 };

		add(instruction, EFFECT_SUM, access.base, access.base,
		    counts[field(word, 12, 4)] * (8 << field(word, 30, 1)), 8);
	} else if (field(word, 23, 1)) {
		clobber(instruction, access.base);
	}
}

/* Few floating-point and vector instructions write a general register. */
static void vector(struct instruction *instruction, uint32_t word)
{
	bool converts = field(word, 24, 7) == 0x1e && (!field(word, 21, 1) || !field(word, 10, 6));
	unsigned operation = field(word, 16, 3);

	if ((converts && operation != 2 && operation != 3 && operation != 7) ||
	    (word & 0xbfe0ec00) == 0x0e002c00) /* smov, umov */
		clobber(instruction, general(word, 0));
}

static void scalable_vector(struct instruction *instruction, uint32_t word)
{
	if ((word & 0xffa0f000) == 0x04205000) /* addvl, addpl */
		clobber(instruction, register_field(word, 0));
	else if ((word & 0xfffff000) == 0x04bf5000 || /* rdvl */
		 (word & 0xff20e000) == 0x0420e000 || /* Counts of elements, */
		 (word & 0xff3f8000) == 0x25208000 || /* and of true predicates. */
		 (word & 0xff38f800) == 0x25288800 ||
		 (word & 0xff2ee000) == 0x0520a000) /* lasta, clasta */
		clobber(instruction, general(word, 0));
}

bool arm64_decode(struct bytes code, uint64_t address, struct instruction *instruction)
{
	uint32_t word = word_at(code, 0);
	unsigned group = field(word, 25, 4);

	if (code.size < WORD_SIZE || address % WORD_SIZE || group == 1 || group == 3 ||
	    (!group && word >> 16 && !is_wide(word)))
		return false;
	*instruction = (struct instruction){ .address = address, .length = WORD_SIZE };
	if (!(word >> 16)) { /* udf */
		instruction->flow = FLOW_STOP;
		instruction->is_padding = !word;
	} else if (group == 2) {
		scalable_vector(instruction, word);
	} else if (group / 2 == 4) {
		with_constant(instruction, word);
	} else if (group / 2 == 5) {
		branch_or_system(instruction, word);
	} else if ((group & 5) == 4) {
		load_or_store(instruction, word);
	} else if (group % 8 == 5) {
		with_registers(instruction, word);
	} else if (group % 8 == 7) {
		vector(instruction, word);
	}
	return true;
}
