#include "audit/shadow.h"

#include <elf.h>
#include <string.h>

#include "base/numbers.h"

enum {
	ARM64_FEATURE_GCS = 1 << 2,
	MOST_NOTE_BYTES = 64 << 10,
};

static struct reader padded_slice(struct reader *reader, uint32_t size)
{
	struct reader slice = reader_slice(reader, size);

	reader_take(reader, MIN(align_up(reader->offset, 8) - reader->offset, reader_left(reader)));
	return slice;
}

static bool has_mark(struct reader properties, const struct arch *arch)
{
	bool is_arm64 = arch == &arch_arm64;

	while (!reader_done(&properties)) {
		uint32_t type = reader_u32(&properties);
		struct reader value = padded_slice(&properties, reader_u32(&properties));

		if (type == (is_arm64 ? GNU_PROPERTY_AARCH64_FEATURE_1_AND
				      : GNU_PROPERTY_X86_FEATURE_1_AND))
			return reader_u32(&value) &
			       (is_arm64 ? ARM64_FEATURE_GCS : GNU_PROPERTY_X86_FEATURE_1_SHSTK);
	}
	return false;
}

/* Older linkers give the note no segment of its own, but it is always aligned to 8. */
static const struct elf_segment *find_notes(const struct elf_file *elf)
{
	const struct elf_segment *own = elf_find_segment(elf, PT_GNU_PROPERTY);

	VECTOR_EACH(segment, &elf->segments)
		if (!own && segment->type == PT_NOTE && segment->alignment == 8)
			return segment;
	return own;
}

struct error *shadow_read_mark(const struct elf_file *elf, bool *is_marked)
{
	const struct elf_segment *segment = find_notes(elf);
	AUTO(elf_data) data = { 0 };
	struct reader notes;

	*is_marked = false;
	if (!segment || !elf_holds(elf, segment->offset, segment->file_size))
		return NULL;
	TRY(elf_read_range(elf, segment->offset, MIN(segment->file_size, MOST_NOTE_BYTES), &data));
	notes = reader_of(elf_data_bytes(&data), elf->name);
	while (!reader_done(&notes)) {
		uint32_t owner_size = reader_u32(&notes), size = reader_u32(&notes);
		uint32_t type = reader_u32(&notes);
		struct reader owner = padded_slice(&notes, owner_size);
		struct reader properties = padded_slice(&notes, size);
		const uint8_t *name = reader_take(&owner, sizeof ELF_NOTE_GNU);

		if (type == NT_GNU_PROPERTY_TYPE_0 && name &&
		    !memcmp(name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU))
			*is_marked |= has_mark(properties, elf->arch);
	}
	return NULL;
}

enum shadow_state shadow_state_in(const char *status)
{
	const char *line = strstr(status, "\nx86_Thread_features:");

	if (!line)
		return SHADOW_UNREPORTED;
	return memmem(line, strcspn(line + 1, "\n") + 1, "shstk", strlen("shstk")) ? SHADOW_ON
										   : SHADOW_OFF;
}

const char *shadow_state_name(enum shadow_state state)
{
	static const char *const names[] = { "unreported", "off", "on" };

	return names[state];
}
