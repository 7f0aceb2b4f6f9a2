/* Growing arrays of any type. All zero is an empty vector. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#include "base/error.h"

/* `items` comes first, so AUTO_VECTOR can free a vector of any type. */
#define VECTOR(type)             \
	struct {                 \
		type *items;     \
		size_t count;    \
		size_t capacity; \
	}

#define AUTO_VECTOR __attribute__((cleanup(vector_cleanup)))
static inline void vector_cleanup(void *vector)
{
	free(*(void **)vector);
}

MUST_CHECK struct error *vector_grow(void *items, size_t *capacity, size_t count, size_t extra,
				     size_t item_size);

#define VECTOR_ITEM_SIZE(vector) sizeof(__typeof__(*(vector)->items))

/* Makes room for `extra` more items. Evaluates to an error. */
#define VECTOR_RESERVE(vector, extra)                                                           \
	((vector)->items && (vector)->capacity - (vector)->count >= (size_t)(extra)             \
		 ? NULL                                                                         \
		 : vector_grow(&(vector)->items, &(vector)->capacity, (vector)->count, (extra), \
			       VECTOR_ITEM_SIZE(vector)))

/* Evaluates to an error. The item may be a compound literal. */
#define VECTOR_PUSH(vector, ...)                                      \
	({                                                            \
		__typeof__(*(vector)->items) pushed_ = (__VA_ARGS__); \
		struct error *full_ = VECTOR_RESERVE(vector, 1);      \
		if (!full_)                                           \
			(vector)->items[(vector)->count++] = pushed_; \
		full_;                                                \
	})

/* Declares `item` as a pointer to each item in turn. */
#define VECTOR_EACH(item, vector)                \
	for (__auto_type item = (vector)->items; \
	     (item) && (item) < (vector)->items + (vector)->count; (item)++)

#define VECTOR_SORT(vector, compare)                                                      \
	do {                                                                              \
		if ((vector)->count > 1)                                                  \
			qsort((vector)->items, (vector)->count, VECTOR_ITEM_SIZE(vector), \
			      compare);                                                   \
	} while (0)

/* In a vector sorted by `field`: how many items have `field` at or below `key`. */
#define VECTOR_UPPER_BOUND(vector, field, key)                       \
	({                                                           \
		size_t low_ = 0, high_ = (vector)->count;            \
		while (low_ < high_) {                               \
			size_t middle_ = low_ + (high_ - low_) / 2;  \
			if ((vector)->items[middle_].field <= (key)) \
				low_ = middle_ + 1;                  \
			else                                         \
				high_ = middle_;                     \
		}                                                    \
		low_;                                                \
	})

#define VECTOR_DEINIT(vector)                             \
	do {                                              \
		free((vector)->items);                    \
		(vector)->items = NULL;                   \
		(vector)->count = (vector)->capacity = 0; \
	} while (0)
