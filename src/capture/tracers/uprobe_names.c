#include "capture/tracers/uprobe_names.h"

#include <elf.h>
#include <stdio.h>

bool uprobe_code_offset_of(const struct elf_file *elf, uint64_t address, uint64_t *offset)
{
	return address && uprobe_offset_of(elf, address, offset) &&
	       (elf_segment_at(elf, address)->flags & PF_X);
}

void near_names_consider(struct near_names *near, const char *name)
{
	struct near_name fresh = { 0 };
	size_t length = strlen(name);

	if (!length || length >= LONGEST_SPELLING)
		return;
	fresh.distance = spelling_distance(near->wanted, name);
	if (fresh.distance > 2 + near->slack && !strcasestr(name, near->wanted))
		return;
	memcpy(fresh.text, name, length);
	for (struct near_name *at = near->best; at < near->best + MOST_NEAR_NAMES; at++) {
		struct near_name other = *at;

		if (!*fresh.text || !strcmp(other.text, fresh.text))
			return;
		if (!*other.text || fresh.distance < other.distance) {
			*at = fresh;
			fresh = other;
		}
	}
}

struct error *near_names_suggest(const struct near_names *near, struct error *error)
{
	char text[MOST_NEAR_NAMES * (LONGEST_SPELLING + 2)];
	struct error *fuller;
	int length = 0;

	for (size_t i = 0; i < MOST_NEAR_NAMES && *near->best[i].text; i++)
		length += sprintf(text + length, "%s%s", i ? ", " : "", near->best[i].text);
	if (!length)
		return error;
	fuller = error_with_code(error->code, "%s; did you mean %s?", error->message, text);
	error_destroy(error);
	return fuller;
}
