#include "runtime/instances.h"

#include <elf.h>
#include <errno.h>

#include "base/numbers.h"

/* A runtime that has not started after this many samples is not going to. */
enum {
	MOST_ATTEMPTS = 20000
};

struct image_runtimes {
	void *found[MAX_RUNTIMES];
	bool has_warned;
};

void runtimes_forget_image(struct image *image)
{
	for (unsigned id = 0; image->runtimes && runtime_of(id); id++)
		if (image->runtimes->found[id])
			runtime_of(id)->forget(image->runtimes->found[id]);
	free(TAKE(image->runtimes));
}

static void detach(struct attached_runtime *attached, unsigned id)
{
	if (attached->attachment == ATTACHMENT_READY)
		runtime_of(id)->detach(attached->instance.state);
	if (attached->image)
		attached->image->users--;
	intern_deinit(&attached->named);
	VECTOR_DEINIT(&attached->first_location);
	VECTOR_DEINIT(&attached->locations);
	*attached = (struct attached_runtime){ 0 };
}

void runtimes_forget_process(struct process *process)
{
	for (unsigned id = 0; process->runtimes && runtime_of(id); id++)
		detach(&process->runtimes->all[id], id);
	free(TAKE(process->runtimes));
}

static void warn(const struct warnings *warnings, struct image *image, unsigned id,
		 struct error *error)
{
	if (image->runtimes->has_warned)
		error_destroy(TAKE(error));
	image->runtimes->has_warned |= error != NULL;
	warn_of(warnings, error_prefix(error, "%s: no %s frames, only native ones",
				       image->elf->name, runtime_of(id)->name));
}

static const struct image_runtimes *recognise(const struct warnings *warnings, struct image *image)
{
	if (image->runtimes || image->elf->arch != arch_of_host())
		return image->runtimes;
	image->runtimes = calloc(1, sizeof *image->runtimes);
	for (unsigned id = 0; image->runtimes && runtime_of(id); id++)
		warn(warnings, image, id,
		     runtime_of(id)->recognise(image->elf, &image->search,
					       &image->runtimes->found[id]));
	return image->runtimes;
}

unsigned runtimes_in_image(struct image *image, const struct warnings *warnings)
{
	const struct image_runtimes *runtimes = recognise(warnings, image);
	unsigned found = 0;

	for (unsigned id = 0; runtimes && runtime_of(id); id++)
		found |= runtimes->found[id] ? 1U << id : 0;
	return found;
}

unsigned runtimes_in_process(const struct process *process)
{
	unsigned found = 0;

	for (unsigned id = 0; process->runtimes && runtime_of(id); id++)
		found |= process->runtimes->all[id].image ? 1U << id : 0;
	return found;
}

static void note_runtimes(const struct process_view *view, const struct mapping *mapping)
{
	struct image *image = mapping->file && !mapping->anchor ? mapping->file->image : NULL;
	const struct image_runtimes *runtimes =
		image ? recognise(view->table->files.images.warnings, image) : NULL;
	struct process *process = view->process;
	struct mapping_part part;

	for (unsigned id = 0; runtimes && runtime_of(id); id++) {
		if (!runtimes->found[id] || !mapping_next_part(mapping, image->elf, 0, &part))
			continue;
		if (!process->runtimes &&
		    !(process->runtimes = calloc(1, sizeof *process->runtimes)))
			return;
		if (process->runtimes->all[id].attachment != ATTACHMENT_NONE)
			continue;
		process->runtimes->all[id] =
			(struct attached_runtime){ ATTACHMENT_WAITING, .image = image,
						   .bias = part.bias, .address = part.start };
		image->users++;
	}
}

static bool is_still_mapped(const struct process *process, const struct attached_runtime *attached)
{
	const struct mapping *mapping = space_find(&process->space, attached->address);

	return mapping && mapping->file &&
	       (!mapping->file->image || mapping->file->image == attached->image);
}

/* An image has room for one such range, so the longest is kept. */
static void spare_analysis(struct image *image, const struct claim *claim)
{
	VECTOR_EACH(segment, &image->elf->segments) {
		if (segment->type == PT_LOAD &&
		    claim->start - segment->offset < segment->file_size &&
		    claim->end - claim->start > image->unanalysed_end - image->unanalysed_start) {
			image->unanalysed_start = claim->start - segment->offset + segment->address;
			image->unanalysed_end = claim->end - segment->offset + segment->address;
		}
	}
}

static bool attach(const struct process_view *view, struct attached_runtime *attached, unsigned id)
{
	const struct runtime_process process = { view, attached->bias };
	uint64_t start = clock_now(), cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);
	struct error *error;

	if (allowance_is_spent(&attached->allowance, start) || process_memory_is_in_doubt(view))
		return false;
	attached->instance = (struct runtime_instance){ 0 };
	error = runtime_of(id)->attach(attached->image->runtimes->found[id], &process,
				       &attached->instance);
	allowance_charge(&attached->allowance, start, clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu);
	if (error && error->code == EAGAIN && ++attached->attempts < MOST_ATTEMPTS) {
		error_destroy(error);
		return false;
	}
	attached->attachment = error ? ATTACHMENT_FAILED : ATTACHMENT_READY;
	for (size_t i = 0; !error && i < MIN(attached->instance.claim_count, MAX_CLAIMS); i++)
		if (attached->instance.claims[i].is_of_file &&
		    attached->instance.claims[i].has_no_rules)
			spare_analysis(attached->image, &attached->instance.claims[i]);
	warn(view->table->files.images.warnings, attached->image, id, error);
	return attached->attachment == ATTACHMENT_READY;
}

/* A sample in JIT code can come before any in the file of the runtime that made it. */
static void open_files(const struct process_view *view, bool thoroughly)
{
	struct address_space *space = &view->process->space;

	VECTOR_EACH(mapping, &space->mappings)
		thoroughly |= mapping->is_sampled && mapping_is_anonymous_code(mapping);
	VECTOR_EACH(mapping, &space->mappings)
		if (thoroughly && !mapping->anchor && !mapping_is_jitdump(mapping))
			code_open(view, mapping, mapping->start);
}

void runtimes_update(const struct process_view *view, bool thoroughly)
{
	struct process *process = view->process;

	for (unsigned id = 0; process->runtimes && runtime_of(id); id++) {
		struct attached_runtime *attached = &process->runtimes->all[id];

		if (attached->image && !is_still_mapped(process, attached)) {
			process_invalidate(view->table, process);
			detach(attached, id);
		}
	}
	open_files(view, thoroughly);
	VECTOR_EACH(mapping, &process->space.mappings)
		note_runtimes(view, mapping);
	for (unsigned id = 0; process->runtimes && runtime_of(id); id++) {
		struct attached_runtime *attached = &process->runtimes->all[id];

		if (attached->image && attached->attachment == ATTACHMENT_WAITING &&
		    attach(view, attached, id))
			process_invalidate(view->table, process);
	}
}

struct attached_runtime *runtimes_find(const struct process *process, unsigned id)
{
	if (!process->runtimes || !runtime_of(id) ||
	    process->runtimes->all[id].attachment != ATTACHMENT_READY)
		return NULL;
	return &process->runtimes->all[id];
}

bool runtimes_name_frame(const struct process_view *view, unsigned id, const uint64_t *words,
			 size_t count, struct managed_names *names)
{
	struct attached_runtime *attached = runtimes_find(view->process, id);
	struct runtime_process process = { .view = view };
	uint64_t start = clock_now(), cpu;
	bool is_named;

	if (!attached || !runtime_of(id)->name_frame ||
	    allowance_is_spent(&attached->allowance, start))
		return false;
	process.bias = attached->bias;
	cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);
	is_named =
		runtime_of(id)->name_frame(attached->instance.state, &process, words, count, names);
	allowance_charge(&attached->allowance, start, clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu);
	return is_named;
}

bool runtimes_are_waiting(const struct process *process)
{
	for (unsigned id = 0; process->runtimes && runtime_of(id); id++)
		if (process->runtimes->all[id].attachment == ATTACHMENT_WAITING)
			return true;
	return false;
}

static void apply_claim(const struct claim *claim, unsigned id, struct region *region)
{
	if (claim->start > region->start) {
		region->size = (uint32_t)MIN(region->size, claim->start - region->start);
	} else if (claim->end > region->start) {
		region->size = (uint32_t)MIN(region->size, claim->end - region->start);
		region->runtime = (uint16_t)(id + 1);
		if (claim->has_no_rules)
			region->table = REGION_ANONYMOUS;
		if (claim->has_no_rules && claim->is_of_file)
			region->index = REGION_FILE_CLAIM;
	}
}

/* A claim as addresses, as far as it bears on `address`. */
static struct claim place_claim(const struct process *process, const struct image *image,
				struct claim claim, uint64_t address)
{
	const struct mapping *mapping;

	if (!claim.is_of_file)
		return claim;
	mapping = space_find(&process->space, address);
	if (!mapping || !mapping->file || mapping->anchor || mapping->file->image != image)
		return (struct claim){ 0 };
	claim.start += mapping->shift;
	claim.end += mapping->shift;
	return claim;
}

void runtimes_claim(const struct process *process, struct region *region)
{
	bool is_anonymous = region->table == REGION_ANONYMOUS;

	for (unsigned id = 0; process->runtimes && runtime_of(id); id++) {
		const struct attached_runtime *attached = runtimes_find(process, id);

		if (!attached)
			continue;
		if (is_anonymous && attached->instance.claims_anonymous_code && !region->runtime)
			region->runtime = (uint16_t)(id + 1);
		for (size_t i = 0; i < MIN(attached->instance.claim_count, MAX_CLAIMS); i++) {
			struct claim claim =
				place_claim(process, attached->image, attached->instance.claims[i],
					    region->start);

			apply_claim(&claim, id, region);
		}
	}
}

bool runtimes_find_code(const struct process_view *view, uint64_t address, struct walk_code *code)
{
	struct region probe = { .start = address, .size = 1 };
	struct code_place place;

	if (!code_find(view, address, &place))
		return false;
	/* Until its runtime is attached, claimed code would pass for code that needs analysis. */
	if (place.image && (!place.image->runtimes || runtimes_in_image(place.image, NULL) &
							      ~runtimes_in_process(view->process)))
		runtimes_update(view, false);
	runtimes_claim(view->process, &probe);
	if (probe.table == REGION_ANONYMOUS) {
		place.mapping->is_cached = true;
		*code = (struct walk_code){ .region = probe };
		return true;
	}
	if (!code_find_for_walk(view, address, code))
		return false;
	runtimes_claim(view->process, &code->region);
	return true;
}
