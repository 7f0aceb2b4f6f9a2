/* Go as a program, as a library, and as a file for arm64: a thread that works for a goroutine. */
#include "fake_process.h"
#include "rows/go/module.h"
#include "walk/runtimes/golang_layout.h"

enum variant {
	PROGRAM,
	LIBRARY,
	ARM64,
	VARIANTS
};

enum {
	TABLE = FAKE_DATA + FAKE_HEADER_BYTES,
	TABLE_BYTES = 512,
	NAMES = GO_HEADER_BYTES,
	VALUES = 160,
	INDEX = 168,
	RECORD_BYTES = 44,

	M_CURG = 0xc0,
	CGO_G = 0x30,
};

/* The table has a fuzzer of its own, which also covers the search for it. */
FAKE_IN_PLACE_OF(go_module_read);
struct error *fake_go_module_read(const struct elf_file *elf, struct go_module *module)
{
	TRY(elf_read_address(elf, TABLE, TABLE_BYTES, &module->contents));
	return go_table_init(&module->table, elf_data_bytes(&module->contents), fake_function(1));
}

static void build_table(void)
{
	static const char names[] = "runtime.systemstack\0runtime.morestack\0"
				    "runtime.asmcgocall\0runtime.execute";
	const uint64_t parts[] = { NAMES, VALUES, VALUES, VALUES, INDEX };
	size_t name = 0, record = 8UL * (GOLANG_FUNCTIONS + 1);

	FUZZ_REQUIRE(fake_new(FAKE_DATA, TABLE_BYTES) == TABLE);
	fake_code(TABLE, "f1ffffff 0000 01 08");
	fake_set(TABLE + 8, GOLANG_FUNCTIONS);
	fake_bytes(TABLE + 32, parts, sizeof parts);
	fake_bytes(TABLE + NAMES, names, sizeof names);
	fake_code(TABLE + VALUES, "00 12 8002"); /* A height of 8 throughout. */
	for (size_t i = 0; i <= GOLANG_FUNCTIONS; i++)
		fake_put(TABLE + INDEX + 8 * i, 4, i * FAKE_FUNCTION_BYTES);
	for (size_t i = 0; i < GOLANG_FUNCTIONS; i++, record += RECORD_BYTES) {
		fake_put(TABLE + INDEX + 8 * i + 4, 4, record);
		fake_put(TABLE + INDEX + record, 4, i * FAKE_FUNCTION_BYTES);
		fake_put(TABLE + INDEX + record + 4, 4, name);
		fake_put(TABLE + INDEX + record + 16, 4, 1);
		fake_put(TABLE + INDEX + record + 41, 1, GO_WRITES_SP);
		name += strlen(names + name) + 1;
	}
}

static uint64_t start_of(enum golang_function function)
{
	return fake_function(1 + function);
}

static void build_code(enum variant variant)
{
	uint64_t at = start_of(GOLANG_SYSTEMSTACK), slot = fake_new(FAKE_DATA, 8);

	if (variant == ARM64) {
		fake_file()->arch = &arch_arm64;
		fake_code(at, "866040f9 00000094");		    /* ldr x6, [x4, #192]; bl */
		fake_code(start_of(GOLANG_MORESTACK), "833300f9");  /* str x3, [x28, #96] */
		fake_code(start_of(GOLANG_ASMCGOCALL), "e40700f9"); /* str x4, [sp, #8] */
		return;
	}
	if (variant == LIBRARY) {
		fake_set(slot, (uint64_t)-8);
		at = fake_code(at, "488b0d") + 4; /* mov SLOT(%rip), %rcx */
		fake_put(at - 4, 4, slot - at);
	} else {
		at = fake_code(at, "64488b0425f8ffffff"); /* mov %fs:-8, %rax */
	}
	fake_code(at, "483b83c0000000 ffd7"); /* cmp M_CURG(%rbx), %rax; call *%rdi */
	fake_code(start_of(GOLANG_ASMCGOCALL), "48897c2430 ffd0"); /* mov %rdi, CGO_G(%rsp); call */
}

static void build(unsigned variant)
{
	struct fake_frame top = fake_stack(256), system = fake_stack(512), frame;
	uint64_t g0 = fake_new(FAKE_HEAP, 128), g = fake_new(FAKE_HEAP, 128);
	uint64_t m = fake_new(FAKE_HEAP, 256), saved = fake_call(top, 0, 0).sp;
	const char *crossed = variant == ARM64 ? NULL : "- - whole";

	build_table();
	build_code(variant);
	fake_thread_pointer(fake_word(g0) + 8);
	fake_set(g0 + GOLANG_G_M, m);
	fake_set(m + M_CURG, g);
	fake_set(g + GOLANG_G_STACK_TOP, top.sp);
	fake_set(g + GOLANG_G_SAVED_SP, saved);
	fake_set(g + GOLANG_G_SAVED_PC, top.pc);

	frame = fake_call(system, start_of(GOLANG_SYSTEMSTACK) + FAKE_BY_FP + 8, 64);
	fake_wait(frame, crossed);
	fake_interrupt(frame, NULL);
	frame.pc = start_of(GOLANG_ASMCGOCALL) + FAKE_CALLER_LOST + 8;
	fake_set(frame.sp + CGO_G, g);
	fake_set(frame.sp + CGO_G - 8, top.sp - saved);
	fake_interrupt(frame, crossed);
	frame.pc = start_of(GOLANG_MORESTACK) + FAKE_CALLER_LOST + 8;
	fake_wait(frame, crossed);
	fake_interrupt(fake_call(frame, start_of(GOLANG_EXECUTE), FAKE_FRAME_BYTES - 16),
		       "- - whole");
}

const struct fake_runtime fake_runtime = { RUNTIME_golang, VARIANTS, .build = build };
