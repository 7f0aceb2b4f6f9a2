#include "runtime/v8/release.h"

#include <elf.h>
#include <stdio.h>

#include "base/numbers.h"
#include "elf/exports.h"
#include "elf/symbols.h"
#include "rows/cfi/section.h"

enum {
	LEAST_BUILTIN_BYTES = 1 << 19,
	MOST_BUILTIN_BYTES = 1 << 24,
	/* Of all gaps. In a table that is out of order, they can overlap without end. */
	MOST_SEARCHED_BYTES = 1 << 29,
	GAP_FEE = 1024,
	FDE_SIZE_FIELD = 12
};

/* Those of Node.js 20, 22 and 24. */
static const struct v8_version versions[] = {
	{ 11, 3, .stream_header = 16, .code_data = 16, .code_positions = 24, .code_flags = 48,
	  .code_size = 56, .bytecode_positions = 32 },
	{ 12, 4, .stream_header = 32, .code_data = 8, .code_positions = 16, .code_flags = 48,
	  .code_size = 52, .bytecode_positions = 24 },
	{ 13, 6, .stream_header = 32, .code_data = 8, .code_positions = 16, .code_flags = 52,
	  .code_size = 56, .bytecode_positions = 24, .scope_starts_with_position = true,
	  .has_known_maglev = true },
};

static bool read_at(const struct elf_file *elf, uint64_t address, void *into, size_t size)
{
	AUTO(elf_data) data = { 0 };
	struct error *error = elf_read_address(elf, address, size, &data);

	error_destroy(error);
	if (error || data.size != size)
		return false;
	memcpy(into, data.data, size);
	return true;
}

/* A variable that starts as zero has no bytes in the file. */
static bool read_integer(const struct elf_file *elf, const char *name, int32_t *value)
{
	struct elf_export symbol;

	*value = 0;
	if (!elf_find_export(elf, name, &symbol))
		return false;
	read_at(elf, symbol.address, value, sizeof *value);
	return true;
}

struct constants {
	const struct elf_file *elf;
	const char *missing;
};

/* A postmortem constant, which some versions know by `other_name`. */
static uint16_t constant(struct constants *constants, const char *name, const char *other_name)
{
	int32_t value;

	if (!read_integer(constants->elf, name, &value) &&
	    !(other_name && read_integer(constants->elf, other_name, &value)))
		constants->missing = name;
	return (uint16_t)value;
}

static uint64_t wasm_markers(const struct elf_file *elf)
{
	static const char *const types[] = { "Wasm",	 "WasmToJs",	     "WasmToJsFunction",
					     "JsToWasm", "WasmLiftoffSetup", "WasmSegmentStart",
					     "WasmExit", "CWasmEntry" };
	uint64_t markers = 0;

	for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
		char name[64];
		int32_t type;

		snprintf(name, sizeof name, "v8dbg_frametype_%sFrame", types[i]);
		if (read_integer(elf, name, &type))
			markers |= UINT64_C(1) << (type & 63);
	}
	return markers;
}

static struct error *read_constants(const struct elf_file *elf, struct v8_release *release)
{
#define GET(name) constant(&constants, "v8dbg_" name, NULL)
#define FIELD(name, other) constant(&constants, "v8dbg_class_" name, "v8dbg_class_" other)
	struct constants constants = { .elf = elf };
	struct v8_layout *layout = &release->layout;
	uint16_t pointer_size = GET("TaggedSize");

	layout->wasm_markers = wasm_markers(elf);
	layout->regexp_marker = (uint16_t)(2 * GET("frametype_IrregexpFrame"));
	layout->function_shared = GET("class_JSFunction__shared__SharedFunctionInfo");
	layout->shared_script = FIELD("SharedFunctionInfo__script__Tagged_HeapObject_",
				      "SharedFunctionInfo__script_or_debug_info__HeapObject");
	layout->shared_literal_id = (uint16_t)(GET("class_SharedFunctionInfo__flags__int") + 4);
	/* The name and the feedback metadata come just before the script. */
	release->shared_name = (uint16_t)(layout->shared_script - 16);
	release->bytecode_data = GET("class_BytecodeArray__data__uintptr_t");
	release->baseline_kind = GET("CodeKindBaseline");
	release->deopt_literals = GET("DeoptimizationDataLiteralArrayIndex");
	release->deopt_inlinings = GET("DeoptimizationDataInliningPositionsIndex");
	release->types.shared = GET("type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE");
	release->types.script = GET("type_Script__SCRIPT_TYPE");
	release->types.scope = GET("type_ScopeInfo__SCOPE_INFO_TYPE");
	release->types.debug_info = GET("type_DebugInfo__DEBUG_INFO_TYPE");
	release->types.code = GET("type_Code__CODE_TYPE");
	release->types.stream = GET("type_InstructionStream__INSTRUCTION_STREAM_TYPE");
	release->types.bytecode = GET("type_BytecodeArray__BYTECODE_ARRAY_TYPE");
	release->types.first_nonstring = GET("FirstNonstringType");
	if (constants.missing)
		return error_new("this V8 lacks the postmortem symbol %s", constants.missing);
	if (pointer_size != 8)
		return error_new("this V8 was built with compressed pointers");
	return NULL;
#undef GET
#undef FIELD
}

/* Finds `signature` between two addresses. Gives its offset in the file, or 0. */
static uint64_t find_bytes(const struct elf_file *elf, uint64_t start, uint64_t end,
			   const void *signature, size_t size)
{
	const struct elf_segment *segment = elf_segment_at(elf, start);
	AUTO(elf_data) code = { 0 };
	struct error *error = elf_read_address(elf, start, end - start, &code);
	const uint8_t *found = NULL;

	error_destroy(error);
	if (!error && segment && code.size == end - start)
		found = memmem(code.data, code.size, signature, size);
	return found ? start + (uint64_t)(found - code.data) - segment->address + segment->offset
		     : 0;
}

static void inspect_gap(const struct elf_file *elf, uint64_t start, uint64_t end,
			struct v8_release *release)
{
#ifdef __aarch64__
	/* stp x19, x20, [sp, #-16]!, and so on up to x28; paciasp */
	static const uint32_t scanner[] = { 0xa9bf53f3, 0xa9bf5bf5, 0xa9bf63f7,
					    0xa9bf6bf9, 0xa9bf73fb, 0xd503233f };
#else
	/* push %rbp; mov %rsp, %rbp; push $0xcdcdcd; push %rbx */
	static const uint8_t scanner[] = {
		0x55, 0x48, 0x89, 0xe5, 0x68, 0xcd, 0xcd, 0xcd, 0, 0x53
	};
#endif
	const struct elf_segment *segment = elf_segment_at(elf, start);
	const uint32_t interpreter = V8_AFTER_DISPATCH;

	if (!release->stack_scanner)
		release->stack_scanner = find_bytes(elf, start, end, scanner, sizeof scanner);
	if (segment && !release->builtins_end && end - start >= LEAST_BUILTIN_BYTES &&
	    find_bytes(elf, start, end, &interpreter, sizeof interpreter)) {
		release->builtins_start = start - segment->address + segment->offset;
		release->builtins_end = end - segment->address + segment->offset;
	}
}

/* No exported symbol leads to the built-ins or the stack scanner, but no FDE covers them. */
static struct error *find_code_without_rules(const struct elf_file *elf, struct v8_release *release)
{
	const struct elf_segment *segment = elf_find_segment(elf, PT_GNU_EH_FRAME);
	struct cfi_search_table table = { 0 };
	AUTO(elf_data) header = { 0 };
	AUTO(elf_data) fdes = { 0 };
	uint64_t start, end = 0, fde, last_fde = 0, eh_frame = 0, searched = 0;

	if (segment) {
		TRY(elf_read_address(elf, segment->address, segment->file_size, &header));
		if (!cfi_parse_header(elf_data_bytes(&header), segment->address, &eh_frame, &table))
			table.count = 0;
	}
	for (uint64_t i = 0; i < table.count; i++) {
		cfi_search_table_entry(&table, i, &start, &fde);
		last_fde = MAX(last_fde, fde);
	}
	if (last_fde > eh_frame)
		TRY(elf_read_address(elf, eh_frame, last_fde - eh_frame + FDE_SIZE_FIELD + 4,
				     &fdes));
	for (uint64_t i = 0; i < table.count && searched < MOST_SEARCHED_BYTES; i++) {
		struct reader reader = reader_of(elf_data_bytes(&fdes), ".eh_frame");

		cfi_search_table_entry(&table, i, &start, &fde);
		if (i && start - end >= V8_STACK_SCANNER_BYTES &&
		    start - end <= MOST_BUILTIN_BYTES) {
			inspect_gap(elf, end, start, release);
			searched += GAP_FEE + start - end;
		}
		reader_seek(&reader, fde - eh_frame + FDE_SIZE_FIELD);
		end = start + reader_u32(&reader);
	}
	if (!release->builtins_end)
		return error_new("V8's built-ins are not where its unwind data leaves a gap");
	return NULL;
}

/* Without these, baseline frames only lose their lines. */
static void find_bytecode_sizes(const struct elf_file *elf, struct v8_release *release)
{
	const char *name = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE";
	AUTO(elf_symbols) symbols = { 0 };
	struct elf_export table = { 0 };
	uint64_t count;

	if (!elf_find_export(elf, name, &table))
		error_destroy(elf_symbols_add_symtab(&symbols, elf));
	VECTOR_EACH(symbol, &symbols.list)
		if (!strcmp(symbol->name, name))
			table = (struct elf_export){ symbol->address, symbol->size };
	count = table.size / V8_OPERAND_SCALES;
	for (size_t i = 0; count && count <= V8_MOST_BYTECODES && i < V8_OPERAND_SCALES; i++)
		read_at(elf, table.address + i * count, release->bytecode_sizes[i], count);
}

struct error *v8_release_find(const struct elf_file *elf, struct v8_release **found)
{
	AUTO_FREE struct v8_release *release = NULL;
	int32_t major, minor;

	if (!read_integer(elf, "_ZN2v88internal7Version6major_E", &major) ||
	    !read_integer(elf, "_ZN2v88internal7Version6minor_E", &minor))
		return NULL;
	release = calloc(1, sizeof *release);
	if (!release)
		return error_no_memory();
	for (size_t i = 0; i < sizeof versions / sizeof *versions; i++)
		if (versions[i].major == major && versions[i].minor == minor)
			release->version = versions[i];
	if (!release->version.major)
		return error_new("V8 %d.%d is not that of Node.js 20, 22 or 24", major, minor);
	TRY(read_constants(elf, release));
	TRY(find_code_without_rules(elf, release));
	find_bytecode_sizes(elf, release);
	*found = TAKE(release);
	return NULL;
}
