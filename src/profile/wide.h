/* UTF-16 and UTF-32. iconv() would load modules for these, which a static program cannot do. */
#pragma once

#include <stdbool.h>

#include "base/reader.h"

/*
 * Converts units of `width` bytes, 2 or 4, up to the first that is invalid or cut short, and
 * returns how many bytes that took. `text` needs room for one and a half times as many.
 */
size_t wide_to_utf8(struct bytes wide, size_t width, bool is_big_endian, uint8_t *text,
		    size_t *size);
