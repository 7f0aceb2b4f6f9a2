#include "views/live/history.h"

#include <string.h>

#include "base/numbers.h"

enum {
	/* What an intern table spends on an entry, besides its bytes. */
	INTERN_OVERHEAD = 40
};

struct id_vector {
	VECTOR(uint32_t) ids;
};

void history_deinit(struct history *history)
{
	intern_deinit(&history->functions);
	intern_deinit(&history->stacks);
	VECTOR_DEINIT(&history->entries);
	VECTOR_DEINIT(&history->slices);
	*history =
		(struct history){ .longest = history->longest, .most_bytes = history->most_bytes };
}

const char *live_function_binary(const struct live_function *function)
{
	return function->text + strlen(function->text) + 1;
}

size_t history_bytes(const struct history *history)
{
	return history->interned_bytes + history->entries.count * sizeof(struct live_entry) +
	       history->slices.count * sizeof(struct live_slice);
}

static struct error *keep(struct history *history, struct intern *table, const void *data,
			  size_t size, uint32_t *id)
{
	uint32_t count = intern_count(table);

	TRY(intern_add(table, data, size, id));
	if (*id == count)
		history->interned_bytes += size + INTERN_OVERHEAD;
	return NULL;
}

static struct error *add_function(struct history *history, uint8_t kind, const char *name,
				  const char *binary, uint32_t *id)
{
	size_t size = sizeof(struct live_function) + strlen(name) + 1 + strlen(binary);
	AUTO_FREE struct live_function *function = malloc(size + 1);

	if (!function)
		return error_no_memory();
	function->kind = kind;
	stpcpy(stpcpy(function->text, name) + 1, binary);
	return keep(history, &history->functions, function, size, id);
}

/* `known` holds, for each frame id, its function plus one, or 0. */
static struct error *list_functions(struct history *history, const struct frame_table *table,
				    const struct profile_sample *sample, uint32_t *known,
				    struct id_vector *list)
{
	const struct profile *profile = table->profile;
	struct profile_label process = profile_find_label(profile, sample->labels, LABEL_PROCESS);
	uint32_t id;

	list->ids.count = 0;
	for (uint32_t at = sample->stack; at; at = profile->stacks.items[at].callers) {
		size_t count;
		const struct frame *frames =
			frames_of_location(table, profile->stacks.items[at].location, &count);

		while (count--) {
			const struct frame *frame = &frames[count];

			if (!known[frame->id]) {
				TRY(add_function(history, (uint8_t)frame->kind, frame->name,
						 frame->binary, &id));
				known[frame->id] = id + 1;
			}
			TRY(VECTOR_PUSH(&list->ids, known[frame->id] - 1));
		}
	}
	TRY(add_function(history, LIVE_KIND_PROCESS,
			 process.text ? profile_string(profile, process.text) : "?", "", &id));
	return VECTOR_PUSH(&list->ids, id);
}

static struct error *add_entry(struct history *history, const struct id_vector *list,
			       uint32_t samples)
{
	struct live_entry entry = { .samples = samples };

	TRY(keep(history, &history->stacks, list->ids.items, list->ids.count * sizeof(uint32_t),
		 &entry.stack));
	return VECTOR_PUSH(&history->entries, entry);
}

static struct error *add_slice(struct history *history, const struct profile *profile,
			       uint64_t duration)
{
	AUTO(frame_table) table = { 0 };
	AUTO_VECTOR struct id_vector list = { 0 };
	AUTO_FREE uint32_t *known = NULL;

	TRY(frame_table_init(&table, profile, &(struct view_options){ 0 }));
	known = calloc(table.distinct.count + 1, sizeof *known);
	if (!known)
		return error_no_memory();
	TRY(VECTOR_PUSH(&history->slices, (struct live_slice){ duration, history->entries.count }));
	VECTOR_EACH(sample, &profile->samples) {
		int64_t weight = sample_weight(&table, sample);

		if (weight <= 0)
			continue;
		TRY(list_functions(history, &table, sample, known, &list));
		TRY(add_entry(history, &list, (uint32_t)MIN(weight, UINT32_MAX)));
	}
	return NULL;
}

/* A slice counts if most of it lies in the window, and the newest always does. */
static size_t first_slice_within(const struct history *history, uint64_t window, uint64_t *covered)
{
	size_t first = history->slices.count;

	for (*covered = 0; first; first--) {
		uint64_t duration = history->slices.items[first - 1].duration;

		if (first<history->slices.count && * covered + duration / 2> window)
			break;
		*covered += duration;
	}
	return first;
}

static size_t first_entry_of(const struct history *history, size_t slice)
{
	return slice < history->slices.count ? history->slices.items[slice].first_entry
					     : history->entries.count;
}

size_t history_window(const struct history *history, uint64_t window, uint64_t *covered)
{
	return first_entry_of(history, first_slice_within(history, window, covered));
}

static struct error *copy_entry(struct history *to, const struct history *from,
				const struct live_entry *entry, struct id_vector *list)
{
	const uint32_t *stack = intern_data(&from->stacks, entry->stack);

	list->ids.count = 0;
	for (size_t i = 0; i < intern_size(&from->stacks, entry->stack) / sizeof *stack; i++) {
		uint32_t id;

		TRY(keep(to, &to->functions, intern_data(&from->functions, stack[i]),
			 intern_size(&from->functions, stack[i]), &id));
		TRY(VECTOR_PUSH(&list->ids, id));
	}
	return add_entry(to, list, entry->samples);
}

/* Keeps the slices from `first` on, and only the stacks and functions that they use. */
static struct error *drop_slices_before(struct history *history, size_t first)
{
	AUTO(history) kept = { .longest = history->longest, .most_bytes = history->most_bytes };
	AUTO_VECTOR struct id_vector list = { 0 };
	AUTO_FREE uint32_t *moved = calloc(intern_count(&history->stacks) + 1, sizeof *moved);
	struct history old = *history;

	if (!moved)
		return error_no_memory();
	for (size_t slice = first; slice < old.slices.count; slice++) {
		TRY(VECTOR_PUSH(&kept.slices, (struct live_slice){ old.slices.items[slice].duration,
								   kept.entries.count }));
		for (size_t i = first_entry_of(&old, slice); i < first_entry_of(&old, slice + 1);
		     i++) {
			struct live_entry entry = old.entries.items[i];

			if (moved[entry.stack]) {
				entry.stack = moved[entry.stack] - 1;
				TRY(VECTOR_PUSH(&kept.entries, entry));
				continue;
			}
			TRY(copy_entry(&kept, &old, &entry, &list));
			moved[entry.stack] = kept.entries.items[kept.entries.count - 1].stack + 1;
		}
	}
	*history = kept;
	kept = old;
	return NULL;
}

struct error *history_add(struct history *history, const struct profile *profile, uint64_t duration)
{
	uint64_t covered;
	size_t expired;

	TRY(add_slice(history, profile, duration));
	/* Dropping copies the rest, so a quarter goes at a time. */
	expired = first_slice_within(history, history->longest, &covered);
	if (expired > history->slices.count / 4)
		TRY(drop_slices_before(history, expired));
	while (history_bytes(history) > history->most_bytes && history->slices.count > 1)
		TRY(drop_slices_before(history, (history->slices.count + 3) / 4));
	return NULL;
}
