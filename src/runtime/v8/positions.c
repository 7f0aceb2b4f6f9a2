#include "runtime/v8/positions.h"

/* The bytecodes below this are prefixes, which widen the operands of the next. */
enum {
	FIRST_PLAIN_BYTECODE = 2
};

struct v8_position v8_unpack_position(uint64_t packed)
{
	/* The lowest bit marks a line of V8's own source. */
	return (struct v8_position){ packed & 1 ? -1 : (int32_t)(packed >> 1 & 0x3fffffff) - 1,
				     (int32_t)(packed >> 31 & 0xffff) - 1 };
}

static uint64_t read_zigzag(struct reader *reader)
{
	uint64_t value = reader_uleb(reader);

	return value >> 1 ^ -(value & 1);
}

bool v8_find_position(struct v8_heap *heap, uint64_t table, int64_t offset,
		      struct v8_position *position)
{
	AUTO(v8_bytes) bytes = { 0 };
	uint64_t packed = 0;
	int64_t at = -1; /* That of a function's entry. */

	*position = v8_unpack_position(0);
	if (!v8_read_byte_array(heap, table, &bytes))
		return false;
	for (struct reader reader = v8_reader(&bytes); !reader_done(&reader);) {
		/* The sign only tells a statement from an expression. */
		at += (uint32_t)(reader_uleb(&reader) >> 1);
		if (at > offset)
			break;
		packed += read_zigzag(&reader);
	}
	*position = v8_unpack_position(packed);
	return true;
}

int32_t v8_bytecode_position(struct v8_heap *heap, uint64_t bytecode, int64_t offset)
{
	struct v8_position position;
	uint64_t table = v8_field(heap, bytecode, heap->release->version.bytecode_positions);

	/* V8 may have put off making the table. What stands in for it then is not an array. */
	if (offset < -1 || offset >= v8_small_integer(v8_field(heap, bytecode, 8)) ||
	    v8_type(heap, table) == V8_NO_TYPE || v8_field32(heap, table, 8) ||
	    !v8_find_position(heap, table, offset, &position))
		return -1;
	return position.in_script;
}

int32_t v8_baseline_position(struct v8_heap *heap, uint64_t bytecode, uint64_t table,
			     uint64_t offset)
{
	AUTO(v8_bytes) sizes = { 0 };
	AUTO(v8_bytes) program = { 0 };
	struct reader reader;
	int64_t current = -1;
	size_t next = 0;

	if (!v8_read_byte_array(heap, table, &sizes) ||
	    !v8_read_bytes(heap, bytecode, heap->release->bytecode_data, &program))
		return -1;
	reader = v8_reader(&sizes);
	for (uint64_t end = reader_uleb(&reader); end <= offset; end += reader_uleb(&reader)) {
		size_t scale = 0, size;

		current = (int64_t)next;
		if (next < program.size && program.data[next] < FIRST_PLAIN_BYTECODE)
			scale = 1U + program.data[next++];
		size = next < program.size
			       ? heap->release->bytecode_sizes[scale][program.data[next]]
			       : 0;
		if (!size || reader_done(&reader))
			return -1;
		next += size;
	}
	return v8_bytecode_position(heap, bytecode, current);
}
