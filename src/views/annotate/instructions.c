/* The listing by instruction, or by address where there is no code to read. */
#include <inttypes.h>

#include "arch/instruction.h"
#include "base/numbers.h"
#include "base/text.h"
#include "symbols/functions.h"
#include "symbols/namer.h"
#include "views/annotate/subject.h"

enum {
	LARGEST_FUNCTION = 4 << 20
};

struct row {
	uint64_t address, target;
	uint8_t bytes[LONGEST_INSTRUCTION];
	uint8_t length;
	bool is_local; /* Its target is in the same function. */
};

/* The code of one mapping. */
struct listing {
	struct elf_file *elf;
	struct function_index *functions;
	struct namer *namer;
	uint64_t bias;
	VECTOR(struct row) rows;
};

static void listing_deinit(struct listing *listing)
{
	namer_destroy(listing->namer);
	function_index_destroy(listing->functions);
	elf_file_destroy(listing->elf);
	VECTOR_DEINIT(&listing->rows);
}

/* Our mappings are at the file's own addresses, and other tools' are where it was loaded. */
static struct error *find_bias(struct listing *listing, const struct profile_mapping *mapping,
			       uint64_t address)
{
	uint64_t offset = address - mapping->start + mapping->file_offset;

	VECTOR_EACH(segment, &listing->elf->segments) {
		uint64_t own = offset - segment->offset + segment->address;

		listing->bias = address - own;
		if (elf_segment_at(listing->elf, own) == segment)
			return NULL;
	}
	return error_new("%s: has no code at the profile's addresses", listing->elf->name);
}

static struct error *listing_init(struct listing *listing, const struct subject *subject,
				  const struct spot *spot)
{
	const struct profile *profile = subject->table.profile;
	const struct profile_mapping *mapping = profile_mapping(profile, spot->mapping);
	struct debug_store *store = subject->options->store;
	struct debug_search search = { -1, NULL, debug_store_find_referred, store };
	AUTO_PTR(elf_file) debug = NULL;

	if (mapping->kind != FRAME_NATIVE)
		return error_new("a profile does not keep %s code",
				 mapping->kind == FRAME_KERNEL ? "the kernel's" : "managed");
	TRY(debug_store_find_code(store, profile, mapping, &listing->elf));
	if (!listing->elf->arch)
		return error_new("%s: is for an unknown machine", listing->elf->name);
	TRY(find_bias(listing, mapping, spot->address));
	debug = debug_store_find_debug(store, listing->elf->build_id,
				       profile_string(profile, mapping->path));
	search.found = debug;
	TRY(function_index_create(listing->elf, &search, NULL, &listing->functions));
	TRY(namer_create(listing->elf, &search, store->warnings, &listing->namer));
	namer_read_source(listing->namer, &search, store->warnings);
	return NULL;
}

static bool is_within(struct listing *listing, uint64_t address, const char *symbol, uint64_t start)
{
	struct found_function found = function_index_find(listing->functions, address);

	return symbol ? found.symbol && !strcmp(found.symbol, symbol)
		      : !found.symbol && found.start == start;
}

/* Of the function that is not inlined. */
static struct error *find_bounds(struct listing *listing, const struct spot *spot, uint64_t *start,
				 uint64_t *end)
{
	uint64_t address = spot->address - listing->bias;
	struct found_function found = function_index_find(listing->functions, address);
	AUTO_FREE char *symbol = found.symbol ? strdup(found.symbol) : NULL;
	const char *plus = strrchr(spot->frame->name, '+');
	uint64_t named = plus ? strtoull(plus + 1, NULL, 16) : 0;

	if (found.symbol && !symbol)
		return error_no_memory();
	*start = address;
	*end = address + 1;
	while (address - *start < LARGEST_FUNCTION &&
	       is_within(listing, *start - 1, symbol, found.start))
		--*start;
	while (*end - address < LARGEST_FUNCTION && is_within(listing, *end, symbol, found.start))
		++*end;
	/* With no FDE either, the start was derived from the code, and is in the name. */
	if (!symbol && *end - *start == 1 && named && address - named < LARGEST_FUNCTION)
		*start = named;
	return NULL;
}

static struct error *decode_function(struct listing *listing, const struct spot *spot,
				     uint64_t *done)
{
	AUTO(elf_data) code = { 0 };
	uint64_t start = 0, end = 0, from;

	TRY(find_bounds(listing, spot, &start, &end));
	from = MAX(start, *done);
	TRY(elf_read_address(listing->elf, from, end - from + LONGEST_INSTRUCTION, &code));
	for (*done = from; *done < end && *done - from < code.size;) {
		struct bytes rest = { code.data + (*done - from), code.size - (*done - from) };
		struct row row = { *done,
				   .length = (uint8_t)MIN(
					   rest.size, listing->elf->arch->instruction_alignment) };
		struct instruction instruction;

		if (instruction_decode(listing->elf->arch, rest, *done, &instruction)) {
			row.length = instruction.length;
			if (!instruction.is_indirect &&
			    (instruction.flow == FLOW_CALL || instruction.flow == FLOW_JUMP ||
			     instruction.flow == FLOW_BRANCH))
				row.target = instruction.target;
			row.is_local = row.target > start && row.target < end;
		}
		memcpy(row.bytes, rest.data, row.length);
		TRY(VECTOR_PUSH(&listing->rows, row));
		*done += row.length;
	}
	return NULL;
}

static struct error *decode(struct listing *listing, struct spot *first, const struct spot *end)
{
	uint64_t done = 0;

	for (struct spot *spot = first; spot < end; spot++) {
		uint64_t address = spot->address - listing->bias;

		if (address >= done)
			TRY(decode_function(listing, spot, &done));
		spot->row = VECTOR_UPPER_BOUND(&listing->rows, address, address) - 1;
	}
	return NULL;
}

static void write_frame(const char *before, const char *name, const char *file, uint32_t line,
			FILE *stream)
{
	fputs(before, stream);
	text_write_terminal(stream, name);
	if (!file || !*file)
		return;
	fputc(' ', stream);
	text_write_terminal(stream, frame_base_name(file));
	if (line)
		fprintf(stream, ":%u", line);
}

/*
 * "f a.c:3 > g b.h:9", or "" with no source. `*is_own` is false for what an inlined subject is not.
 */
static struct error *describe_origin(const struct subject *subject, struct listing *listing,
				     uint64_t address, char **text, bool *is_own)
{
	struct named_frames named;
	FILE *stream;
	size_t size;

	TRY(namer_lookup(listing->namer, address, &named));
	stream = open_memstream(text, &size);
	if (!stream)
		return error_no_memory();
	*is_own = false;
	for (size_t i = named.count; i-- > 0;) {
		const struct named_frame *frame = &named.frames[i];

		*is_own |= !strcmp(frame->name, subject->frame->name);
		if (named.count > 1 || frame->file)
			write_frame(i + 1 < named.count ? " > " : "", frame->name, frame->file,
				    frame->line, stream);
	}
	return fclose(stream) ? error_no_memory() : NULL;
}

static struct error *write_instruction(struct listing *listing, const struct row *row, FILE *stream)
{
	struct named_frames named;
	char text[160];

	if (!instruction_format(listing->elf->arch, (struct bytes){ row->bytes, row->length },
				row->address, text, sizeof text))
		snprintf(text, sizeof text, ".byte %#x", row->bytes[0]);
	fprintf(stream, "%8" PRIx64 "  %s", row->address, text);
	if (row->target && !row->is_local) {
		TRY(namer_lookup(listing->namer, row->target, &named));
		write_frame(" <", named.frames[named.count - 1].name, NULL, 0, stream);
		fputc('>', stream);
	}
	fputc('\n', stream);
	return NULL;
}

static bool is_always_inlined(const struct subject *subject)
{
	VECTOR_EACH(spot, &subject->spots)
		if (spot->frame->kind != FRAME_INLINED)
			return false;
	return true;
}

static struct error *write_listing(struct subject *subject, struct listing *listing, FILE *stream)
{
	bool was_shown = true, is_inlined = is_always_inlined(subject);
	AUTO_FREE char *last_origin = NULL;

	TRY(subject_tally(subject, listing->rows.count));
	subject_write_heading(" Address  Instruction", stream);
	for (size_t i = 0; i < listing->rows.count; i++) {
		const struct tally *tally = &subject->rows.items[i];
		bool is_shown = subject_shows(subject, i, 0, listing->rows.count), is_own = false;
		AUTO_FREE char *origin = NULL;

		if (is_shown)
			TRY(describe_origin(subject, listing, listing->rows.items[i].address,
					    &origin, &is_own));
		is_shown &= !is_inlined || is_own || tally->total;
		if (!is_shown && was_shown)
			fprintf(stream, "%45s\n", "...");
		if (is_shown && origin && *origin &&
		    (!was_shown || !last_origin || strcmp(origin, last_origin) != 0))
			fprintf(stream, "%37s; %s\n", "", origin);
		was_shown = is_shown;
		if (!is_shown)
			continue;
		free(last_origin);
		last_origin = TAKE(origin);
		subject_write_tally(subject, tally, stream);
		TRY(write_instruction(listing, &listing->rows.items[i], stream));
	}
	return NULL;
}

static struct error *write_addresses(struct subject *subject, struct spot *first,
				     const struct spot *end, FILE *stream)
{
	size_t count = 0;

	for (struct spot *spot = first; spot < end; spot++) {
		count += spot == first || spot->address != spot[-1].address;
		spot->row = count - 1;
	}
	TRY(subject_tally(subject, count));
	subject_write_heading("         Address", stream);
	for (const struct spot *spot = first; spot < end; spot++) {
		const struct frame *frames;

		if ((spot > first && spot->row == spot[-1].row) ||
		    !subject->rows.items[spot->row].total)
			continue;
		subject_write_tally(subject, &subject->rows.items[spot->row], stream);
		fprintf(stream, "%16" PRIx64, spot->address);
		frames = frames_of_location(&subject->table, spot->location, &count);
		for (size_t i = 0; i < count && (count > 1 || *frames->file); i++)
			write_frame(i ? " > " : "  ", frames[i].name, frames[i].file,
				    frames[i].line, stream);
		fputc('\n', stream);
	}
	return NULL;
}

static struct error *write_mapping(struct subject *subject, struct spot *first,
				   const struct spot *end, FILE *stream)
{
	AUTO(listing) listing = { 0 };
	struct error *error;

	VECTOR_EACH(spot, &subject->spots)
		spot->row = SIZE_MAX;
	error = listing_init(&listing, subject, first) ?: decode(&listing, first, end);
	if (!error)
		return write_listing(subject, &listing, stream);
	write_frame("\nNo instructions: ", error->message, NULL, 0, stream);
	fputc('\n', stream);
	error_destroy(error);
	return end[-1].address ? write_addresses(subject, first, end, stream) : NULL;
}

struct error *annotate_instructions(struct subject *subject, FILE *stream)
{
	struct spot *spots = subject->spots.items;

	for (size_t first = 0, end; first < subject->spots.count; first = end) {
		end = VECTOR_UPPER_BOUND(&subject->spots, mapping, spots[first].mapping);
		TRY(write_mapping(subject, spots + first, spots + end, stream));
	}
	return NULL;
}
