#include "base/vector.h"

#include <stdint.h>
#include <string.h>

#include "base/numbers.h"

struct error *vector_grow(void *items, size_t *capacity, size_t count, size_t extra,
			  size_t item_size)
{
	size_t wanted;
	void *memory;

	if (extra > SIZE_MAX / 4 - count)
		return error_no_memory();
	wanted = MAX(count + extra, MAX(*capacity * 2, 8));
	memcpy(&memory, items, sizeof memory);
	memory = reallocarray(memory, wanted, item_size);
	if (!memory)
		return error_no_memory();
	memcpy(items, &memory, sizeof memory);
	*capacity = wanted;
	return NULL;
}
