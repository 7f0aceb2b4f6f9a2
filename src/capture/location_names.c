#include "capture/location_names.h"

#include <limits.h>
#include <malloc.h>

#include "capture/kernel_code.h"
#include "names/location.h"

/* The location keeps its key, so later samples at that address still find it. */
static struct error *move_to_module(struct profile *profile, uint32_t id, const char *module)
{
	struct profile_location *location = &profile->locations.items[id];
	struct profile_mapping mapping = *profile_mapping(profile, location->mapping);
	char path[NAME_MAX];

	(void)snprintf(path, sizeof path, "[%s]", module);
	TRY(profile_add_string(profile, path, &mapping.path));
	return profile_add_mapping(profile, &mapping, &location->mapping);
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
		locations_drop_namer(locations, image);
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
			locations_drop_namer(locations, *image);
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
	uint64_t stamp = kernel_code_stamp();

	VECTOR_EACH(image, &images->images)
		if ((*image)->locations && !has_unnamed(*image) && (*image)->last_used < idle_since)
			locations_drop_namer(locations, *image);
	if (stamp == locations->kernel_stamp)
		return NULL;
	locations->kernel_stamp = stamp;
	locations->has_stale_kallsyms = true;
	return locations_renew_kernel(locations);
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

static struct error *draft(struct profile *profile, struct namer *namer,
			   const struct location_list *list)
{
	VECTOR_EACH(id, &list->ids) {
		struct named_frames named;

		TRY(namer_lookup_symbol(namer, profile->locations.items[*id].address, &named));
		TRY(location_set_frames(profile, *id, &named));
	}
	return NULL;
}

/* A thread that was at work when we forked has left its jobs half done. */
static struct namer *namer_read_ahead(const struct namer_worker *worker,
				      const struct namer_job *job)
{
	return worker->has_thread ? NULL : job->namer;
}

static struct error *draft_in_image(struct locations *locations, struct image *image)
{
	struct namer *namer = namer_read_ahead(&locations->file_worker, &image->locations->job);
	AUTO_PTR(namer) passing = NULL;

	if (image_has_changed(image))
		return NULL;
	if (!namer) {
		TRY(namer_create(image->elf, &image->search, NULL, &passing));
		namer = passing;
	}
	namer_set_derived_functions(namer, &image->derived_functions);
	return draft(locations->profile, namer, &image->locations->unnamed);
}

static struct error *draft_in_kernel(struct locations *locations)
{
	struct namer *namer = namer_read_ahead(&locations->kernel_worker, &locations->kernel_job);
	AUTO_PTR(namer) passing = NULL;

	if (!locations->unnamed_in_kernel.ids.count)
		return NULL;
	if (!namer || !is_all_in_kernel_proper(locations, namer)) {
		TRY(namer_create_kernel(locations->kernel_job.kallsyms_path, NULL, &passing));
		namer = passing;
	}
	return draft(locations->profile, namer, &locations->unnamed_in_kernel);
}

bool locations_are_being_read(struct locations *locations)
{
	return namer_worker_is_busy(&locations->file_worker) ||
	       namer_worker_is_busy(&locations->kernel_worker);
}

void locations_prepare_draft(struct locations *locations)
{
	namer_worker_collect(&locations->file_worker);
	namer_worker_collect(&locations->kernel_worker);
}

struct error *locations_draft_names(struct locations *locations, const struct image_set *images)
{
	/* What is wrong with a file is told when it is named for good. */
	VECTOR_EACH(image, &images->images)
		if (has_unnamed(*image))
			error_destroy(draft_in_image(locations, *image));
	return draft_in_kernel(locations);
}
