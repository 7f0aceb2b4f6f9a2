#include "runtime/luajit/prototypes.h"

#include <stdio.h>
#include <string.h>

#include "base/numbers.h"

enum {
	LARGEST_PROTOTYPE = 16 << 20,
	MOST_BYTES = 32 << 20,
	MOST_DESCENDANTS = 1024,
	NO_STAMP = 1 << LUAJIT_STAMP_BITS,
	HAS_CHILDREN = 1, /* A prototype's flag. */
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
static uint64_t object_of(const struct lua_prototype *prototype, size_t constant)
{
	uint64_t end = prototype->header.constants - prototype->address, object;

	memcpy(&object, prototype->bytes + end - 8 * (constant + 1), sizeof object);
	return object;
}

static bool read_strings(struct lua_prototypes *prototypes, struct memory *memory,
			 struct lua_prototype *prototype)
{
	uint64_t end = prototype->header.constants - prototype->address;
	size_t count = prototype->header.object_count;
	char text[LUA_LONGEST_NAME + 1];

	if (end > prototype->header.size || count > end / 8)
		return false;
	prototype->strings = (const char **)calloc(count + 1, sizeof *prototype->strings);
	for (size_t i = 0; prototype->strings && i < count; i++) {
		if (prototypes->bytes > 2UL * MOST_BYTES)
			return false;
		if (read_string(memory, object_of(prototype, i), text, sizeof text))
			prototype->strings[i] = keep_text(prototypes, text);
	}
	return prototype->strings && !memory->failed;
}

/* Reads the header as it is now, and gives its stamp, or NO_STAMP if there is no prototype. */
static uint64_t read_header(struct memory *memory, uint64_t address,
			    struct luajit_prototype *header)
{
	struct luajit_identity identity = { 0 };
	uint64_t tail;

	if (!memory_read_now(memory, address, header, sizeof *header) ||
	    header->type != LUAJIT_PROTOTYPE || header->size > LARGEST_PROTOTYPE ||
	    header->size < sizeof *header + UINT64_C(4) * header->instruction_count)
		return NO_STAMP;
	identity.prototype = *header;
	tail = luajit_tail_size(header);
	if (!memory_read_now(memory, header->chunk, &identity.chunk, sizeof identity.chunk) ||
	    (tail && !memory_read_now(memory, address + header->size - tail, identity.tail, tail)))
		return NO_STAMP;
	return luajit_stamp(&identity);
}

static uint64_t key_of(uint64_t address, uint64_t stamp)
{
	return luajit_mix(0, address) ^ stamp;
}

static struct lua_prototype *find_copy(const struct lua_prototypes *prototypes, uint64_t address,
				       uint64_t stamp)
{
	struct lua_prototype *copy = map_get(&prototypes->by_identity, key_of(address, stamp));

	return copy && copy->address == address ? copy : NULL;
}

static struct lua_prototype *add_copy(struct lua_prototypes *prototypes, struct memory *memory,
				      uint64_t address, uint64_t stamp)
{
	AUTO_PTR(lua_prototype) copy = calloc(1, sizeof *copy);
	struct luajit_prototype header;
	struct error *error;

	if (!copy || map_get(&prototypes->by_identity, key_of(address, stamp)) ||
	    read_header(memory, address, &header) != stamp)
		return NULL;
	memory->failed = false;
	*copy = (struct lua_prototype){ address, header, .bytes = calloc(header.size + 1, 1) };
	/* It may be collected while it is being read, so it is checked again. */
	if (!copy->bytes || !memory_read(memory, address, copy->bytes, header.size) ||
	    !(copy->chunk = read_chunk(prototypes, memory, &header)) ||
	    !read_strings(prototypes, memory, copy) ||
	    read_header(memory, address, &header) != stamp)
		return NULL;
	error = map_put(&prototypes->by_identity, key_of(address, stamp), copy);
	if (error) {
		error_destroy(error);
		return NULL;
	}
	prototypes->bytes +=
		sizeof *copy + copy->header.size + UINT64_C(8) * copy->header.object_count;
	return TAKE(copy);
}

/* Gives the function that a constant stands for, unless it is none or has been copied before. */
static struct lua_prototype *adopt(struct lua_prototypes *prototypes, struct memory *memory,
				   const struct lua_prototype *parent, uint32_t constant)
{
	uint64_t address = object_of(parent, constant);
	struct luajit_prototype header;
	uint64_t stamp = read_header(memory, address, &header);
	struct lua_prototype *known, *child;

	if (stamp == NO_STAMP || header.chunk != parent->header.chunk)
		return NULL;
	known = find_copy(prototypes, address, stamp);
	child = known ?: add_copy(prototypes, memory, address, stamp);
	if (child) {
		child->parent = parent;
		child->constant = constant;
	}
	return known ? NULL : child;
}

/* Nothing leads from a function to the one that defines it, so this goes the other way. */
static void add_descendants(struct lua_prototypes *prototypes, struct memory *memory,
			    const struct lua_prototype *root)
{
	const struct lua_prototype *family[MOST_DESCENDANTS + 1] = { root };
	size_t count = 1;

	for (size_t i = 0; i < count; i++) {
		const struct lua_prototype *parent = family[i];

		for (uint32_t constant = 0;
		     parent->header.flags & HAS_CHILDREN && constant < parent->header.object_count;
		     constant++) {
			if (count > MOST_DESCENDANTS || prototypes->bytes > MOST_BYTES ||
			    memory->spent > MEMORY_BUDGET / 2)
				return;
			if (!parent->strings[constant] &&
			    (family[count] = adopt(prototypes, memory, parent, constant)))
				count++;
		}
	}
}

const struct lua_prototype *lua_prototypes_find(struct lua_prototypes *prototypes,
						struct memory *memory, uint64_t address,
						uint64_t stamp)
{
	const struct lua_prototype *copy = find_copy(prototypes, address, stamp);

	if (!copy && (copy = add_copy(prototypes, memory, address, stamp)))
		add_descendants(prototypes, memory, copy);
	return copy;
}
