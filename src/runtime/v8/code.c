#include "runtime/v8/code.h"

#include "runtime/v8/maglev.h"
#include "runtime/v8/positions.h"

enum {
	STREAM_CODE = 8,
	CODE_STREAM = 32,
	CODE_START = 40,
	KIND_MASK = 15,
	WRAPPED_SHARED = 8,
	INLINING_BYTES = 16,

	/* In DeoptimizationData, counted from the inlining positions. */
	EXITS_START = 1,
	FIRST_EXIT = 4,
	EXIT_FIELDS = 3,
	EXIT_BYTES = 4,

	SEARCH_STEP = 4096,
	LARGEST_CODE = 4 << 20,
	START_GRAIN = 256,
	MOST_STARTS = 1 << 16,
};

/* An InstructionStream, just before the instructions, and its Code point to each other. */
static bool code_at(struct v8_heap *heap, uint64_t start, struct v8_code *code)
{
	const struct v8_version *version = &heap->release->version;
	uint64_t stream = start - version->stream_header + 1;
	uint64_t object = v8_field(heap, stream, STREAM_CODE);

	if (v8_type(heap, stream) != heap->release->types.stream ||
	    v8_type(heap, object) != heap->release->types.code ||
	    v8_field(heap, object, CODE_STREAM) != stream ||
	    v8_field(heap, object, CODE_START) != start)
		return false;
	*code = (struct v8_code){ object, start, v8_field32(heap, object, version->code_size),
				  v8_field32(heap, object, version->code_flags) & KIND_MASK,
				  v8_field(heap, object, version->code_data) };
	return true;
}

static bool could_be_object(const uint8_t *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof word);
	return word % 8 == 1 && word <= V8_ADDRESS_MASK;
}

/* Finds the last code that starts at or before `pc`. */
static bool search_back(struct v8_heap *heap, uint64_t pc, struct v8_code *code)
{
	uint64_t first = pc - pc % V8_CODE_ALIGNMENT, loaded = 0;
	uint8_t page[SEARCH_STEP];

	for (uint64_t start = first; first - start < LARGEST_CODE; start -= V8_CODE_ALIGNMENT) {
		uint64_t header = start - heap->release->version.stream_header;
		const uint8_t *bytes = &page[header % SEARCH_STEP];

		if (!loaded || header < loaded) {
			loaded = header - header % SEARCH_STEP;
			if (!memory_read_now(&heap->memory, loaded, page, sizeof page))
				return false;
		}
		if (could_be_object(bytes) && could_be_object(bytes + STREAM_CODE) &&
		    code_at(heap, start, code))
			return true;
	}
	return false;
}

bool v8_find_code(struct v8_heap *heap, struct map *starts, uint64_t pc, struct v8_code *code)
{
	struct map_entry *entry = map_find(starts, pc / START_GRAIN);
	bool is_found =
		entry && code_at(heap, entry->number, code) && pc - code->start < code->size;
	struct error *error;

	if (!is_found && search_back(heap, pc, code) && pc - code->start < code->size) {
		is_found = true;
		if (starts->count == MOST_STARTS) {
			map_deinit(starts);
			*starts = (struct map){ 0 };
		}
		error = map_enter(starts, pc / START_GRAIN, &entry);
		if (!error)
			entry->number = code->start;
		error_destroy(error);
	}
	/* Instructions that only looked like pointers have been followed. */
	heap->memory.failed = false;
	return is_found;
}

uint64_t v8_optimised_function(struct v8_heap *heap, const struct v8_code *code)
{
	uint64_t shared;

	if (code->kind <= heap->release->baseline_kind)
		return 0;
	shared = v8_element(heap, code->data, heap->release->deopt_inlinings - 1U);
	if (v8_type(heap, shared) != heap->release->types.shared)
		shared = v8_field(heap, shared, WRAPPED_SHARED);
	return shared;
}

int64_t v8_exit_at(struct v8_heap *heap, const struct v8_code *code, uint64_t offset)
{
	uint64_t start = (uint32_t)v8_small_integer(
		v8_element(heap, code->data, heap->release->deopt_inlinings + EXITS_START));

	if (!start || offset < start || offset + EXIT_BYTES > code->size ||
	    (offset - start) % EXIT_BYTES)
		return -1;
	return (int64_t)((offset - start) / EXIT_BYTES);
}

uint32_t v8_exit_field(struct v8_heap *heap, const struct v8_code *code, int64_t exit,
		       enum v8_exit_field field)
{
	uint64_t index = heap->release->deopt_inlinings + FIRST_EXIT + EXIT_FIELDS * (uint64_t)exit;

	return (uint32_t)v8_small_integer(v8_element(heap, code->data, index + field));
}

/* Adds the inlined frames at `position`, and leaves that as the call in the outermost function. */
static bool add_inlined(struct v8_functions *functions, struct v8_heap *heap,
			const struct v8_code *code, const struct v8_function *outer,
			struct v8_position *position, struct managed_names *names)
{
	uint64_t literals = v8_element(heap, code->data, heap->release->deopt_literals);
	AUTO(v8_bytes) inlinings = { 0 };

	if (!v8_read_byte_array(heap, v8_element(heap, code->data, heap->release->deopt_inlinings),
				&inlinings))
		return false;
	while (position->inlining >= 0) {
		struct reader reader = v8_reader(&inlinings);
		const struct v8_function *function = outer;
		uint64_t call;
		uint32_t literal;

		if ((uint64_t)position->inlining >= inlinings.size / INLINING_BYTES)
			return false;
		reader_seek(&reader, (uint64_t)position->inlining * INLINING_BYTES);
		call = reader_u64(&reader);
		literal = reader_u32(&reader);
		/* A function that is inlined in itself has no literal. */
		if (literal != UINT32_MAX)
			function = v8_function_at(functions, heap,
						  v8_element(heap, literals, literal));
		if (!v8_add_frame(function, position->in_script, names))
			return false;
		*position = v8_unpack_position(call);
	}
	return true;
}

bool v8_name_code(struct v8_functions *functions, struct v8_heap *heap, const struct v8_code *code,
		  struct v8_place place, const struct v8_function *outer,
		  struct managed_names *names)
{
	uint64_t table = v8_field(heap, code->object, heap->release->version.code_positions);
	uint64_t offset = place.offset - !place.is_interrupted;
	struct v8_position position;
	int64_t exit;

	if (code->kind == heap->release->baseline_kind)
		return v8_add_frame(outer, v8_baseline_position(heap, code->data, table, offset),
				    names);
	if (code->kind == heap->release->baseline_kind + 1U)
		return heap->release->version.has_known_maglev
			       ? v8_name_maglev(functions, heap, code, place, outer, names)
			       : v8_add_frame(outer, -1, names);
	/* When code is thrown away, its frames are made to return to their exits. */
	exit = place.is_interrupted ? -1 : v8_exit_at(heap, code, place.offset);
	if (exit >= 0)
		offset = v8_exit_field(heap, code, exit, V8_EXIT_PC) - 1U;
	return v8_find_position(heap, table, (int64_t)offset, &position) &&
	       (position.inlining < 0 ||
		add_inlined(functions, heap, code, outer, &position, names)) &&
	       v8_add_frame(outer, position.in_script, names);
}
