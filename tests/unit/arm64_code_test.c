/* arm64 machine code: its rows, by hand and against compilers' own, and its text. */
#include <inttypes.h>

#include "base/numbers.h"
#include "derived_rows.h"
#include "rows/code/lookahead.h"
#include "rows/gather.h"
#include "tally.h"

#define TOOL "aarch64-linux-gnu-"
#define LIBRARIES "/usr/aarch64-linux-gnu/lib/"
#define PUSH "stp x29, x30, [sp, #-16]!;"
#define POP "ldp x29, x30, [sp], #16;"
#define ENTRY "cfa=sp ra=same"
#define PUSHED "cfa=sp+16 ra=[cfa-8] x29=[cfa-16]"
#define FRAMED "cfa=x29+16 ra=[cfa-8] x29=[cfa-16]"
#define OUTERMOST "cfa=x0 ra=undefined"

/* `code` follows an entry stub that calls it. */
static void assemble(struct subject *subject, const char *code)
{
	assemble_with(subject, TOOL,
		      ".arch armv8.5-a+sve; .globl _start; _start: mov x29, #0; mov x30, #0;"
		      "in_start: bl f; brk #0; g: ret; f: ",
		      code);
}

static bool fetch(void *text, uint64_t address, struct instruction *instruction)
{
	return text_fetch(text, address, instruction);
}

/* `wanted` is labels and their rules in turn, then NULL. */
static void check_rules(const char *code, bool looks_ahead, const char *const *wanted)
{
	AUTO(subject) subject = { 0 };
	const struct lookahead_code ahead = { &arch_arm64, fetch, .context = &subject.text };

	assemble(&subject, code);
	for (; *wanted; wanted += 2) {
		uint64_t address = address_of_label(wanted[0]);
		const struct rule *rule = rule_at(&subject, address);
		struct rule found;

		if (looks_ahead)
			rule = lookahead_find_rule(&ahead, address, &found) ? &found : NULL;
		assert_rule(&subject, rule, wanted[0], wanted[1]);
	}
}

#define CHECK(code, ...) check_rules(code, false, (const char *const[]){ __VA_ARGS__, NULL })
#define LOOK(code, ...) check_rules(code, true, (const char *const[]){ __VA_ARGS__, NULL })

static void follows_saves_and_adjustments(void **state)
{
	(void)state;
	CHECK(PUSH "a: mov x29, sp; str x19, [sp, #-16]!; stp q8, q9, [sp, #-32]!;"
		   "b: sub sp, sp, #2, lsl #12; c: bl g; add sp, sp, #2, lsl #12;"
		   "ld1 {v8.16b, v9.16b}, [sp], #32; ldr x19, [sp], #16; d:" POP "e: ret",
	      "in_start", OUTERMOST, "f", ENTRY, "a", PUSHED, "b",
	      "cfa=sp+64 ra=[cfa-8] x19=[cfa-32] x29=[cfa-16]", "c",
	      "cfa=sp+8256 ra=[cfa-8] x19=[cfa-32] x29=[cfa-16]", "d", PUSHED, "e", ENTRY);
	CHECK("mov x12, #0x10; movk x12, #0x20, lsl #16; sub sp, sp, x12; a: add sp, sp, x12;"
	      "orr x13, xzr, #0x3fff0; sub sp, sp, x13; b: add sp, sp, x13; c: ret",
	      "a", "cfa=sp+2097168 ra=same", "b", "cfa=sp+262128 ra=same", "c", ENTRY);
}

static void frames_of_unknown_size_rest_on_the_frame_pointer(void **state)
{
	(void)state;
	CHECK(PUSH "mov x29, sp; sub sp, sp, x0; a: sub x9, sp, #64; and sp, x9, #-64;"
		   "b: mov sp, x29; addvl sp, sp, #-2; c: mov sp, x29;" POP "d: ret",
	      "a", FRAMED, "b", FRAMED, "c", FRAMED, "d", ENTRY);
}

static void follows_a_stack_probe(void **state)
{
	(void)state;
	CHECK("sub x12, sp, #0x80000; 1: sub sp, sp, #0x10000; a: str xzr, [sp, #1024];"
	      "cmp sp, x12; b.ne 1b; b: add sp, sp, #0x80000; ret",
	      "a", "cfa=x12+524288 ra=same", "b", "cfa=sp+524288 ra=same");
}

static void knows_when_the_return_address_is_signed(void **state)
{
	static const char code[] = "a: paciasp; b:" PUSH "c: bl g;" POP "d: autiasp; e: ret";

	(void)state;
	CHECK(code, "a", ENTRY, "b", ENTRY " signed(a)", "c", PUSHED " signed(a)", "d",
	      ENTRY " signed(a)", "e", ENTRY);
	LOOK(code, "a", ENTRY, "b", ENTRY " signed(a)", "c", PUSHED " signed(a)", "e", ENTRY);
	CHECK("pacibsp; a: retab", "a", ENTRY " signed(b)");
}

/* No case returns, so only the table can tell its frame. `c` lies beyond the table's bounds. */
#define SWITCH PUSH "cmp w0, #1; b.hi a; adrp x1, table; add x1, x1, :lo12:table; adr x2, a;"
#define CASES "br x2; a: b a; b: b b; c: b c; .section .rodata; table: "

static void follows_jump_tables_to_their_bounds(void **state)
{
	(void)state;
	CHECK(SWITCH "ldrb w1, [x1, w0, uxtw]; add x2, x2, w1, sxtb #2;" CASES ".byte 0, 1, 2", "b",
	      PUSHED, "c", "no row");
	CHECK(SWITCH "ldrh w1, [x1, x0, lsl #1]; add x2, x2, x1, lsl #2;" CASES ".hword 0, 1, 2",
	      "b", PUSHED, "c", "no row");
	CHECK(SWITCH "ldrsw x1, [x1, x0, lsl #2]; add x2, x2, x1;" CASES ".word 0, 4, 8", "b",
	      PUSHED, "c", "no row");
}

static void tail_calls_and_veneers_have_no_frame(void **state)
{
	(void)state;
	CHECK(PUSH "bl a;" POP "b b; a: adrp x16, g; add x16, x16, :lo12:g; br x16;"
		   "b: ldr x16, 1f; c: br x16; 1: .quad g",
	      "a", ENTRY, "b", ENTRY, "c", ENTRY);
}

static void instruction_moved_for_an_erratum_keeps_its_frame(void **state)
{
	AUTO(subject) stripped = { 0 };
	AUTO(subject) full = { 0 };

	(void)state;
	assemble(&stripped, PUSH "b e843419_0; a:" POP "ret; .type e843419_0, function;"
				 "e843419_0: ldr x0, [x0]; b a");
	derive(&full, "full");
	assert_rule(&stripped, rule_at(&stripped, address_of_label("e843419_0")), "stripped",
		    PUSHED);
	assert_rule(&full, rule_at(&full, address_of_label("e843419_0")), "full", PUSHED);
}

static void call_that_does_not_return_ends_its_function(void **state)
{
	(void)state;
	CHECK(PUSH "blr x0; a:" PUSH "b: bl g;" POP "ret", "a", ENTRY, "b", PUSHED);
	CHECK(PUSH "blr x0; a: add x0, x0, #1; ret", "a", ENTRY);
}

static void child_of_clone_is_outermost_until_it_exits(void **state)
{
	(void)state;
	CHECK("mov x8, #220; svc #0; cbz x0, a; b: ret; a: blr x1; c: mov x8, #93; svc #0;"
	      "d: add x0, x0, #1; ret",
	      "a", OUTERMOST, "b", ENTRY, "c", OUTERMOST, "d", ENTRY);
}

static void looks_ahead_through_prologues_and_epilogues(void **state)
{
	(void)state;
	LOOK("sub sp, sp, #32; a: stp x29, x30, [sp, #16]; b: bl g; ldp x29, x30, [sp, #16];"
	     "c: add sp, sp, #32; ret; d: bl g;" PUSH POP "ret",
	     "f", ENTRY, "a", "cfa=sp+32 ra=same", "b", "cfa=sp+32 ra=[cfa-8] x29=[cfa-16]", "c",
	     "cfa=sp+32 ra=same", "d", "no row");
}

/* The offsets are those that the cross compiler finds in the C library's headers. */
static void signal_trampoline_gives_every_register(void **state)
{
	AUTO(subject) subject = { 0 };
	AUTO_FREE char *text = NULL;
	const struct rule *rule;
	int32_t first;

	(void)state;
	write_text("at.c", "#include <signal.h>\nint at = sizeof(siginfo_t) + "
			   "__builtin_offsetof(ucontext_t, uc_mcontext.regs);\n");
	text = output_of(TOOL "gcc -S -o - at.c | awk '/.word/ { print $2 }'");
	first = (int32_t)strtol(text, NULL, 10);
	assemble(&subject, "ret; nop; a: mov x8, #139; svc #0");
	rule = rule_at(&subject, address_of_label("a") - 1);
	assert_non_null(rule);
	assert_ptr_equal(rule, rule_at(&subject, address_of_label("a") + 4));
	assert_int_equal(rule->flags, RULE_SIGNAL);
	for (int number = 0; number <= 30; number++)
		assert_int_equal(rule->registers[number].offset, first + 8 * number);
	assert_int_equal(rule->cfa.offset, first + 8 * 31);
	assert_int_equal(rule->ra.offset, first + 8 * 32);
}

static void covers_the_stubs_of_each_linker(void **state)
{
	static const char *const linkers[] = { TOOL "ld", TOOL "ld -z force-bti -z pac-plt",
					       "ld.lld", "ld.lld -z force-bti -z pac-plt" };

	(void)state;
	write_text("calls.s",
		   ".globl _start; _start: bl puts; adrp x0, exit; add x0, x0, :lo12:exit;"
		   "b abort\n");
	SHELL(TOOL "as -o calls.o calls.s");
	for (size_t i = 0; i < ARRAY_COUNT(linkers); i++) {
		AUTO(subject) subject = { 0 };
		const struct elf_section *plt;
		struct instruction one;
		bool has_pushed = false;

		SHELL("%s --allow-shlib-undefined -o linked calls.o " LIBRARIES "libc.so.6 2>log",
		      linkers[i]);
		derive(&subject, "linked");
		plt = elf_find_section(subject.elf, ".plt");
		assert_non_null(plt);
		for (uint64_t at = plt->address; at < plt->address + plt->size; at += 4) {
			assert_true(text_fetch(&subject.text, at, &one));
			if (!one.is_padding)
				assert_rule(&subject, rule_at(&subject, at), linkers[i],
					    has_pushed ? "cfa=sp+16 ra=[cfa-8]" : ENTRY);
			has_pushed = (has_pushed || one.effect_count == 3) && one.flow == FLOW_NEXT;
		}
	}
}

static void agrees_with_the_compiler_on_libc(void **state)
{
	(void)state;
	assert_agrees_with_compiler(LIBRARIES "libc.so.6", 99);
}

static void loader_is_outermost_from_its_first_instruction(void **state)
{
	AUTO(subject) subject = { .rows.arch = &arch_arm64 };

	(void)state;
	must(elf_file_open(LIBRARIES "ld-linux-aarch64.so.1", &subject.elf));
	must(cfi_read_eh_frame(subject.elf, &subject.rows, NULL));
	assert_int_equal(rule_at(&subject, subject.elf->entry)->ra.kind, VALUE_SAME);
	code_mend_entry_stub(subject.elf, &subject.rows);
	assert_int_equal(rule_at(&subject, subject.elf->entry)->ra.kind, VALUE_UNDEFINED);
}

/* Aliases may differ from objdump's, so the text is judged by assembling it again. */
static void text_assembles_to_the_same_words(void **state)
{
	AUTO(subject) subject = { 0 };
	FILE *source = fopen("again.s", "w");
	uint64_t start, end, unspelled = 0;

	(void)state;
	assert_non_null(source);
	must(elf_file_open(LIBRARIES "libc.so.6", &subject.elf));
	must(text_init(&subject.text, subject.elf));
	start = subject.text.largest.start;
	end = subject.text.largest.end;
	for (uint64_t at = start; at < end; at += 4) {
		struct bytes code = text_bytes(&subject.text, at, 4);
		struct instruction one = { 0 };
		char text[80], *address;

		assert_true(instruction_format(&arch_arm64, code, at, text, sizeof text));
		unspelled += text[0] == '.';
		address = text_fetch(&subject.text, at, &one) && one.is_relative && text[0] != '.'
				  ? strrchr(text, ' ')
				  : NULL;
		if (address)
			fprintf(source, "%.*s zero + %s\n", (int)(address - text), text, address);
		else
			fprintf(source, "%s\n", text);
	}
	assert_int_equal(fclose(source), 0);
	SHELL(TOOL "as -o again.o again.s && " TOOL "ld -e 0 --defsym zero=0 -Ttext %#" PRIx64
		   " -o again again.o && " TOOL "objcopy -O binary -j .text again ours && " TOOL
		   "objcopy -O binary -j .text " LIBRARIES "libc.so.6 theirs && cmp ours theirs",
	      start);
	assert_in_range(unspelled, 1, (end - start) / 4 / 50);
}

static void bytes_that_are_not_code_give_orderly_rows(void **state)
{
	AUTO(subject) subject = { 0 };
	uint64_t end = 0;
	char text[80];

	(void)state;
	SHELL("gzip -1 <" LIBRARIES "libc.so.6 | head -c 200000 >noise");
	assemble(&subject, ".incbin \"noise\"");
	assert_true(subject.rows.rows.count > 0);
	VECTOR_EACH(row, &subject.rows.rows) {
		assert_true(row->start >= end);
		end = row_end(row);
	}
	for (uint64_t at = subject.text.largest.start; at < subject.text.largest.end; at += 4)
		assert_true(instruction_format(&arch_arm64, text_bytes(&subject.text, at, 4), at,
					       text, sizeof text));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(follows_saves_and_adjustments),
		cmocka_unit_test(frames_of_unknown_size_rest_on_the_frame_pointer),
		cmocka_unit_test(follows_a_stack_probe),
		cmocka_unit_test(knows_when_the_return_address_is_signed),
		cmocka_unit_test(follows_jump_tables_to_their_bounds),
		cmocka_unit_test(tail_calls_and_veneers_have_no_frame),
		cmocka_unit_test(instruction_moved_for_an_erratum_keeps_its_frame),
		cmocka_unit_test(call_that_does_not_return_ends_its_function),
		cmocka_unit_test(child_of_clone_is_outermost_until_it_exits),
		cmocka_unit_test(looks_ahead_through_prologues_and_epilogues),
		cmocka_unit_test(signal_trampoline_gives_every_register),
		cmocka_unit_test(covers_the_stubs_of_each_linker),
		cmocka_unit_test(agrees_with_the_compiler_on_libc),
		cmocka_unit_test(loader_is_outermost_from_its_first_instruction),
		cmocka_unit_test(text_assembles_to_the_same_words),
		cmocka_unit_test(bytes_that_are_not_code_give_orderly_rows),
	};

	return cmocka_run_group_tests(tests, workbench_enter, workbench_leave);
}
