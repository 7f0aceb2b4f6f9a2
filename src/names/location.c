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
