#include "capture/locations.h"

#include <inttypes.h>
#include <limits.h>

#include "base/hash.h"
#include "names/location.h"

/* For the namers that are made ahead: libc's with its DWARF, and a few lesser ones. */
#define READ_AHEAD_BYTES (14 << 20)

enum mark {
	SEEN = 1,
	CALL_CHECKED = 2,
	ENDS_CALL = 4
};

void locations_init(struct locations *locations, struct profile *profile,
		    const struct warnings *warnings)
{
	*locations = (struct locations){
		.profile = profile,
		.warnings = warnings,
		.kernel_job = { .warnings = warnings, .kallsyms_path = "/proc/kallsyms" },
		.file_worker.room = READ_AHEAD_BYTES,
	};
}

void locations_deinit(struct locations *locations)
{
	namer_worker_deinit(&locations->kernel_worker);
	namer_worker_deinit(&locations->file_worker);
	VECTOR_DEINIT(&locations->marks);
	VECTOR_DEINIT(&locations->unnamed_in_kernel.ids);
	namer_job_reset(&locations->kernel_job);
}

void locations_drop_namer(struct locations *locations, struct image *image)
{
	namer_worker_stop(&locations->file_worker);
	locations->file_worker.room += image->locations->job.size;
	namer_job_reset(&image->locations->job);
}

void locations_forget_image(struct locations *locations, struct image *image)
{
	if (image->locations) {
		VECTOR_DEINIT(&image->locations->unnamed.ids);
		locations_drop_namer(locations, image);
	}
	free(TAKE(image->locations));
}

void locations_start_over(struct locations *locations)
{
	locations->marks.count = locations->unnamed_in_kernel.ids.count = 0;
	locations->kernel_mapping = 0;
}

void locations_start_image_over(struct image *image)
{
	if (!image->locations)
		return;
	image->locations->unnamed.ids.count = 0;
	for (size_t i = 0; i < image->elf->segments.count; i++)
		image->locations->mappings[i] = 0;
}

/* Adds a location, and if it is new, puts it on `unnamed`. */
static struct error *add(struct locations *locations, uint32_t mapping, uint64_t address,
			 struct location_list *unnamed, uint32_t *id)
{
	TRY(profile_add_location(locations->profile, mapping, address, id));
	while (locations->marks.count <= *id)
		TRY(VECTOR_PUSH(&locations->marks, 0));
	if (locations->marks.items[*id] & SEEN)
		return NULL;
	locations->marks.items[*id] = SEEN;
	return VECTOR_PUSH(&unnamed->ids, *id);
}

static struct error *add_mapping(struct profile *profile, struct profile_mapping mapping,
				 const char *path, const char *build_id, uint32_t *id)
{
	TRY(profile_add_string(profile, path, &mapping.path));
	TRY(profile_add_string(profile, build_id, &mapping.build_id));
	return profile_add_mapping(profile, &mapping, id);
}

struct error *locations_add_kernel(struct locations *locations, uint64_t address, uint32_t *id)
{
	const struct profile_mapping kernel = { UINT64_C(1) << 63, UINT64_MAX,
						.kind = FRAME_KERNEL };

	if (!locations->kernel_mapping)
		TRY(add_mapping(locations->profile, kernel, "[kernel.kallsyms]", "",
				&locations->kernel_mapping));
	return add(locations, locations->kernel_mapping, address, &locations->unnamed_in_kernel,
		   id);
}

static struct error *meet_image(const struct locations *locations, struct image *image)
{
	image->locations =
		calloc(1, sizeof *image->locations + image->elf->segments.count * sizeof(uint32_t));
	if (!image->locations)
		return error_no_memory();
	image->locations->job = (struct namer_job){
		.warnings = locations->warnings,
		.elf = image->elf,
		.search = &image->search,
		.reads_source = !locations->symbols_only,
	};
	return NULL;
}

static struct error *add_in_image(struct locations *locations, const struct code_place *place,
				  uint64_t address, uint32_t *id)
{
	struct image *image = place->image;
	const struct elf_file *elf = image->elf;
	const struct elf_segment *segment = place->part.segment;
	uint32_t *mapping;

	if (!image->locations)
		TRY(meet_image(locations, image));
	mapping = &image->locations->mappings[segment - elf->segments.items];
	if (!*mapping) {
		struct profile_mapping text = { .start = segment->address,
						.end = segment->address + segment->file_size,
						.file_offset = segment->offset };

		/* Even one build id can stand for two files, if one was patched or stripped. */
		text.instance = (uint32_t)hash_bytes(&image->key, sizeof image->key);
		TRY(add_mapping(locations->profile, text, elf->name, elf->build_id, mapping));
	}
	return add(locations, *mapping, address - place->part.bias, &image->locations->unnamed, id);
}

/* Code with no readable file goes by its offset in the file, or else by its address. */
static struct error *add_nameless(struct locations *locations, const struct process *process,
				  const struct mapping *mapping, uint64_t address, uint32_t *id)
{
	const struct mapped_file *file = mapping ? mapping->file : NULL;
	const char *path = file ? file->path : mapping ? "[anon]" : "[unknown]";
	struct profile_mapping whole = { .end = INT64_MAX, .instance = (uint32_t)process->pid };
	struct location_list fresh = { 0 };
	struct error *error;
	uint32_t mapping_id;
	char text[NAME_MAX + 32];

	if (file) {
		whole.instance = (uint32_t)hash_bytes(&file->identity, sizeof file->identity);
		address -= mapping->shift;
	}
	TRY(add_mapping(locations->profile, whole, path, "", &mapping_id));
	error = add(locations, mapping_id, address, &fresh, id);
	if (!error && fresh.ids.count) {
		struct named_frame frame = { .name = text };

		snprintf(text, sizeof text, "%.*s+%#" PRIx64, NAME_MAX, basename(path), address);
		error = location_set_frames(locations->profile, *id,
					    &(struct named_frames){ &frame, .count = 1 });
	}
	VECTOR_DEINIT(&fresh.ids);
	return error;
}

struct error *locations_add_user(struct locations *locations, const struct process *process,
				 const struct code_place *place, uint64_t address, uint32_t *id)
{
	if (place->image)
		return add_in_image(locations, place, address, id);
	return add_nameless(locations, process, place->mapping, address, id);
}

static bool ends_call(const struct image *image, uint64_t address)
{
	const struct elf_segment *segment = elf_segment_at(image->elf, address);
	uint64_t before = 0, size;
	struct error *error;

	if (!segment)
		return false;
	size = address + 1 - segment->address;
	size = size < NATIVE_CALL_BYTES ? size : NATIVE_CALL_BYTES;
	error = elf_read(image->elf, segment->offset + (address + 1 - size - segment->address),
			 (char *)&before + NATIVE_CALL_BYTES - size, size);
	error_destroy(error);
	/* A file that has been overwritten says nothing about what ran. */
	return (!error && native_follows_call(before)) || image_has_changed(image);
}

bool locations_ends_call(struct locations *locations, const struct image *image, uint32_t id)
{
	uint8_t *mark = &locations->marks.items[id];

	if (!(*mark & CALL_CHECKED)) {
		*mark |= CALL_CHECKED;
		if (ends_call(image, locations->profile->locations.items[id].address))
			*mark |= ENDS_CALL;
	}
	return *mark & ENDS_CALL;
}

struct error *locations_renew_kernel(struct locations *locations)
{
	struct profile *profile = locations->profile;

	for (uint32_t id = 1; id < locations->marks.count; id++) {
		struct profile_location *location = &profile->locations.items[id];

		if (location->mapping != locations->kernel_mapping &&
		    profile_mapping(profile, location->mapping)->kind == FRAME_KERNEL) {
			location->mapping = locations->kernel_mapping;
			locations->marks.items[id] = 0;
		}
	}
	/* Those that a sample has now are named again. The others wait for one. */
	VECTOR_EACH(stack, &profile->stacks)
		if (stack->location && locations->kernel_mapping &&
		    profile->locations.items[stack->location].mapping ==
			    locations->kernel_mapping &&
		    !locations->marks.items[stack->location]) {
			locations->marks.items[stack->location] = SEEN;
			TRY(VECTOR_PUSH(&locations->unnamed_in_kernel.ids, stack->location));
		}
	return NULL;
}
