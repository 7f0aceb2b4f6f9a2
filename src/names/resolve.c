#include "names/resolve.h"

#include <elf.h>

#include "base/numbers.h"
#include "names/location.h"

struct place {
	uint32_t mapping, location;
};

static int by_mapping(const void *left, const void *right)
{
	return COMPARE(((const struct place *)left)->mapping,
		       ((const struct place *)right)->mapping);
}

/* Our mappings are at the file's own addresses, and other tools' are where it was loaded. */
static bool find_bias(const struct profile_mapping *mapping, const struct elf_file *elf,
		      uint64_t *bias)
{
	VECTOR_EACH(segment, &elf->segments) {
		if (segment->type != PT_LOAD || !(segment->flags & PF_X))
			continue;
		*bias = 0;
		if (segment->address == mapping->start)
			return true;
		/* A debug file has lost the offsets, with the code. */
		*bias = mapping->start - mapping->file_offset -
			(segment->address - segment->offset);
		if (segment->file_size == segment->memory_size &&
		    mapping->file_offset < segment->offset + segment->file_size &&
		    segment->offset < mapping->file_offset + (mapping->end - mapping->start))
			return true;
	}
	return false;
}

static bool has_line(const struct profile *profile, uint32_t location)
{
	return location_function(profile, &profile->locations.items[location])->file;
}

static bool adds_to(const struct profile *profile, uint32_t location,
		    const struct named_frames *named)
{
	size_t count = profile->locations.items[location].line_count;

	return named->has_symbol && named->count >= count &&
	       (named->count > count || location_lacks_name(profile, location) ||
		(named->frames[0].file && !has_line(profile, location)));
}

/* A server has no more for a file whose DWARF has been read, but a directory may have its .dwo. */
static bool is_worth_a_search(const struct profile *profile, const struct debug_store *store,
			      const struct place *places, size_t count)
{
	for (size_t i = 0; !store->directory_count && i < count; i++)
		if (has_line(profile, places[i].location))
			return false;
	return true;
}

static struct error *resolve_mapping(struct profile *profile, struct debug_store *store,
				     const struct place *places, size_t count, bool *is_improved)
{
	const struct profile_mapping *mapping = profile_mapping(profile, places->mapping);
	AUTO_PTR(elf_file) debug =
		debug_store_find_debug(store, profile_string(profile, mapping->build_id),
				       profile_string(profile, mapping->path));
	struct debug_search search = { -1, debug, debug_store_find_referred, store };
	AUTO_PTR(elf_file) code = NULL;
	AUTO_PTR(namer) namer = NULL;
	struct debuginfod *server;
	uint64_t bias;

	if (!debug)
		return NULL;
	/* The code only bounds symbols that have no size, which is not worth a download. */
	server = TAKE(store->server);
	error_destroy(debug_store_find_code(store, profile, mapping, &code));
	store->server = server;
	if (!find_bias(mapping, code ?: debug, &bias))
		return NULL;
	TRY(namer_create(code ?: debug, &search, code ? store->warnings : NULL, &namer));
	namer_read_source(namer, &search, store->warnings);
	for (const struct place *place = places; place < places + count; place++) {
		struct named_frames named;

		TRY(namer_lookup(namer, profile->locations.items[place->location].address - bias,
				 &named));
		if (!adds_to(profile, place->location, &named))
			continue;
		TRY(location_set_frames(profile, place->location, &named));
		*is_improved = true;
	}
	return NULL;
}

static bool could_gain(const struct profile *profile, const struct profile_location *location)
{
	const struct profile_mapping *mapping = profile_mapping(profile, location->mapping);
	const struct profile_function *function = location_function(profile, location);
	const char *at = strrchr(profile_string(profile, function->name), '@');

	return mapping->kind == FRAME_NATIVE && mapping->build_id && !(at && !strcmp(at, "@plt"));
}

struct error *names_resolve(struct profile *profile, struct debug_store *store, size_t *improved)
{
	AUTO_VECTOR VECTOR(struct place) places = { 0 };

	*improved = 0;
	for (uint32_t id = 1; id < profile->locations.count; id++)
		if (could_gain(profile, &profile->locations.items[id]))
			TRY(VECTOR_PUSH(
				&places,
				(struct place){ profile->locations.items[id].mapping, id }));
	VECTOR_SORT(&places, by_mapping);
	for (size_t first = 0, end; first < places.count; first = end) {
		bool is_improved = false;

		end = VECTOR_UPPER_BOUND(&places, mapping, places.items[first].mapping);
		if (!is_worth_a_search(profile, store, places.items + first, end - first))
			continue;
		warn_of(store->warnings, resolve_mapping(profile, store, places.items + first,
							 end - first, &is_improved));
		*improved += is_improved;
	}
	return NULL;
}
