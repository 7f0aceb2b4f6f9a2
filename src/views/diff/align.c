#include "views/diff/align.h"

#include <string.h>

/* NULL unless all samples have one. */
static const char *only_process(const struct profile *profile)
{
	const char *only = NULL;

	VECTOR_EACH(sample, &profile->samples) {
		const char *name = sample_process(profile, sample);

		if (only && strcmp(name, only) != 0)
			return NULL;
		only = name;
	}
	return only;
}

/* Folded stacks may begin with the thread's name, which only `named` can tell from a function. */
static struct error *starts_with_threads(const struct frame_table *table,
					 const struct profile *named, bool *does)
{
	AUTO(intern) threads = { 0 };
	uint32_t id;

	VECTOR_EACH(sample, &named->samples) {
		const char *name = sample_comm(named, sample);

		TRY(intern_add(&threads, name, strlen(name), &id));
	}
	for (size_t i = 1; i < table->profile->stacks.count && !*does; i++) {
		const struct profile_stack *stack = &table->profile->stacks.items[i];
		size_t count;
		const char *name = frames_of_location(table, stack->location, &count)->name;

		*does = !stack->callers && intern_find(&threads, name, strlen(name), &id);
	}
	return NULL;
}

static struct error *drop_outermost_frames(struct profile *profile)
{
	size_t count = profile->stacks.count;
	AUTO_FREE uint32_t *shorter = calloc(count, sizeof *shorter);

	if (!shorter)
		return error_no_memory();
	for (size_t i = 1; i < count; i++) {
		struct profile_stack stack = profile->stacks.items[i];

		if (stack.callers)
			TRY(profile_add_stack(profile, shorter[stack.callers], stack.location,
					      &shorter[i]));
	}
	VECTOR_EACH(sample, &profile->samples)
		sample->stack = shorter[sample->stack];
	return NULL;
}

struct error *diff_align(struct profile *const profiles[2], const struct frame_table tables[2])
{
	const char *names[] = { only_process(profiles[0]), only_process(profiles[1]) };
	/* Two builds of a program often have two names. */
	bool is_apart = names[0] && names[1] && strcmp(names[0], names[1]) != 0;

	for (int side = 0; side < 2; side++) {
		bool has_threads = false;

		if (!names[side] || *names[side] || (names[!side] && !*names[!side]))
			continue;
		is_apart = true;
		if (!profiles[side]->period)
			TRY(starts_with_threads(&tables[side], profiles[!side], &has_threads));
		if (has_threads)
			TRY(drop_outermost_frames(profiles[side]));
	}
	for (int side = 0; is_apart && side < 2; side++)
		VECTOR_EACH(sample, &profiles[side]->samples)
			sample->labels = 0;
	return NULL;
}
