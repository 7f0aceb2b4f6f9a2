#include "runtime/luajit/prototypes.h"

#include <stdio.h>
#include <string.h>

#include "base/numbers.h"

enum {
	LARGEST_PROTOTYPE = 16 << 20,
	MOST_BYTES = 32 << 20,
	LONGEST_NAME = 255,
	LONGEST_CHUNK = 1023,
	LONGEST_EXCERPT = 45, /* Of a chunk that is named by its own text, as in a traceback. */
};

static void lua_prototype_destroy(struct lua_prototype *prototype)
{
	if (!prototype)
		return;
	free(prototype->bytes);
	free((void *)prototype->strings);
	free(prototype);
}

DEFINE_AUTO_PTR(lua_prototype)

void lua_prototypes_deinit(struct lua_prototypes *prototypes)
{
	MAP_EACH(entry, &prototypes->by_identity)
		lua_prototype_destroy(entry->pointer);
	map_deinit(&prototypes->by_identity);
	intern_deinit(&prototypes->texts);
	*prototypes = (struct lua_prototypes){ 0 };
}

void lua_prototypes_trim(struct lua_prototypes *prototypes)
{
	if (prototypes->bytes > MOST_BYTES)
		lua_prototypes_deinit(prototypes);
}

static const char *keep_text(struct lua_prototypes *prototypes, const char *text)
{
	uint32_t count = intern_count(&prototypes->texts), id;
	struct error *error = intern_add(&prototypes->texts, text, strlen(text), &id);

	if (error) {
		error_destroy(error);
		return NULL;
	}
	if (id == count)
		prototypes->bytes += strlen(text) + sizeof(struct interned);
	return intern_data(&prototypes->texts, id);
}

/* Cuts it to fit. False if the object is not a string. */
static bool read_string(struct memory *memory, uint64_t address, char *text, size_t size)
{
	struct luajit_string string;

	if (!memory_read(memory, address, &string, sizeof string) || string.type != LUAJIT_STRING)
		return false;
	size = MIN(size - 1, string.length);
	text[size] = '\0';
	return memory_read(memory, address + sizeof string, text, size);
}

static const char *read_chunk(struct lua_prototypes *prototypes, struct memory *memory,
			      const struct luajit_prototype *header)
{
	char text[LONGEST_CHUNK + 1], shown[LONGEST_EXCERPT + 32];
	int length = 0;

	if (!read_string(memory, header->chunk, text, sizeof text))
		return NULL;
	if (*text == '@' || *text == '=')
		return keep_text(prototypes, text + 1);
	while (length < LONGEST_EXCERPT && (unsigned char)text[length] >= ' ')
		length++;
	if (header->first_line == UINT32_MAX)
		snprintf(shown, sizeof shown, "[builtin:%.*s]", length, text);
	else
		snprintf(shown, sizeof shown, "[string \"%.*s%s\"]", length, text,
			 text[length] ? "..." : "");
	return keep_text(prototypes, shown);
}

/* The constants that are objects lie below `constants`, the first one highest. */
static bool read_strings(struct lua_prototypes *prototypes, struct memory *memory,
			 struct lua_prototype *prototype)
{
	uint64_t end = prototype->header.constants - prototype->address, object;
	size_t count = prototype->header.object_count;
	char text[LONGEST_NAME + 1];

	if (end > prototype->header.size || count > end / 8)
		return false;
	prototype->strings = (const char **)calloc(count + 1, sizeof *prototype->strings);
	for (size_t i = 0; prototype->strings && i < count; i++) {
		memcpy(&object, prototype->bytes + end - 8 * (i + 1), sizeof object);
		if (read_string(memory, object, text, sizeof text))
			prototype->strings[i] = keep_text(prototypes, text);
	}
	return prototype->strings && !memory->failed;
}

/* Reads the header as it is now, if the prototype has that stamp. */
static bool read_header(const struct runtime_process *process, uint64_t address, uint64_t stamp,
			struct luajit_prototype *header)
{
	struct luajit_identity identity = { 0 };
	uint64_t tail;

	if (!runtime_read(process, address, header, sizeof *header) ||
	    header->type != LUAJIT_PROTOTYPE || header->size > LARGEST_PROTOTYPE ||
	    header->size < sizeof *header + UINT64_C(4) * header->instruction_count)
		return false;
	identity.prototype = *header;
	tail = luajit_tail_size(header);
	return runtime_read(process, header->chunk, &identity.chunk, sizeof identity.chunk) &&
	       (!tail ||
		runtime_read(process, address + header->size - tail, identity.tail, tail)) &&
	       luajit_stamp(&identity) == stamp;
}

const struct lua_prototype *lua_prototypes_find(struct lua_prototypes *prototypes,
						const struct runtime_process *process,
						uint64_t address, uint64_t stamp)
{
	AUTO(memory) memory = { .process = process };
	uint64_t key = luajit_mix(0, address) ^ stamp;
	const struct lua_prototype *known = map_get(&prototypes->by_identity, key);
	AUTO_PTR(lua_prototype) prototype = NULL;
	struct luajit_prototype header;
	struct error *error;

	if (known)
		return known->address == address ? known : NULL;
	if (!read_header(process, address, stamp, &header) ||
	    !(prototype = calloc(1, sizeof *prototype)))
		return NULL;
	*prototype = (struct lua_prototype){ address, header, .bytes = calloc(header.size + 1, 1) };
	/* It may be collected while it is being read, so it is checked again. */
	if (!prototype->bytes || !memory_read(&memory, address, prototype->bytes, header.size) ||
	    !(prototype->chunk = read_chunk(prototypes, &memory, &header)) ||
	    !read_strings(prototypes, &memory, prototype) ||
	    !read_header(process, address, stamp, &header))
		return NULL;
	error = map_put(&prototypes->by_identity, key, prototype);
	if (error) {
		error_destroy(error);
		return NULL;
	}
	prototypes->bytes += sizeof *prototype + header.size + UINT64_C(8) * header.object_count;
	return TAKE(prototype);
}
