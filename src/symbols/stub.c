#include "symbols/stub.h"

#define X86_ENDBR64 "\xf3\x0f\x1e\xfa"
#define X86_BND "\xf2"
#define X86_JMP "\xe9"
#define X86_JMP_SHORT "\xeb"
#define X86_JMP_SLOT "\xff\x25"
#define X86_PUSH "\x68"
#define X86_MOV_R11D "\x41\xbb"
#define X86_EMPTY_FRAME "\x55\x48\x89\xe5\x5d" /* push %rbp; mov %rsp,%rbp; pop %rbp */
#define ARM64_BTI_C "\x5f\x24\x03\xd5"
#define ARM64_AUTIA1716 "\x9f\x21\x03\xd5"
#define ARM64_BR_X17 "\x20\x02\x1f\xd6"

/* Steps over `bytes`, if they come next. */
static bool skip(struct reader *code, const char *bytes)
{
	size_t size = strlen(bytes);

	return reader_left(code) >= size && !memcmp(code->data + code->offset, bytes, size) &&
	       reader_take(code, size);
}

/* Reads a displacement that ends its instruction. */
static uint64_t x86_target(struct reader *code, uint64_t address, size_t size)
{
	int64_t displacement = reader_signed(code, size);

	return address + code->offset + (uint64_t)displacement;
}

static bool x86_plt(struct reader *code, uint64_t address, struct plt_stub *stub)
{
	bool has_endbr = skip(code, X86_ENDBR64);

	*stub = (struct plt_stub){ .size = 16 };
	/* Where there is a .plt.sec, .plt keeps only the lazy half of each stub. */
	if (has_endbr && skip(code, X86_PUSH)) {
		stub->relocation = reader_u32(code);
		skip(code, X86_BND);
		return skip(code, X86_JMP);
	}
	/* mold passes the number of the relocation in a register. */
	if (skip(code, X86_MOV_R11D))
		reader_u32(code);
	skip(code, X86_BND);
	if (!skip(code, X86_JMP_SLOT))
		return false;
	stub->slot = x86_target(code, address, 4);
	if (code->offset <= 8 && !skip(code, X86_PUSH))
		stub->size = 8;
	return !code->failed && stub->slot;
}

static uint64_t sign_extend(uint64_t value, unsigned bits)
{
	return (uint64_t)((int64_t)(value << (64 - bits)) >> (64 - bits));
}

/* adrp x16, PAGE; ldr x17, [x16, OFFSET]; add x16, x16, OFFSET; br x17 */
static bool arm64_plt(struct reader *code, uint64_t address, struct plt_stub *stub)
{
	uint64_t adrp, ldr, page;

	skip(code, ARM64_BTI_C);
	page = (address + code->offset) >> 12;
	adrp = reader_u32(code);
	ldr = reader_u32(code);
	reader_u32(code);
	skip(code, ARM64_AUTIA1716);
	if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211 ||
	    !skip(code, ARM64_BR_X17))
		return false;
	page += sign_extend((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), 21);
	*stub = (struct plt_stub){
		.size = code->offset,
		.slot = (page << 12) + (ldr >> 10 & 0xfff) * 8,
	};
	return stub->slot;
}

bool stub_decode_plt(const struct arch *arch, struct bytes code, uint64_t address,
		     struct plt_stub *stub)
{
	struct reader reader = reader_of(code, "code");

	if (arch == &arch_arm64)
		return arm64_plt(&reader, address, stub);
	return arch == &arch_x86_64 && x86_plt(&reader, address, stub);
}

static bool x86_jump(struct reader *code, uint64_t address, uint64_t *target)
{
	skip(code, X86_ENDBR64);
	skip(code, X86_EMPTY_FRAME);
	if (skip(code, X86_JMP))
		*target = x86_target(code, address, 4);
	else if (skip(code, X86_JMP_SHORT))
		*target = x86_target(code, address, 1);
	else
		return false;
	return !code->failed;
}

static bool arm64_jump(struct reader *code, uint64_t address, uint64_t *target)
{
	uint32_t instruction;

	skip(code, ARM64_BTI_C);
	address += code->offset;
	instruction = reader_u32(code);
	*target = address + 4 * sign_extend(instruction, 26);
	return instruction >> 26 == 5;
}

bool stub_decode_jump(const struct arch *arch, struct bytes code, uint64_t address,
		      uint64_t *target)
{
	struct reader reader = reader_of(code, "code");

	if (arch == &arch_arm64)
		return arm64_jump(&reader, address, target);
	return arch == &arch_x86_64 && x86_jump(&reader, address, target);
}
