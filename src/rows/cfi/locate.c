#include "rows/cfi/locate.h"

#include <elf.h>
#include <errno.h>

#include "base/numbers.h"
#include "rows/cfi/entry.h"

enum {
	SECTION_MAX = 256 << 20,
	SEARCHED_SEGMENTS_MAX = 8,
	/* How much is read for the last FDE, whose length is not known before. */
	LAST_FDE_MAX = 1 << 20,
};

void located_cfi_deinit(struct located_cfi *cfi)
{
	elf_data_deinit(&cfi->contents);
	elf_data_deinit(&cfi->header);
}

/* False if there can be no rows: an object file's addresses are not yet known. */
static bool start_section(const struct elf_file *elf, struct cfi_section *section)
{
	const struct elf_section *text = elf_find_section(elf, ".text");
	const struct elf_section *got = elf_find_section(elf, ".got");

	section->arch = elf->arch;
	section->elf = elf;
	section->text_base = text ? text->address : 0;
	section->data_base = got ? got->address : 0;
	return elf->arch && elf->type != ET_REL;
}

static void use_contents(struct located_cfi *cfi)
{
	cfi->section.bytes = elf_data_bytes(&cfi->contents);
	cfi->section.address = cfi->contents.address;
}

static struct error *check_size(const struct elf_file *elf, const struct located_cfi *cfi,
				uint64_t size)
{
	if (size <= SECTION_MAX)
		return NULL;
	return error_with_code(EFBIG, "%s: %s is over the limit of %d MiB", elf->name,
			       cfi_section_name(&cfi->section), SECTION_MAX >> 20);
}

static struct error *read_by_section(const struct elf_file *elf, const struct elf_section *section,
				     struct located_cfi *cfi)
{
	TRY(check_size(elf, cfi, elf_inflated_size(elf, section)));
	TRY(elf_read_section(elf, section, &cfi->contents));
	use_contents(cfi);
	return NULL;
}

/* Gives the address of .eh_frame, or 0. The header is only an aid, so damage to it is no error. */
static uint64_t read_header(const struct elf_file *elf, struct located_cfi *cfi)
{
	const struct elf_segment *segment = elf_find_segment(elf, PT_GNU_EH_FRAME);
	uint64_t address;

	if (!segment)
		return 0;
	error_destroy(elf_read_address(elf, segment->address, MIN(segment->file_size, SECTION_MAX),
				       &cfi->header));
	if (!cfi_parse_header(elf_data_bytes(&cfi->header), segment->address, &address,
			      &cfi->section.table))
		return 0;
	return elf_segment_at(elf, address) ? address : 0;
}

/* Narrows the section, which may take in other data, to what its FDEs of real code span. */
static struct error *trim_to_entries(struct cfi_section *section)
{
	AUTO(cfi_parser) parser = { .section = section };
	size_t size = section->bytes.size, first = size, end = 0;
	size_t offset = -section->address % sizeof(uint32_t);
	struct cfi_entry entry;

	while (cfi_find_entry(&parser, offset, size, sizeof(uint32_t), &entry) < size) {
		if (entry.kind == ENTRY_FDE) {
			first = MIN(first, parser.cies.items[entry.cie].offset);
			end = entry.next;
		}
		offset = entry.next;
	}
	first = MIN(first, end);
	section->bytes = (struct bytes){ section->bytes.data + first, end - first };
	section->address += first;
	return parser.out_of_memory ? error_no_memory() : NULL;
}

/* Nothing states the size of .eh_frame, and it need not have a terminator. */
static struct error *read_by_header(const struct elf_file *elf, uint64_t address,
				    struct located_cfi *cfi)
{
	const struct elf_segment *segment = elf_segment_at(elf, address);
	uint64_t room = segment->address + segment->file_size - address, last = 0;
	AUTO(cfi_parser) parser = { .section = &cfi->section };
	struct cfi_entry entry;

	for (uint64_t i = 0; i < cfi->section.table.count; i++) {
		uint64_t start, fde;

		cfi_search_table_entry(&cfi->section.table, i, &start, &fde);
		if (fde - address < room)
			last = MAX(last, fde - address);
	}
	TRY(check_size(elf, cfi, last));
	TRY(elf_read_address(elf, address, last ? last + LAST_FDE_MAX : MIN(room, SECTION_MAX),
			     &cfi->contents));
	use_contents(cfi);
	if (!last)
		return trim_to_entries(&cfi->section);
	/* If the last FDE is damaged, its first byte stays, so that the scan reports it. */
	cfi->section.bytes.size = cfi_parse_entry(&parser, last, &entry) ? last + 1 : entry.next;
	return NULL;
}

static struct error *search_segments(const struct elf_file *elf, struct located_cfi *cfi)
{
	/* Code comes last: it shares a segment with .eh_frame only in some layouts. */
	static const uint32_t permissions[] = { PF_R, PF_R | PF_X };
	uint64_t bytes = 0;
	unsigned searched = 0;

	for (size_t i = 0; i < ARRAY_COUNT(permissions); i++) {
		VECTOR_EACH(segment, &elf->segments) {
			if (segment->type != PT_LOAD || segment->flags != permissions[i] ||
			    !segment->file_size || searched++ >= SEARCHED_SEGMENTS_MAX)
				continue;
			TRY(error_prefix(elf_count_search(&bytes, segment->file_size, ".eh_frame"),
					 "%s", elf->name));
			elf_data_deinit(&cfi->contents);
			TRY(elf_read_address(elf, segment->address, segment->file_size,
					     &cfi->contents));
			use_contents(cfi);
			TRY(trim_to_entries(&cfi->section));
			if (cfi->section.bytes.size)
				return check_size(elf, cfi, cfi->section.bytes.size);
		}
	}
	return NULL;
}

/* Section headers play no part in running a program, so they can be wrong and nobody notice. */
static bool agrees_with_segments(const struct elf_file *elf, const struct elf_section *section)
{
	const struct elf_segment *segment = elf_segment_at(elf, section->address);
	uint64_t within = segment ? section->address - segment->address : 0;

	return segment && section->offset == segment->offset + within &&
	       section->size <= segment->file_size - within;
}

struct error *cfi_locate_eh_frame(const struct elf_file *elf, struct located_cfi *cfi)
{
	const struct elf_section *section = elf_find_section(elf, ".eh_frame");
	uint64_t address;

	if (!start_section(elf, &cfi->section) || (section && section->type == SHT_NOBITS))
		return NULL;
	address = read_header(elf, cfi);
	if (section && agrees_with_segments(elf, section) &&
	    (!address || address == section->address))
		return read_by_section(elf, section, cfi);
	if (address)
		return read_by_header(elf, address, cfi);
	return section || !elf->sections.count ? search_segments(elf, cfi) : NULL;
}

struct error *cfi_locate_debug_frame(const struct elf_file *elf, struct located_cfi *cfi)
{
	const struct elf_section *section = elf_find_section(elf, ".debug_frame");

	cfi->section.is_debug_frame = true;
	if (!start_section(elf, &cfi->section) || !section)
		return NULL;
	return read_by_section(elf, section, cfi);
}
