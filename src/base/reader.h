/*
 * The bounds-checked reader for all binary input, which is little-endian.
 *
 * A read past the end gives zero and marks the reader as failed, and so does every read after it.
 * A parser can therefore read a whole record, then ask reader_check() once.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/error.h"

/* Bytes that someone else owns. */
struct bytes {
	const uint8_t *data;
	size_t size;
};

struct reader {
	const uint8_t *data;
	size_t offset, end; /* Both count from `data`, in a slice too. */
	const char *name;   /* For errors: ".eh_frame". */
	bool failed;
};

static inline struct reader reader_of(struct bytes bytes, const char *name)
{
	return (struct reader){ .data = bytes.data, .end = bytes.size, .name = name };
}

static inline size_t reader_left(const struct reader *reader)
{
	return reader->end - reader->offset;
}

static inline bool reader_done(const struct reader *reader)
{
	return reader->offset == reader->end;
}

/* Keeps the offset, for the error. */
static inline void reader_fail(struct reader *reader)
{
	reader->failed = true;
	reader->end = reader->offset;
}

/* Steps over `size` bytes and returns the first, or NULL. */
static inline const uint8_t *reader_take(struct reader *reader, uint64_t size)
{
	if (__builtin_expect(size > reader_left(reader) || !reader->data, 0)) {
		if (size)
			reader_fail(reader);
		return NULL;
	}
	reader->offset += size;
	return reader->data + reader->offset - size;
}

static inline void reader_seek(struct reader *reader, uint64_t offset)
{
	if (offset > reader->end || reader->failed)
		reader_fail(reader);
	else
		reader->offset = offset;
}

/* A reader of the next `size` bytes, which `reader` steps over. If they are missing, both fail. */
static inline struct reader reader_slice(struct reader *reader, uint64_t size)
{
	struct reader slice = *reader;

	reader_take(reader, size);
	slice.end = reader->offset;
	slice.failed = reader->failed;
	return slice;
}

/* `size` is at most 8. */
static inline uint64_t reader_unsigned(struct reader *reader, size_t size)
{
	const uint8_t *bytes = reader_take(reader, size);
	uint64_t value = 0;

	if (bytes)
		memcpy(&value, bytes, size);
	return value;
}

/* `size` is 1 to 8. */
static inline int64_t reader_signed(struct reader *reader, size_t size)
{
	size_t spare = 64 - 8 * size;

	return (int64_t)(reader_unsigned(reader, size) << spare) >> spare;
}

static inline uint8_t reader_u8(struct reader *reader)
{
	return (uint8_t)reader_unsigned(reader, 1);
}

static inline uint16_t reader_u16(struct reader *reader)
{
	return (uint16_t)reader_unsigned(reader, 2);
}

static inline uint32_t reader_u32(struct reader *reader)
{
	return (uint32_t)reader_unsigned(reader, 4);
}

static inline uint64_t reader_u64(struct reader *reader)
{
	return reader_unsigned(reader, 8);
}

/* Bits beyond the 64th are dropped. */
uint64_t reader_long_leb(struct reader *reader, bool is_signed);

static inline uint64_t reader_uleb(struct reader *reader)
{
	if (!reader_done(reader) && reader->data[reader->offset] < 0x80)
		return reader->data[reader->offset++];
	return reader_long_leb(reader, false);
}

static inline int64_t reader_sleb(struct reader *reader)
{
	return (int64_t)reader_long_leb(reader, true);
}

/* A string that ends in a NUL; "" on failure. */
const char *reader_string(struct reader *reader);

/* "NAME+0xOFFSET: " and the message. */
ERROR_MAKER PRINTF_LIKE(2) struct error *reader_error(const struct reader *reader,
						      const char *format, ...);

/* If a read has failed, an error that says `what` is cut short. */
static inline MUST_CHECK struct error *reader_check(const struct reader *reader, const char *what)
{
	return reader->failed ? reader_error(reader, "%s is cut short", what) : NULL;
}
