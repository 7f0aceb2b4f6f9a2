#include "runtime/cpython/layout.h"

#include "elf/exports.h"

enum {
	DEBUG_OFFSETS_BYTES = 2048,
	LARGEST_OFFSET = 1 << 14
};

/* Before 3.13, from each release's headers. `interpreters` counts from _PyRuntime. */
#define COMMON_OFFSETS \
	.interpreter_next = 0, .thread_next = 8, .object_size = 16, .string_kind_bit = 2

static const struct cpython_layout python_3_10 = {
	COMMON_OFFSETS,		 .scheme = CPYTHON_ONE_FRAME_EACH,
	.interpreters = 32,	 .interpreter_threads = 8,
	.thread_id = 176,	 .thread_frame = 24,
	.thread_cframe = 48,	 .cframe_previous = 8,
	.frame_previous = 24,	 .frame_code = 32,
	.frame_instruction = 96, .code_file = 104,
	.code_name = 112,	 .code_qualified_name = 112,
	.code_lines = 120,	 .code_first_line = 40,
	.string_size = 48,	 .wide_string_size = 72,
	.code_serial = 32,
};

static const struct cpython_layout python_3_11 = {
	COMMON_OFFSETS,		  .scheme = CPYTHON_CFRAME_CHAINS,
	.interpreters = 40,	  .interpreter_threads = 16,
	.thread_id = 152,	  .thread_cframe = 56,
	.cframe_frame = 8,	  .cframe_previous = 16,
	.frame_previous = 48,	  .frame_code = 32,
	.frame_instruction = 56,  .code_file = 112,
	.code_name = 120,	  .code_qualified_name = 128,
	.code_lines = 136,	  .code_first_line = 72,
	.code_instructions = 184, .code_serial = 16,
	.string_size = 48,	  .wide_string_size = 72,
};

static const struct cpython_layout python_3_12 = {
	COMMON_OFFSETS,		  .scheme = CPYTHON_ENTRY_FRAMES,
	.interpreters = 40,	  .interpreter_threads = 72,
	.thread_id = 136,	  .thread_cframe = 56,
	.cframe_frame = 0,	  .frame_previous = 8,
	.frame_code = 0,	  .frame_instruction = 56,
	.frame_owner = 70,	  .code_file = 112,
	.code_name = 120,	  .code_qualified_name = 128,
	.code_lines = 136,	  .code_first_line = 68,
	.code_instructions = 192, .string_size = 40,
	.wide_string_size = 56,	  .code_serial = 92,
};

/*
 * _Py_DebugOffsets is a run of sections, each a struct's size and then offsets in it. Releases add
 * to the sections and nothing says where one ends, so each is found by how it begins.
 */
struct debug_offsets {
	uint64_t words[DEBUG_OFFSETS_BYTES / 8 + 16];
	size_t at;
};

static bool begins_thread(const uint64_t *words)
{
	return words[1] == 0 && words[2] == 8 && words[3] == 16; /* prev, next, interp */
}

static bool begins_thread_ids(const uint64_t *words)
{
	return words[0] > 128 && words[1] == words[0] + 8; /* thread_id, native_thread_id */
}

static bool begins_frame(const uint64_t *words)
{
	return words[1] == 8 && words[2] == 0 && words[3] < words[0]; /* previous, executable */
}

static bool begins_code(const uint64_t *words)
{
	/* filename, name, qualname, linetable */
	return words[1] < words[0] && words[2] == words[1] + 8 && words[3] == words[1] + 16 &&
	       words[4] == words[1] + 24;
}

static const uint64_t *find_section(struct debug_offsets *offsets, bool (*begins)(const uint64_t *))
{
	for (; offsets->at < DEBUG_OFFSETS_BYTES / 8; offsets->at++)
		if (begins(&offsets->words[offsets->at]))
			return &offsets->words[offsets->at];
	return NULL;
}

static bool read_debug_offsets(const struct elf_data *data, unsigned minor,
			       struct cpython_layout *layout)
{
	struct debug_offsets offsets = { .at = 10 };
	const uint64_t *words = offsets.words, *thread, *ids, *frame, *code;
	bool has_copies;
	uint16_t object_size;

	if (data->size != DEBUG_OFFSETS_BYTES || memcmp(data->data, "xdebugpy", 8) != 0)
		return false;
	memcpy(offsets.words, data->data, data->size);
	if (!(thread = find_section(&offsets, begins_thread)) ||
	    !(ids = find_section(&offsets, begins_thread_ids)) ||
	    !(frame = find_section(&offsets, begins_frame)) ||
	    !(code = find_section(&offsets, begins_code)) || words[9] > LARGEST_OFFSET ||
	    frame[0] > CPYTHON_FRAME_BYTES || code[4] + 8 > CPYTHON_CODE_BYTES || code[7] > code[1])
		return false;
	object_size = words[2] ? 32 : 16; /* Whether it is free-threaded. */
	has_copies = words[2] && minor >= 14;
	*layout = (struct cpython_layout){
		.scheme = CPYTHON_ENTRY_FRAMES,
		.interpreters = words[5],
		.interpreter_next = (uint16_t)words[8],
		.interpreter_threads = (uint16_t)words[9],
		.thread_next = (uint16_t)thread[2],
		.thread_frame = (uint16_t)thread[4],
		.thread_id = (uint16_t)ids[0],
		.frame_previous = (uint16_t)frame[1],
		.frame_code = (uint16_t)frame[2],
		.frame_instruction = (uint16_t)frame[3],
		.frame_owner = (uint16_t)frame[5],
		.frame_copy = has_copies ? (uint16_t)frame[7] : 0,
		.code_file = (uint16_t)code[1],
		.code_name = (uint16_t)code[2],
		.code_qualified_name = (uint16_t)code[3],
		.code_lines = (uint16_t)code[4],
		.code_first_line = (uint16_t)code[5],
		.code_instructions = (uint16_t)code[9],
		.code_copies = has_copies ? (uint16_t)code[10] : 0,
		/* It is not listed. It is the last number before the names of the locals. */
		.code_serial = (uint16_t)(code[7] - 4),
		.object_size = object_size,
		.string_size = (uint16_t)(object_size + 24),
		.wide_string_size = (uint16_t)(object_size + 40),
		.string_kind_bit = has_copies ? 8 : 2,
	};
	return true;
}

static struct error *read_version(const struct elf_file *elf, unsigned *minor)
{
	AUTO(elf_data) data = { 0 };
	struct elf_export symbol;

	/* 3.11 brought the first of these, and 3.10 the second. */
	if (!elf_find_export(elf, "Py_Version", &symbol)) {
		*minor = 10;
		return elf_find_export(elf, "Py_NewRef", &symbol)
			       ? NULL
			       : error_new("this CPython is older than 3.10");
	}
	TRY(elf_read_address(elf, symbol.address, 4, &data));
	if (data.size < 4 || data.data[3] != 3 || data.data[2] < 11)
		return error_new("Py_Version is not that of a CPython 3");
	*minor = data.data[2];
	return NULL;
}

struct error *cpython_find_layout(const struct elf_file *elf, uint64_t runtime,
				  struct cpython_layout *layout)
{
	AUTO(elf_data) data = { 0 };
	struct elf_export code_type;
	unsigned minor = 0;

	TRY(read_version(elf, &minor));
	if (minor <= 12) {
		*layout = minor == 10 ? python_3_10 : minor == 11 ? python_3_11 : python_3_12;
	} else {
		error_destroy(elf_read_address(elf, runtime, DEBUG_OFFSETS_BYTES, &data));
		if (!read_debug_offsets(&data, minor, layout))
			return error_new(
				"the _Py_DebugOffsets of CPython 3.%u are not as in 3.13 and 3.14",
				minor);
	}
	if (!elf_find_export(elf, "PyCode_Type", &code_type))
		return error_new("it does not export PyCode_Type");
	layout->interpreters += runtime;
	layout->code_type = code_type.address;
	return NULL;
}
