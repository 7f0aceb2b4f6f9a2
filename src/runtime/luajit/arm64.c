/* The comments name the labels of LuaJIT's vm_arm64.dasc. Places are counted in instructions. */
#include <elf.h>
#include <string.h>

#include "arch/instruction.h"
#include "runtime/luajit/port.h"

enum {
	MOST_INSTRUCTIONS = 6 << 10,
	C_FRAME_BYTES = 208,
	PROLOGUE = 12,
	LONGEST_LEAD = 48, /* From the start of a bytecode to a call in it. */
	BASE = 19,
};

#define RET 0xd65f03c0U
#define BTI_C 0xd503245fU
#define STORE_BASE 0xf90012f3U	/* str x19, [x23, #32] */
#define STORE_PC 0xf90007f5U	/* str x21, [sp, #8] */
#define LOAD_CALLEE 0xf9401055U /* ldr x21, [x2, #32] */
#define EXACT 0xffffffffU
#define ANY_IMMEDIATE 0xffc003ffU

/* A search that only goes forward. After one failure, its results mean nothing. */
struct scan {
	const struct arch *arch;
	struct bytes code;
	size_t count, next;
	bool failed;
	struct luajit_layout *layout;
	struct luajit_span states[MOST_INSTRUCTIONS];
};

static uint32_t word_at(const struct scan *scan, size_t at)
{
	uint32_t word = 0;

	if (at < scan->count)
		memcpy(&word, scan->code.data + 4 * at, sizeof word);
	return word;
}

static struct instruction decode(const struct scan *scan, size_t at)
{
	struct instruction instruction;

	if (at < scan->count &&
	    instruction_decode(scan->arch, (struct bytes){ scan->code.data + 4 * at, 4 }, 4 * at,
			       &instruction))
		return instruction;
	return (struct instruction){ .flow = FLOW_STOP };
}

/* Gives `count` if there is none. */
static size_t search(const struct scan *scan, size_t at, uint32_t word, uint32_t mask)
{
	while (at < scan->count && (word_at(scan, at) & mask) != word)
		at++;
	return at;
}

static size_t find_masked(struct scan *scan, uint32_t word, uint32_t mask)
{
	size_t at = search(scan, scan->next, word, mask);

	scan->failed |= at >= scan->count;
	scan->next = at + 1;
	return at;
}

static size_t find(struct scan *scan, uint32_t word)
{
	return find_masked(scan, word, EXACT);
}

/* Finds an instruction with any 12-bit immediate, and gives that. */
static int32_t find_immediate(struct scan *scan, uint32_t word)
{
	return (int32_t)(word_at(scan, find_masked(scan, word, ANY_IMMEDIATE)) >> 10 & 0xfff);
}

static void mark(struct scan *scan, size_t start, size_t end, enum luajit_span_kind kind,
		 unsigned bytes)
{
	for (size_t at = start; at < end && at < scan->count; at++)
		scan->states[at] = (struct luajit_span){ 0, (uint8_t)kind, (uint8_t)bytes };
}

static size_t entry_at(const struct scan *scan, size_t at)
{
	return word_at(scan, at - 1) == BTI_C ? at - 1 : at;
}

/* Gives the entry point. What follows the prologue is `then`, until something else is marked. */
static size_t scan_prologue(struct scan *scan, enum luajit_span_kind then)
{
	size_t start = find(scan, 0xd10343ff), entry = entry_at(scan, start); /* sub sp, sp, #208 */

	scan->failed |= word_at(scan, start + 1) != 0xa90c7bfd ||	   /* stp x29, x30 */
			word_at(scan, start + 2) != 0x910303fd ||	   /* add x29, sp, #192 */
			word_at(scan, start + PROLOGUE - 1) != 0xa9076ffc; /* stp x28, x27 */
	mark(scan, entry, start + 1, LUAJIT_LEAF, 0);
	mark(scan, start + 1, start + 2, LUAJIT_LEAF, C_FRAME_BYTES);
	mark(scan, start + 2, start + PROLOGUE, LUAJIT_EDGE, C_FRAME_BYTES);
	mark(scan, start + PROLOGUE, scan->count, then, 0);
	return entry;
}

static void resume_running(struct scan *scan, size_t at)
{
	mark(scan, at, scan->count, LUAJIT_RUNNING, 0);
}

static void scan_bytecodes(struct scan *scan)
{
	size_t at;

	/* BC_RET moves the base along with its results, and again as it fills up with nil. */
	at = find(scan, 0xd1004262);					   /* sub x2, x19, #16 */
	mark(scan, at + 1, find(scan, 0xaa0303f3) + 1, LUAJIT_COPYING, 0); /* mov x19, x3 */
	at = find(scan, 0x91002273);					   /* add x19, x19, #8 */
	mark(scan, at, at + 4, LUAJIT_COPYING, 0);
	/* BC_JLOOP, which also shows that GCtrace is as we know it. */
	scan->next = find(scan, 0xf87c781c) - 2; /* ldr x28, [x0, x28, lsl #3] */
	scan->layout->traces = 8 * find_immediate(scan, 0xf94002c0);
	find(scan, 0xf9402f9b); /* ldr x27, [x28, #88] */
	scan->layout->trace_base = 8 * find_immediate(scan, 0xf90002d3);
	at = find(scan, 0xd10043ff); /* sub sp, sp, #16 */
	mark(scan, at + 1, at + 2, LUAJIT_RUNNING, 16);
	/* BC_IFUNCF does the same for GCproto. */
	find(scan, 0xf85b42b4); /* ldur x20, [x21, #-76] */
}

static void scan_entries(struct scan *scan)
{
	/* vm_return, once L->base is that of the C function, and vm_leave_unw. */
	size_t at = find(scan, 0xf90012f1), ret = find(scan, RET); /* str x17, [x23, #32] */

	mark(scan, at + 1, scan->count, LUAJIT_BETWEEN, 0);
	mark(scan, ret, ret + 1, LUAJIT_LEAF, 0);
	/* vm_unwind_c and vm_unwind_ff, until the PC is loaded. */
	find(scan, 0xb9802be1); /* ldrsw x1, [sp, #40] */
	mark(scan, scan->next + 1, scan->count, LUAJIT_UNKNOWN, 0);
	resume_running(scan, find(scan, 0xf85f8275) + 1); /* ldur x21, [x19, #-8] */
	scan_prologue(scan, LUAJIT_BETWEEN);		  /* vm_resume */
	scan_prologue(scan, LUAJIT_BETWEEN);		  /* vm_pcall */
	scan_prologue(scan, LUAJIT_BETWEEN);		  /* vm_call */
	at = find(scan, 0xf85f0262);			  /* vm_call_dispatch */
	mark(scan, at, find(scan, LOAD_CALLEE) + 1, LUAJIT_LINKING, 0);
	resume_running(scan, scan->next);
	scan_prologue(scan, LUAJIT_BETWEEN);	      /* vm_cpcall */
	resume_running(scan, find(scan, 0xf85f0222)); /* cont_dispatch */
}

static void scan_exits(struct scan *scan)
{
	/* vm_exit_handler, until the PC is loaded. */
	size_t at = entry_at(scan, find(scan, 0xd10803ff)); /* sub sp, sp, #512 */

	mark(scan, at, find(scan, 0xf94007f5) + 1, LUAJIT_EXITING, 0); /* ldr x21, [sp, #8] */
	/* vm_exit_interp compares the opcode with BC_FUNCC + 2, then with BC_FUNCF. */
	find_immediate(scan, 0x7100023f);
	scan->layout->first_header = (uint32_t)find_immediate(scan, 0x7100023f);
	/* The call of lj_err_trace() came with the snapshots' offsets into machine code. */
	at = find(scan, 0x4b0003e1); /* neg w1, w0 */
	mark(scan, at + 3, scan->count, LUAJIT_LEAF, 0);
}

/* vm_ffi_callback, cont_ffi_callback, and vm_ffi_call, whose FDE skips its first and last steps. */
static void scan_ffi(struct scan *scan)
{
	struct luajit_layout *layout = scan->layout;
	size_t at;

	if (4 * search(scan, scan->next, 0xd10343ff, EXACT) >= layout->size)
		return;
	layout->callback = layout->start + 4 * scan_prologue(scan, LUAJIT_CALLBACK);
	resume_running(scan, find(scan, LOAD_CALLEE) + 1);
	at = find(scan, 0xa9020ef3); /* stp x19, x3, [x23, #32] */
	mark(scan, at + 1, scan->count, LUAJIT_CALLBACK, 0);
	at = find(scan, 0xa9be4ff4); /* stp x20, x19, [sp, #-32]! */
	mark(scan, entry_at(scan, at), at + 1, LUAJIT_LEAF, 0);
	mark(scan, at + 1, at + 3, LUAJIT_LEAF, 32);
	mark(scan, at + 3, scan->count, LUAJIT_ORDINARY, 0);
	at = find(scan, RET);
	mark(scan, at - 1, at, LUAJIT_LEAF, 32);
	mark(scan, at, at + 1, LUAJIT_LEAF, 0);
	layout->size = 4 * scan->next;
}

/* BC_CALL, BC_ITERC, pcall and xpcall keep the base in x17 before they move it. */
static void mark_calling(struct scan *scan, size_t at)
{
	while (++at < scan->count) {
		mark(scan, at, at + 1, LUAJIT_CALLING, 0);
		if (word_at(scan, at) == LOAD_CALLEE || decode(scan, at).flow == FLOW_JUMP)
			return;
	}
}

/* The instruction that runs before another, or `count` if that starts a bytecode or routine. */
static size_t previous(const struct scan *scan, size_t at)
{
	struct instruction before = decode(scan, at - 1);

	if (instruction_falls_through(&before))
		return at - 1;
	for (size_t back = 2; back <= LONGEST_LEAD && back <= at; back++) {
		before = decode(scan, at - back);
		if (before.flow == FLOW_BRANCH && before.target == 4 * at)
			return at - back;
	}
	return scan->count;
}

static bool changes_base(const struct scan *scan, size_t at)
{
	struct instruction instruction = decode(scan, at);
	bool changes = instruction.clobbers >> BASE & 1;

	for (unsigned i = 0; i < instruction.effect_count; i++) {
		const struct effect *effect = &instruction.effects[i];

		changes |= effect->to == BASE && effect->kind != EFFECT_STORE &&
			   effect->kind != EFFECT_COMPARE && effect->kind != EFFECT_LIMIT;
	}
	return changes;
}

/* L->base is out of date during calls that cannot throw or collect, such as those to libm. */
static enum luajit_span_kind kind_of_call(const struct scan *scan, size_t at)
{
	bool has_base = false, has_pc = false;

	for (unsigned i = 0; i < LONGEST_LEAD; i++) {
		uint32_t word;

		at = previous(scan, at);
		if (at == scan->count || changes_base(scan, at))
			break;
		word = word_at(scan, at);
		/* The other form is a pair, with L->top. */
		has_base |= word == STORE_BASE || (word & 0xffff83ff) == 0xa90202f3;
		has_pc |= word == STORE_PC;
	}
	return !has_base ? LUAJIT_RUNNING : has_pc ? LUAJIT_ALL_SAVED : LUAJIT_BASE_SAVED;
}

/* What lies between calls takes the kind of the one before, so that there are few spans. */
static void scan_calls(struct scan *scan)
{
	enum luajit_span_kind kind = LUAJIT_RUNNING;

	for (size_t at = 0; at < scan->count; at++) {
		struct luajit_span *state = &scan->states[at];

		if (state->kind != LUAJIT_RUNNING)
			continue;
		if (word_at(scan, at) == 0xaa1303f1) /* mov x17, x19 */
			mark_calling(scan, at);
		if (decode(scan, at).flow == FLOW_CALL)
			kind = kind_of_call(scan, at);
		state->kind = (uint8_t)kind;
	}
}

static bool scan_all(const struct arch *arch, struct bytes code, struct luajit_layout *layout)
{
	struct scan scan = { .arch = arch, .code = code, .count = code.size / 4, .layout = layout };

	if (scan.count > MOST_INSTRUCTIONS)
		return false;
	scan_bytecodes(&scan);
	scan_entries(&scan);
	scan_exits(&scan);
	scan_ffi(&scan);
	scan_calls(&scan);
	for (size_t at = 0; at < layout->size / 4 && !scan.failed; at++) {
		const struct luajit_span *state = &scan.states[at];

		if (!at || state->kind != state[-1].kind || state->bytes != state[-1].bytes)
			scan.failed = !luajit_add_span(layout, 4 * at, state->kind, state->bytes);
	}
	return !scan.failed;
}

const struct luajit_port luajit_arm64 = {
	.elf_machine = EM_AARCH64,
	.rule = { 0, 0x9e, 1, 0x9d, 2, 0x93, 3, 0x94, 4, 0x95, 5 },
	.scan = scan_all,
};
