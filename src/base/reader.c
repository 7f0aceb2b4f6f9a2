#include "base/reader.h"

#include <stdarg.h>
#include <stdio.h>

uint64_t reader_long_leb(struct reader *reader, bool is_signed)
{
	uint64_t value = 0;
	unsigned shift = 0;
	uint8_t byte;

	do {
		byte = reader_u8(reader);
		if (shift < 64) {
			value |= (uint64_t)(byte & 0x7f) << shift;
			shift += 7;
		}
	} while (byte & 0x80);
	if (is_signed && shift < 64 && byte & 0x40)
		value |= UINT64_MAX << shift;
	return reader->failed ? 0 : value;
}

const char *reader_string(struct reader *reader)
{
	const uint8_t *start = reader_done(reader) ? NULL : reader->data + reader->offset;
	const uint8_t *end = start ? memchr(start, 0, reader_left(reader)) : NULL;

	if (!end) {
		reader_fail(reader);
		return "";
	}
	reader->offset += (size_t)(end - start) + 1;
	return (const char *)start;
}

struct error *reader_error(const struct reader *reader, const char *format, ...)
{
	char message[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof message, format, arguments);
	va_end(arguments);
	return error_new("%s+%#zx: %s", reader->name, reader->offset, message);
}
