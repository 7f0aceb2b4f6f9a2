#include "process/code.h"

#include <elf.h>

#include "base/numbers.h"

enum {
	COMPARED_BYTES = 512
};

static struct image *open_file(const struct process_view *view, const struct mapping *mapping)
{
	struct locate_request where = {
		.start = mapping->start, .end = mapping->end, .time = view->time, .task = view->task
	};
	const struct process *process = view->process;

	for (int i = 0; i < LOCATE_ANCESTORS && process; i++) {
		where.ancestors[i] = process->parent;
		process = process_find(view->table, process->parent);
	}
	return file_set_open(&view->table->files, mapping->file, where);
}

/* Whether the process has the file's bytes around `address`, if the mapping is as `guess` says. */
static bool holds_text(const struct process_view *view, const struct mapping *guess,
		       const struct elf_file *elf, uint64_t address)
{
	uint8_t theirs[COMPARED_BYTES], ours[COMPARED_BYTES];
	struct mapping_part part;
	uint64_t start, size;
	struct error *error;

	if (!mapping_next_part(guess, elf, address, &part) || part.start > address)
		return false;
	start = MAX(part.start, align_down(address, COMPARED_BYTES));
	size = MIN(part.end, align_down(address, COMPARED_BYTES) + COMPARED_BYTES) - start;
	error = elf_read(elf, start - guess->shift, ours, size);
	error_destroy(error);
	return !error && proc_read_memory(view->task, start, theirs, size) == size &&
	       !memcmp(theirs, ours, size);
}

/* Settles whether anonymous memory is a copy of the text of the file that it lies among. */
static void settle_copy(const struct process_view *view, struct mapping *mapping,
			const struct image *image, uint64_t address)
{
	uint64_t anchor_offset = mapping->anchor - mapping->shift;
	uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
	struct mapping guess = *mapping;

	mapping->anchor = 0;
	for (size_t i = 0; image && i < image->elf->segments.count; i++) {
		const struct elf_segment *anchor = &image->elf->segments.items[i], *text;
		uint64_t bias = mapping->shift + anchor->offset - anchor->address;

		if (anchor->type != PT_LOAD || anchor_offset < align_down(anchor->offset, page) ||
		    anchor_offset >= anchor->offset + anchor->file_size)
			continue;
		text = elf_segment_at(image->elf, address - bias);
		if (!text)
			continue;
		guess.shift = bias + text->address - text->offset;
		if (holds_text(view, &guess, image->elf, address)) {
			if (mapping->shift == guess.shift)
				mapping->serial = mapping->serial_if_copy;
			mapping->shift = guess.shift;
			return;
		}
	}
	file_set_release(&view->table->files, TAKE(mapping->file));
}

void code_open(const struct process_view *view, struct mapping *mapping, uint64_t address)
{
	const struct image *image;

	if (!mapping->file || mapping->is_tried)
		return;
	image = open_file(view, mapping);
	if (image && mapping->is_postponed)
		process_invalidate(view->table, view->process);
	mapping->is_postponed = mapping->file->is_too_new;
	mapping->is_tried = !mapping->is_postponed;
	if (mapping->anchor)
		settle_copy(view, mapping, image, address);
}

bool code_find(const struct process_view *view, uint64_t address, struct code_place *place)
{
	struct mapping *mapping = space_find(&view->process->space, address);
	struct image *image;

	*place = (struct code_place){ .mapping = mapping };
	if (!mapping)
		return false;
	mapping->is_sampled = true;
	code_open(view, mapping, address);
	image = mapping->file ? mapping->file->image : NULL;
	if (image && mapping_next_part(mapping, image->elf, address, &place->part) &&
	    place->part.start <= address) {
		place->image = image;
		image->last_used = view->time;
	}
	return true;
}

bool code_find_for_walk(const struct process_view *view, uint64_t address, struct walk_code *code)
{
	struct code_place place;

	/* What lies between a file's segments is not code. */
	if (!code_find(view, address, &place) ||
	    (!place.image && place.mapping->file && place.mapping->file->image))
		return false;
	place.mapping->is_cached = true;
	*code = (struct walk_code){ .region = { .start = address, .size = 1 } };
	if (place.image)
		code->table = image_table(&view->table->files.images, place.image,
					  address - place.part.bias);
	if (!code->table) {
		code->region.table = mapping_is_anonymous_code(place.mapping) ? REGION_ANONYMOUS
									      : REGION_NO_FILE;
		return true;
	}
	code->bias = place.part.bias;
	/* Just this address: another may need a fuller table. */
	code->region = table_region(code->table, address, address + 1, place.part.bias);
	return true;
}

size_t code_read(const struct process_view *view, uint64_t address, void *into, size_t size)
{
	const struct mapping *mapping = space_find(&view->process->space, address);
	const struct image *image;
	struct error *error;

	if (!mapping)
		return 0;
	size = MIN(size, mapping->end - address);
	image = mapping->file && !mapping->anchor ? mapping->file->image : NULL;
	if (!image)
		return process_memory_read(view, address, into, size);
	if (address - mapping->shift >= image->elf->size)
		return 0;
	size = MIN(size, image->elf->size - (address - mapping->shift));
	error = elf_read(image->elf, address - mapping->shift, into, size);
	error_destroy(error);
	return error ? 0 : size;
}
