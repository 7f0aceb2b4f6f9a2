#include "runtime/luajit/bytecode.h"

#include <string.h>

/* From LuaJIT's lj_bc.h. */
enum opcode {
	ISLT,
	ISGE,
	ISLE,
	ISGT,
	ISEQV,
	ISNEP = 11,
	ISTC,
	ISFC,
	MOV = 18,
	NOT,
	UNM,
	LEN,
	ADDVN,
	MODVV = 36,
	POW,
	CAT,
	KPRI = 43,
	KNIL,
	UGET,
	USETV,
	FNEW = 51,
	TNEW,
	TDUP,
	GGET,
	GSET,
	TGETV,
	TGETS,
	TGETB,
	TGETR,
	TSETV,
	TSETS,
	TSETM = 63,
	TSETR,
	CALLM,
	ITERC = 69,
	ITERN,
	VARG,
	RETM = 73,
	FORI = 77,
	JITERL = 84,
	BNOT = 89, /* The bit operators. Without them, these numbers occur only at position 0. */
	BSAR = 95,
};

enum {
	FIRST_NAMED_VARIABLE = 7, /* Lower first bytes stand for a loop's hidden variables. */
	MOST_COPIES = 64,
	MOST_VARIABLE_BYTES = 1 << 20, /* Their list is searched again for each copy. */
};

struct operation {
	uint8_t opcode, a;
	uint16_t d; /* Or B in the high byte and C in the low. */
};

static struct operation operation_at(const struct lua_prototype *prototype, uint32_t position)
{
	struct operation operation;

	memcpy(&operation,
	       prototype->bytes + sizeof prototype->header + sizeof operation * position,
	       sizeof operation);
	return operation;
}

/* From one of the prototype's pointers to its end. Empty if it has been stripped. */
static struct reader reader_from(const struct lua_prototype *prototype, uint64_t address)
{
	uint64_t offset = address - prototype->address, size = prototype->header.size;

	offset = offset < size ? offset : size;
	return reader_of((struct bytes){ prototype->bytes + offset, size - offset }, "prototype");
}

uint32_t lua_line_at(const struct lua_prototype *prototype, uint32_t position)
{
	const struct luajit_prototype *header = &prototype->header;
	struct reader lines = reader_from(prototype, header->lines);
	size_t size = header->line_count > UINT16_MAX ? 4 : 1 + (header->line_count > UINT8_MAX);
	const uint8_t *bytes;
	uint32_t line = 0;

	if (!header->lines || position >= header->instruction_count)
		return 0;
	if (!position)
		return header->first_line;
	bytes = reader_take(&lines, size * position);
	if (!bytes)
		return 0;
	memcpy(&line, bytes + size * (position - 1), size);
	return header->first_line + line;
}

static const char *local_name(const struct lua_prototype *prototype, uint32_t position,
			      unsigned slot)
{
	static const char *const hidden[FIRST_NAMED_VARIABLE] = {
		NULL,	       "(for index)",	"(for limit)", "(for step)", "(for generator)",
		"(for state)", "(for control)",
	};
	struct reader reader = reader_from(prototype, prototype->header.variables);
	uint64_t start = 0;

	while (!reader_done(&reader) && reader.offset < MOST_VARIABLE_BYTES) {
		const char *name = (const char *)reader_take(&reader, 1);
		uint64_t end;

		if (!name || !*name)
			break;
		if ((uint8_t)*name < FIRST_NAMED_VARIABLE)
			name = hidden[(uint8_t)*name];
		else
			reader_take(&reader, strlen(name));
		start += reader_uleb(&reader);
		end = start + reader_uleb(&reader);
		if (start > position)
			break;
		if (position < end && !slot--)
			return name;
	}
	return NULL;
}

static const char *upvalue_name(const struct lua_prototype *prototype, unsigned number)
{
	struct reader reader = reader_from(prototype, prototype->header.upvalue_names);

	while (number < prototype->header.upvalue_count && !reader_done(&reader)) {
		const char *name = (const char *)reader_take(&reader, 1);

		if (!name || !number--)
			return name;
		reader_take(&reader, strlen(name));
	}
	return NULL;
}

static const char *constant_name(const struct lua_prototype *prototype, unsigned number)
{
	return number < prototype->header.object_count ? prototype->strings[number] : NULL;
}

static bool is_within(unsigned opcode, enum opcode first, enum opcode last)
{
	return opcode >= first && opcode <= last;
}

/* Whether the instruction may write to the slot. */
static bool writes(struct operation operation, unsigned slot)
{
	unsigned opcode = operation.opcode;

	if (opcode == KNIL)
		return slot >= operation.a && slot <= operation.d;
	if (opcode == TSETM || is_within(opcode, CALLM, RETM) || is_within(opcode, FORI, JITERL))
		return slot >= operation.a;
	return slot == operation.a &&
	       (is_within(opcode, ISTC, ISFC) || is_within(opcode, MOV, UGET) ||
		is_within(opcode, FNEW, GGET) || is_within(opcode, TGETV, TGETR) ||
		is_within(opcode, BNOT, BSAR));
}

/* A slot is a local variable, or else has the name of what was last loaded into it. */
static const char *slot_name(const struct lua_prototype *prototype, uint32_t position,
			     unsigned slot)
{
	for (unsigned copies = 0; copies < MOST_COPIES; copies++) {
		const char *name = local_name(prototype, position, slot);
		struct operation load;

		if (name)
			return name;
		do {
			if (position <= 1)
				return NULL;
			load = operation_at(prototype, --position);
		} while (!writes(load, slot));
		switch (load.opcode) {
		case MOV:
			slot = load.d;
			break;
		case GGET:
			return constant_name(prototype, load.d);
		case TGETS:
			return constant_name(prototype, load.d & 0xff);
		case UGET:
			return upvalue_name(prototype, load.d);
		default:
			return NULL;
		}
	}
	return NULL;
}

static const char *metamethod_of(unsigned opcode)
{
	static const char *const arithmetic[] = { "__add", "__sub", "__mul", "__div", "__mod" };
	static const char *const others[] = {
		[ISLT] = "__lt",
		[ISGE] = "__lt",
		[ISLE] = "__le",
		[ISGT] = "__le",
		[ISEQV... ISNEP] = "__eq",
		[UNM] = "__unm",
		[LEN] = "__len",
		[POW] = "__pow",
		[CAT] = "__concat",
		[GGET] = "__index",
		[GSET] = "__newindex",
		[TGETV... TGETR] = "__index",
		[TSETV... TSETR] = "__newindex",
	};

	if (is_within(opcode, ADDVN, MODVV))
		return arithmetic[(opcode - ADDVN) % 5];
	return opcode <= TSETR ? others[opcode] : NULL;
}

const char *lua_callee_at(const struct lua_prototype *prototype, uint32_t position)
{
	struct operation call;

	if (position >= prototype->header.instruction_count)
		return NULL;
	call = operation_at(prototype, position);
	if (!is_within(call.opcode, CALLM, ITERN))
		return metamethod_of(call.opcode);
	/* An iterator is called by way of a copy. */
	return slot_name(prototype, position, call.opcode == ITERC ? call.a - 3U : call.a);
}

static const char *stored_name(const struct lua_prototype *prototype, struct operation store,
			       unsigned slot)
{
	if (store.opcode == USETV)
		return store.d == slot ? upvalue_name(prototype, store.a) : NULL;
	if (store.a != slot || (store.opcode != GSET && store.opcode != TSETS))
		return NULL;
	return constant_name(prototype, store.opcode == GSET ? store.d : store.d & 0xff);
}

const char *lua_defined_name(const struct lua_prototype *prototype)
{
	const struct lua_prototype *parent = prototype->parent;

	for (uint32_t next = 1; parent && next < parent->header.instruction_count; next++) {
		struct operation definition = operation_at(parent, next - 1);

		if (definition.opcode == FNEW && definition.d == prototype->constant)
			return local_name(parent, next, definition.a)
				       ?: stored_name(parent, operation_at(parent, next),
						      definition.a);
	}
	return NULL;
}
