#include "capture/locations.h"

#include <inttypes.h>
#include <limits.h>
#include <malloc.h>

#include "base/hash.h"
#include "capture/kernel_code.h"
#include "names/location.h"

/* For the namers that are made ahead: libc's with its DWARF, and a few lesser ones. */
#define READ_AHEAD_BYTES (14 << 20)

enum mark {
	SEEN = 1,
	CALL_CHECKED = 2,
	ENDS_CALL = 4
};

struct image_locations {
	struct location_list unnamed;
	struct namer_job job;
	uint32_t mappings[]; /* For each segment: the profile's, or 0. */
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

static void drop_namer(struct locations *locations, struct image *image)
{
	namer_worker_stop(&locations->file_worker);
	locations->file_worker.room += image->locations->job.size;
	namer_job_reset(&image->locations->job);
}

void locations_forget_image(struct locations *locations, struct image *image)
{
	if (image->locations) {
		VECTOR_DEINIT(&image->locations->unnamed.ids);
		drop_namer(locations, image);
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

/* The location keeps its key, so later samples at that address still find it. */
static struct error *move_to_module(struct profile *profile, uint32_t id, const char *module)
{
	struct profile_location *location = &profile->locations.items[id];
	char path[NAME_MAX];

	(void)snprintf(path, sizeof path, "[%s]", module);
	return add_mapping(profile, *profile_mapping(profile, location->mapping), path, "",
			   &location->mapping);
}

static struct error *name_all(struct profile *profile, struct namer *namer,
			      struct location_list *unnamed)
{
	VECTOR_EACH(id, &unnamed->ids) {
		struct named_frames named;

		TRY(namer_lookup(namer, profile->locations.items[*id].address, &named));
		TRY(location_set_frames(profile, *id, &named));
		if (named.module)
			TRY(move_to_module(profile, *id, named.module));
	}
	unnamed->ids.count = 0;
	return NULL;
}

static bool has_unnamed(const struct image *image)
{
	return image->locations && image->locations->unnamed.ids.count;
}

static struct error *name_in_image(struct locations *locations, struct image *image)
{
	struct namer *namer;

	if (image_has_changed(image)) {
		image->locations->unnamed.ids.count = 0;
		return error_new(
			"%s: was overwritten during the recording, so its frames lack names",
			image->elf->name);
	}
	TRY(namer_job_finish(&image->locations->job, &namer));
	namer_set_derived_functions(namer, &image->derived_functions);
	return name_all(locations->profile, namer, &image->locations->unnamed);
}

struct error *locations_name_image(struct locations *locations, struct image *image)
{
	struct error *error;

	if (!has_unnamed(image))
		return NULL;
	namer_worker_stop(&locations->file_worker);
	error = name_in_image(locations, image);
	if (!locations->is_live)
		drop_namer(locations, image);
	return error;
}

static bool is_open(const struct namer_job *job)
{
	return !job->is_tried && !job->namer;
}

static struct error *offer_image(struct locations *locations, struct image *image)
{
	struct namer_job *job = &image->locations->job;

	job->addresses.count = 0;
	VECTOR_EACH(id, &image->locations->unnamed.ids)
		TRY(VECTOR_PUSH(&job->addresses, locations->profile->locations.items[*id].address));
	return VECTOR_PUSH(&locations->file_worker.jobs, job);
}

/* Returns whether this has set the reading off. */
static bool start_kallsyms(struct locations *locations)
{
	struct namer_worker *worker = &locations->kernel_worker;

	if (!locations->unnamed_in_kernel.ids.count || namer_worker_is_busy(worker) ||
	    !is_open(&locations->kernel_job))
		return false;
	error_destroy(VECTOR_PUSH(&worker->jobs, &locations->kernel_job));
	namer_worker_start(worker);
	return worker->has_thread;
}

void locations_read_ahead(struct locations *locations, const struct image_set *images)
{
	if (locations->is_live || locations->saves_memory)
		return;
	locations->has_early_kallsyms |= start_kallsyms(locations);
	if (namer_worker_is_busy(&locations->file_worker))
		return;
	/* What cannot be offered is done when its names are needed. */
	VECTOR_EACH(image, &images->images)
		if (has_unnamed(*image) && is_open(&(*image)->locations->job))
			error_destroy(offer_image(locations, *image));
	namer_worker_start(&locations->file_worker);
}

void locations_make_room(struct locations *locations, const struct image_set *images)
{
	if (locations->is_live)
		return;
	locations->saves_memory = true;
	namer_worker_stop(&locations->kernel_worker);
	namer_job_reset(&locations->kernel_job);
	VECTOR_EACH(image, &images->images)
		if ((*image)->locations)
			drop_namer(locations, *image);
	malloc_trim(0);
}

static bool is_all_in_kernel_proper(const struct locations *locations, struct namer *namer)
{
	VECTOR_EACH(id, &locations->unnamed_in_kernel.ids) {
		struct named_frames named = { 0 };

		error_destroy(namer_lookup(namer, locations->profile->locations.items[*id].address,
					   &named));
		if (!named.has_symbol || named.module)
			return false;
	}
	return true;
}

/* Modules and BPF programs come and go, so an early list serves only for the kernel proper. */
static void drop_outdated_kallsyms(struct locations *locations)
{
	struct namer_job *job = &locations->kernel_job;

	if ((locations->has_early_kallsyms || locations->has_stale_kallsyms) &&
	    !(job->namer && is_all_in_kernel_proper(locations, job->namer))) {
		namer_job_reset(job);
		locations->has_stale_kallsyms = false;
	}
	locations->has_early_kallsyms = false;
}

static struct error *name_in_kernel(struct locations *locations)
{
	struct namer *namer;

	namer_worker_stop(&locations->kernel_worker);
	if (!locations->unnamed_in_kernel.ids.count)
		return NULL;
	drop_outdated_kallsyms(locations);
	TRY(namer_job_finish(&locations->kernel_job, &namer));
	TRY(name_all(locations->profile, namer, &locations->unnamed_in_kernel));
	if (!locations->is_live)
		namer_job_reset(&locations->kernel_job);
	return NULL;
}

struct error *locations_refresh(struct locations *locations, const struct image_set *images,
				uint64_t idle_since)
{
	struct profile *profile = locations->profile;
	uint64_t stamp = kernel_code_stamp();

	VECTOR_EACH(image, &images->images)
		if ((*image)->locations && !has_unnamed(*image) && (*image)->last_used < idle_since)
			drop_namer(locations, *image);
	if (stamp == locations->kernel_stamp)
		return NULL;
	locations->kernel_stamp = stamp;
	locations->has_stale_kallsyms = true;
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

void locations_name_all(struct locations *locations, const struct image_set *images)
{
	/* The namers that are there already go first, and so make room for the others. */
	if (!namer_worker_is_busy(&locations->kernel_worker)) {
		drop_outdated_kallsyms(locations);
		if (locations->saves_memory || !start_kallsyms(locations))
			warn_of(locations->warnings, name_in_kernel(locations));
	}
	namer_worker_stop(&locations->file_worker);
	VECTOR_EACH(image, &images->images)
		if (has_unnamed(*image) && (*image)->locations->job.namer)
			warn_of(locations->warnings, locations_name_image(locations, *image));
	VECTOR_EACH(image, &images->images)
		warn_of(locations->warnings, locations_name_image(locations, *image));
	warn_of(locations->warnings, name_in_kernel(locations));
}

/* Drafts are made in the order of the list. */
static bool lacks_draft(const struct profile *profile, const struct location_list *list)
{
	return list->ids.count &&
	       !profile->locations.items[list->ids.items[list->ids.count - 1]].line_count;
}

static struct error *draft(struct profile *profile, struct namer *namer,
			   const struct location_list *list)
{
	VECTOR_EACH(id, &list->ids) {
		struct named_frames named;

		if (profile->locations.items[*id].line_count)
			continue;
		TRY(namer_lookup_symbol(namer, profile->locations.items[*id].address, &named));
		TRY(location_set_frames(profile, *id, &named));
	}
	return NULL;
}

static struct error *draft_in_image(struct profile *profile, struct image *image)
{
	struct namer *namer = image->locations->job.namer;
	AUTO_PTR(namer) passing = NULL;

	if (!lacks_draft(profile, &image->locations->unnamed) || image_has_changed(image))
		return NULL;
	if (!namer) {
		TRY(namer_create(image->elf, &image->search, NULL, &passing));
		namer = passing;
	}
	namer_set_derived_functions(namer, &image->derived_functions);
	return draft(profile, namer, &image->locations->unnamed);
}

static struct error *draft_in_kernel(struct locations *locations)
{
	struct namer *namer;
	uint64_t stamp;

	if (!lacks_draft(locations->profile, &locations->unnamed_in_kernel))
		return NULL;
	namer_worker_stop(&locations->kernel_worker);
	stamp = kernel_code_stamp();
	if (stamp != locations->kernel_stamp)
		drop_outdated_kallsyms(locations);
	locations->kernel_stamp = stamp;
	locations->has_early_kallsyms = true;
	TRY(namer_job_finish(&locations->kernel_job, &namer));
	return draft(locations->profile, namer, &locations->unnamed_in_kernel);
}

struct error *locations_draft_names(struct locations *locations, const struct image_set *images)
{
	namer_worker_stop(&locations->file_worker);
	/* What is wrong with a file is told when it is named for good. */
	VECTOR_EACH(image, &images->images)
		if (has_unnamed(*image))
			error_destroy(draft_in_image(locations->profile, *image));
	return draft_in_kernel(locations);
}
