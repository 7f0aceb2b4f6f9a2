#include "names/location.h"

struct error *location_set_frames(struct profile *profile, uint32_t id,
				  const struct named_frames *named)
{
	AUTO_VECTOR VECTOR(struct profile_line) lines = { 0 };

	for (const struct named_frame *frame = named->frames; frame < named->frames + named->count;
	     frame++) {
		struct profile_function function = { .start_line = frame->start_line };
		struct profile_line line = { .line = frame->line };

		TRY(profile_add_string(profile, frame->name, &function.name));
		TRY(profile_add_string(profile, frame->linkage_name ?: "", &function.linkage_name));
		TRY(profile_add_string(profile, frame->file ?: "", &function.file));
		TRY(profile_add_function(profile, &function, &line.function));
		TRY(VECTOR_PUSH(&lines, line));
	}
	return profile_name_location(profile, id, lines.items, lines.count);
}

const struct profile_function *location_function(const struct profile *profile,
						 const struct profile_location *location)
{
	size_t last = (size_t)location->first_line + location->line_count - 1;

	return profile_function(profile,
				location->line_count ? profile->lines.items[last].function : 0);
}

bool location_lacks_name(const struct profile *profile, uint32_t id)
{
	const char *name = profile_string(
		profile, location_function(profile, &profile->locations.items[id])->name);
	const char *offset = strrchr(name, '+');

	return !name[0] || (offset && !strncmp(offset, "+0x", 3) && offset[3] &&
			    !offset[3 + strspn(offset + 3, "0123456789abcdef")]);
}
