#include "rows/cfi/scan.h"

#include "base/numbers.h"

enum {
	ENTRY_ALIGNMENT = 4,
	ENTRY_SIZE_MIN = 8,
	RADIX_BITS = 11,
};

struct scan {
	struct cfi_parser *parser;
	struct fde_list *list;
	size_t swallowed;    /* The last entry seen inside another, so that none is sought twice. */
	size_t fdes_seen;    /* Discarded ones too. */
	struct map start_of; /* The search table by FDE offset, made only when there is doubt. */
};

static void scan_deinit(struct scan *scan)
{
	map_deinit(&scan->start_of);
}

void fde_list_deinit(struct fde_list *list)
{
	VECTOR_DEINIT(&list->fdes);
}

void cfi_damage_add(struct cfi_damage *damage, size_t offset, const char *problem, size_t functions)
{
	if (!damage->problem) {
		damage->problem = problem;
		damage->offset = offset;
	}
	damage->skipped += functions;
}

static struct error *index_search_table(struct scan *scan)
{
	const struct cfi_section *section = scan->parser->section;

	if (scan->start_of.count)
		return NULL;
	for (uint64_t i = 0; i < section->table.count; i++) {
		struct map_entry *slot;
		uint64_t start, address;

		cfi_search_table_entry(&section->table, i, &start, &address);
		TRY(map_enter(&scan->start_of, address - section->address, &slot));
		slot->number = start;
	}
	return NULL;
}

static struct error *accept(struct scan *scan, size_t offset, const struct cfi_entry *entry)
{
	scan->fdes_seen += entry->kind == ENTRY_FDE || entry->kind == ENTRY_DISCARDED_FDE;
	if (entry->kind != ENTRY_FDE)
		return NULL;
	return VECTOR_PUSH(&scan->list->fdes,
			   (struct listed_fde){ entry->start, (uint32_t)(entry->end - entry->start),
						(uint32_t)offset });
}

/* Believes every length. That is `enough` if all parses, and the search table agrees. */
static struct error *scan_quickly(struct scan *scan, bool *enough)
{
	const struct cfi_section *section = scan->parser->section;
	struct cfi_entry entry;

	*enough = false;
	if (!section->is_debug_frame && !section->table.count)
		return NULL;
	TRY(VECTOR_RESERVE(&scan->list->fdes, section->table.count));
	for (size_t offset = 0; offset < section->bytes.size; offset = entry.next) {
		if (cfi_parse_entry(scan->parser, offset, &entry))
			return NULL;
		TRY(accept(scan, offset, &entry));
	}
	*enough = section->is_debug_frame || scan->fdes_seen == section->table.count;
	return NULL;
}

/* Whether an entry, if only a damaged one, seems to start at `offset`. */
static bool is_boundary(struct scan *scan, size_t offset)
{
	size_t size = scan->parser->section->bytes.size;
	struct cfi_entry entry;

	if (size - offset < sizeof(uint32_t) || map_find(&scan->start_of, offset) ||
	    !cfi_parse_entry(scan->parser, offset, &entry))
		return true;
	if (cfi_points_to_cie(scan->parser, offset) || (entry.next && entry.kind == ENTRY_CIE))
		return true;
	/* Only its CIE is in doubt, if its length leads to another entry. */
	return entry.next &&
	       (size - entry.next <= sizeof(uint32_t) || map_find(&scan->start_of, entry.next) ||
		cfi_points_to_cie(scan->parser, entry.next));
}

/* Where the next entry after `offset` starts, going by anything but the length there. */
static size_t resynchronise(struct scan *scan, size_t offset, size_t limit)
{
	struct cfi_entry entry;

	for (offset += ENTRY_SIZE_MIN; offset < limit; offset++)
		if (map_find(&scan->start_of, offset) ||
		    cfi_find_entry(scan->parser, offset, offset + 1, 1, &entry) == offset)
			return offset;
	return limit;
}

/* A length that is too long takes in the entries after it; one too short loses instructions. */
static bool length_is_sound(struct scan *scan, size_t offset, const struct cfi_entry *entry)
{
	struct cfi_entry inner;
	size_t from = offset + ENTRY_SIZE_MIN, found;

	if (!entry->next || !is_boundary(scan, entry->next))
		return false;
	/* In .debug_frame a CIE pointer is often 0, so an FDE is too easily seen inside another. */
	if (scan->parser->section->is_debug_frame)
		return true;
	if (scan->swallowed >= from)
		return entry->next <= scan->swallowed;
	found = cfi_find_entry(scan->parser, from, entry->next, ENTRY_ALIGNMENT, &inner);
	if (found < entry->next)
		scan->swallowed = found;
	return found == entry->next;
}

static bool is_padding(struct bytes bytes, size_t offset)
{
	while (offset < bytes.size && !bytes.data[offset])
		offset++;
	return offset == bytes.size;
}

static struct error *scan_carefully(struct scan *scan)
{
	struct cfi_parser *parser = scan->parser;
	struct bytes bytes = parser->section->bytes;

	scan->list->fdes.count = 0;
	TRY(index_search_table(scan));
	for (size_t offset = 0, next; offset < bytes.size; offset = next) {
		struct cfi_entry entry;
		const char *problem = cfi_parse_entry(parser, offset, &entry);

		next = entry.next;
		if (entry.kind == ENTRY_TERMINATOR && !map_find(&scan->start_of, offset) &&
		    is_boundary(scan, next))
			continue;
		if (!next && is_padding(bytes, offset))
			break;
		if (entry.kind == ENTRY_TERMINATOR || !length_is_sound(scan, offset, &entry)) {
			problem = problem ? problem : "entry has a wrong length";
			next = resynchronise(scan, offset, bytes.size);
		}
		if (problem)
			cfi_damage_add(&scan->list->damage, offset, problem,
				       entry.kind != ENTRY_CIE);
		else
			TRY(accept(scan, offset, &entry));
	}
	return NULL;
}

/* A stable radix sort: qsort would take a quarter of the time of reading a large library. */
static struct error *sort_by_start(struct fde_list *list)
{
	AUTO_FREE struct listed_fde *spare = NULL;
	size_t count = list->fdes.count;
	uint64_t differing = 0;
	bool sorted = true;

	for (size_t i = 1; i < count; i++) {
		differing |= list->fdes.items[i].start ^ list->fdes.items[0].start;
		sorted &= list->fdes.items[i].start >= list->fdes.items[i - 1].start;
	}
	if (sorted)
		return NULL;
	spare = calloc(count, sizeof *spare);
	if (!spare)
		return error_no_memory();
	list->fdes.capacity = count;
	for (unsigned shift = 0; shift < 64 && differing >> shift; shift += RADIX_BITS) {
		uint32_t place[(1 << RADIX_BITS) + 1] = { 0 };
		const uint64_t mask = (1 << RADIX_BITS) - 1;
		struct listed_fde *from = list->fdes.items;

		for (size_t i = 0; i < count; i++)
			place[(from[i].start >> shift & mask) + 1]++;
		for (size_t digit = 1; digit <= mask; digit++)
			place[digit] += place[digit - 1];
		for (size_t i = 0; i < count; i++)
			spare[place[from[i].start >> shift & mask]++] = from[i];
		list->fdes.items = spare;
		spare = from;
	}
	return NULL;
}

static bool has_overlap(const struct fde_list *list)
{
	for (size_t i = 1; i < list->fdes.count; i++)
		if (list->fdes.items[i].start - list->fdes.items[i - 1].start <
		    list->fdes.items[i - 1].size)
			return true;
	return false;
}

/* An FDE with a damaged address would cut into another function. The search table tells which. */
static struct error *resolve_overlaps(struct scan *scan)
{
	struct fde_list *list = scan->list;
	size_t kept = 0;

	TRY(index_search_table(scan));
	for (size_t i = 0; i < list->fdes.count; i++) {
		const struct listed_fde *fde = &list->fdes.items[i];
		const struct map_entry *listed = map_find(&scan->start_of, fde->offset);
		struct listed_fde *last = &list->fdes.items[kept ? kept - 1 : 0];

		if (listed && listed->number != fde->start) {
			cfi_damage_add(&list->damage, fde->offset,
				       "FDE's address is not the one in .eh_frame_hdr", 1);
			continue;
		}
		if (kept && last->start == fde->start) /* Identical functions, folded. */
			continue;
		if (kept)
			last->size = (uint32_t)MIN(last->size, fde->start - last->start);
		list->fdes.items[kept++] = *fde;
	}
	list->fdes.count = kept;
	return NULL;
}

struct error *cfi_scan(struct cfi_parser *parser, struct fde_list *list)
{
	AUTO(scan) scan = { .parser = parser, .list = list };
	bool enough;

	if (parser->section->bytes.size > UINT32_MAX)
		return error_new("%s is 4 GiB or more", cfi_section_name(parser->section));
	TRY(scan_quickly(&scan, &enough));
	if (!enough)
		TRY(scan_carefully(&scan));
	if (parser->out_of_memory)
		return error_no_memory();
	TRY(sort_by_start(list));
	return has_overlap(list) ? resolve_overlaps(&scan) : NULL;
}
