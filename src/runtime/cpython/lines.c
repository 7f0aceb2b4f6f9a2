#include "runtime/cpython/lines.h"

enum form {
	ONE_LINE = 10,
	NO_COLUMNS = 13,
	LONG_FORM = 14,
	NO_LOCATION = 15
};

uint32_t line_in_pairs(struct bytes table, uint32_t first_line, uint32_t offset)
{
	uint32_t line = first_line;
	uint64_t end = 0;

	for (struct reader reader = reader_of(table, "co_linetable"); reader_left(&reader) >= 2;) {
		int64_t change;

		end += reader_u8(&reader);
		change = reader_signed(&reader, 1);
		if (change != INT8_MIN)
			line += (uint32_t)change;
		if (offset < end)
			return change == INT8_MIN ? 0 : line;
	}
	return 0;
}

/* Six bits a byte, lowest first, with the sign in the lowest of all. */
static uint32_t read_change(struct reader *reader)
{
	uint32_t value = 0, byte = 64;

	for (unsigned shift = 0; byte & 64 && shift < 32; shift += 6) {
		byte = reader_u8(reader);
		value |= (byte & 63) << shift;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

uint32_t line_in_locations(struct bytes table, uint32_t first_line, uint32_t offset)
{
	uint32_t line = first_line;
	uint64_t end = 0;

	for (struct reader reader = reader_of(table, "co_linetable"); !reader_done(&reader);) {
		unsigned byte = reader_u8(&reader), form = byte >> 3 & 15;

		/* Only an entry's first byte has its top bit set. */
		if (!(byte & 128))
			continue;
		end += 2 * ((byte & 7) + 1);
		if (form == NO_COLUMNS || form == LONG_FORM)
			line += read_change(&reader);
		else if (form >= ONE_LINE && form != NO_LOCATION)
			line += form - ONE_LINE;
		if (offset < end)
			return form == NO_LOCATION || reader.failed ? 0 : line;
	}
	return 0;
}
