#include "arch/arm64/word.h"
#include "arch/port.h"

#define MOV_X29_0 0xd280001dU
#define MOV_X30_0 0xd280001eU
#define MOV_X0_SP 0x910003e0U
#define MOV_W8_139 0x52801168U
#define SVC_0 0xd4000001U
#define PUSH_X16_X30 0xa9bf7bf0U
#define AUTIA1716 0xd503219fU
#define BR_X17 0xd61f0220U

static bool is_entry_stub(struct bytes code)
{
	/* glibc leaves a nop where it is built without BTI. */
	size_t at = word_at(code, 0) == WORD_BTI_C || word_at(code, 0) == WORD_NOP;

	return (word_at(code, at) == MOV_X29_0 && word_at(code, at + 1) == MOV_X30_0) ||
	       (word_at(code, at) == MOV_X0_SP && word_at(code, at + 1) >> 26 == 0x25); /* bl */
}

static size_t signal_trampoline(struct bytes code)
{
	return field(word_at(code, 0), 0, 31) == MOV_W8_139 && word_at(code, 1) == SVC_0 ? 8 : 0;
}

static int32_t signal_slot(unsigned number)
{
	/* A siginfo, the ucontext up to its sigcontext, the fault address; x0 to x30, sp and pc. */
	return 128 + 176 + 8 + 8 * (int32_t)number;
}

/* [bti c]; [stp x16, x30, [sp, #-16]!]; adrp x16; ldr x17; add x16; [autia1716]; br x17 */
static bool is_in_plt(struct bytes code, int32_t *height)
{
	size_t at = word_at(code, 0) == WORD_BTI_C;

	at += word_at(code, at) == PUSH_X16_X30;
	*height = 0;
	return (word_at(code, at) & 0x9f00001f) == 0x90000010 &&
	       (word_at(code, at + 1) & 0xffc003ff) == 0xf9400211 &&
	       (word_at(code, at + 2) & 0xffc003ff) == 0x91000210 &&
	       word_at(code, at + 3 + (word_at(code, at + 3) == AUTIA1716)) == BR_X17;
}

const struct idioms arm64_idioms = {
	is_entry_stub,
	signal_trampoline,
	signal_slot,
	is_in_plt,
	.probe_register = NO_REGISTER,
	.clone = { .number = 8, .result = 0, .stack = 1, 220, 435, 93 },
};
