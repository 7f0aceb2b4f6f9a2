#include "runtime/v8/functions.h"

#include <stdio.h>

#include "base/numbers.h"

enum {
	SCRIPT_SOURCE = 8,
	SCRIPT_NAME = 16,
	SCRIPT_LINE_OFFSET = 24,
	SCRIPT_TYPE = 48,
	SCRIPT_IS_WASM = 3,
	DEBUG_INFO_SCRIPT = 24,

	/* A ScopeInfo has slots for what its flags say, in a fixed order. */
	SCOPE_FLAGS = 8,
	SCOPE_LOCAL_COUNT = 24,
	SCOPE_VARIABLE_PART = 32,
	MOST_INLINED_LOCALS = 74,
	HAS_CLASS_VARIABLE = 1 << 10,
	HAS_FUNCTION_NAME = 3 << 12,
	HAS_INFERRED_NAME = 1 << 14,

	NAME_BYTES = 512,
	PATH_BYTES = 2048,
	SOURCE_CHUNK = 1 << 16,
	LONGEST_SOURCE = 1 << 26,
	MOST_LINES = 1 << 22,
	MOST_BYTES = 64 << 20,
};

void v8_functions_deinit(struct v8_functions *functions)
{
	VECTOR_EACH(function, &functions->all_functions)
		free(*function);
	VECTOR_EACH(script, &functions->all_scripts) {
		VECTOR_DEINIT(&(*script)->line_ends);
		free(*script);
	}
	VECTOR_DEINIT(&functions->all_functions);
	VECTOR_DEINIT(&functions->all_scripts);
	map_deinit(&functions->functions);
	map_deinit(&functions->scripts);
	*functions = (struct v8_functions){ 0 };
}

void v8_functions_trim(struct v8_functions *functions)
{
	if (functions->bytes > MOST_BYTES)
		v8_functions_deinit(functions);
}

static bool succeeds(struct error *error)
{
	error_destroy(error);
	return !error;
}

/* V8 works out where lines end only when it needs them, so this reads the source. */
static bool find_line_ends(struct v8_heap *heap, uint64_t source, struct v8_script *script)
{
	AUTO_FREE uint16_t *text = calloc(SOURCE_CHUNK + 1, sizeof *text);
	uint32_t length = v8_is_string(heap, source) ? v8_string_length(heap, source) : 0;

	if (!text || !length || length > LONGEST_SOURCE)
		return false;
	for (uint32_t start = 0; start < length; start += SOURCE_CHUNK) {
		uint32_t count = MIN(length - start, SOURCE_CHUNK + 1U);

		if (script->line_ends.count > MOST_LINES ||
		    !v8_read_string(heap, source, start, count, text))
			return false;
		for (uint32_t i = 0; i < count && i < SOURCE_CHUNK; i++) {
			bool ends = text[i] == '\n' || (text[i] | 1) == 0x2029 ||
				    (text[i] == '\r' && (i + 1 == count || text[i + 1] != '\n'));

			if (ends && !succeeds(VECTOR_PUSH(&script->line_ends, start + i)))
				return false;
		}
	}
	return succeeds(VECTOR_PUSH(&script->line_ends, length));
}

static const struct v8_script *script_at(struct v8_functions *functions, struct v8_heap *heap,
					 uint64_t address)
{
	uint64_t id = v8_field(heap, address, V8_SCRIPT_ID),
		 name = v8_field(heap, address, SCRIPT_NAME);
	struct v8_script *script = map_get(&functions->scripts, address);
	char path[PATH_BYTES] = "";

	if (script && script->id == id)
		return script;
	/* What eval() runs has no name. */
	if (v8_type(heap, name) == V8_NO_TYPE ||
	    (v8_is_string(heap, name) && !v8_read_text(heap, name, path, sizeof path)))
		return NULL;
	script = calloc(1, sizeof *script + strlen(path) + 1);
	if (!script || !succeeds(VECTOR_PUSH(&functions->all_scripts, script))) {
		free(script);
		return NULL;
	}
	script->id = id;
	script->line_offset = v8_small_integer(v8_field(heap, address, SCRIPT_LINE_OFFSET));
	memcpy(script->name, path, strlen(path) + 1);
	/* One frame can have many scripts inlined in it, and nothing is trimmed meanwhile. */
	if (functions->bytes > MOST_BYTES ||
	    !find_line_ends(heap, v8_field(heap, address, SCRIPT_SOURCE), script))
		VECTOR_DEINIT(&script->line_ends);
	functions->bytes += sizeof *script + strlen(path) + 4 * script->line_ends.capacity;
	return !heap->memory.failed && succeeds(map_put(&functions->scripts, address, script))
		       ? script
		       : NULL;
}

/* 0 if it is not known. */
static uint32_t line_of(const struct v8_script *script, int32_t position)
{
	size_t low = 0, high = script && position >= 0 ? script->line_ends.count : 0, count = high;
	int64_t line;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (script->line_ends.items[middle] < (uint32_t)position)
			low = middle + 1;
		else
			high = middle;
	}
	line = low < count ? (int64_t)low + 1 + script->line_offset : 0;
	return line > 0 ? (uint32_t)line : 0;
}

/* The strings may be any object, or none. */
struct declaration {
	uint64_t name, inferred_name;
	int32_t position;
};

static struct declaration declaration_in_scope(struct v8_heap *heap, uint64_t scope)
{
	bool is_new = heap->release->version.scope_starts_with_position;
	uint32_t flags = v8_field32(heap, scope, is_new ? SCOPE_FLAGS : SCOPE_FLAGS + 4);
	uint64_t locals = (uint32_t)v8_small_integer(v8_field(heap, scope, SCOPE_LOCAL_COUNT));
	uint64_t at = SCOPE_VARIABLE_PART + (is_new ? 16 : 0);
	struct declaration declaration = { 0 };

	at += 8 * (locals + (locals <= MOST_INLINED_LOCALS ? locals : 1));
	at += flags & HAS_CLASS_VARIABLE ? 8 : 0;
	if (flags & HAS_FUNCTION_NAME) {
		declaration.name = v8_field(heap, scope, at);
		at += 16;
	}
	if (flags & HAS_INFERRED_NAME) {
		declaration.inferred_name = v8_field(heap, scope, at);
		at += 8;
	}
	declaration.position =
		v8_small_integer(v8_field(heap, scope, is_new ? SCOPE_VARIABLE_PART : at));
	return declaration;
}

static bool read_declaration(struct v8_heap *heap, uint64_t shared, struct declaration *declaration)
{
	uint64_t name = v8_field(heap, shared, heap->release->shared_name);

	/* Until it is compiled, a function has no scope. */
	if (!name || v8_is_string(heap, name)) {
		*declaration = (struct declaration){ .name = name, .position = -1 };
		return true;
	}
	if (v8_type(heap, name) != heap->release->types.scope)
		return false;
	/* The code at the top of a script or module has no name, and other slots. */
	if (v8_field32(heap, shared, heap->release->layout.shared_literal_id))
		*declaration = declaration_in_scope(heap, name);
	return true;
}

/* False if the string has been moved. */
static bool read_name(struct v8_heap *heap, uint64_t string, char *text)
{
	if (!(string & 1))
		return true;
	return v8_is_string(heap, string) ? v8_read_text(heap, string, text, NAME_BYTES)
					  : v8_type(heap, string) != V8_NO_TYPE;
}

/* A flame graph would merge all anonymous functions, so they are named by their place. */
static void name_by_place(const struct v8_script *script, uint32_t line, char *text)
{
	const char *path = script ? script->name : "", *slash = strrchr(path, '/');

	if (!*path)
		snprintf(text, NAME_BYTES, "(anonymous)");
	else
		snprintf(text, NAME_BYTES, "(anonymous %.400s:%u)", slash ? slash + 1 : path, line);
}

static struct v8_function *add_function(struct v8_functions *functions, struct v8_function fields,
					const char *name)
{
	struct v8_function *function = malloc(sizeof *function + strlen(name) + 1);

	if (!function || !succeeds(VECTOR_PUSH(&functions->all_functions, function))) {
		free(function);
		return NULL;
	}
	*function = fields;
	memcpy(function->name, name, strlen(name) + 1);
	functions->bytes += 2 * sizeof *function + strlen(name);
	return function;
}

static struct v8_function *read_function(struct v8_functions *functions, struct v8_heap *heap,
					 uint64_t shared)
{
	uint64_t address = v8_field(heap, shared, heap->release->layout.shared_script);
	struct declaration declaration = { 0 };
	const struct v8_script *script = NULL;
	char name[NAME_BYTES] = "";
	uint32_t line;

	if (v8_type(heap, address) == heap->release->types.debug_info)
		address = v8_field(heap, address, DEBUG_INFO_SCRIPT);
	if (v8_type(heap, address) == heap->release->types.script) {
		/* An export's own name is just its number. */
		if (v8_small_integer(v8_field(heap, address, SCRIPT_TYPE)) == SCRIPT_IS_WASM)
			return add_function(functions, (struct v8_function){ .is_wasm = true },
					    "[wasm]");
		script = script_at(functions, heap, address);
		if (!script)
			return NULL;
	}
	if (!read_declaration(heap, shared, &declaration) ||
	    !read_name(heap, declaration.name, name) ||
	    (!*name && !read_name(heap, declaration.inferred_name, name)) || heap->memory.failed)
		return NULL;
	line = line_of(script, declaration.position);
	if (!*name)
		name_by_place(script, line, name);
	return add_function(functions, (struct v8_function){ .start_line = line, .script = script },
			    name);
}

const struct v8_function *v8_function_at(struct v8_functions *functions, struct v8_heap *heap,
					 uint64_t shared)
{
	const struct v8_layout *layout = &heap->release->layout;
	struct v8_function *function = map_get(&functions->functions, shared);
	uint32_t fingerprint;

	if (v8_type(heap, shared) != heap->release->types.shared)
		return NULL;
	fingerprint = v8_fingerprint(
		v8_field(heap, v8_field(heap, shared, layout->shared_script), V8_SCRIPT_ID),
		v8_field32(heap, shared, layout->shared_literal_id));
	if (function && function->fingerprint == fingerprint)
		return function;
	function = read_function(functions, heap, shared);
	if (!function)
		return NULL;
	function->fingerprint = fingerprint;
	return succeeds(map_put(&functions->functions, shared, function)) ? function : NULL;
}

const struct v8_function *v8_function_find(struct v8_functions *functions, struct v8_heap *heap,
					   uint64_t shared, uint32_t fingerprint)
{
	const struct v8_function *function = map_get(&functions->functions, shared);

	if (!function || function->fingerprint != fingerprint)
		function = v8_function_at(functions, heap, shared);
	return function && function->fingerprint == fingerprint ? function : NULL;
}

uint64_t v8_bytecode_of(struct v8_heap *heap, uint64_t shared)
{
	uint64_t data = v8_field(heap, shared, V8_SHARED_DATA);

	/* Baseline code takes the bytecode's place, and points to it. */
	if (v8_type(heap, data) == heap->release->types.code)
		data = v8_field(heap, data, heap->release->version.code_data);
	return v8_type(heap, data) == heap->release->types.bytecode ? data : 0;
}

bool v8_add_frame(const struct v8_function *function, int32_t position, struct managed_names *names)
{
	if (!function || names->count == MAX_INLINED)
		return false;
	names->frames[names->count++] = (struct managed_name){
		.name = function->name,
		.file = function->script && *function->script->name ? function->script->name : NULL,
		.line = line_of(function->script, position),
		.start_line = function->start_line,
	};
	return true;
}
