#include "arch/port.h"

#define BEGINS(code, text) \
	((code).size >= sizeof(text) - 1 && !memcmp((code).data, text, sizeof(text) - 1))

static struct bytes after(struct bytes code, size_t size)
{
	return (struct bytes){ code.data + size, code.size - size };
}

static bool is_entry_stub(struct bytes code)
{
	if (BEGINS(code, "\xf3\x0f\x1e\xfa")) /* endbr64 */
		code = after(code, 4);
	return BEGINS(code, "\x31\xed") ||     /* xor %ebp, %ebp */
	       BEGINS(code, "\x48\x31\xed") || /* xor %rbp, %rbp */
	       BEGINS(code, "\x48\x89\xe7");   /* mov %rsp, %rdi */
}

static size_t signal_trampoline(struct bytes code)
{
	if (BEGINS(code, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05")) /* mov $15, %rax; syscall */
		return 9;
	return BEGINS(code, "\xb8\x0f\0\0\0\x0f\x05") ? 7 : 0; /* The same with %eax. */
}

static int32_t signal_slot(unsigned number)
{
	/* By DWARF number, the place in struct sigcontext, which begins 40 bytes into ucontext. */
	static const uint8_t places[] = {
		13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16
	};

	return 40 + 8 * places[number];
}

static bool is_in_plt(struct bytes code, int32_t *height)
{
	int32_t first, second;
	size_t jump = 6;

	/* push GOT+8(%rip); [bnd] jmp *GOT+16(%rip). The relocation's number is pushed already. */
	if (code.size < 13 || !BEGINS(code, "\xff\x35"))
		return false;
	jump += code.data[jump] == 0xf2;
	if (!BEGINS(after(code, jump), "\xff\x25"))
		return false;
	memcpy(&first, code.data + 2, sizeof first);
	memcpy(&second, code.data + jump + 2, sizeof second);
	*height = 16;
	return (int64_t)second + (int64_t)jump == (int64_t)first + 8;
}

const struct idioms x86_64_idioms = {
	is_entry_stub,
	signal_trampoline,
	signal_slot,
	is_in_plt,
	.probe_register = 0, /* rax */
	.clone = { .number = 0, .result = 0, .stack = 4, 56, 435, 60 },
};
