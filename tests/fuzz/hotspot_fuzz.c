/* HotSpot 17 and 25: its tables, interpreted and compiled frames, and each kind of stub. */
#include "base/numbers.h"
#include "fake_process.h"

enum {
	SEGMENT_SHIFT = 7,
	BLOCK_HEADER = 16,
	INTERPRETER_BYTES = 256,
	NMETHOD_BYTES = 96,
	BODY_BYTES = 48,
	POOL_BYTES = 64,
	HAS_LINES = 1,

	/* In a blob. */
	CODE = 112,
	STUBS = 232,
	PCS = 284,
	SCOPES = 320,
	METHODS = 352,

	RAX = 0,
	RDX = 1,
	RBX = 3,
	R13 = 13,
};

enum table {
	FIELDS,
	TYPES,
	CONSTANTS,
	TABLES
};

/* An entry has its name, its value, and then its field's name and whether that is static. */
enum {
	ENTRY_BYTES = 32
};

static struct {
	bool is_new;
	uint64_t next_entry[TABLES], segment_map;
} vm;

static void describe(enum table table, const char *name, const char *field, uint64_t value)
{
	uint64_t entry = vm.next_entry[table];

	vm.next_entry[table] += ENTRY_BYTES;
	fake_set(entry, fake_text(name));
	fake_set(entry + 8, value);
	if (field)
		fake_set(entry + 16, fake_text(field));
}

static void describe_static(const char *type, const char *field, uint64_t value)
{
	fake_put(vm.next_entry[FIELDS] + 24, 4, 1);
	describe(FIELDS, type, field, fake_word(value));
}

static void export_tables(void)
{
	const struct {
		const char *name;
		uint64_t value;
	} symbols[] = {
		{ "gHotSpotVMStructs",
		  vm.next_entry[FIELDS] = fake_new(FAKE_HEAP, 64UL * ENTRY_BYTES) },
		{ "gHotSpotVMStructEntryArrayStride", ENTRY_BYTES },
		{ "gHotSpotVMStructEntryTypeNameOffset", 0 },
		{ "gHotSpotVMStructEntryOffsetOffset", 8 },
		{ "gHotSpotVMStructEntryAddressOffset", 8 },
		{ "gHotSpotVMStructEntryFieldNameOffset", 16 },
		{ "gHotSpotVMStructEntryIsStaticOffset", 24 },
		{ "gHotSpotVMTypes",
		  vm.next_entry[TYPES] = fake_new(FAKE_HEAP, 8UL * ENTRY_BYTES) },
		{ "gHotSpotVMTypeEntryArrayStride", ENTRY_BYTES },
		{ "gHotSpotVMTypeEntryTypeNameOffset", 0 },
		{ "gHotSpotVMTypeEntrySizeOffset", 8 },
		{ "gHotSpotVMIntConstants",
		  vm.next_entry[CONSTANTS] = fake_new(FAKE_HEAP, 2UL * ENTRY_BYTES) },
		{ "gHotSpotVMIntConstantEntryArrayStride", ENTRY_BYTES },
		{ "gHotSpotVMIntConstantEntryNameOffset", 0 },
		{ "gHotSpotVMIntConstantEntryValueOffset", 8 },
	};

	for (size_t i = 0; i < ARRAY_COUNT(symbols); i++)
		fake_export(symbols[i].name, fake_word(symbols[i].value), 8);
}

static void describe_types(void)
{
	enum {
		BOTH,
		OLD,
		NEW
	};
	static const struct {
		const char *type, *field; /* With no field, the value is the type's size. */
		uint16_t value, releases;
	} entries[] = {
		{ "HeapBlock", NULL, BLOCK_HEADER, BOTH },
		{ "HeapBlock::Header", "_used", 8, BOTH },
		{ "nmethod", NULL, NMETHOD_BYTES, BOTH },
		{ "CodeBlob", "_name", 0, BOTH },
		{ "CodeBlob", "_size", 8, BOTH },
		{ "CodeBlob", "_frame_size", 12, BOTH },
		{ "CodeBlob", "_header_size", 16, BOTH },
		{ "CodeBlob", "_frame_complete_offset", 18, BOTH },
		{ "nmethod", "_compile_id", 20, BOTH },
		{ "nmethod", "_orig_pc_offset", 24, BOTH },
		{ "nmethod", "_stub_offset", 28, BOTH },
		{ "nmethod", "_scopes_pcs_offset", 64, BOTH },
		{ "CodeBlob", "_code_begin", 32, OLD },
		{ "CompiledMethod", "_deopt_handler_begin", 40, OLD },
		{ "CompiledMethod", "_deopt_mh_handler_begin", 48, OLD },
		{ "CompiledMethod", "_method", 56, OLD },
		{ "nmethod", "_dependencies_offset", 68, OLD },
		{ "CompiledMethod", "_scopes_data_begin", 72, OLD },
		{ "nmethod", "_metadata_offset", 88, OLD },
		{ "CodeBlob", "_code_offset", 32, NEW },
		{ "nmethod", "_deopt_handler_offset", 40, NEW },
		{ "nmethod", "_deopt_mh_handler_offset", 48, NEW },
		{ "nmethod", "_method", 56, NEW },
		{ "nmethod", "_scopes_data_offset", 68, NEW },
		{ "nmethod", "_immutable_data", 72, NEW },
		{ "CodeBlob", "_mutable_data", 80, NEW },
		{ "CodeBlob", "_relocation_size", 88, NEW },
		{ "Method", "_constMethod", 0, BOTH },
		{ "ConstMethod", NULL, BODY_BYTES, BOTH },
		{ "ConstMethod", "_constants", 8, BOTH },
		{ "ConstMethod", "_flags", 28, BOTH },
		{ "ConstMethod", "_code_size", 32, BOTH },
		{ "ConstMethod", "_name_index", 34, BOTH },
		{ "ConstantPool", NULL, POOL_BYTES, BOTH },
		{ "ConstantPool", "_pool_holder", 24, BOTH },
		{ "ConstantPool", "_source_file_name_index", 40, BOTH },
		{ "ConstantPool", "_length", 60, BOTH },
		{ "Klass", "_name", 0, BOTH },
		{ "Symbol", "_length", 0, BOTH },
		{ "Symbol", "_body", 2, BOTH },
		{ "PcDesc", NULL, 12, BOTH },
		{ "PcDesc", "_pc_offset", 0, BOTH },
		{ "PcDesc", "_scope_decode_offset", 4, BOTH },
		{ "GrowableArrayBase", "_len", 0, BOTH },
		{ "GrowableArray<int>", "_data", 8, BOTH },
		{ "CodeHeap", "_memory", 0, BOTH },
		{ "CodeHeap", "_segmap", 16, BOTH },
		{ "CodeHeap", "_log2_segment_size", 24, BOTH },
		{ "VirtualSpace", "_low_boundary", 0, BOTH },
		{ "VirtualSpace", "_high_boundary", 8, BOTH },
		{ "JVMFlag", NULL, 16, BOTH },
		{ "JVMFlag", "_name", 0, BOTH },
		{ "JVMFlag", "_addr", 8, BOTH },
		{ "StubQueue", "_stub_buffer", 0, BOTH },
		{ "StubQueue", "_buffer_limit", 8, BOTH },
		{ "StubQueue", "_queue_end", 16, BOTH },
	};

	for (size_t i = 0; i < ARRAY_COUNT(entries); i++)
		if (entries[i].releases != (vm.is_new ? OLD : NEW))
			describe(entries[i].field ? FIELDS : TYPES, entries[i].type,
				 entries[i].field, entries[i].value);
	describe(CONSTANTS, "ConstMethod::_has_linenumber_table", NULL, HAS_LINES);
}

static uint64_t words_of(const uint64_t *words, size_t count)
{
	uint64_t address = fake_new(FAKE_HEAP, 8 * count);

	for (size_t i = 0; i < count; i++)
		fake_set(address + 8 * i, words[i]);
	return address;
}

#define WORDS(...) \
	words_of((uint64_t[]){ __VA_ARGS__ }, sizeof(uint64_t[]){ __VA_ARGS__ } / sizeof(uint64_t))

static void describe_statics(uint64_t call_stub_return)
{
	uint64_t heap = WORDS(FAKE_JIT, FAKE_DATA, vm.segment_map, SEGMENT_SHIFT);

	describe_static("Abstract_VM_Version", "_vm_major_version", vm.is_new ? 25 : 17);
	describe_static("AbstractInterpreter", "_code",
			WORDS(FAKE_JIT, INTERPRETER_BYTES, INTERPRETER_BYTES));
	describe_static("StubRoutines", "_call_stub_return_address", call_stub_return);
	describe_static("CodeCache", "_heaps", WORDS(1, fake_word(heap)));
	describe_static("CodeCache", "_low_bound", FAKE_JIT);
	describe_static("CodeCache", "_high_bound", FAKE_DATA);
	describe_static("JVMFlag", "flags", WORDS(fake_text("UseZGC"), fake_word(vm.is_new)));
	describe_static("JVMFlag", "numFlags", 2);
}

static uint64_t symbol_of(const char *text)
{
	uint64_t symbol = fake_new(FAKE_HEAP, 2 + strlen(text));

	fake_put(symbol, 2, strlen(text));
	fake_bytes(symbol + 2, text, strlen(text));
	return symbol;
}

/* Its bytecodes are on line 5, and from the third on, on line 7. */
static uint64_t method_of(const char *holder, const char *name, uint64_t *bytecode)
{
	uint64_t body = fake_new(FAKE_HEAP, BODY_BYTES + 16),
		 pool = fake_new(FAKE_HEAP, POOL_BYTES + 24);

	fake_set(pool + 24, fake_word(symbol_of(holder)));
	fake_put(pool + 40, 2, 2);
	fake_put(pool + 60, 4, 3);
	fake_set(pool + POOL_BYTES + 8, symbol_of(name));
	fake_set(pool + POOL_BYTES + 16, symbol_of("A.java"));
	fake_set(body + 8, pool);
	fake_put(body + 28, 2, HAS_LINES);
	fake_put(body + 32, 2, 8);
	fake_put(body + 34, 2, 1);
	*bytecode = body + BODY_BYTES;
	fake_code(*bytecode + 8, vm.is_new ? "ff010b 12 00" : "ff000a 12 00");
	return fake_word(body);
}

static uint64_t blob_of(const char *name, size_t size, uint64_t frame_size)
{
	uint64_t block = fake_new(FAKE_JIT, size), blob = block + BLOCK_HEADER;

	for (size_t i = 0; i < size >> SEGMENT_SHIFT; i++)
		fake_put(vm.segment_map + ((block - FAKE_JIT) >> SEGMENT_SHIFT) + i, 1, i != 0);
	fake_put(block + 8, 1, 1);
	fake_set(blob, fake_text(name));
	fake_put(blob + 8, 4, size - BLOCK_HEADER);
	fake_put(blob + 12, 4, frame_size / 8);
	return blob;
}

/* Gives its code, which has `inner` inlined at the call that returns to offset 32. */
static uint64_t compile(uint64_t outer, uint64_t inner)
{
	uint64_t blob = blob_of("nmethod", 384, 32), origin = vm.is_new ? 0 : blob;

	fake_put(blob + 16, 2, NMETHOD_BYTES);
	fake_put(blob + 18, 2, 8);
	fake_put(blob + 20, 4, 7);
	fake_put(blob + 24, 4, 0);
	fake_put(blob + 28, 4, STUBS);
	fake_set(blob + 32, origin + CODE);
	fake_set(blob + 40, origin + STUBS + 8);
	fake_set(blob + 56, outer);
	fake_put(blob + 64, 4, PCS);
	fake_put(blob + 68, 4, SCOPES);
	fake_set(blob + 72, vm.is_new ? blob : blob + SCOPES);
	fake_set(blob + 80, blob);
	fake_put(blob + 88, 4, METHODS);
	fake_bytes(blob + PCS, (uint32_t[]){ 16, 1, 0, 32, 4, 0, 100, 1, 0 }, 36);
	fake_code(blob + SCOPES, vm.is_new ? "00 010202 020304" : "00 000101 010203");
	fake_set(blob + METHODS, outer);
	fake_set(blob + METHODS + 8, inner);
	fake_code(blob + CODE, "55 4883ec10");
	fake_code(fake_after_call(blob + CODE + 32),
		  "4883c410 5d 493b6720 0f8700000000 c3 4883c410 5d e9");
	return blob + CODE;
}

static struct fake_frame interpret(struct fake_frame caller, uint64_t method, uint64_t bytecode)
{
	struct fake_frame frame = fake_call(caller, FAKE_JIT + 8, 80);

	fake_set(frame.fp - 8, caller.sp);
	fake_set(frame.fp - 16, 0);
	fake_set(frame.fp - 24, method);
	fake_set(frame.fp - 64, bytecode);
	return frame;
}

/* With `size` bytes on the stack, the return address included. */
static struct fake_frame inside(struct fake_frame caller, uint64_t pc, size_t size)
{
	return (struct fake_frame){ pc, caller.sp - size, caller.fp };
}

static uint64_t stub_of(const char *name, uint64_t frame_size, const char *code)
{
	uint64_t start = blob_of(name, 128, frame_size) + 64;

	fake_code(start, code);
	return start;
}

static void sample_stubs(struct fake_frame caller)
{
	uint64_t stub = stub_of("resolve", 32, "55 4883ec10 4883c410 5d c3");

	fake_put(caller.pc - 4, 4, stub - caller.pc);
	fake_wait(fake_call(caller, stub + 5, 16), NULL);
	fake_interrupt(fake_call(caller, stub + 5, 16), NULL);
	fake_interrupt(inside(caller, stub_of("I2C/C2I adapters", 0, "4c8d6c2408 90") + 5, 8),
		       NULL);
	fake_register(R13, caller.sp);
	fake_interrupt(inside(caller, stub_of("ExceptionBlob", 16, "52 4883ec08"), 0), NULL);
	fake_register(RDX, caller.pc);
	fake_interrupt(inside(caller, stub_of("_rethrow_Java", 32, "5d 5a ffe3"), 16), NULL);
	fake_wait(inside(caller, stub_of("unwind_exception", 0, "4883c408"), 16), NULL);
	stub = stub_of("StubRoutines", 0, "49 8b a7");
	fake_wait(fake_call(caller, stub + 8, 16), NULL);
	caller.pc = stub;
	caller.sp -= 64;
	fake_wait(fake_call(caller, stub_of("thaw", 32, "c3"), 16), NULL);
}

static void build(unsigned variant)
{
	uint64_t bytecode, unused, run, inner, code, entry;
	struct fake_frame frame, caller;

	vm.is_new = variant;
	vm.segment_map = fake_new(FAKE_HEAP, (FAKE_DATA - FAKE_JIT) >> SEGMENT_SHIFT);
	fake_new(FAKE_JIT, INTERPRETER_BYTES);
	entry = fake_after_call(stub_of("call_stub", 0, "c3"));
	export_tables();
	describe_types();
	describe_statics(entry);
	run = method_of("p/A", "run", &bytecode);
	inner = method_of("p/A$$Lambda+0x1", "\xed\xa0\xbd\xed\xb8\x80", &unused);
	code = compile(run, inner);

	caller = interpret(fake_call(fake_stack(1024), entry, 16), run, bytecode + 2);
	fake_interrupt(caller, "p.A.run:5 - whole");
	fake_register(R13, bytecode);
	frame = fake_call(caller, code + 32, 16);
	fake_wait(frame, "p.A$$Lambda.😀:7 p.A.run:5 p.A.run:7 - whole");
	fake_set(frame.sp, frame.pc);
	fake_wait(inside(caller, code - CODE + STUBS + 8, 32), NULL);
	fake_interrupt(inside(caller, code + 1, 16), "p.A.run:0 p.A.run:7 - whole");
	fake_interrupt(inside(caller, code + 36, 16), "p.A.run:0 p.A.run:7 - whole");
	fake_interrupt(inside(caller, code + 41, 8), NULL);
	fake_interrupt(inside(caller, code + 53, 8), NULL);
	sample_stubs(frame);

	/* Between two interpreted methods, and while an exception leaves one. */
	caller = interpret(fake_call(fake_stack(512), entry, 16), run, bytecode);
	fake_set(caller.fp - 16, caller.sp);
	fake_interrupt(fake_call(caller, FAKE_JIT + 32, 0), NULL);
	fake_register(R13, caller.sp);
	fake_interrupt(inside(caller, FAKE_JIT + 32, 8), NULL);
	fake_register(R13, caller.sp);
	fake_register(RAX, caller.pc);
	fake_interrupt(inside(caller, FAKE_JIT + 32, 32), NULL);
	fake_register(R13, caller.pc);
	fake_register(RBX, caller.sp);
	fake_code(FAKE_JIT + 64, "488bd8 5a58ffe3");
	fake_wait(inside(caller, FAKE_JIT + 64, 8), NULL);
}

const struct fake_runtime fake_runtime = { RUNTIME_hotspot, 2, .build = build };
