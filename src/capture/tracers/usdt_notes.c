/* USDT probes, as SystemTap's <sys/sdt.h> describes them: one note for each site. */
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>

#include "base/numbers.h"
#include "capture/tracers/uprobe_names.h"

#define NOTES_SECTION ".note.stapsdt"
#define NOTE_OWNER "stapsdt"

enum {
	NOTE_TYPE = 3,
	LONGEST_NAME = 1024,
};

struct usdt_note {
	uint64_t address, base, semaphore;
	char name[LONGEST_NAME]; /* With its provider. */
};

/* False for a note of another kind, or a damaged one. */
static bool read_note(struct reader *notes, struct usdt_note *note)
{
	uint32_t owner_size = reader_u32(notes), size = reader_u32(notes), type = reader_u32(notes);
	struct reader owner = reader_slice(notes, align_up(owner_size, 4));
	struct reader body = reader_slice(notes, size);
	const char *provider;

	reader_take(notes, MIN(align_up(size, 4) - size, reader_left(notes)));
	note->address = reader_u64(&body);
	note->base = reader_u64(&body);
	note->semaphore = reader_u64(&body);
	provider = reader_string(&body);
	snprintf(note->name, sizeof note->name, "%s:%s", provider, reader_string(&body));
	return type == NOTE_TYPE && !strcmp(reader_string(&owner), NOTE_OWNER) && !body.failed;
}

static struct error *add_site(const struct elf_file *elf, const struct elf_section *base,
			      const struct usdt_note *note, struct uprobe_site_list *list)
{
	/* A tool such as prelink moves the sections, and leaves the notes as they were. */
	uint64_t shift = base && note->base ? base->address - note->base : 0;
	struct uprobe_site site = { 0 };

	/* The linker keeps the note of a function that it discards. */
	if (!uprobe_code_offset_of(elf, note->address + shift, &site.offset))
		return NULL;
	if (note->semaphore && !uprobe_offset_of(elf, note->semaphore + shift, &site.semaphore))
		return error_new(
			"the semaphore of %s is not in the file, so the kernel cannot set it",
			note->name);
	return VECTOR_PUSH(&list->sites, site);
}

struct error *usdt_find_probe(const struct uprobe_file *file, const char *wanted,
			      struct uprobe_site_list *list)
{
	const struct elf_section *section = elf_find_section(file->elf, NOTES_SECTION);
	const struct elf_section *base = elf_find_section(file->elf, ".stapsdt.base");
	struct near_names near = { wanted, .slack = LONGEST_SPELLING };
	AUTO(elf_data) data = { 0 };
	struct usdt_note note;
	struct reader notes;

	if (!section)
		return error_with_code(ENOENT, "it was built without USDT probes");
	TRY(elf_read_section(file->elf, section, &data));
	for (notes = reader_of(elf_data_bytes(&data), NOTES_SECTION); !reader_done(&notes);) {
		if (!read_note(&notes, &note))
			continue;
		if (!fnmatch(wanted, note.name, 0))
			TRY(add_site(file->elf, base, &note, list));
		else
			near_names_consider(&near, note.name);
	}
	if (list->sites.count)
		return NULL;
	TRY(reader_check(&notes, "a note"));
	return near_names_suggest(&near, error_with_code(ENOENT, "no USDT probe %s", wanted));
}
