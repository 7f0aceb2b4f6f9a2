#include "runtime/hotspot/methods.h"

#include <stdio.h>

#include "base/numbers.h"

enum {
	LONGEST_SYMBOL = 1024,
	MOST_LINES = 1 << 16,
	MOST_METHODS = 1 << 16,
	MOST_BYTES = 64 << 20
};

static void java_method_destroy(struct java_method *method)
{
	if (!method)
		return;
	free(method->name);
	free(method->file);
	VECTOR_DEINIT(&method->lines);
	free(method);
}
DEFINE_AUTO_PTR(java_method)

void java_methods_deinit(struct java_methods *methods)
{
	MAP_EACH(entry, &methods->by_address)
		java_method_destroy(entry->pointer);
	map_deinit(&methods->by_address);
	methods->bytes = 0;
}

void java_methods_trim(struct java_methods *methods)
{
	if (methods->by_address.count >= MOST_METHODS || methods->bytes >= MOST_BYTES)
		java_methods_deinit(methods);
}

uint32_t read_compressed(const struct vm_metadata *metadata, struct memory *memory,
			 uint64_t *address)
{
	uint32_t sum = 0;

	for (unsigned i = 0; i < 5; i++) {
		uint32_t byte = (uint32_t)memory_number(memory, (*address)++, 1);

		sum += (byte - metadata->avoids_zero_bytes) << 6 * i;
		if (byte < 192)
			break;
	}
	return sum;
}

static uint32_t read_signed(const struct vm_metadata *metadata, struct memory *memory,
			    uint64_t *address)
{
	uint32_t zigzag = read_compressed(metadata, memory, address);

	return zigzag >> 1 ^ -(zigzag & 1);
}

/* After the bytecode: a byte for a small step, 0xff and two integers for another, 0 at the end. */
static struct error *read_lines(const struct vm_metadata *metadata, struct memory *memory,
				struct java_method *method)
{
	uint64_t at = method->code + method->code_size;
	struct java_line line = { 0 };

	for (uint32_t byte; method->lines.count < MOST_LINES &&
			    (byte = (uint32_t)memory_number(memory, at++, 1));) {
		line.bytecode += byte == 0xff ? read_signed(metadata, memory, &at) : byte >> 3;
		line.line += byte == 0xff ? read_signed(metadata, memory, &at) : byte & 7;
		TRY(VECTOR_PUSH(&method->lines, line));
		if (!method->first_line || line.line < method->first_line)
			method->first_line = line.line;
	}
	return NULL;
}

uint32_t java_method_line(const struct java_method *method, uint64_t bytecode)
{
	const struct java_line *best = NULL;

	VECTOR_EACH(line, &method->lines)
		if (line->bytecode <= bytecode && (!best || line->bytecode > best->bytecode))
			best = line;
	return best && bytecode < method->code_size ? best->line : 0;
}

/* Class files write a character above U+FFFF as two surrogates, of three bytes each. */
static void join_surrogates(char *text)
{
	uint8_t *out = (uint8_t *)text;

	for (const uint8_t *in = out; *in;) {
		uint32_t point;

		if (in[0] != 0xed || in[1] >> 4 != 0xa || !in[2] || in[3] != 0xed ||
		    in[4] >> 4 != 0xb || !in[5]) {
			*out++ = *in++;
			continue;
		}
		point = 0x10000 + ((in[1] & 15U) << 16 | (in[2] & 63U) << 10 | (in[4] & 15U) << 6 |
				   (in[5] & 63U));
		*out++ = (uint8_t)(0xf0 | point >> 18);
		for (int shift = 12; shift >= 0; shift -= 6)
			*out++ = (uint8_t)(0x80 | (point >> shift & 63));
		in += 6;
	}
	*out = '\0';
}

/* False if it is empty, or has what no name in a class file has. */
static bool read_symbol(const struct vm_metadata *metadata, struct memory *memory, uint64_t symbol,
			char *text)
{
	size_t size = memory_number(memory, symbol + metadata->symbol_length, 2);

	size = MIN(size, LONGEST_SYMBOL - 1);
	memory_read(memory, symbol + metadata->symbol_text, text, size);
	text[size] = '\0';
	if (!size || strlen(text) != size)
		return false;
	join_surrogates(text);
	return true;
}

/* 0 for an index that is not in the pool. */
static uint64_t pool_entry(const struct vm_metadata *metadata, struct memory *memory, uint64_t pool,
			   uint64_t index)
{
	if (!index || index >= memory_number(memory, pool + metadata->pool_length, 4))
		return 0;
	return memory_number(memory, pool + metadata->pool_size + 8 * index, 8);
}

struct method_parts {
	uint64_t body, pool, code_size, fingerprint;
	char class_name[LONGEST_SYMBOL], name[LONGEST_SYMBOL];
};

static bool read_parts(const struct vm_metadata *metadata, struct memory *memory, uint64_t address,
		       struct method_parts *parts)
{
	uint64_t holder, class_name, name_index;

	parts->body = memory_number(memory, address + metadata->method_body, 8);
	parts->pool = memory_number(memory, parts->body + metadata->body_pool, 8);
	parts->code_size = memory_number(memory, parts->body + metadata->body_code_size, 2);
	name_index = memory_number(memory, parts->body + metadata->body_name, 2);
	holder = memory_number(memory, parts->pool + metadata->pool_holder, 8);
	class_name = memory_number(memory, holder + metadata->class_name, 8);
	parts->fingerprint = hotspot_fingerprint(class_name, name_index);
	return read_symbol(metadata, memory, pool_entry(metadata, memory, parts->pool, name_index),
			   parts->name) &&
	       read_symbol(metadata, memory, class_name, parts->class_name) && !memory->failed;
}

static struct error *describe(const struct vm_metadata *metadata, struct memory *memory,
			      struct method_parts *parts, struct java_method *method)
{
	uint64_t source =
		pool_entry(metadata, memory, parts->pool,
			   memory_number(memory, parts->pool + metadata->pool_source_file, 2));
	char *slash = strrchr(parts->class_name, '/'), *hidden = strstr(parts->class_name, "+0x");
	int package = slash ? (int)(slash + 1 - parts->class_name) : 0;
	char file[LONGEST_SYMBOL], *text;

	if (source && read_symbol(metadata, memory, source, file)) {
		if (asprintf(&text, "%.*s%s", package, parts->class_name, file) < 0)
			return error_no_memory();
		method->file = text;
	}
	/* A lambda's class ends in its address, which differs from run to run. */
	if (hidden)
		*hidden = '\0';
	while ((slash = strchr(parts->class_name, '/')))
		*slash = '.';
	if (asprintf(&text, "%s.%s", parts->class_name, parts->name) < 0)
		return error_no_memory();
	method->name = text;
	method->code = parts->body + metadata->body_size;
	method->code_size = (uint32_t)parts->code_size;
	if (memory_number(memory, parts->body + metadata->body_flags, 2) & metadata->has_lines)
		TRY(read_lines(metadata, memory, method));
	return NULL;
}

static const struct java_method *read_method(struct java_methods *methods, struct memory *memory,
					     uint64_t address)
{
	struct java_method *known = map_get(&methods->by_address, address);
	AUTO_PTR(java_method) fresh = NULL;
	struct method_parts parts;
	struct error *error;

	if (!read_parts(&methods->metadata, memory, address, &parts))
		return NULL;
	if (known && known->fingerprint == parts.fingerprint &&
	    known->code == parts.body + methods->metadata.body_size &&
	    known->code_size == parts.code_size) {
		known->checked_after = methods->newest_compile_id;
		return known;
	}
	fresh = calloc(1, sizeof *fresh);
	if (!fresh)
		return NULL;
	fresh->fingerprint = parts.fingerprint;
	fresh->checked_after = methods->newest_compile_id;
	error = describe(&methods->metadata, memory, &parts, fresh)
			?: map_put(&methods->by_address, address, fresh);
	error_destroy(error);
	if (error)
		return NULL;
	methods->bytes += fresh->lines.capacity * sizeof(struct java_line) + strlen(fresh->name) +
			  strlen(fresh->file ?: "");
	/* The frame that is being named may hold the old one. An odd key keeps it until a trim. */
	if (known)
		error_destroy(map_put(&methods->by_address, (uintptr_t)known | 1, known));
	return TAKE(fresh);
}

const struct java_method *java_methods_find(struct java_methods *methods, struct memory *memory,
					    uint64_t address, uint64_t fingerprint)
{
	const struct java_method *method = map_get(&methods->by_address, address);

	if (address % 8)
		return NULL;
	if (!method || method->fingerprint != fingerprint)
		method = read_method(methods, memory, address);
	return method && method->fingerprint == fingerprint ? method : NULL;
}

const struct java_method *java_methods_find_compiled(struct java_methods *methods,
						     struct memory *memory, uint64_t address,
						     uint32_t compile_id)
{
	const struct java_method *method = map_get(&methods->by_address, address);

	if (address % 8)
		return NULL;
	methods->newest_compile_id = MAX(methods->newest_compile_id, compile_id);
	return method && method->checked_after >= compile_id
		       ? method
		       : read_method(methods, memory, address);
}
