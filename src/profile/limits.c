#include "profile/limits.h"

#include <errno.h>

#include "base/numbers.h"

#define MOST_MEMORY (UINT64_C(1) << 30)
#define MOST_NAME_BYTES (UINT64_C(4) << 30)
#define MOST_FRAMES (1 << 30)
#define MOST_CALLS (1 << 24)
#define NARROW "; choose fewer samples with a filter"

static struct error *check(uint64_t amount, uint64_t limit, const char *what, const char *unit)
{
	if (amount <= limit)
		return NULL;
	return error_with_code(EFBIG, "%s more than the limit of %ju %s", what, (uintmax_t)limit,
			       unit);
}

static uint64_t mebibytes(uint64_t size)
{
	return (size + (1 << 20) - 1) >> 20;
}

struct error *profile_check_name(size_t size)
{
	return check(size, PROFILE_LONGEST_NAME, "a name has", "bytes");
}

struct error *profile_check_depth(size_t frames)
{
	return check(frames, PROFILE_DEEPEST_STACK, "a stack has", "frames");
}

struct error *profile_check_message(size_t size)
{
	return check(size, PROFILE_LARGEST_MESSAGE, "a sample or other part has", "bytes");
}

size_t profile_count_parts(const struct profile *profile)
{
	return (size_t)intern_count(&profile->strings) + intern_count(&profile->mappings) +
	       intern_count(&profile->functions) + profile->locations.count;
}

struct error *profile_check_memory(const struct profile *profile, size_t part_count)
{
	/* Stacks, samples and lines are each held once, and once more in an index. */
	uint64_t pairs = profile->stacks.count + profile->samples.count + profile->lines.count;
	uint64_t numbers = profile->values.count + profile->value_types.count;
	uint64_t size = pairs * 2 * PAIR_SIZE + numbers * sizeof(int64_t) +
			(part_count + intern_count(&profile->label_sets)) * PROFILE_PART_SIZE;

	return check(mebibytes(size), MOST_MEMORY >> 20, "the profile takes", "MiB of memory");
}

static struct error *check_name_bytes(uint64_t size)
{
	return check(mebibytes(size), MOST_NAME_BYTES >> 20,
		     "spelt out, the profile's names come to", "MiB");
}

static uint64_t size_of(const struct profile *profile, uint32_t string)
{
	return intern_size(&profile->strings, string);
}

struct error *profile_check_names(const struct profile *profile)
{
	uint64_t size = 0;

	VECTOR_EACH(location, &profile->locations) {
		const struct profile_mapping *mapping = profile_mapping(profile, location->mapping);

		size += (size_of(profile, mapping->path) + size_of(profile, mapping->build_id)) *
			MAX(location->line_count, 1);
	}
	VECTOR_EACH(line, &profile->lines) {
		const struct profile_function *function = profile_function(profile, line->function);

		size += size_of(profile, function->name) + size_of(profile, function->file) +
			size_of(profile, function->linkage_name);
	}
	VECTOR_EACH(sample, &profile->samples) {
		struct reader set = profile_labels(profile, sample->labels);
		struct profile_label label;

		while (profile_next_label(&set, &label))
			size += size_of(profile, label.key) + size_of(profile, label.text);
	}
	return check_name_bytes(size);
}

static const struct profile_location *leaf_of(const struct profile *profile, uint32_t stack)
{
	return &profile->locations.items[profile->stacks.items[stack].location];
}

struct error *profile_check_frames(const struct profile *profile)
{
	AUTO_FREE uint32_t *depths = calloc(profile->stacks.count, sizeof *depths);
	uint64_t frames = 0;

	if (!depths)
		return error_no_memory();
	for (uint32_t stack = 1; stack < profile->stacks.count; stack++)
		depths[stack] =
			(uint32_t)MIN((uint64_t)depths[profile->stacks.items[stack].callers] +
					      MAX(leaf_of(profile, stack)->line_count, 1),
				      UINT32_MAX);
	VECTOR_EACH(sample, &profile->samples)
		frames += depths[sample->stack];
	return check(frames, MOST_FRAMES, "the stacks have", "frames in all" NARROW);
}

struct branch {
	const char *process;
	uint32_t stack;
};

static int compare_processes(const void *left, const void *right)
{
	const struct branch *a = left, *b = right;

	return COMPARE((uintptr_t)a->process, (uintptr_t)b->process);
}

struct error *profile_check_tree(const struct profile *profile,
				 const char *(*process_of)(const struct profile *,
							   const struct profile_sample *))
{
	AUTO_FREE const char **last_process = calloc(profile->stacks.count, sizeof *last_process);
	AUTO_VECTOR VECTOR(struct branch) branches = { 0 };
	uint64_t calls = 0, size = 0;

	if (!last_process)
		return error_no_memory();
	VECTOR_EACH(sample, &profile->samples)
		TRY(VECTOR_PUSH(&branches,
				(struct branch){ process_of(profile, sample), sample->stack }));
	VECTOR_SORT(&branches, compare_processes);
	VECTOR_EACH(branch, &branches) {
		for (uint32_t stack = branch->stack;
		     stack && last_process[stack] != branch->process;
		     stack = profile->stacks.items[stack].callers) {
			const struct profile_location *leaf = leaf_of(profile, stack);

			last_process[stack] = branch->process;
			calls += MAX(leaf->line_count, 1);
			TRY(check(calls, MOST_CALLS, "the call tree has", "calls" NARROW));
			for (uint32_t i = 0; i < leaf->line_count; i++) {
				uint32_t id = profile->lines.items[leaf->first_line + i].function;

				size += size_of(profile, profile_function(profile, id)->name);
			}
		}
	}
	return check_name_bytes(size);
}
