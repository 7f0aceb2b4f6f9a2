#include "profile/wide.h"

enum {
	HIGH_SURROGATES = 0xd800,
	LOW_SURROGATES = 0xdc00,
	SURROGATES_OF_A_KIND = 0x400,
	FIRST_PAIRED = 0x10000,
	LAST_CHARACTER = 0x10ffff,
};

static uint32_t unit_at(const uint8_t *bytes, size_t width, bool is_big_endian)
{
	uint32_t unit = 0;

	for (size_t i = 0; i < width; i++)
		unit = unit << 8 | bytes[is_big_endian ? i : width - 1 - i];
	return unit;
}

static size_t put_utf8(uint32_t character, uint8_t *text)
{
	static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	size_t tail =
		(size_t)(character >= 0x80) + (character >= 0x800) + (character >= FIRST_PAIRED);

	for (size_t i = tail; i > 0; i--, character >>= 6)
		text[i] = (uint8_t)(0x80 | (character & 0x3f));
	text[0] = (uint8_t)(leads[tail] | character);
	return tail + 1;
}

size_t wide_to_utf8(struct bytes wide, size_t width, bool is_big_endian, uint8_t *text,
		    size_t *size)
{
	size_t used = 0;

	*size = 0;
	while (wide.size - used >= width) {
		uint32_t character = unit_at(wide.data + used, width, is_big_endian);
		uint32_t high = character - HIGH_SURROGATES;

		if (width == 2 && high < SURROGATES_OF_A_KIND && wide.size - used >= 4) {
			uint32_t low =
				unit_at(wide.data + used + 2, 2, is_big_endian) - LOW_SURROGATES;

			if (low >= SURROGATES_OF_A_KIND)
				break;
			character = FIRST_PAIRED + high * SURROGATES_OF_A_KIND + low;
			used += width;
		} else if (high < 2 * SURROGATES_OF_A_KIND || character > LAST_CHARACTER) {
			break;
		}
		used += width;
		*size += put_utf8(character, text + *size);
	}
	return used;
}
