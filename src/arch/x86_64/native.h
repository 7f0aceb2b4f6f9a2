/* x86-64, as the walker sees it. Include arch/native.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	NATIVE_REGISTERS = 16,
	NATIVE_RESULT = 0,
	NATIVE_FP = 6,
	NATIVE_SP = 7,
	NATIVE_HAS_LINK = false,
	NATIVE_LINK = 0,
	NATIVE_ORDERS_STORES = true, /* Other CPUs see them in the order they were made. */
	NATIVE_CALLEE_SAVED = 1 << 3 | 1 << NATIVE_FP | 0xf << 12,
	NATIVE_SAVE_SLOTS = 6,
	NATIVE_RED_ZONE = 128,
	NATIVE_CALL_PUSHES = 8, /* Bytes. */
	NATIVE_BREAKPOINT = 0xcc,
	NATIVE_CALL_BYTES = 8, /* What native_follows_call() looks at. */
};

#define NATIVE_NAME "x86_64"
#define NATIVE_CACHE_FLAGS 0x303 /* Of its libraries in ld.so.cache. */
#define NATIVE_LOADER "ld-linux-x86-64.so.2"

/* The slots of a packed rule are 4 bits each. The return address is always at CFA - 8. */
enum {
	NATIVE_ALL_LOST = 0xfffff0, /* But for the frame pointer. */
	NATIVE_RETURN_AT_TOP = 0,
	NATIVE_FP_BELOW_RETURN = 1,
};

/* The callee-saved registers in the order of their slots: rbp, rbx, r12 to r15. */
static ALWAYS_INLINE unsigned native_slot_register(unsigned slot)
{
	return 0xfedc36U >> 4 * slot & 15;
}

static ALWAYS_INLINE uint64_t native_slot(uint64_t rule, unsigned slot)
{
	return rule >> 4 * slot & 15;
}

/* How many bytes below the CFA the return address is. */
static ALWAYS_INLINE uint64_t native_return_depth(uint64_t rule)
{
	(void)rule;
	return 8;
}

static ALWAYS_INLINE bool native_saves_fp(uint64_t rule)
{
	return rule & 15;
}

static ALWAYS_INLINE bool native_loses_fp(uint64_t rule)
{
	return (rule & 15) == SLOT_LOST;
}

/* The same for the saved frame pointer or, if there is none, again for the return address. */
static ALWAYS_INLINE uint64_t native_lowest_depth(uint64_t rule)
{
	return 8 + 8 * (rule & 15);
}

/* Clears the slots below the stack pointer: their registers have been popped already. */
static ALWAYS_INLINE uint64_t native_without_popped(uint64_t rule, uint64_t frame_size)
{
	for (unsigned i = 0; i < NATIVE_SAVE_SLOTS; i++) {
		uint64_t slot = native_slot(rule, i);

		if (slot != SLOT_LOST && 8 + 8 * slot > frame_size)
			rule &= ~(UINT64_C(15) << 4 * i);
	}
	return rule;
}

/* The bits of a return address that are no signature. */
static ALWAYS_INLINE uint64_t native_address_mask(void)
{
	return UINT64_MAX;
}

/* What the kernel saves on entry. It is also how ptrace's register set begins. */
struct native_frame {
	uint64_t r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi;
	uint64_t orig_rax, pc;
	uint16_t cs, cs_padding[3];
	uint64_t flags, sp, ss;
};

static ALWAYS_INLINE void native_load_registers(const struct native_frame *frame, uint64_t *into)
{
	into[0] = frame->rax;
	into[1] = frame->rdx;
	into[2] = frame->rcx;
	into[3] = frame->rbx;
	into[4] = frame->rsi;
	into[5] = frame->rdi;
	into[6] = frame->rbp;
	into[7] = frame->sp;
	into[8] = frame->r8;
	into[9] = frame->r9;
	into[10] = frame->r10;
	into[11] = frame->r11;
	into[12] = frame->r12;
	into[13] = frame->r13;
	into[14] = frame->r14;
	into[15] = frame->r15;
}

/* At a function's first instruction: one of its first four integer arguments. */
static ALWAYS_INLINE uint64_t native_argument(const struct native_frame *frame, unsigned index)
{
	return index == 0   ? frame->rdi
	       : index == 1 ? frame->rsi
	       : index == 2 ? frame->rdx
			    : frame->rcx;
}

static ALWAYS_INLINE uint64_t native_result(const struct native_frame *frame)
{
	return frame->rax;
}

static ALWAYS_INLINE bool native_is_32_bit(const struct native_frame *frame)
{
	return frame->cs == 0x23;
}

/* The number of the system call that a task is in; otherwise UINT64_MAX. */
static ALWAYS_INLINE uint64_t native_system_call(const struct native_frame *frame)
{
	return frame->orig_rax;
}

/* Its registers may be the trampoline's, those that the signal interrupted, or some of each. */
static ALWAYS_INLINE bool native_is_in_sigreturn(const struct native_frame *frame)
{
	return frame->orig_rax == 15;
}

/* `syscall` leaves the PC in rcx, and the kernel -ENOSYS in rax. Both precede the stack pointer. */
static ALWAYS_INLINE bool native_is_as_called(const struct native_frame *frame)
{
	return frame->rcx == frame->pc && frame->rax == (uint64_t)-38;
}

enum {
	NATIVE_SIGNAL_LINK = 0, /* There is none. */
	NATIVE_SIGNAL_MARK = -8,
};

/* In the trampoline, the stack pointer is just above the handler's return address. */
static ALWAYS_INLINE bool native_marks_signal(const struct native_frame *frame, uint64_t word)
{
	return frame->pc - word < 16;
}

/* Only a link register can lag far behind the PC. */
static ALWAYS_INLINE bool native_may_enter_handler(const struct native_frame *frame)
{
	(void)frame;
	return false;
}

/*
 * The call is the signal trampoline's last instruction, so the saved PC lies past its rule. The 8
 * bytes before it are `mov $15` into eax or rax, and `syscall`.
 */
static ALWAYS_INLINE bool native_follows_sigreturn(uint64_t before)
{
	return before >> 8 == 0x050f0000000fb8 || before == 0x050f0000000fc0c7;
}

/*
 * Until the kernel has found the uprobe, the saved PC is one byte past its breakpoint. Nothing says
 * which trap it was, but only a breakpoint would be the first byte of an aligned function.
 */
static ALWAYS_INLINE bool native_may_follow_breakpoint(const struct native_frame *frame)
{
	return frame->orig_rax == UINT64_MAX && frame->pc % 16 == 1;
}

/*
 * The trampoline of uretprobes is a breakpoint, or from Linux 6.11: push rax, rcx and r11; a system
 * call, which puts the return address in the place of rax; pop r11 and rcx; ret.
 */
enum {
	NATIVE_TRAMPOLINE_BYTES = 17
};

/* The most bytes that it has on the stack. */
static ALWAYS_INLINE uint64_t native_trampoline_pushed(uint64_t offset)
{
	return offset < 15 ? 24 : offset == 15 ? 16 : 8;
}

static ALWAYS_INLINE bool native_trampoline_has_called(uint64_t offset)
{
	return offset >= 13;
}

static ALWAYS_INLINE bool native_trampoline_is_leaving(uint64_t offset)
{
	return offset > 13;
}

static ALWAYS_INLINE bool native_is_kernel_address(uint64_t address)
{
	return address >> 63;
}

/*
 * Whether an NMI has struck while the kernel was saving or restoring the registers in `saved`: on
 * the user's stack, on the CPU's entry stack, or with the stack pointer among them.
 */
static ALWAYS_INLINE bool native_is_between_modes(uint64_t sp, uint64_t saved)
{
	return !native_is_kernel_address(sp) || sp >> 40 == 0xfffffe ||
	       sp - saved - 1 < sizeof(struct native_frame) + 16;
}

/* For a signal, the kernel pushes this on the shadow stack, and then the trampoline's address. */
static ALWAYS_INLINE uint64_t native_shadow_token(uint64_t shadow_pointer)
{
	return shadow_pointer | UINT64_C(1) << 63;
}

static ALWAYS_INLINE bool native_is_shadow_token(uint64_t word)
{
	return word >> 63;
}

/*
 * perf's registers ax, bx, cx, dx, si, di, bp, sp, ip and r8 to r15, which a sample lists in this
 * order, and the DWARF number of each. The PC counts as NATIVE_REGISTERS.
 */
#define NATIVE_PERF_REGISTERS 0xff01ffULL
#define NATIVE_PERF_ORDER                                                              \
	{                                                                              \
		0, 3, 2, 1, 4, 5, 6, 7, NATIVE_REGISTERS, 8, 9, 10, 11, 12, 13, 14, 15 \
	}

/* Of registers saved on entry to the kernel: rax holds -ENOSYS until a call has its result. */
static ALWAYS_INLINE bool native_is_in_system_call(const uint64_t *registers)
{
	return registers[0] == (uint64_t)-38;
}

/* exec has set up the new program's registers: it clears rcx, where `syscall` leaves the PC. */
static ALWAYS_INLINE bool native_is_leaving_exec(const uint64_t *registers)
{
	return native_is_in_system_call(registers) && !registers[2];
}

/* Whether `code` begins with an indirect call (ff /2) of exactly `length` bytes. */
static ALWAYS_INLINE bool x86_is_indirect_call(uint64_t code, unsigned length)
{
	unsigned mode = code >> 14 & 3, memory = code >> 8 & 7, base = code >> 16 & 7;

	if ((code & 0x38ff) != 0x10ff)
		return false;
	switch (length) {
	case 2:
		return mode == 3 || (mode == 0 && memory != 4 && memory != 5);
	case 3:
		return memory == 4 ? mode == 0 && base != 5 : mode == 1;
	case 4:
		return memory == 4 && mode == 1;
	case 6:
		return mode == 2 ? memory != 4 : mode == 0 && memory == 5;
	default:
		return memory == 4 && (mode == 2 || (mode == 0 && base == 5));
	}
}

/* Whether the 8 bytes before an address, read as one word, can end in a call. */
static ALWAYS_INLINE bool native_follows_call(uint64_t before)
{
	return (before >> 24 & 0xff) == 0xe8 || x86_is_indirect_call(before >> 48, 2) ||
	       x86_is_indirect_call(before >> 40, 3) || x86_is_indirect_call(before >> 32, 4) ||
	       x86_is_indirect_call(before >> 16, 6) || x86_is_indirect_call(before >> 8, 7);
}

/* Where the call that ends at `address` goes, or 0 if it is not a direct one. */
static ALWAYS_INLINE uint64_t native_direct_callee(uint64_t before, uint64_t address)
{
	return (before >> 24 & 0xff) == 0xe8 ? address + (uint64_t)((int64_t)before >> 32) : 0;
}

/* There is no link register. */
static ALWAYS_INLINE bool native_call_may_reach(uint64_t before, uint64_t link, uint64_t pc)
{
	(void)before;
	(void)link;
	(void)pc;
	return false;
}

/* What the 8 bytes at a PC show of a function that keeps a frame pointer. */
static ALWAYS_INLINE enum frame_stage native_frame_stage(uint64_t code)
{
	bool pushes;

	if ((code & 0xff) == 0xc3 || (code & 0xff) == 0xc2 || (code & 0xffff) == 0xc3f3) /* ret */
		return STAGE_NO_FRAME;
	if ((uint32_t)code == 0xfa1e0ff3) /* endbr64 */
		code >>= 32;
	pushes = (code & 0xff) == 0x55; /* push %rbp */
	code = (pushes ? code >> 8 : code) & 0xffffff;
	if (code != 0xe58948 && code != 0xec8b48) /* Either encoding of mov %rsp, %rbp. */
		return STAGE_UNKNOWN;
	return pushes ? STAGE_NO_FRAME : STAGE_PUSHED;
}
