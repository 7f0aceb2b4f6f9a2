#include "process/space.h"

#include <elf.h>

#include "base/numbers.h"

void space_clear(struct address_space *space, struct file_set *files)
{
	VECTOR_EACH(mapping, &space->mappings)
		file_set_release(files, mapping->file);
	VECTOR_DEINIT(&space->mappings);
}

struct error *space_copy(struct address_space *copy, const struct address_space *space)
{
	TRY(VECTOR_RESERVE(&copy->mappings, space->mappings.count));
	copy->serial = space->serial;
	VECTOR_EACH(mapping, &space->mappings) {
		struct mapping *child = &copy->mappings.items[copy->mappings.count++];

		*child = *mapping;
		child->is_tried = child->is_cached = child->is_sampled = false;
		if (child->file)
			child->file->users++;
	}
	return NULL;
}

struct mapping *space_find(const struct address_space *space, uint64_t address)
{
	size_t after = VECTOR_UPPER_BOUND(&space->mappings, start, address);

	if (!after || address >= space->mappings.items[after - 1].end)
		return NULL;
	return &space->mappings.items[after - 1];
}

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

bool map_report_has_file(const struct map_report *report)
{
	/* A 32-bit process has another vdso than ours. */
	if (!strcmp(report->path, VDSO_PATH))
		return report->start > UINT32_MAX;
	return report->identity.inode && !starts_with(report->path, "/anon_hugepage") &&
	       !starts_with(report->path, "/dev/zero") && !starts_with(report->path, "[");
}

static bool is_same_file(const struct mapped_file *old, const struct mapped_file *new)
{
	if (old == new || !old || !new)
		return old == new;
	/* One report is from /proc, and the other from perf. */
	return (old->identity.generation == GENERATION_UNKNOWN) !=
		       (new->identity.generation == GENERATION_UNKNOWN) &&
	       old->identity.device == new->identity.device &&
	       old->identity.inode == new->identity.inode && !mapped_file_has_changed(old);
}

static bool is_anonymous(const struct mapping *mapping)
{
	return !mapping->file || mapping->anchor;
}

/* Whether every address that both hold means the same in each, as after an mprotect. */
static bool is_equivalent(const struct mapping *old, const struct mapping *new)
{
	if (is_anonymous(old) || is_anonymous(new))
		return is_anonymous(old) && is_anonymous(new);
	return is_same_file(old->file, new->file) && old->shift == new->shift;
}

static struct error *make_mapping(struct file_set *files, const struct map_report *report,
				  const struct map_report *neighbour, struct mapping *mapping)
{
	const struct map_report *source = map_report_has_file(report) ? report : neighbour;

	*mapping = (struct mapping){ .start = report->start, .end = report->end };
	if (!source)
		return NULL;
	mapping->shift = source->start - source->offset;
	mapping->anchor = source == neighbour ? source->start : 0;
	return file_set_get(files, source, &mapping->file);
}

/* Makes `new` carry on what is known of the `old` mapping that it overlaps. */
static void succeed(struct address_space *space, struct mapping *new, const struct mapping *old,
		    uint64_t time, bool *invalidates)
{
	if (is_equivalent(old, new)) {
		new->serial = MAX(new->serial, old->serial);
		new->replaced_at = MAX(new->replaced_at, old->replaced_at);
		new->is_cached |= old->is_cached;
		new->is_sampled |= old->is_sampled;
	} else if (old->is_cached || old->serial) {
		new->serial = ++space->serial;
		new->replaced_at = time;
		*invalidates |= old->is_cached;
	}
	if (!new->file && old->file) {
		new->file = old->file;
		new->file->users++;
		new->shift = old->shift;
		new->anchor = old->anchor ? old->anchor : old->start;
	}
	if (old->file && old->file == new->file && old->shift == new->shift)
		new->serial_if_copy =
			MAX(new->serial_if_copy, old->anchor ? old->serial_if_copy : old->serial);
	else if (old->is_cached || old->serial)
		new->serial_if_copy = new->serial;
}

struct error *space_map(struct address_space *space, struct file_set *files,
			const struct map_report *report, const struct map_report *neighbour,
			uint64_t time, bool *invalidates)
{
	struct mapping new, pieces[3], *items;
	size_t first, end, count = 0;

	if (report->end <= report->start)
		return NULL;
	TRY(VECTOR_RESERVE(&space->mappings, 2));
	TRY(make_mapping(files, report, neighbour, &new));
	items = space->mappings.items;
	first = VECTOR_UPPER_BOUND(&space->mappings, end, new.start);
	end = VECTOR_UPPER_BOUND(&space->mappings, start, new.end - 1);
	if (end == first + 1 && items[first].start <= new.start &&new.end <= items[first].end &&
	    is_equivalent(&items[first], &new)) {
		file_set_release(files, new.file);
		return NULL;
	}
	for (size_t i = first; i < end; i++)
		succeed(space, &new, &items[i], time, invalidates);

	if (first < end && items[first].start < new.start) {
		pieces[count] = items[first];
		pieces[count++].end = new.start;
	}
	pieces[count++] = new;
	if (first < end && items[end - 1].end > new.end) {
		pieces[count] = items[end - 1];
		pieces[count++].start = new.end;
	}
	for (size_t i = 0; i < count; i++)
		if (pieces[i].file && pieces[i].start != new.start)
			pieces[i].file->users++;
	for (size_t i = first; i < end; i++)
		file_set_release(files, items[i].file);
	memmove(items + first + count, items + end, (space->mappings.count - end) * sizeof *items);
	memcpy(items + first, pieces, count * sizeof *items);
	space->mappings.count += count - (end - first);
	return NULL;
}

/*
 * Segments can share a page of the file and still load far apart, so the offset of the mapping
 * does not say which one it is. The offset of each instruction does.
 */
bool mapping_next_part(const struct mapping *mapping, const struct elf_file *elf, uint64_t address,
		       struct mapping_part *part)
{
	uint64_t low = mapping->start - mapping->shift, high = mapping->end - mapping->shift;
	bool found = false;

	/* A copy on a huge page can begin before the file does. */
	if (low > high)
		low = 0;
	VECTOR_EACH(segment, &elf->segments) {
		uint64_t start = MAX(segment->offset, low);
		uint64_t end = MIN(segment->offset + segment->file_size, high);

		if (segment->type != PT_LOAD || !(segment->flags & PF_X) || start >= end ||
		    end + mapping->shift <= address ||
		    (found && start + mapping->shift >= part->start))
			continue;
		*part = (struct mapping_part){ start + mapping->shift, end + mapping->shift,
					       mapping->shift + segment->offset - segment->address,
					       segment };
		found = true;
	}
	return found;
}
