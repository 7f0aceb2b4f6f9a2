#include "arch/idioms.h"

#define BEGINS(code, text) \
	((code).size >= sizeof(text) - 1 && !memcmp((code).data, text, sizeof(text) - 1))

static struct bytes after(struct bytes code, size_t size)
{
	return (struct bytes){ code.data + size, code.size - size };
}

bool idiom_is_entry_stub(const struct arch *arch, struct bytes code)
{
	if (BEGINS(code, "\xf3\x0f\x1e\xfa")) /* endbr64 */
		code = after(code, 4);
	return arch == &arch_x86_64 && (BEGINS(code, "\x31\xed") ||	/* xor %ebp, %ebp */
					BEGINS(code, "\x48\x31\xed") || /* xor %rbp, %rbp */
					BEGINS(code, "\x48\x89\xe7"));	/* mov %rsp, %rdi */
}

size_t idiom_signal_trampoline(const struct arch *arch, struct bytes code)
{
	if (arch != &arch_x86_64)
		return 0;
	if (BEGINS(code, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05")) /* mov $15, %rax; syscall */
		return 9;
	return BEGINS(code, "\xb8\x0f\0\0\0\x0f\x05") ? 7 : 0; /* The same with %eax. */
}

int32_t idiom_signal_slot(const struct arch *arch, unsigned number)
{
	/* By DWARF number, the place in struct sigcontext, which begins 40 bytes into ucontext. */
	static const uint8_t places[] = {
		13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16
	};

	(void)arch;
	return 40 + 8 * places[number];
}

int32_t idiom_plt_header(const struct arch *arch, struct bytes code)
{
	int32_t first, second;
	size_t jump = 6;

	/* push GOT+8(%rip); [bnd] jmp *GOT+16(%rip). The relocation's number is pushed already. */
	if (arch != &arch_x86_64 || code.size < 13 || !BEGINS(code, "\xff\x35"))
		return 0;
	jump += code.data[jump] == 0xf2;
	if (!BEGINS(after(code, jump), "\xff\x25"))
		return 0;
	memcpy(&first, code.data + 2, sizeof first);
	memcpy(&second, code.data + jump + 2, sizeof second);
	return (int64_t)second + (int64_t)jump == (int64_t)first + 8 ? 16 : 0;
}

unsigned idiom_probe_register(const struct arch *arch)
{
	(void)arch;
	return 0; /* rax */
}

struct clone_convention idiom_clone(const struct arch *arch)
{
	(void)arch;
	return (struct clone_convention){ .number = 0, .result = 0, .stack = 4, 56, 435 };
}
