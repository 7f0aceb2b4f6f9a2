#include "runtime/v8/heap.h"

#include "base/numbers.h"

enum {
	MAP_TYPE = 12,
	ARRAY_LENGTH = 8,
	ARRAY_ELEMENTS = 16,
	WEAK_BIT = 2,
	MOST_ARRAY_BYTES = 1 << 24,

	/* A string's type. */
	REPRESENTATION_MASK = 7,
	SEQUENTIAL = 0,
	CONS = 1,
	EXTERNAL = 2,
	SLICED = 3,
	THIN = 5,
	ONE_BYTE = 8,
	UNCACHED = 16,

	STRING_FIRST = 16,
	STRING_SECOND = 24,
	MOST_STRING_HOPS = 4096,
	LONGEST_TEXT = 1024,
};

unsigned v8_type(struct v8_heap *heap, uint64_t object)
{
	uint64_t map = object % 8 == 1 ? v8_field(heap, object, 0) : 0;

	return map % 8 == 1 ? v8_field32(heap, map, MAP_TYPE) & 0xffff : V8_NO_TYPE;
}

static uint32_t array_length(struct v8_heap *heap, uint64_t array)
{
	return (uint32_t)v8_small_integer(v8_field(heap, array, ARRAY_LENGTH));
}

uint64_t v8_element(struct v8_heap *heap, uint64_t array, uint64_t index)
{
	if (v8_type(heap, array) == V8_NO_TYPE || index >= array_length(heap, array))
		return 0;
	return v8_field(heap, array, ARRAY_ELEMENTS + 8 * index) & ~(uint64_t)WEAK_BIT;
}

bool v8_read_bytes(struct v8_heap *heap, uint64_t array, uint64_t offset, struct v8_bytes *bytes)
{
	uint32_t size;

	if (v8_type(heap, array) == V8_NO_TYPE)
		return false;
	size = array_length(heap, array);
	if (size > MOST_ARRAY_BYTES || !(bytes->data = malloc(size + 1)))
		return false;
	bytes->size = size;
	return !size || memory_read_now(&heap->memory, array - 1 + offset, bytes->data, size);
}

static bool read_characters(struct v8_heap *heap, uint64_t address, bool is_one_byte,
			    uint64_t start, size_t count, uint16_t *into)
{
	const uint8_t *narrow = (const uint8_t *)into;

	if (!is_one_byte)
		return memory_read_now(&heap->memory, address + 2 * start, into, 2 * count);
	if (!memory_read_now(&heap->memory, address + start, into, count))
		return false;
	while (count--)
		into[count] = narrow[count];
	return true;
}

/* Copies as much as lies in one piece of the string. Gives how much that is, or 0. */
static uint32_t read_piece(struct v8_heap *heap, uint64_t string, uint32_t start, uint32_t count,
			   uint16_t *into, unsigned *hops)
{
	while (++*hops < MOST_STRING_HOPS && v8_is_string(heap, string) &&
	       start < v8_string_length(heap, string)) {
		unsigned type = v8_type(heap, string);
		uint64_t address = string - 1 + STRING_FIRST;

		count = MIN(count, v8_string_length(heap, string) - start);
		switch (type & REPRESENTATION_MASK) {
		case EXTERNAL:
			address = type & UNCACHED ? 0 : v8_field(heap, string, STRING_SECOND);
			__attribute__((fallthrough));
		case SEQUENTIAL:
			return read_characters(heap, address, type & ONE_BYTE, start, count, into)
				       ? count
				       : 0;
		case CONS:
			address = v8_field(heap, string, STRING_FIRST);
			if (start >= v8_string_length(heap, address)) {
				start -= v8_string_length(heap, address);
				address = v8_field(heap, string, STRING_SECOND);
			}
			string = address;
			break;
		case SLICED:
			start += (uint32_t)v8_small_integer(v8_field(heap, string, STRING_SECOND));
			__attribute__((fallthrough));
		case THIN:
			string = v8_field(heap, string, STRING_FIRST);
			break;
		default:
			return 0;
		}
	}
	return 0;
}

bool v8_read_string(struct v8_heap *heap, uint64_t string, uint32_t start, uint32_t count,
		    uint16_t *into)
{
	unsigned hops = 0;

	for (uint32_t done = 0, piece; done < count; done += piece) {
		piece = read_piece(heap, string, start + done, count - done, into + done, &hops);
		if (!piece)
			return false;
	}
	return true;
}

static size_t put_utf8(uint32_t point, char *text)
{
	size_t size = 1U + (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);

	for (size_t i = size - 1; i; i--, point >>= 6)
		text[i] = (char)(0x80 | (point & 0x3f));
	text[0] = (char)(size > 1 ? 0xff00U >> size | point : point);
	return size;
}

bool v8_read_text(struct v8_heap *heap, uint64_t string, char *text, size_t size)
{
	uint16_t units[LONGEST_TEXT] = { 0 };
	uint32_t count;
	size_t length = 0;

	if (!v8_is_string(heap, string))
		return false;
	count = v8_string_length(heap, string);
	count = MIN(count, (uint32_t)LONGEST_TEXT);
	if (!v8_read_string(heap, string, 0, count, units))
		return false;
	for (uint32_t i = 0; i < count && length + 4 < size; i++) {
		uint32_t point = units[i];

		if (point >> 10 == 0x36 && i + 1 < count && units[i + 1] >> 10 == 0x37)
			point = 0x10000 + ((point & 0x3ff) << 10 | (units[++i] & 0x3ffU));
		else if (!point || point >> 11 == 0x1b)
			point = 0xfffd;
		length += put_utf8(point, text + length);
	}
	text[length] = '\0';
	return true;
}
