/* arm64, as the walker sees it. Include arch/native.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	NATIVE_REGISTERS = 32,
	NATIVE_RESULT = 0,
	NATIVE_FP = 29,
	NATIVE_SP = 31,
	NATIVE_HAS_LINK = true, /* A call leaves its return address in this register: */
	NATIVE_LINK = 30,
	NATIVE_CALLEE_SAVED = 0x7ff << 19,
	NATIVE_SAVE_SLOTS = 11,
	NATIVE_ORDERS_STORES = false,
	NATIVE_RED_ZONE = 16, /* The ABI has none, but Go saves its frame pointer there. */
	NATIVE_CALL_PUSHES = 0,
	NATIVE_BREAKPOINT = 0,
	NATIVE_CALL_BYTES = 8, /* What native_follows_call() looks at. */
};

#define NATIVE_NAME "aarch64"
#define NATIVE_CACHE_FLAGS 0xa03 /* Of its libraries in ld.so.cache. */
#define NATIVE_LOADER "ld-linux-aarch64.so.1"

/*
 * The slots of a packed rule. Compilers put the return address anywhere in a frame, which leaves no
 * room to say where x19 to x28 are. No compiler's rule needs those.
 *
 *   0-9    x19 to x28: 0 unchanged, 1 lost
 *   10     x29 is saved just below the return address
 *   11-23  how many words below the CFA the return address is; 0 if it is still in x30
 */
enum {
	ARM64_SAVES_FP = 1 << 10,
	ARM64_RETURN_SHIFT = 11,
	ARM64_DEEPEST_RETURN = (1 << 13) - 1,
	NATIVE_ALL_LOST = 0x3ff,
	NATIVE_RETURN_AT_TOP = 1 << ARM64_RETURN_SHIFT,
	NATIVE_FP_BELOW_RETURN = ARM64_SAVES_FP,
};

static ALWAYS_INLINE unsigned native_slot_register(unsigned slot)
{
	return slot ? 18 + slot : NATIVE_FP;
}

static ALWAYS_INLINE uint64_t native_slot(uint64_t rule, unsigned slot)
{
	return rule >> (slot - 1) & 1 ? SLOT_LOST : 0;
}

static ALWAYS_INLINE uint64_t native_return_depth(uint64_t rule)
{
	return (rule >> ARM64_RETURN_SHIFT & ARM64_DEEPEST_RETURN) * 8;
}

static ALWAYS_INLINE bool native_saves_fp(uint64_t rule)
{
	return rule & ARM64_SAVES_FP;
}

static ALWAYS_INLINE bool native_loses_fp(uint64_t rule)
{
	(void)rule;
	return false;
}

static ALWAYS_INLINE uint64_t native_lowest_depth(uint64_t rule)
{
	return native_return_depth(rule) + (rule >> 7 & 8);
}

/* Forgets what is saved below the stack pointer. */
static ALWAYS_INLINE uint64_t native_without_popped(uint64_t rule, uint64_t frame_size)
{
	return native_lowest_depth(rule) > frame_size ? rule & ~(uint64_t)ARM64_SAVES_FP : rule;
}

#ifndef __bpf__
/* The bits of a return address that are no signature. xpaclri does nothing on a CPU with none. */
static inline uint64_t native_address_mask(void)
{
	register uint64_t link __asm__("x30") = (UINT64_C(1) << 55) - 1;

	__asm__("hint #7" : "+r"(link));
	return link;
}
#endif

/* How what the kernel saves on entry begins. ptrace's register set ends with `pstate`. */
struct native_frame {
	uint64_t x[31], sp, pc, pstate, first_x0;
	int32_t system_call; /* -1 if there is none, or a signal has ended it. */
};

static ALWAYS_INLINE void native_load_registers(const struct native_frame *frame, uint64_t *into)
{
	/* The verifier takes only constant offsets into a kernel struct. */
#pragma GCC unroll 31
	for (unsigned i = 0; i < 31; i++)
		into[i] = frame->x[i];
	into[NATIVE_SP] = frame->sp;
}

/* At a function's first instruction: one of its first four integer arguments. */
static ALWAYS_INLINE uint64_t native_argument(const struct native_frame *frame, unsigned index)
{
	return index == 0   ? frame->x[0]
	       : index == 1 ? frame->x[1]
	       : index == 2 ? frame->x[2]
			    : frame->x[3];
}

static ALWAYS_INLINE uint64_t native_result(const struct native_frame *frame)
{
	return frame->x[0];
}

static ALWAYS_INLINE bool native_is_32_bit(const struct native_frame *frame)
{
	return frame->pstate & 0x10;
}

enum {
	ARM64_SYSTEM_CALL = 8, /* The register that holds its number. */
	ARM64_RT_SIGRETURN = 139,
	ARM64_LAST_SIGNAL = 64,
	/* In a signal frame: the interrupted x30, and the first of the records that follow. */
	NATIVE_SIGNAL_LINK = 552,
	NATIVE_SIGNAL_MARK = 592,
};

/* The number of the system call that a task is in, if it is in one. */
static ALWAYS_INLINE uint64_t native_system_call(const struct native_frame *frame)
{
	return frame->x[ARM64_SYSTEM_CALL];
}

/* Its registers may be the trampoline's, those that the signal interrupted, or some of each. */
static ALWAYS_INLINE bool native_is_in_sigreturn(const struct native_frame *frame)
{
	return frame->system_call == ARM64_RT_SIGRETURN;
}

/* The kernel restores x8 before the stack pointer. */
static ALWAYS_INLINE bool native_is_as_called(const struct native_frame *frame)
{
	return native_system_call(frame) == ARM64_RT_SIGRETURN;
}

/* Whether the word at NATIVE_SIGNAL_MARK shows a signal frame. FPSIMD_MAGIC comes first. */
static ALWAYS_INLINE bool native_marks_signal(const struct native_frame *frame, uint64_t word)
{
	(void)frame;
	return (uint32_t)word == 0x46508001;
}

/* To start a handler, the kernel sets x0, the stack pointer and the PC, and only later x30. */
static ALWAYS_INLINE bool native_may_enter_handler(const struct native_frame *frame)
{
	return frame->system_call == -1 && frame->x[0] - 1 < ARM64_LAST_SIGNAL;
}

/*
 * The call is the signal trampoline's last instruction, so the saved PC lies past its rule. The 8
 * bytes before it are `mov x8, #139` and `svc #0`.
 */
static ALWAYS_INLINE bool native_follows_sigreturn(uint64_t before)
{
	return before == 0xd4000001d2801168;
}

/* A breakpoint leaves the PC where it is. */
static ALWAYS_INLINE bool native_may_follow_breakpoint(const struct native_frame *frame)
{
	(void)frame;
	return false;
}

/* The trampoline of uretprobes is one breakpoint. */
enum {
	NATIVE_TRAMPOLINE_BYTES = 4
};

static ALWAYS_INLINE uint64_t native_trampoline_pushed(uint64_t offset)
{
	(void)offset;
	return 0;
}

static ALWAYS_INLINE bool native_trampoline_has_called(uint64_t offset)
{
	(void)offset;
	return false;
}

static ALWAYS_INLINE bool native_trampoline_is_leaving(uint64_t offset)
{
	(void)offset;
	return false;
}

static ALWAYS_INLINE bool native_is_kernel_address(uint64_t address)
{
	return address >> 63;
}

/* No interrupt is taken while the kernel saves or restores the user's registers. */
static ALWAYS_INLINE bool native_is_between_modes(uint64_t sp, uint64_t saved)
{
	(void)sp;
	(void)saved;
	return false;
}

/* For a signal, the kernel pushes this cap on the guarded control stack, then the trampoline. */
static ALWAYS_INLINE uint64_t native_shadow_token(uint64_t shadow_pointer)
{
	return (shadow_pointer - 8) & ~UINT64_C(0xfff);
}

static ALWAYS_INLINE bool native_is_shadow_token(uint64_t word)
{
	return !(word & 0xfff);
}

/* perf numbers the registers as DWARF does, and the PC counts as NATIVE_REGISTERS. */
#define NATIVE_PERF_REGISTERS 0x1ffffffffULL
#define NATIVE_PERF_ORDER                                                                         \
	{                                                                                         \
		0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, \
			23, 24, 25, 26, 27, 28, 29, 30, 31, NATIVE_REGISTERS                      \
	}

/* Of registers saved on entry to the kernel. Only exit, exit_group, execve and execveat matter. */
static ALWAYS_INLINE bool native_is_in_system_call(const uint64_t *registers)
{
	uint64_t number = registers[ARM64_SYSTEM_CALL];

	return number == 93 || number == 94 || number == 221 || number == 281;
}

/* exec has set up the new program's registers, which it clears. */
static ALWAYS_INLINE bool native_is_leaving_exec(const uint64_t *registers)
{
	return !(registers[ARM64_SYSTEM_CALL] | registers[1] | registers[NATIVE_FP] |
		 registers[NATIVE_LINK]);
}

static ALWAYS_INLINE bool arm64_is_direct_call(uint32_t code)
{
	return (code & 0xfc000000) == 0x94000000;
}

/* Whether the 8 bytes before an address, read as one word, end in bl, blr or a signed blr. */
static ALWAYS_INLINE bool native_follows_call(uint64_t before)
{
	uint32_t code = (uint32_t)(before >> 32);

	return arm64_is_direct_call(code) || (code & 0xfffffc1f) == 0xd63f0000 ||
	       (code & 0xfefff800) == 0xd63f0800;
}

/* Where the call that ends at `address` goes, or 0 if it is not a direct one. */
static ALWAYS_INLINE uint64_t native_direct_callee(uint64_t before, uint64_t address)
{
	uint32_t code = (uint32_t)(before >> 32);

	return arm64_is_direct_call(code)
		       ? address - 4 + (uint64_t)((int64_t)(int32_t)(code << 6) >> 4)
		       : 0;
}

/*
 * Whether the call that ends at `link`, after the 8 bytes `before`, may have led to `pc`. If not,
 * the link register is left over from a call that has returned.
 */
static ALWAYS_INLINE bool native_call_may_reach(uint64_t before, uint64_t link, uint64_t pc)
{
	uint64_t target = native_direct_callee(before, link);

	/* A tail call, or one by a PLT, can lead anywhere, but seldom so near its caller. */
	return !target || pc - link + 256 > 1024 || pc - target < pc - link;
}

/* What the 8 bytes at a PC show of a function that keeps a frame pointer. */
static ALWAYS_INLINE enum frame_stage native_frame_stage(uint64_t both)
{
	uint32_t code = (uint32_t)both;

	/* ret, retaa and retab; paciasp, autiasp and the same with key B; bti c */
	if (code == 0xd65f03c0 || (code & ~0x400U) == 0xd65f0bff || (code & ~0xc0U) == 0xd503233f ||
	    code == 0xd503245f)
		return STAGE_NO_FRAME;
	if ((code & 0xffc07fff) == 0xa9807bfd) /* stp x29, x30, [sp, #-N]! */
		return STAGE_NO_FRAME;
	/* stp x29, x30, [sp, #N], and add x29, sp, #N */
	if ((code & 0xffc07fff) == 0xa9007bfd || (code & 0xffc003ff) == 0x910003fd)
		return STAGE_PUSHED;
	return STAGE_UNKNOWN;
}
