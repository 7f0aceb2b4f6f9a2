#include "runtime/cpython/code.h"

#include "base/hash.h"
#include "base/numbers.h"
#include "runtime/cpython/lines.h"
#include "runtime/memory.h"

enum {
	MOST_CODES = 1 << 16,
	LARGEST_LINE_TABLE = 4 << 20,
	MOST_BYTES = 64 << 20,
	PAGE = 4096
};

static void python_code_destroy(struct python_code *code)
{
	if (!code)
		return;
	free(code->name);
	free(code->file);
	VECTOR_DEINIT(&code->lines);
	free(code);
}
DEFINE_AUTO_PTR(python_code)

void python_codes_deinit(struct python_codes *codes)
{
	MAP_EACH(entry, &codes->known)
		python_code_destroy(entry->pointer);
	map_deinit(&codes->known);
	codes->bytes = 0;
}

static char *put_utf8(char *out, uint32_t point)
{
	unsigned more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;

	/* That is how Python keeps a byte of a file's name that is not UTF-8. */
	if (point >= 0xdc80 && point <= 0xdcff)
		more = 0;
	*out++ = (char)(more ? 0xff80U >> more | point >> 6 * more : point);
	while (more--)
		*out++ = (char)(0x80 | (point >> 6 * more & 0x3f));
	return out;
}

/* As much of a string as `object` holds, in UTF-8. NULL if it is not a compact string. */
static char *decode_string(const struct cpython_layout *layout, struct bytes object)
{
	struct reader reader = reader_of(object, "string");
	uint64_t length, state, width;
	AUTO_FREE char *text = NULL;
	char *end;

	reader_seek(&reader, layout->object_size);
	length = reader_u64(&reader);
	reader_take(&reader, 8);
	state = reader_u32(&reader) >> layout->string_kind_bit; /* kind:3, compact:1, ascii:1 */
	width = state & 7;
	reader_seek(&reader, state & 16 ? layout->string_size : layout->wide_string_size);
	if (reader.failed || !(state & 8) || (width != 1 && width != 2 && width != 4))
		return NULL;
	length = MIN(length, reader_left(&reader) / width);
	end = text = malloc(4 * length + 1);
	while (text && length--)
		end = put_utf8(end, (uint32_t)reader_unsigned(&reader, width) & 0x1fffff);
	return text ? strndup(text, (size_t)(end - text)) : NULL;
}

static struct python_code *known_code(const struct python_codes *codes, uint64_t address,
				      uint64_t fingerprint)
{
	struct python_code *code = map_get(&codes->known, hash_mix(address, fingerprint << 32));

	return code && code->address == address && code->fingerprint == fingerprint ? code : NULL;
}

struct error *python_codes_take_note(struct python_codes *codes, struct bytes bytes)
{
	const size_t fixed = offsetof(struct cpython_note, lines),
		     header = codes->layout.object_size + 16U;
	AUTO_PTR(python_code) code = NULL;
	struct cpython_note note;
	struct map_entry *entry;

	if (bytes.size < fixed + header || bytes.size > sizeof note)
		return NULL;
	memcpy(&note, bytes.data, bytes.size);
	if (known_code(codes, note.code, note.fingerprint))
		return NULL;
	code = calloc(1, sizeof *code);
	if (!code)
		return error_no_memory();
	*code = (struct python_code){
		.name = decode_string(&codes->layout,
				      (struct bytes){ note.name, sizeof note.name }),
		.file = decode_string(&codes->layout,
				      (struct bytes){ note.file, sizeof note.file }),
		.address = note.code,
		.lines_address = note.lines_address + header,
		.fingerprint = (uint32_t)note.fingerprint,
		.first_line = (uint32_t)note.first_line,
	};
	if (!code->name)
		return NULL;
	memcpy(&code->lines_size, note.lines + codes->layout.object_size, sizeof code->lines_size);
	TRY(VECTOR_RESERVE(&code->lines, bytes.size - fixed - header));
	code->lines.count = bytes.size - fixed - header;
	if (code->lines.count)
		memcpy(code->lines.items, note.lines + header, code->lines.count);
	if (codes->known.count == MOST_CODES || codes->bytes > MOST_BYTES)
		python_codes_deinit(codes);
	codes->bytes += code->lines.capacity + strlen(code->name) + strlen(code->file ?: "");
	TRY(map_enter(&codes->known, hash_mix(note.code, note.fingerprint << 32), &entry));
	python_code_destroy(entry->pointer);
	entry->pointer = TAKE(code);
	return NULL;
}

static bool copy_object(const struct runtime_process *process, uint64_t address, void *into,
			size_t size)
{
	return runtime_read(process, address, into, size) ||
	       runtime_read(process, address, into, MIN(size, PAGE - address % PAGE));
}

/* The note that the step would have sent. It is lost if its sample was. */
static bool make_note(const struct cpython_layout *layout, const struct runtime_process *process,
		      struct cpython_note *note)
{
	AUTO(memory) memory = { .process = process };
	uint64_t name = memory_number(&memory, note->code + layout->code_name, 8);
	struct cpython_traits traits = {
		.name = memory_number(&memory, note->code + layout->code_qualified_name, 8),
		.file = memory_number(&memory, note->code + layout->code_file, 8),
		.lines = memory_number(&memory, note->code + layout->code_lines, 8),
		.name_hash = memory_number(&memory, name + layout->object_size + 8, 8),
		.first_line = memory_number(&memory, note->code + layout->code_first_line, 4),
		.serial = memory_number(&memory, note->code + layout->code_serial, 4),
	};

	if (layout->scheme != CPYTHON_ENTRY_FRAMES) {
		uint64_t length = memory_number(&memory, traits.file + layout->object_size, 8);

		traits.file_ending =
			memory_number(&memory, traits.file + layout->string_size - 8 + length, 8);
	}
	note->lines_address = traits.lines;
	note->first_line = traits.first_line;
	return copy_object(process, traits.name, note->name, sizeof note->name) &&
	       copy_object(process, traits.file, note->file, sizeof note->file) &&
	       memory_read(&memory, traits.lines, note->lines, layout->object_size + 16U) &&
	       memory_number(&memory, note->code + layout->object_size - 8, 8) ==
		       layout->code_type &&
	       cpython_fingerprint(&traits) == note->fingerprint;
}

struct python_code *python_codes_find(struct python_codes *codes,
				      const struct runtime_process *process, uint64_t address,
				      uint32_t fingerprint)
{
	struct python_code *code = known_code(codes, address, fingerprint);
	size_t size = offsetof(struct cpython_note, lines) + codes->layout.object_size + 16;
	struct cpython_note note;

	if (code)
		return code;
	note = (struct cpython_note){ address, .fingerprint = fingerprint };
	if (make_note(&codes->layout, process, &note))
		error_destroy(python_codes_take_note(
			codes, (struct bytes){ (const uint8_t *)&note, size }));
	return known_code(codes, address, fingerprint);
}

/* A note holds only the beginning of a long table. If that still stands, so does the rest. */
static void complete_lines(struct python_code *code, const struct runtime_process *process)
{
	AUTO_FREE uint8_t *whole =
		code->lines_size <= LARGEST_LINE_TABLE ? malloc(code->lines_size) : NULL;

	if (whole && runtime_read(process, code->lines_address, whole, code->lines_size) &&
	    (!code->lines.count || !memcmp(whole, code->lines.items, code->lines.count))) {
		free(code->lines.items);
		code->lines.items = TAKE(whole);
		code->lines.count = code->lines.capacity = code->lines_size;
	}
	code->lines_size = code->lines.count;
}

uint32_t python_code_line(struct python_codes *codes, struct python_code *code,
			  const struct runtime_process *process, uint32_t offset)
{
	struct bytes table;

	/* It has not run its first instruction. */
	if (offset == (uint32_t)-2)
		return code->first_line;
	if (code->lines.count < code->lines_size && codes->bytes <= MOST_BYTES) {
		complete_lines(code, process);
		codes->bytes += code->lines.count;
	}
	table = (struct bytes){ code->lines.items, code->lines.count };
	return codes->layout.scheme == CPYTHON_ONE_FRAME_EACH
		       ? line_in_pairs(table, code->first_line, offset)
		       : line_in_locations(table, code->first_line, offset);
}
