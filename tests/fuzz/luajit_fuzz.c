/* LuaJIT: a Lua stack with each kind of link, under the interpreter and under a trace. */
#include "base/numbers.h"
#include "fake_process.h"
#include "rows/cfi/locate.h"
#include "runtime/luajit/port.h"

enum {
	INTERPRETER = FAKE_WITHOUT_ROWS,
	FDE = FAKE_DATA + FAKE_HEADER_BYTES,
	FDE_BYTES = 32,
	ARM64_CODE = FDE + FDE_BYTES,
	ARM64_BYTES = 768,

	/* Under the dispatch table, as the interpreter's code has them. */
	GLOBALS = 0x100,
	TRACES = 0x40,
	TRACE_BASE = 0x28,
	VM_STATE = 0x20,
	CURRENT_THREAD = 0x18,

	BASE_REGISTER = 1,
	PC_REGISTER = 3,
	DISPATCH_REGISTER = 14,
};

/* The other architecture's scan takes only bytes, so it runs here too. */
static bool scan_arm64(const struct elf_file *elf)
{
	struct luajit_layout layout = { .size = ARM64_BYTES };
	AUTO(elf_data) code = { 0 };
	bool is_known = fuzz_succeeds(elf_read_address(elf, ARM64_CODE, ARM64_BYTES, &code)) &&
			luajit_arm64.scan(&arch_arm64, elf_data_bytes(&code), &layout);

	FUZZ_REQUIRE(layout.span_count <= LUAJIT_SPANS);
	return is_known;
}

FAKE_IN_PLACE_OF(cfi_locate_eh_frame);
struct error *fake_cfi_locate_eh_frame(const struct elf_file *elf, struct located_cfi *cfi)
{
	scan_arm64(elf);
	TRY(elf_read_address(elf, FDE, FDE_BYTES, &cfi->contents));
	cfi->section.bytes = elf_data_bytes(&cfi->contents);
	cfi->section.address = FDE;
	return NULL;
}

static void build_arm64(void)
{
#define PROLOGUE 0xd10343ff, 0xa90c7bfd, 0x910303fd, 0, 0, 0, 0, 0, 0, 0, 0, 0xa9076ffc
	static const uint32_t code[] = {
		0xaa1303f1, 0xf9401055, 0xf90012f3, 0xf90007f5, 0x54000040, 0xd65f03c0, 0x94000000,
		0xd1004262, 0xaa0303f3, 0x91002273, 0xf94002c0, 0,	    0xf87c781c, 0xf9402f9b,
		0xf90002d3, 0xd10043ff, 0xf85b42b4, 0xf90012f1, 0xd65f03c0, 0xb9802be1, 0xf85f8275,
		PROLOGUE,   PROLOGUE,	PROLOGUE,   0xf85f0262, 0xf9401055, PROLOGUE,	0xf85f0222,
		0xd503245f, 0xd10803ff, 0xf94007f5, 0x7100023f, 0x7101663f, 0x4b0003e1, PROLOGUE,
		0xf9401055, 0xa9020ef3, 0xa9be4ff4, 0,		0,	    0xd65f03c0,
	};

	FUZZ_REQUIRE(fake_new(FAKE_DATA, FDE_BYTES + ARM64_BYTES) == FDE);
	for (size_t i = 0; i < ARRAY_COUNT(code); i++)
		if (code[i])
			fake_put(ARM64_CODE + 4 * i, 4, code[i]);
	FUZZ_REQUIRE(scan_arm64(fake_file()));
}

struct vm {
	uint64_t dispatch, base, pc;
	struct fake_frame frame;
};

static void add_registers(const struct vm *vm)
{
	fake_register(BASE_REGISTER, vm->base);
	fake_register(PC_REGISTER, vm->pc);
	fake_register(DISPATCH_REGISTER, vm->dispatch);
}

static void interrupt_at(const struct vm *vm, uint64_t pc, const char *expected)
{
	fake_interrupt((struct fake_frame){ pc, vm->frame.sp, vm->frame.fp }, expected);
	add_registers(vm);
}

/* Only what the scan looks for. Gives the entry of callbacks. */
static uint64_t build_interpreter(const struct vm *vm)
{
#define ENTER "55 53 4157 4156 4883ec28"
#define LEAVE "4883c428 415e 415f 5b 5d c3"
	static const struct {
		const char *code;
		bool ends_in_sample;
	} pieces[] = {
		{ "90909090 e800000000 90909090", true },
		{ "48895af8 498b8ec0ffffff 488b04c1 488b4058 488b6c2410 498996d8ffffff", false },
		{ "4883ec10 4c89642410 4c896c2408 ffe0 4c8b7bb4 488b6c2410 488d0cca 483b4d30",
		  false },
		{ "41c786e0ffffff00000000 4883e3f8 4829d3 48f7db", true },
		{ "48895d20", true },
		{ LEAVE " " LEAVE " 4883e7fc 4889fc 4c8b7510 4981c600010000 f30f1efa", true },
		{ ENTER " " ENTER " " ENTER " 488b69f0", true },
		{ "4889ca 48895af8 " ENTER " 4801d1 4883e3f8 5d 48892c24 488b2c24 55 c3", false },
		{ "4155 4154 4153 4152", true },
		{ "498baee8ffffff 498b96d8ffffff 488b4d50 4883e1fc 4c8b69f8 4c8b21 4889cc", false },
		{ "83fd59 7200 83fd 89c6 4889ef f7de e800000000", true },
		{ "53 31c9 0fa2 5b c3", false },
	};
	uint64_t at = INTERPRETER;

	fake_put(FDE + 8, 4, INTERPRETER - FDE - 8);
	fake_put(FDE + 12, 4, 8 << 10);
	fake_bytes(FDE + 16, luajit_x86_64.rule, sizeof luajit_x86_64.rule);
	for (size_t i = 0; i < ARRAY_COUNT(pieces); i++) {
		at = fake_code(at, pieces[i].code);
		if (pieces[i].ends_in_sample)
			interrupt_at(vm, at, NULL);
	}
	fake_code(at, "53 4157 4156 4883ec28 4c8db5 41ff24ee 48895120 55 4889e5 53 488b5df8 c9 c3");
	interrupt_at(vm, at + 9, NULL);
	return at;
}

#define SET(address, type, field, value) \
	fake_put((address) + offsetof(struct type, field), sizeof((struct type *)0)->field, value)

static uint64_t object_of(enum luajit_type type, size_t size)
{
	uint64_t object = fake_new(FAKE_HEAP, size);

	fake_put(object + 9, 1, type);
	return object;
}

static uint64_t string_of(const char *text)
{
	uint64_t string = object_of(LUAJIT_STRING, sizeof(struct luajit_string) + strlen(text));

	SET(string, luajit_string, length, strlen(text));
	fake_bytes(string + sizeof(struct luajit_string), text, strlen(text));
	return string;
}

static uint64_t instruction_at(uint64_t prototype, uint64_t position)
{
	return prototype + sizeof(struct luajit_prototype) + 4 * position;
}

/* It has six instructions, each on the next line, the constants "f" and `child`, and a local. */
static uint64_t prototype_of(const char *code, uint64_t chunk, uint32_t line, uint64_t child)
{
	uint64_t address = object_of(LUAJIT_PROTOTYPE, 192);
	uint64_t constants = fake_code(instruction_at(address, 0), code) + 16;
	uint64_t upvalues = fake_code(constants, "0102030405");
	uint64_t variables = fake_bytes(upvalues, "up", 3);

	fake_set(constants - 8, string_of("f"));
	fake_set(constants - 16, child);
	SET(address, luajit_prototype, size, fake_code(variables, "010100 78000405 00") - address);
	SET(address, luajit_prototype, instruction_count, 6);
	SET(address, luajit_prototype, constants, constants);
	SET(address, luajit_prototype, object_count, child ? 2 : 1);
	SET(address, luajit_prototype, upvalue_count, 1);
	SET(address, luajit_prototype, flags, child != 0);
	SET(address, luajit_prototype, chunk, chunk);
	SET(address, luajit_prototype, first_line, line);
	SET(address, luajit_prototype, line_count, 5);
	SET(address, luajit_prototype, lines, constants);
	SET(address, luajit_prototype, upvalue_names, upvalues);
	SET(address, luajit_prototype, variables, variables);
	return address;
}

/* With no prototype, it is a built-in. */
static uint64_t function_of(uint64_t prototype)
{
	uint64_t function = object_of(LUAJIT_FUNCTION, 40);

	fake_put(function + 10, 1, prototype ? 0 : 20);
	fake_set(function + 32, instruction_at(prototype, 0));
	return function;
}

static uint64_t push(uint64_t base, uint64_t prototype, uint64_t link)
{
	fake_set(base - 16, function_of(prototype));
	fake_set(base - 8, link);
	return base;
}

/* The trace has inlined a call of `f`, by way of a closure that it computes. */
static void build_trace(const struct vm *vm, uint64_t f, uint64_t code)
{
	uint64_t trace = object_of(LUAJIT_TRACE, 104), snapshots = fake_new(FAKE_HEAP, 24);
	uint64_t entries = fake_new(FAKE_HEAP, 16);

	fake_put(trace + 10, 2, 2);
	fake_set(trace + 32, fake_word(instruction_at(f, 4)) - 8);
	fake_set(trace + 48, snapshots);
	fake_set(trace + 56, entries);
	fake_put(trace + 84, 4, 64);
	fake_set(trace + 88, code);
	fake_put(trace + 102, 2, 0);
	fake_code(snapshots + 12, "00000000 0000 0400 00000200");
	fake_code(entries, "00800004 00000005");
	fake_set(entries + 8, instruction_at(f, 1) << 8 | 4);
	fake_set(vm->dispatch - TRACES, fake_word(trace) - 8);
	fake_put(vm->dispatch - TRACES + 12, 4, 2);
	fake_set(vm->dispatch - TRACE_BASE, vm->base);
}

/* Each of many C frames has all of a long Lua stack to go through, and then finds it broken. */
static void build_endless(struct vm *vm, uint64_t thread, uint64_t first, uint64_t second)
{
	const uint64_t functions[] = { function_of(first), function_of(second) };
	uint64_t slots = fake_new(FAKE_HEAP, 16 << 10);

	/* The PC lies in both, and they take turns, so that each frame is read afresh. */
	SET(first, luajit_prototype, instruction_count, 1000);
	vm->pc = instruction_at(second, 1);
	for (vm->base = slots + 32; vm->base < slots + (16 << 10); vm->base += 16) {
		fake_set(vm->base - 16, functions[vm->base / 16 % 2]);
		fake_set(vm->base - 8, 16 | 3);
	}
	vm->base -= 16;
	fake_set(thread + 32, vm->base);
	fake_set(thread + 48, vm->base);
	fake_set(thread + 56, slots);
	/* As a suspended thread, it passes for that of any C frame. */
	fake_put(thread + 11, 1, 1);
	fake_set(thread + 80, 0);
	vm->frame = fake_stack(11 << 10);
	for (int i = 0; i < 140; i++) {
		vm->frame.fp = vm->base;
		vm->frame = fake_call(vm->frame, INTERPRETER + 9, 64);
		fake_set(vm->frame.sp + 16, thread);
		fake_set(vm->frame.sp + 56, vm->pc);
	}
	fake_wait(vm->frame, NULL);
	add_registers(vm);
}

/* The local variable by which a function is called. */
static void lengthen_name(const struct vm *vm, uint64_t caller)
{
	char name[3000];
	uint64_t variables = fake_new(FAKE_HEAP, sizeof name + 16), at;

	memset(name, 'x', sizeof name);
	at = fake_bytes(fake_code(variables, "010009 010009"), name, sizeof name);
	SET(caller, luajit_prototype, variables, variables);
	SET(caller, luajit_prototype, size, fake_code(at, "000009 00") - caller);
	fake_wait(vm->frame, NULL);
	add_registers(vm);
}

static void build(unsigned variant)
{
#define OUTER "__index:14 f:14 up:0 f:13 "
#define STACK(main) OUTER main ":4 - whole"
	const char *expected = variant ? STACK("<[string \"f()...\"]>") : STACK("<a.lua>");
	uint64_t chunk = string_of(variant ? "f()\n" : "@/a.lua"), stack = fake_new(FAKE_HEAP, 320);
	/* FUNCF; UGET; MOV; CALL; TGETS; RET0. Then FUNCV; FNEW; GSET; GGET; CALL; RET0. */
	uint64_t f =
		prototype_of("59000000 2d010000 12020100 42020000 39000000 4b000000", chunk, 10, 0);
	uint64_t top =
		prototype_of("5c000000 33010100 37010000 36010000 42010000 4b000000", chunk, 0, f);
	uint64_t thread = object_of(LUAJIT_THREAD, 88), page = fake_new(FAKE_JIT, 256), base;
	struct vm vm = { .dispatch = fake_new(FAKE_HEAP, GLOBALS + 8) + GLOBALS,
			 .pc = instruction_at(f, 5),
			 .frame = fake_call(fake_stack(1024), INTERPRETER + 9, 64) };

	base = push(stack + 32, top, 16 | 1); /* From C. */
	base = push(base + 16, top, 16 | 3);  /* Its arguments. */
	base = push(base + 24, f, instruction_at(top, 5));
	base = push(base + 32, 0, instruction_at(f, 4));
	base = push(base + 16, f, 16 | 6);    /* By pcall. */
	vm.base = push(base + 32, f, 32 | 2); /* As a metamethod. */
	fake_set(vm.base - 24, instruction_at(f, 5));
	fake_set(vm.base - 32, 0);
	fake_put(thread + 11, 1, 0);
	fake_set(thread + 16, vm.dispatch - GLOBALS);
	fake_set(thread + 32, vm.base);
	fake_set(thread + 48, stack + 256);
	fake_set(thread + 56, stack);
	fake_set(thread + 80, vm.frame.sp);
	fake_set(vm.frame.sp + 8, 0);
	fake_set(vm.frame.sp + 16, thread);
	fake_set(vm.frame.sp + 32, 0);
	fake_set(vm.dispatch, INTERPRETER);
	fake_set(vm.dispatch - CURRENT_THREAD, thread);
	fake_put(vm.dispatch - VM_STATE, 4, variant);

	if (variant > 1) {
		build_interpreter(&vm);
		if (variant == 2)
			lengthen_name(&vm, f);
		else
			build_endless(&vm, thread, f, top);
		return;
	}
	build_arm64();
	fake_set(page, build_interpreter(&vm));
	fake_wait(vm.frame, expected);
	add_registers(&vm);
	interrupt_at(&vm, INTERPRETER, expected);
	build_trace(&vm, f, page + 64);
	vm.frame.sp -= 16;
	interrupt_at(&vm, page + 72,
		     variant ? "up:11 __index:13 f:14 up:0 f:13 <[string \"f()...\"]>:4 - whole"
			     : "up:11 __index:13 f:14 up:0 f:13 <a.lua>:4 - whole");
	interrupt_at(&vm, fake_code(page + 160, "6a00eb00 6a01eb00") - 4, NULL);
	interrupt_at(&vm, fake_code(page + 16, "55 b400") - 2, NULL);
}

const struct fake_runtime fake_runtime = { RUNTIME_luajit, 2, build, .hostile = 2 };
