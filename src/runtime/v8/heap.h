/* Reading V8's objects from a process that runs on. An "object" is a tagged pointer. */
#pragma once

#include "runtime/memory.h"
#include "runtime/v8/release.h"

struct v8_heap {
	const struct v8_release *release;
	struct memory memory;
};

static inline void v8_heap_deinit(struct v8_heap *heap)
{
	memory_deinit(&heap->memory);
}

static inline uint64_t v8_field(struct v8_heap *heap, uint64_t object, uint64_t offset)
{
	return memory_number(&heap->memory, object - 1 + offset, 8);
}

static inline uint32_t v8_field32(struct v8_heap *heap, uint64_t object, uint64_t offset)
{
	return (uint32_t)memory_number(&heap->memory, object - 1 + offset, 4);
}

static inline int32_t v8_small_integer(uint64_t word)
{
	return (int32_t)(word >> 32);
}

enum {
	V8_NO_TYPE = 1 << 16
};

/* V8_NO_TYPE for a number, or for an object that has been moved. */
unsigned v8_type(struct v8_heap *heap, uint64_t object);

static inline bool v8_is_string(struct v8_heap *heap, uint64_t object)
{
	return v8_type(heap, object) < heap->release->types.first_nonstring;
}

/* An element of any array of objects, as a strong reference; 0 if there is none. */
uint64_t v8_element(struct v8_heap *heap, uint64_t array, uint64_t index);

/* All zero is empty. */
struct v8_bytes {
	uint8_t *data;
	size_t size;
};

static inline void v8_bytes_deinit(struct v8_bytes *bytes)
{
	free(bytes->data);
}

static inline struct reader v8_reader(const struct v8_bytes *bytes)
{
	return reader_of((struct bytes){ bytes->data, bytes->size }, "V8");
}

/* Copies an array of bytes that begin at `offset`. */
bool v8_read_bytes(struct v8_heap *heap, uint64_t array, uint64_t offset, struct v8_bytes *bytes);

static inline bool v8_read_byte_array(struct v8_heap *heap, uint64_t array, struct v8_bytes *bytes)
{
	return v8_read_bytes(heap, array, 16, bytes);
}

static inline uint32_t v8_string_length(struct v8_heap *heap, uint64_t string)
{
	return v8_field32(heap, string, 12);
}

/* Copies UTF-16 units from a string of any representation. */
bool v8_read_string(struct v8_heap *heap, uint64_t string, uint32_t start, uint32_t count,
		    uint16_t *into);

/* A string as UTF-8, cut to fit. */
bool v8_read_text(struct v8_heap *heap, uint64_t string, char *text, size_t size);
