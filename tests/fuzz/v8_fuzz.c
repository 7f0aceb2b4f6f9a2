/* Node.js 20, 22 and 24: one function in each tier, another inlined in it, and stubs. */
#include "base/numbers.h"
#include "fake_process.h"
#include "runtime/v8/release.h"

enum type {
	TWO_BYTE_STRING = 0,
	CONS_STRING = 1,
	EXTERNAL_STRING = 2,
	SLICED_STRING = 3,
	THIN_STRING = 5,
	STRING = 8,
	FIRST_NONSTRING = 128,
	SHARED,
	SCRIPT,
	SCOPE,
	DEBUG_INFO,
	CODE,
	STREAM,
	BYTECODE,
	OTHER,
};

enum {
	SCANNER = FAKE_WITHOUT_ROWS,
	BUILTINS = FAKE_CODE + 0x1000,
	BYTECODE_DATA = 54,
	BASELINE = 10,
	MAGLEV,
	TURBOFAN,
	WASM_FRAME = 3,
	REGEXP_FRAME = 9,
	CODE_BYTES = 96,
	AFTER_CALL = 32,
	EXITS = 80,
	FUNCTION_REGISTER = 5,
};

static struct v8_version version;

static void export_integer(const char *name, uint32_t value)
{
	uint64_t address = fake_new(FAKE_DATA, 4);

	fake_put(address, 4, value);
	fake_export(name, address, 4);
}

static void build_file(unsigned variant)
{
	static const struct {
		const char *name;
		uint32_t value;
	} constants[] = {
		{ "v8dbg_TaggedSize", 8 },
		{ "v8dbg_frametype_WasmFrame", WASM_FRAME },
		{ "v8dbg_frametype_IrregexpFrame", REGEXP_FRAME },
		{ "v8dbg_class_JSFunction__shared__SharedFunctionInfo", 24 },
		{ "v8dbg_class_SharedFunctionInfo__script_or_debug_info__HeapObject", 32 },
		{ "v8dbg_class_SharedFunctionInfo__flags__int", 48 },
		{ "v8dbg_class_BytecodeArray__data__uintptr_t", BYTECODE_DATA },
		{ "v8dbg_CodeKindBaseline", BASELINE },
		{ "v8dbg_DeoptimizationDataLiteralArrayIndex", 1 },
		{ "v8dbg_DeoptimizationDataInliningPositionsIndex", 3 },
		{ "v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE", SHARED },
		{ "v8dbg_type_Script__SCRIPT_TYPE", SCRIPT },
		{ "v8dbg_type_ScopeInfo__SCOPE_INFO_TYPE", SCOPE },
		{ "v8dbg_type_DebugInfo__DEBUG_INFO_TYPE", DEBUG_INFO },
		{ "v8dbg_type_Code__CODE_TYPE", CODE },
		{ "v8dbg_type_InstructionStream__INSTRUCTION_STREAM_TYPE", STREAM },
		{ "v8dbg_type_BytecodeArray__BYTECODE_ARRAY_TYPE", BYTECODE },
		{ "v8dbg_FirstNonstringType", FIRST_NONSTRING },
	};
	/* Three functions, with the stack scanner and the built-ins between them. */
	static const uint32_t functions[][2] = { { FAKE_CODE, SCANNER },
						 { SCANNER + 64, BUILTINS },
						 { BUILTINS + (1 << 19), FAKE_FILE_END } };
	uint64_t sizes = fake_new(FAKE_DATA, 12), fdes = fake_new(FAKE_DATA, 48);
	AUTO_FREE struct v8_release *release = NULL;

	export_integer("_ZN2v88internal7Version6major_E", 11 + variant);
	export_integer("_ZN2v88internal7Version6minor_E", (uint32_t[]){ 3, 4, 6 }[variant]);
	for (size_t i = 0; i < ARRAY_COUNT(constants); i++)
		export_integer(constants[i].name, constants[i].value);
	fake_code(sizes, "01010102 01010103 01010105");
	fake_export("_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE", sizes, 12);
	fake_bytes(FAKE_DATA, (uint32_t[]){ 0x03030301, (uint32_t)fdes, 3 }, 12);
	for (size_t i = 0; i < ARRAY_COUNT(functions); i++) {
		fake_put(FAKE_DATA + 12 + 8 * i, 4, functions[i][0]);
		fake_put(FAKE_DATA + 16 + 8 * i, 4, fdes + 16 * i);
		fake_put(fdes + 16 * i + 12, 4, functions[i][1] - functions[i][0]);
	}
	fake_code(SCANNER, "554889e5 68cdcdcd00 53");
	fake_put(fake_after_call(BUILTINS + 16), 4, V8_AFTER_DISPATCH);
	if (fuzz_succeeds(v8_release_find(fake_file(), &release)) && release)
		version = release->version;
}

static uint64_t small(uint64_t number)
{
	return number << 32;
}

static void set(uint64_t object, uint64_t offset, uint64_t value)
{
	fake_set(object - 1 + offset, value);
}

static uint64_t object_at(uint64_t address, enum type type)
{
	uint64_t map = fake_new(FAKE_HEAP, 16);

	fake_put(map + 12, 2, type);
	fake_set(address, map + 1);
	return address + 1;
}

static uint64_t object_of(enum type type, size_t size)
{
	return object_at(fake_new(FAKE_HEAP, size), type);
}

static uint64_t flat(enum type type, const void *text, size_t length)
{
	uint64_t string = object_of(type, 16 + 2 * length);

	fake_put(string + 11, 4, length);
	fake_bytes(string + 15, text, type == STRING ? length : 2 * length);
	return string;
}

static uint64_t compound(enum type type, size_t length, uint64_t first, uint64_t second)
{
	uint64_t string = object_of(type, 32);

	fake_put(string + 11, 4, length);
	set(string, 16, first);
	set(string, 24, second);
	return string;
}

static uint64_t byte_array(const char *hexadecimal)
{
	uint64_t array = object_of(OTHER, 16 + strlen(hexadecimal) / 2);

	set(array, 8, small(fake_code(array + 15, hexadecimal) - array - 15));
	return array;
}

static uint64_t array_of(const uint64_t *elements, size_t count)
{
	uint64_t array = object_of(OTHER, 16 + 8 * count);

	set(array, 8, small(count));
	for (size_t i = 0; i < count; i++)
		set(array, 16 + 8 * i, elements[i]);
	return array;
}

/* Its lines begin at 0, 2, 5 and 7. */
static uint64_t build_script(void)
{
	uint64_t script = object_of(SCRIPT, 72), text = flat(TWO_BYTE_STRING, u"xc\u2028d\n", 5);
	uint64_t outside = compound(EXTERNAL_STRING, 5, 0, text + 15);
	uint64_t slice = compound(SLICED_STRING, 4, compound(THIN_STRING, 5, outside, 0), small(1));

	set(script, 8, compound(CONS_STRING, 9, flat(STRING, "a\nb\r\n", 5), slice));
	set(script, 16, flat(STRING, "/a.js", 5));
	set(script, 24, 0);
	set(script, 48, small(2));
	set(script, V8_SCRIPT_ID, small(77));
	return script;
}

struct function {
	uint64_t closure, shared, bytecode;
};

/* It is declared on line 1. Its first bytecode is on line 2, and the rest on line 3. */
static struct function function_of(uint64_t name, uint64_t script, uint32_t number)
{
	struct function function = { object_of(OTHER, 32), object_of(SHARED, 56),
				     object_of(BYTECODE, BYTECODE_DATA + 8) };
	uint64_t scope = object_of(SCOPE, 96), names = version.scope_starts_with_position ? 64 : 48;

	fake_put(scope + (version.scope_starts_with_position ? 7 : 11), 4, 5 << 12);
	set(scope, 24, small(1));
	set(scope, names, name);
	set(scope, names + 16, name);
	set(function.closure, 24, function.shared);
	set(function.shared, V8_SHARED_DATA, function.bytecode);
	set(function.shared, 16, scope);
	set(function.shared, 32, script);
	fake_put(function.shared + 51, 4, number);
	set(function.bytecode, 8, small(8));
	set(function.bytecode, version.bytecode_positions, byte_array("020c 020c"));
	fake_code(function.bytecode - 1 + BYTECODE_DATA, "02 00030000 0300 02");
	return function;
}

/* Gives where the instructions start. */
static uint64_t code_of(unsigned kind, uint64_t data, uint64_t positions)
{
	uint64_t start = fake_new(FAKE_JIT, 256) + 64, code = object_of(CODE, 64);
	uint64_t stream = object_at(start - version.stream_header, STREAM);

	set(stream, 8, code);
	set(code, version.code_data, data);
	set(code, version.code_positions, positions);
	set(code, 32, stream);
	set(code, 40, start);
	fake_put(code - 1 + version.code_flags, 4, kind);
	fake_put(code - 1 + version.code_size, 4, CODE_BYTES);
	fake_after_call(start + AFTER_CALL);
	if (kind == BASELINE) {
		fake_code(start, "33db 49bc0000000000000000 e800000000");
		return start;
	}
	fake_code(start, "90 554889e5");
	/* A check that jumps to the first exit, and an epilogue. */
	fake_code(start + 40, "0f8422000000 488be5 5d 59 488d64c408 51 c3");
	/* Maglev's safepoints: the call has the second exit. */
	fake_code(start + CODE_BYTES, "00000000 01000000 91000000 00000000 20025500");
	return start;
}

static uint64_t deoptimisation_data(struct function outer, struct function inner)
{
	uint64_t wrapper = object_of(OTHER, 16);
	const uint64_t elements[] = {
		/* The second translation repeats the first. */
		byte_array("0e000404 00000000000000 1000 0104020000 0e120404 30"),
		array_of((uint64_t[]){ outer.shared, inner.shared | 2 }, 2),
		wrapper,
		byte_array("0600000000000000 01000000 00000000"),
		small(EXITS),
		[8] = 0,
		small(AFTER_CALL),
		[11] = small(18),
		small(AFTER_CALL),
	};

	set(wrapper, 8, outer.shared);
	return array_of(elements, ARRAY_COUNT(elements));
}

static struct fake_frame call(struct fake_frame caller, uint64_t pc, struct function function)
{
	struct fake_frame frame = fake_call(caller, pc, 48);

	fake_set(frame.fp - 8, function.closure); /* Any object will do for the context. */
	fake_set(frame.fp - 16, function.closure);
	fake_set(frame.fp - 32, function.bytecode);
	fake_set(frame.fp - 40, small(BYTECODE_DATA));
	return frame;
}

static struct fake_frame call_stub(struct fake_frame caller, uint64_t type)
{
	struct fake_frame frame =
		fake_call(caller, fake_after_call(fake_new(FAKE_JIT, 64) + 8), 16);

	fake_set(frame.fp - 8, 2 * type);
	return frame;
}

/* Samples `pc` with no more of a frame than the return address. */
static void interrupt_frameless(struct fake_frame caller, uint64_t pc, const char *expected)
{
	fake_interrupt((struct fake_frame){ pc, fake_call(caller, pc, 0).sp + 8, caller.fp },
		       expected);
}

static void build(unsigned variant)
{
	struct fake_frame top = fake_stack(1024), frame;
	uint64_t script, debug_info, data, baseline, maglev, turbofan;
	struct function f, g;

	build_file(variant);
	script = build_script();
	debug_info = object_of(DEBUG_INFO, 72);
	set(debug_info, 24, script);
	f = function_of(flat(TWO_BYTE_STRING, u"f\U0001f600", 3), script, 1);
	g = function_of(0, debug_info, 2);
	data = deoptimisation_data(f, g);
	baseline = code_of(BASELINE, f.bytecode, byte_array("11 04 20 10"));
	maglev = code_of(MAGLEV, data, 0);
	turbofan = code_of(TURBOFAN, data, byte_array("02 a080808010"));

	frame = call(top, BUILTINS + 16, f);
	frame = call(frame, baseline + AFTER_CALL, f);
	frame = call_stub(call_stub(frame, WASM_FRAME), REGEXP_FRAME);
	fake_wait(frame, "[regexp]:0 [wasm]:0 f😀:3 f😀:3 - whole");

	top = fake_stack(256);
	frame = call(top, turbofan + AFTER_CALL, f);
	fake_wait(frame, "(anonymous a.js:1):4 f😀:2 - whole");
	frame.pc = turbofan + EXITS + 4;
	fake_wait(frame, "(anonymous a.js:1):4 f😀:2 - whole");
	frame.pc = maglev + AFTER_CALL;
	fake_wait(frame,
		  version.has_known_maglev ? "(anonymous a.js:1):3 f😀:2 - whole" : "f😀:0 - whole");
	fake_interrupt(frame, NULL);
	fake_code(BUILTINS + 127, "cc 90909090");
	interrupt_frameless(frame, BUILTINS + 130, NULL);

	top = call(fake_stack(256), BUILTINS + 16, g);
	interrupt_frameless(top, turbofan, "f😀:0 (anonymous a.js:1):3 - whole");
	interrupt_frameless(top, turbofan + 50, NULL);
	interrupt_frameless(top, turbofan + 56, NULL);
	fake_register(2, top.pc);
	interrupt_frameless(top, baseline + 2, NULL);
	fake_register(FUNCTION_REGISTER, f.closure);
	interrupt_frameless((struct fake_frame){ baseline + 17, top.sp - 8, top.fp },
			    BUILTINS + 128, NULL);
	top = call_stub(fake_stack(256), 1);
	interrupt_frameless(top, BUILTINS + 130, "- [stub]:0 - whole");
}

const struct fake_runtime fake_runtime = { RUNTIME_v8, 3, .build = build };
