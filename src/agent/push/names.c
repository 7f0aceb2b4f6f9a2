#include "agent/push/names.h"

#include <stdlib.h>
#include <string.h>

void push_names_deinit(struct push_names *names)
{
	VECTOR_EACH(name, &names->list)
		free(*name);
	VECTOR_DEINIT(&names->list);
}

static int compare_newest_first(const void *left, const void *right)
{
	return strcmp(*(char *const *)right, *(char *const *)left);
}

void push_names_sort(struct push_names *names)
{
	VECTOR_SORT(&names->list, compare_newest_first);
}

/* How many sort after `name`. */
static size_t place_of(const struct push_names *names, const char *name)
{
	size_t place = names->list.count;

	while (place && strcmp(names->list.items[place - 1], name) <= 0)
		place--;
	return place;
}

bool push_names_has(const struct push_names *names, const char *name)
{
	size_t place = place_of(names, name);

	return place < names->list.count && !strcmp(names->list.items[place], name);
}

bool push_names_remove(struct push_names *names, const char *name)
{
	char **items = names->list.items;
	size_t place = place_of(names, name);

	if (!push_names_has(names, name))
		return false;
	free(items[place]);
	memmove(items + place, items + place + 1, (--names->list.count - place) * sizeof *items);
	return true;
}

struct error *push_names_insert(struct push_names *names, const char *name)
{
	size_t place = place_of(names, name);
	char **items, *copy;

	if (push_names_has(names, name))
		return NULL;
	TRY(VECTOR_RESERVE(&names->list, 1));
	copy = strdup(name);
	if (!copy)
		return error_no_memory();
	items = names->list.items;
	memmove(items + place + 1, items + place, (names->list.count++ - place) * sizeof *items);
	items[place] = copy;
	return NULL;
}
