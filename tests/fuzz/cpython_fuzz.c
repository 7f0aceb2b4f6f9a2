/* CPython 3.10 to 3.13, and 3.14 without its lock: two calls of the loop, in one of two threads. */
#include "fake_process.h"
#include "rows/cfi/cfi.h"
#include "runtime/cpython/layout.h"

enum {
	THREAD_ID = 0x7000,
	FIRST_LINE = 10,
	OWNED_BY_C = 3,
};

static struct cpython_layout layout;

FAKE_IN_PLACE_OF(cfi_read_functions);
struct error *fake_cfi_read_functions(const struct elf_file *elf, struct function_ranges *functions)
{
	(void)elf;
	for (unsigned i = 0; i < FAKE_FUNCTIONS; i++)
		TRY(VECTOR_PUSH(&functions->ranges,
				(struct function_range){ fake_function(i), fake_function(i + 1) }));
	return NULL;
}

static void build_file(unsigned minor)
{
	/* clang-format off */
	const uint64_t offsets[] = {
		0x7970677562656478, 0, minor == 14, 0, 0, 1024, 0, 0, 16, 72,
		300, 0, 8, 16, 72, 152, 160,                         /* A thread. */
		80, 8, 0, 56, 72, 70, 64, 76,                        /* A frame. */
		208, 112, 120, 128, 136, 68, 52, 96, 104, 200, 192,  /* A code object. */
	};
	/* clang-format on */
	uint64_t runtime = fake_new(FAKE_DATA, 2048), version = fake_new(FAKE_DATA, 4);

	for (size_t i = 0; minor >= 13 && i < sizeof offsets / 8; i++)
		fake_set(runtime + 8 * i, offsets[i]);
	fake_put(version, 4, 3U << 24 | minor << 16);
	fake_export(minor > 10 ? "Py_Version" : "Py_NewRef", version, 4);
	fake_export("_PyRuntime", runtime, 2048);
	fake_export("PyCode_Type", fake_new(FAKE_DATA, 8), 8);
	fake_export("_PyEval_EvalFrameDefault", fake_function(1), FAKE_FUNCTION_BYTES);
	/* It links its CFrame, branches, and jumps to a cold part. */
	fake_code(fake_function(1), "48894730 48894738 7402 e900010000");
	FUZZ_REQUIRE(fuzz_succeeds(cpython_find_layout(fake_file(), runtime, &layout)));
}

static uint64_t string(const void *text, size_t length, size_t width)
{
	size_t header = width == 1 ? layout.string_size : layout.wide_string_size;
	uint64_t object = fake_new(FAKE_HEAP, header + length * width);

	fake_set(object + layout.object_size, length);
	fake_put(object + layout.object_size + 16, 4,
		 (width == 1 ? 25 : 8 + width) << layout.string_kind_bit);
	fake_bytes(object + header, text, length * width);
	return object;
}

/* Its second instruction is on line 13. */
static uint64_t line_table(void)
{
	uint64_t table = fake_new(FAKE_HEAP, layout.object_size + 32U);
	uint64_t start = table + layout.object_size + 16;
	const char *lines = layout.scheme == CPYTHON_ONE_FRAME_EACH ? "0201 0402 0280"
								    : "d80000 e904 f8 f04101";

	fake_set(table + layout.object_size, fake_code(start, lines) - start);
	return table;
}

static void add_note(uint64_t code, const struct cpython_traits *traits)
{
	const size_t size = offsetof(struct cpython_note, lines) + layout.object_size + 18;
	struct cpython_note note = { code, cpython_fingerprint(traits), FIRST_LINE,
				     .lines_address = traits->lines };
	uint64_t address = fake_new(FAKE_HEAP, size);

	runtime_read(NULL, traits->name, note.name, 96);
	runtime_read(NULL, traits->file, note.file, 96);
	runtime_read(NULL, traits->lines, note.lines, 64);
	for (size_t at = 0; at < size; at += 8) {
		uint64_t word;

		memcpy(&word, (const char *)&note + at, 8);
		if (word)
			fake_set(address + at, word);
	}
	fake_note(address, size);
}

static uint64_t frame_of(uint64_t name, uint64_t previous)
{
	uint64_t frame = fake_new(FAKE_HEAP, CPYTHON_FRAME_BYTES), code = fake_new(FAKE_HEAP, 208);
	struct cpython_traits traits = { name, string("/app.py/", 8, 1), line_table(),
					 .first_line = FIRST_LINE, .serial = 5 };

	if (layout.scheme != CPYTHON_ENTRY_FRAMES)
		runtime_read(NULL, traits.file + layout.string_size, &traits.file_ending, 8);
	fake_set(code + layout.object_size - 8, layout.code_type);
	fake_set(code + layout.code_name, name);
	fake_set(code + layout.code_qualified_name, name);
	fake_set(code + layout.code_file, traits.file);
	fake_set(code + layout.code_lines, traits.lines);
	fake_put(code + layout.code_first_line, 4, FIRST_LINE);
	fake_put(code + layout.code_serial, 4, traits.serial);
	if (layout.code_copies) {
		fake_set(code + layout.code_copies,
			 fake_word(code + layout.code_instructions) - 16);
		fake_put(frame + layout.frame_copy, 4, 1);
	}
	if (layout.scheme == CPYTHON_ONE_FRAME_EACH)
		for (uint64_t at = 72; at < CPYTHON_FRAME_BYTES; at += 8)
			fake_set(frame + at, 0);
	fake_set(frame + layout.frame_code, code);
	fake_set(frame + layout.frame_previous, previous);
	fake_set(frame + layout.frame_instruction,
		 layout.scheme == CPYTHON_ONE_FRAME_EACH ? 1 : code + layout.code_instructions + 2);
	if (!previous || layout.scheme == CPYTHON_ENTRY_FRAMES)
		add_note(code, &traits);
	return frame;
}

struct call {
	struct fake_frame native;
	uint64_t cframe, frame;
};

static struct call call_loop(struct call outer, uint64_t name)
{
	struct call call = { .native = fake_call(outer.native, fake_function(1) + 64,
						 FAKE_FRAME_BYTES - 16) };
	uint64_t previous = outer.frame;

	call.cframe = call.native.sp + 8;
	if (layout.scheme == CPYTHON_ENTRY_FRAMES) {
		previous = call.native.sp + 16;
		fake_set(previous + layout.frame_previous, outer.frame);
		fake_put(previous + layout.frame_owner, 1, OWNED_BY_C);
	} else {
		fake_set(call.cframe + layout.cframe_previous, outer.cframe);
	}
	call.frame = frame_of(name, previous);
	fake_set(call.cframe + layout.cframe_frame, call.frame);
	return call;
}

static uint64_t thread_of(uint64_t id, struct call call, uint64_t next)
{
	uint64_t thread = fake_new(FAKE_HEAP, 192);

	fake_set(thread + layout.thread_id, id);
	fake_set(thread + layout.thread_next, next);
	if (layout.thread_frame)
		fake_set(thread + layout.thread_frame, call.frame);
	if (layout.thread_cframe)
		fake_set(thread + layout.thread_cframe, call.cframe);
	return thread;
}

static uint64_t interpreter_of(uint64_t threads, uint64_t next)
{
	uint64_t interpreter = fake_new(FAKE_HEAP, 80);

	fake_set(interpreter + layout.interpreter_threads, threads);
	fake_set(interpreter + layout.interpreter_next, next);
	return interpreter;
}

static void build(unsigned variant)
{
	struct call root = { fake_stack(512), .cframe = fake_new(FAKE_HEAP, 24) }, outer, inner;
	struct fake_frame frame;

	build_file(10 + variant);
	outer = call_loop(root, string("main", 4, 1));
	inner = call_loop(outer, string(u"é€", 2, 2));
	fake_set(layout.interpreters,
		 interpreter_of(thread_of(1, root, thread_of(THREAD_ID, inner, 0)),
				interpreter_of(thread_of(THREAD_ID, outer, 0), 0)));
	fake_thread_pointer(THREAD_ID);
	frame = inner.native;
	fake_wait(frame, "é€:13 - main:13 - - whole");
	frame.pc = fake_function(2) + FAKE_BY_FP;
	fake_interrupt(frame, "é€:13 - main:13 - - whole");
	frame.pc = fake_function(1) + FAKE_CFA_LOADED;
	fake_set(frame.sp, outer.native.sp);
	fake_interrupt(frame, "é€:13 - main:13 - - whole");
	frame.pc = fake_function(1) + 4;
	fake_interrupt(frame, NULL);
	fake_wait(outer.native, NULL);
}

const struct fake_runtime fake_runtime = { RUNTIME_cpython, 5, .build = build };
