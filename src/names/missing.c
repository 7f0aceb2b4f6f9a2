#include "names/missing.h"

#include "base/numbers.h"
#include "names/location.h"

void nameless_files_deinit(struct nameless_files *files)
{
	VECTOR_DEINIT(&files->list);
}

static int heaviest_first(const void *left, const void *right)
{
	const struct nameless_file *a = left, *b = right;

	return COMPARE(b->value, a->value) ?: COMPARE(a->mapping->path, b->mapping->path);
}

/* Sets `file_of[LOCATION]` to one more than the index of its file, if it has no name. */
static struct error *list_files(struct nameless_files *files, const struct profile *profile,
				uint32_t *file_of)
{
	AUTO(map) by_path = { 0 };

	for (uint32_t id = 1; id < profile->locations.count; id++) {
		const struct profile_mapping *mapping =
			profile_mapping(profile, profile->locations.items[id].mapping);
		struct map_entry *entry;

		if (!location_lacks_name(profile, id))
			continue;
		TRY(map_enter(&by_path, mapping->path, &entry));
		if (!entry->number) {
			TRY(VECTOR_PUSH(&files->list, (struct nameless_file){
							      mapping, .last_sample = SIZE_MAX }));
			entry->number = files->list.count;
		}
		file_of[id] = (uint32_t)entry->number;
	}
	return NULL;
}

struct error *nameless_files_find(struct nameless_files *files, const struct profile *profile)
{
	AUTO_FREE uint32_t *file_of = calloc(profile->locations.count + 1, sizeof *file_of);

	if (!file_of)
		return error_no_memory();
	TRY(list_files(files, profile, file_of));
	for (size_t i = 0; files->list.count && i < profile->samples.count; i++) {
		const struct profile_sample *sample = &profile->samples.items[i];
		int64_t value = profile_values(profile, sample)[0];

		files->total = profile_sum(files->total, value);
		for (uint32_t id = sample->stack; id; id = profile->stacks.items[id].callers) {
			uint32_t number = file_of[profile->stacks.items[id].location];
			struct nameless_file *file;

			if (!number)
				continue;
			file = &files->list.items[number - 1];
			if (file->last_sample != i) {
				file->last_sample = i;
				file->value = profile_sum(file->value, value);
			}
		}
	}
	VECTOR_SORT(&files->list, heaviest_first);
	return NULL;
}
