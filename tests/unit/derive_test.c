/* Rows from machine code, against rules worked out by hand and against compilers' own. */
#include <inttypes.h>
#include <ucontext.h>

#include "base/numbers.h"
#include "derived_rows.h"
#include "rows/gather.h"
#include "tally.h"

#define ENTRY "cfa=rsp+8 ra=[cfa-8]"
#define PUSHED_RBX "cfa=rsp+16 ra=[cfa-8] rbx=[cfa-16]"
#define FRAMED "cfa=rbp+16 ra=[cfa-8] rbp=[cfa-16]"
#define UNKNOWN "cfa=unknown ra=same"
#define OUTERMOST "cfa=rax ra=undefined"
#define LIBRARIES "/usr/lib/x86_64-linux-gnu/"

/* `code` follows an entry stub that calls it. */
static void assemble(struct subject *subject, const char *code)
{
	assemble_with(
		subject, "",
		".globl _start; _start: xor %ebp, %ebp; in_start: call f; hlt\n.p2align 4; f: ",
		code);
}

/* `wanted` is labels and their rules in turn, then NULL. */
static void check_rules(const char *code, const char *const *wanted)
{
	AUTO(subject) subject = { 0 };

	assemble(&subject, code);
	for (; *wanted; wanted += 2)
		assert_rule(&subject, rule_at(&subject, address_of_label(wanted[0])), wanted[0],
			    wanted[1]);
}

#define CHECK(code, ...) check_rules(code, (const char *const[]){ __VA_ARGS__, NULL })

static void follows_pushes_and_adjustments(void **state)
{
	(void)state;
	CHECK("push %rbx; a: sub $24, %rsp; b: pushfq; c: popfq; lea 24(%rsp), %rsp; d: pop %rbx; "
	      "e: ret",
	      "f", ENTRY, "a", PUSHED_RBX, "b", "cfa=rsp+40 ra=[cfa-8] rbx=[cfa-16]", "c",
	      "cfa=rsp+48 ra=[cfa-8] rbx=[cfa-16]", "d", PUSHED_RBX, "e", ENTRY);
}

static void follows_enter_and_leave(void **state)
{
	(void)state;
	CHECK("enter $32, $0; a: leave; b: ret", "a", FRAMED, "b", ENTRY);
}

static void alloca_and_realignment_rest_on_the_frame_pointer(void **state)
{
	(void)state;
	CHECK("push %rbp; a: mov %rsp, %rbp; sub %rdi, %rsp; b: and $-64, %rsp; c: leave; d: ret",
	      "a", "cfa=rsp+16 ra=[cfa-8] rbp=[cfa-16]", "b", FRAMED, "c", FRAMED, "d", ENTRY);
}

static void follows_realignment_through_another_register(void **state)
{
	(void)state;
	CHECK("lea 8(%rsp), %r10; and $-32, %rsp; a: push -8(%r10); push %rbp; mov %rsp, %rbp;"
	      "push %r10; sub %rdi, %rsp; call g; b: mov -8(%rbp), %r10; leave;"
	      "c: lea -8(%r10), %rsp; d: ret; g: ret",
	      "a", "cfa=r10 ra=[cfa-8]", "b", "cfa=[rbp-8] ra=[cfa-8] rbp=[rbp]", "c",
	      "cfa=r10 ra=[cfa-8]", "d", ENTRY);
}

static void follows_stack_probes(void **state)
{
	(void)state;
	CHECK("lea -0x8000(%rsp), %r11; 1: sub $0x1000, %rsp; a: orq $0, (%rsp); cmp %r11, %rsp;"
	      "jne 1b; b: add $0x8000, %rsp; c: ret",
	      "a", "cfa=r11+32776 ra=[cfa-8]", "b", "cfa=rsp+32776 ra=[cfa-8]", "c", ENTRY);
	CHECK("mov $0x8000, %eax; call probe; sub %rax, %rsp; a: add $0x8000, %rsp; ret; probe: "
	      "ret",
	      "a", "cfa=rsp+32776 ra=[cfa-8]");
}

/* Neither case returns, so only the table can tell their frame. */
#define CASES "; a: jmp a; b: jmp b; .section .rodata; table: "

static void follows_jump_tables(void **state)
{
	(void)state;
	CHECK("push %rbx; lea table(%rip), %rdx; movslq (%rdx,%rdi,4), %rax; add %rdx, %rax;"
	      "jmp *%rax" CASES ".long a - table, b - table",
	      "a", PUSHED_RBX, "b", PUSHED_RBX);
	CHECK("push %rbx; jmp *table(,%rdi,8)" CASES ".quad a, b", "a", PUSHED_RBX, "b",
	      PUSHED_RBX);
}

static void computed_goto_gives_its_frame_to_the_code_around_it(void **state)
{
	(void)state;
	CHECK("push %rbx; test %edi, %edi; je 1f; jmp *%rsi; a: inc %edi; jmp *%rdx; 1: pop %rbx; "
	      "ret;"
	      ".p2align 4; g: jmp *%rdi",
	      "a", PUSHED_RBX, "g", ENTRY);
}

static void tail_call_leaves_the_frame(void **state)
{
	(void)state;
	CHECK("push %rbx; pop %rbx; a: jmp g; .p2align 4; g: push %rbx; b: pop %rbx; jmp *%rax",
	      "a", ENTRY, "g", ENTRY, "b", PUSHED_RBX);
}

static void call_that_does_not_return_ends_its_function(void **state)
{
	(void)state;
	CHECK("push %rbx; a: call die; g: sub $40, %rsp; b: add $40, %rsp; ret; die: ud2", "a",
	      PUSHED_RBX, "g", ENTRY, "b", "cfa=rsp+48 ra=[cfa-8]");
	/* Neither function returns, and nothing is known of what they call. */
	CHECK("push %rbx; call *%rsi; g: push %rbp; a: call *%rdi; ud2", "g", ENTRY, "a",
	      "cfa=rsp+16 ra=[cfa-8] rbp=[cfa-16]");
	/* Here nothing but the other path shows that it cannot. */
	CHECK("test %edi, %edi; je a; push %rbx; call *%rsi; a: ret", "a", ENTRY);
}

static void callee_with_unwind_data_is_seen_not_to_return(void **state)
{
	AUTO(row_set) rows = { 0 };
	AUTO(subject) subject = { 0 };

	(void)state;
	assemble(&subject, "push %rbx; call die; g: inc %eax; jmp *%rdi; die: .cfi_startproc; call "
			   "*%rsi; .cfi_endproc");
	must(rows_gather(subject.elf, NULL, NULL, &rows));
	must(rows_add_derived(subject.elf, &rows));
	assert_int_equal(
		row_set_rule(&rows, row_set_find(&rows, address_of_label("g"))->rule)->cfa.offset,
		8);
}

static void cold_part_has_the_frame_of_its_function(void **state)
{
	(void)state;
	CHECK("push %rbx; test %edi, %edi; jne cold; 1: pop %rbx; ret;"
	      ".section .text.unlikely, \"ax\"; cold: inc %eax; a: jmp 1b",
	      "cold", PUSHED_RBX, "a", PUSHED_RBX);
}

static void unreachable_default_does_not_lend_another_frame(void **state)
{
	(void)state;
	CHECK("push %rbx; jne cold; 1: pop %rbx; ret; cold: jmp 1b; .p2align 13;"
	      "g: test %esi, %esi; je 2f; cmp $5, %edi; ja cold; jmp *%rax; 2: ret",
	      "g", ENTRY, "cold", PUSHED_RBX);
}

static void paths_that_disagree_are_unknown(void **state)
{
	(void)state;
	CHECK("test %edi, %edi; je a; b: push %rax; a: inc %eax; ud2", "b", ENTRY, "a", UNKNOWN);
	CHECK("call g; push %rbx; a: inc %eax; ud2; g: jne a; ret", "a", UNKNOWN);
}

static void entry_stub_is_outermost(void **state)
{
	(void)state;
	CHECK("ret", "_start", OUTERMOST, "in_start", OUTERMOST, "f", ENTRY);
}

static void vfork_keeps_its_return_address_in_a_register(void **state)
{
	(void)state;
	CHECK("pop %rdi; mov $58, %eax; syscall; a: push %rdi; b: ret", "a", "cfa=rsp ra=rdi", "b",
	      ENTRY);
}

static void child_of_clone_is_outermost(void **state)
{
	AUTO(subject) subject = { 0 };

	(void)state;
	assemble(&subject, "xor %eax, %eax; mov $56, %al; syscall; both: test %eax, %eax; jnz "
			   "parent; xor %ebp, %ebp;"
			   "pop %rdi; child: call *%r9; hlt; parent: ret");
	assert_int_equal(rule_at(&subject, address_of_label("both"))->flags, RULE_NEW_THREAD);
	assert_int_equal(rule_at(&subject, address_of_label("child"))->ra.kind, VALUE_UNDEFINED);
	assert_int_equal(rule_at(&subject, address_of_label("parent"))->flags, 0);
	assert_int_equal(rule_at(&subject, address_of_label("parent"))->cfa.offset, 8);
}

static void signal_trampoline_is_known_by_its_bytes(void **state)
{
	AUTO(subject) subject = { 0 };

	(void)state;
	assemble(&subject, "ret; nop; restore: mov $15, %rax; syscall");
	for (uint64_t at = address_of_label("restore") - 1, end = at + 10; at < end; at++) {
		const struct rule *rule = rule_at(&subject, at);

		assert_int_equal(rule->flags, RULE_SIGNAL);
		assert_int_equal(rule->cfa.offset,
				 offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP]));
		assert_int_equal(rule->ra.offset, offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP]));
	}
}

static void functions_are_told_apart_without_symbols(void **state)
{
	static const char *const starts[] = { "cold",	"_start",     "f",
					      "called", "by_pointer", "by_tail_call" };
	AUTO(function_ranges) functions = { 0 };
	AUTO(subject) subject = { 0 };

	(void)state;
	assemble(&subject, "push %rbx; call called; jne cold; 1: pop %rbx; jmp by_tail_call;"
			   "called: ret; by_pointer: push %rbx; pop %rbx; ret; by_tail_call: ret;"
			   ".section .text.unlikely, \"ax\"; cold: jmp 1b");
	must(rows_derived_functions(&subject.rows, &functions));
	assert_int_equal(functions.ranges.count, ARRAY_COUNT(starts));
	for (size_t i = 0; i < ARRAY_COUNT(starts); i++)
		assert_int_equal(functions.ranges.items[i].start, address_of_label(starts[i]));
}

/* The CFA's height at each instruction of a section, which must have a row. */
static void check_stubs(const struct subject *subject, const char *section, const char *flags)
{
	AUTO_FREE char *listing = output_of(
		"objdump -d --no-show-raw-insn -j %s full 2>&1 | grep -P '^ +\\w+:\\t' || echo",
		section);
	bool has_jumped = true;
	int64_t height = 8;
	char *rest = listing;

	for (char *line; (line = strsep(&rest, "\n")) && *line;) {
		uint64_t address = strtoull(line, NULL, 16);
		const struct rule *rule = rule_at(subject, address);
		/* ld, gold and lld push the relocation's number before they come to the header. */
		bool is_header =
			!strcmp(section, ".plt") && line == listing && !strstr(flags, "mold");

		if (strstr(line, "nop") || strstr(line, "int3") || strstr(line, "xchg"))
			continue;
		if (has_jumped)
			height = is_header ? 16 : 8;
		if (!rule || rule->cfa.kind != CFA_SUM || rule->cfa.offset != height)
			fail_msg("%s: no CFA of rsp+%" PRId64 " at %s", flags, height, line);
		height += strstr(line, "push") || strstr(line, "sub ") ? 8
			  : strstr(line, "add ")		       ? -8
								       : 0;
		has_jumped = strstr(line, "jmp") || strstr(line, "ret");
	}
}

static void covers_the_stubs_of_each_linker(void **state)
{
	static const char *const links[] = { "-fuse-ld=bfd",
					     "-fuse-ld=gold",
					     "-fuse-ld=lld",
					     "-fuse-ld=mold",
					     "-fuse-ld=bfd -Wl,-z,ibtplt",
					     "-fuse-ld=lld -Wl,-z,force-ibt" };
	static const char *const sections[] = { ".init", ".fini", ".plt", ".plt.got", ".plt.sec" };

	(void)state;
	write_text("main.c",
		   "#include <stdio.h>\nint main(void) { return puts(\"\") + getchar(); }\n");
	for (size_t i = 0; i < ARRAY_COUNT(links); i++) {
		AUTO(subject) subject = { 0 };

		SHELL("gcc -w %s -o full main.c 2>/dev/null && strip -o stripped full", links[i]);
		derive(&subject, "stripped");
		assert_non_null(elf_find_section(subject.elf, ".plt"));
		for (size_t j = 0; j < ARRAY_COUNT(sections); j++)
			check_stubs(&subject, sections[j], links[i]);
		assert_int_equal(rule_at(&subject, address_of_label("frame_dummy"))->cfa.offset, 8);
		assert_int_equal(
			rule_at(&subject, address_of_label("__do_global_dtors_aux"))->cfa.offset,
			8);
	}
}

static void agrees_with_the_compiler_on_real_files(void **state)
{
	static const char *const paths[] = { LIBRARIES "libc.so.6", LIBRARIES "libsqlite3.so.0",
					     "/usr/bin/python3" };

	(void)state;
	for (size_t i = 0; i < ARRAY_COUNT(paths); i++)
		assert_agrees_with_compiler(paths[i], 98);
}

static void cache_gives_what_the_decoder_does(void **state)
{
	AUTO_PTR(elf_file) elf = NULL;
	AUTO(text) text = { 0 };

	(void)state;
	must(elf_file_open(LIBRARIES "libc.so.6", &elf));
	must(text_init(&text, elf));
	for (uint64_t at = text.largest.start; at < text.largest.start + 200000; at++) {
		struct instruction cached, fresh;
		bool is_valid = instruction_decode(
			elf->arch, text_bytes(&text, at, LONGEST_INSTRUCTION), at, &fresh);

		assert_int_equal(text_fetch(&text, at, &cached), is_valid);
		if (!is_valid)
			continue;
		assert_int_equal(cached.length, fresh.length);
		assert_int_equal(cached.target, fresh.target);
		assert_int_equal(cached.data, fresh.data);
		assert_memory_equal(cached.effects, fresh.effects,
				    fresh.effect_count * sizeof *fresh.effects);
	}
}

static void bytes_that_are_not_code_give_orderly_rows(void **state)
{
	AUTO(subject) subject = { 0 };
	uint64_t end = 0;

	(void)state;
	SHELL("gzip -1 <" LIBRARIES "libc.so.6 | head -c 200000 >noise");
	assemble(&subject, ".incbin \"noise\"");
	assert_true(subject.rows.rows.count > 0);
	VECTOR_EACH(row, &subject.rows.rows) {
		assert_true(row->start >= end);
		end = row_end(row);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(follows_pushes_and_adjustments),
		cmocka_unit_test(follows_enter_and_leave),
		cmocka_unit_test(alloca_and_realignment_rest_on_the_frame_pointer),
		cmocka_unit_test(follows_realignment_through_another_register),
		cmocka_unit_test(follows_stack_probes),
		cmocka_unit_test(follows_jump_tables),
		cmocka_unit_test(computed_goto_gives_its_frame_to_the_code_around_it),
		cmocka_unit_test(tail_call_leaves_the_frame),
		cmocka_unit_test(call_that_does_not_return_ends_its_function),
		cmocka_unit_test(callee_with_unwind_data_is_seen_not_to_return),
		cmocka_unit_test(cold_part_has_the_frame_of_its_function),
		cmocka_unit_test(unreachable_default_does_not_lend_another_frame),
		cmocka_unit_test(paths_that_disagree_are_unknown),
		cmocka_unit_test(entry_stub_is_outermost),
		cmocka_unit_test(vfork_keeps_its_return_address_in_a_register),
		cmocka_unit_test(child_of_clone_is_outermost),
		cmocka_unit_test(signal_trampoline_is_known_by_its_bytes),
		cmocka_unit_test(functions_are_told_apart_without_symbols),
		cmocka_unit_test(covers_the_stubs_of_each_linker),
		cmocka_unit_test(agrees_with_the_compiler_on_real_files),
		cmocka_unit_test(cache_gives_what_the_decoder_does),
		cmocka_unit_test(bytes_that_are_not_code_give_orderly_rows),
	};

	return cmocka_run_group_tests(tests, workbench_enter, workbench_leave);
}
