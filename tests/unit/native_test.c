#include "arch/native.h"

#include "checks.h"

/* The 8 bytes that end in `instruction`, as the assembler encodes it. */
#define ENDING_IN(instruction)                                                           \
	({                                                                               \
		uint64_t bytes_;                                                         \
		__asm__(".pushsection .rodata; .fill 8, 1, 0x90; 1: " instruction "; 2:" \
			".popsection; mov 2b-8(%%rip), %0"                               \
			: "=r"(bytes_));                                                 \
		bytes_;                                                                  \
	})

TEST(every_encoding_of_a_call_is_recognised)
{
	const uint64_t calls[] = {
		ENDING_IN("call 1b"),
		ENDING_IN(".byte 0xf2; call 1b"),
		ENDING_IN("call *%%rax"),
		ENDING_IN("call *%%r12"),
		ENDING_IN("notrack call *%%rdx"),
		ENDING_IN("call *(%%rax)"),
		ENDING_IN("call *(%%rsp)"),
		ENDING_IN("call *(%%r13)"),
		ENDING_IN("call *(%%rax,%%rbx,8)"),
		ENDING_IN("call *8(%%rbx)"),
		ENDING_IN("call *8(%%rsp)"),
		ENDING_IN("call *8(%%rbp,%%r9,4)"),
		ENDING_IN("call *0x1000(%%rbx)"),
		ENDING_IN("call *0x1000(%%rip)"),
		ENDING_IN("call *0x1000(%%r12)"),
		ENDING_IN("call *0x1000(,%%rax,8)"),
		ENDING_IN("call *%%fs:0x10"),
	};

	for (size_t i = 0; i < ARRAY_COUNT(calls); i++)
		if (!native_follows_call(calls[i]))
			fail_msg("call %zu, %#lx, is missed", i, calls[i]);
}

TEST(other_instructions_are_not_calls)
{
	const uint64_t others[] = {
		ENDING_IN("nop"),
		ENDING_IN("ret"),
		ENDING_IN("syscall"),
		ENDING_IN("jmp 1b+0x1000"),
		ENDING_IN("jmp *%%rax"),
		ENDING_IN("jmp *0x1000(%%rip)"),
		ENDING_IN("pushq 8(%%rsp)"),
		ENDING_IN("call 1b; nop"),
		ENDING_IN("call *%%rax; nop"),
		ENDING_IN("call *(%%rsp); nop"),
		ENDING_IN("call *8(%%rbx); nop"),
		ENDING_IN("call *0x1000(%%rip); nop"),
	};

	for (size_t i = 0; i < ARRAY_COUNT(others); i++)
		if (native_follows_call(others[i]))
			fail_msg("instruction %zu, %#lx, passes for a call", i, others[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_encoding_of_a_call_is_recognised),
		cmocka_unit_test(other_instructions_are_not_calls),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
