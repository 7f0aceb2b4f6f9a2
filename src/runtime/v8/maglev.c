#include "runtime/v8/maglev.h"

#include "base/numbers.h"
#include "runtime/v8/positions.h"

/* All of this is as in V8 13.6. */
enum {
	TABLE_HEADER_BYTES = 16,
	MOST_SAFEPOINTS = 1 << 18,
	LONGEST_LOOK_AHEAD = 512,
	JUMP_BYTES = NATIVE_HAS_LINK ? 4 : 6,

	LAST_INTERPRETED_FRAME = 1,
	LAST_JAVASCRIPT_FRAME = 3,
	BEGIN = 14,
	BEGIN_WITH_FEEDBACK = 15,
	MATCH_PREVIOUS = 44,
	OPCODES = 45,
	MOST_OPERANDS = 6,
	MOST_OPERATIONS = 1 << 20,
};

static const uint8_t operand_counts[OPCODES] = { 6, 4, 3, 3, 2, 1, 3, 4, 3, 3, 3, 1, 0, 0, 3,
						 3, 1, 1, 1, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
						 1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 2, 1 };

/* Where the code can be deoptimised. The exit is negative if there is none. */
struct point {
	uint64_t offset;
	int64_t exit;
};

/* The call that returns to `place`, or the next one after an interrupted instruction. */
static bool find_call(struct v8_heap *heap, const struct v8_code *code, struct v8_place place,
		      struct point *point)
{
	uint64_t at = code->start + code->size;
	uint64_t count = memory_number(&heap->memory, at + 4, 4);
	uint64_t format = memory_number(&heap->memory, at + 8, 4);
	size_t pc_size = format >> 4 & 7, exit_size = format >> 7 & 7;
	size_t entry_size = 2 * pc_size + exit_size + 1 + (format >> 1 & 7);

	*point = (struct point){ code->size, -1 };
	if (count > MOST_SAFEPOINTS)
		return false;
	for (at += TABLE_HEADER_BYTES; format & 1 && count--; at += entry_size) {
		uint64_t pc = memory_number(&heap->memory, at, pc_size);
		uint64_t exit = memory_number(&heap->memory, at + pc_size, exit_size);
		uint64_t trampoline =
			memory_number(&heap->memory, at + pc_size + exit_size, pc_size);

		if (place.is_interrupted ? exit && pc > place.offset
					 : pc == place.offset || trampoline == place.offset + 1) {
			*point = (struct point){ pc, (int64_t)exit - 1 };
			break;
		}
	}
	return !heap->memory.failed;
}

/* Of a conditional jump at `offset` in the code, the offset of its target. Otherwise 0. */
static uint64_t jump_target(struct v8_heap *heap, const struct v8_code *code, uint64_t offset)
{
	uint64_t jump = memory_number(&heap->memory, code->start + offset, JUMP_BYTES);

	if (!NATIVE_HAS_LINK)
		return (jump & 0xf0ff) == 0x800f ? offset + JUMP_BYTES + (jump >> 16) : 0;
	if (offset % 4)
		return 0;
	if (jump >> 24 == 0x54 || (jump & 0x7e000000) == 0x34000000) /* b.cc, cbz */
		return offset + 4 * (jump >> 5 & 0x7ffff);
	return (jump & 0x7e000000) == 0x36000000 ? offset + 4 * (jump >> 5 & 0x3fff) : 0; /* tbz */
}

/* A check is a conditional jump to an exit. Takes the next, if that comes before `point`. */
static void find_check(struct v8_heap *heap, const struct v8_code *code, uint64_t offset,
		       struct point *point)
{
	uint64_t end = MIN(point->offset, offset + LONGEST_LOOK_AHEAD);

	for (; offset + JUMP_BYTES <= end; offset++) {
		uint64_t target = jump_target(heap, code, offset);
		int64_t exit = target ? v8_exit_at(heap, code, target) : -1;

		if (exit >= 0) {
			*point = (struct point){ offset, exit };
			return;
		}
	}
}

struct operation {
	unsigned opcode;
	uint64_t operands[MOST_OPERANDS];
};

static bool read_operation(struct reader *reader, struct operation *operation)
{
	if (reader_done(reader))
		return false;
	*operation = (struct operation){ reader_u8(reader), { 0 } };
	if (operation->opcode >= OPCODES)
		*operation = (struct operation){ MATCH_PREVIOUS, { operation->opcode - OPCODES } };
	else
		for (size_t i = 0; i < operand_counts[operation->opcode]; i++)
			operation->operands[i] = reader_uleb(reader);
	return true;
}

/* A translation can repeat runs of operations from the same places in an earlier one. */
struct translation {
	struct reader own, earlier;
	uint64_t repeats;
};

static bool next_operation(struct translation *translation, struct operation *operation)
{
	struct operation earlier;
	bool has_earlier = read_operation(&translation->earlier, &earlier);

	if (!translation->repeats) {
		if (!read_operation(&translation->own, operation))
			return false;
		if (operation->opcode != MATCH_PREVIOUS)
			return true;
		translation->repeats = operation->operands[0];
	}
	if (!has_earlier || !translation->repeats--)
		return false;
	*operation = earlier;
	return true;
}

/* The sign is in the lowest bit. */
static int64_t signed_operand(uint64_t operand)
{
	return operand & 1 ? -(int64_t)(operand >> 1) : (int64_t)(operand >> 1);
}

/* Lists the operations that rebuild interpreted frames, outermost first. Gives their count. */
static size_t list_frames(const struct v8_bytes *bytes, uint64_t start, struct operation *frames)
{
	struct translation translation = { v8_reader(bytes), v8_reader(bytes), 0 };
	struct operation operation;
	uint64_t left;
	size_t count = 0;

	reader_seek(&translation.own, start);
	if (!read_operation(&translation.own, &operation) ||
	    (operation.opcode != BEGIN && operation.opcode != BEGIN_WITH_FEEDBACK))
		return 0;
	left = operation.operands[2] >> 1;
	reader_seek(&translation.earlier, start - operation.operands[0]);
	read_operation(&translation.earlier, &operation);
	for (size_t i = 0; left; i++) {
		if (i == MOST_OPERATIONS || count == MAX_INLINED ||
		    !next_operation(&translation, &operation))
			return 0;
		left -= operation.opcode <= LAST_JAVASCRIPT_FRAME;
		if (operation.opcode <= LAST_INTERPRETED_FRAME)
			frames[count++] = operation;
	}
	return count;
}

bool v8_name_maglev(struct v8_functions *functions, struct v8_heap *heap,
		    const struct v8_code *code, struct v8_place place,
		    const struct v8_function *outer, struct managed_names *names)
{
	uint64_t literals = v8_element(heap, code->data, heap->release->deopt_literals);
	struct operation frames[MAX_INLINED];
	AUTO(v8_bytes) translations = { 0 };
	const struct v8_function *function = NULL;
	struct point point;
	size_t count;

	if (!find_call(heap, code, place, &point))
		return false;
	if (place.is_interrupted)
		find_check(heap, code, place.offset, &point);
	if (point.exit < 0)
		return v8_add_frame(outer, -1, names);
	if (!v8_read_byte_array(heap, v8_element(heap, code->data, 0), &translations))
		return false;
	count = list_frames(&translations,
			    v8_exit_field(heap, code, point.exit, V8_EXIT_TRANSLATION), frames);
	while (count--) {
		uint64_t shared = v8_element(heap, literals, frames[count].operands[1] >> 1);
		uint64_t bytecode = v8_bytecode_of(heap, shared);
		int64_t offset = signed_operand(frames[count].operands[0]);

		function = v8_function_at(functions, heap, shared);
		if (!v8_add_frame(function,
				  bytecode ? v8_bytecode_position(heap, bytecode, offset) : -1,
				  names))
			return false;
	}
	return function == outer;
}
