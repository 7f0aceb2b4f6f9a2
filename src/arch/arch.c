#include "arch/arch.h"

#include <elf.h>
#include <stddef.h>

static const char *const x86_64_names[] = {
	"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp",
	"r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15"
};

const struct arch arch_x86_64 = {
	.name = "x86-64",
	.elf_machine = EM_X86_64,
	.register_count = 16,
	.sp = 7,
	.fp = 6,
	.ra_column = 16,
	.call_pushes = 8,
	.instruction_alignment = 1,
	.callee_saved = 1U << 3 | 1U << 6 | 0xfU << 12,
	.register_names = x86_64_names,
};

static const char *const arm64_names[] = {
	"x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",	 "x7",	"x8",  "x9",  "x10",
	"x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",
	"x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp",
};

const struct arch arch_arm64 = {
	.name = "aarch64",
	.elf_machine = EM_AARCH64,
	.register_count = 32,
	.sp = 31,
	.fp = 29,
	.ra_column = 30,
	.has_link = true,
	.instruction_alignment = 4,
	.callee_saved = 0x7ffU << 19,
	.register_names = arm64_names,
};

const struct arch *arch_of_elf_machine(uint16_t machine)
{
	switch (machine) {
	case EM_X86_64:
		return &arch_x86_64;
	case EM_AARCH64:
		return &arch_arm64;
	default:
		return NULL;
	}
}

const struct arch *arch_of_host(void)
{
#if defined(__x86_64__)
	return &arch_x86_64;
#elif defined(__aarch64__)
	return &arch_arm64;
#endif
}
