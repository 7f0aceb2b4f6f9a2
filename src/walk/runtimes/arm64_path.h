/*
 * Follows one path through generated arm64 code, to where it stores or loads its frame record, or
 * leaves. That record is taken to be at the top of its frame, so that it gives the CFA.
 */
#pragma once

#include "walk/managed.h"

enum {
	PATH_BLOCK = 256,
	PATH_BLOCK_AT = 1024, /* In `walk->note`. */
	PATH_IN_WORK = 32,
	PATH_FRESH_STEPS = 3, /* For which the registers are taken to be as they were sampled. */
	FRAME_RECORD = NATIVE_LINK << 10 | NATIVE_SP << 5 | NATIVE_FP,
};

enum path_end {
	PATH_UNFINISHED,
	PATH_STORES_RECORD, /* The caller is still in the registers, and `sp` the CFA or 0. */
	PATH_LOADS_RECORD,  /* It is just under `sp`. */
	PATH_LEAVES,	    /* With the return address in `link`, or else at `link_at`. */
	PATH_JUMPS,	    /* With no sign of a return address. */
};

enum path_option {
	PATH_TAKES_BRANCHES = 1,
	PATH_PASSES_RECORD = 2, /* Go on after it has been loaded. */
	PATH_HAS_LINK = 4,	/* The link register is known to hold the return address. */
};

struct path {
	uint64_t start, end; /* Of the code. A branch to outside it is a jump. */
	uint64_t frame_size; /* If not 0, x29 and x30 elsewhere in the frame are mere values. */
	uint64_t options;

	uint64_t pc, sp, fp, link; /* 0 if unknown. */
	uint64_t link_at, fp_at;
	uint64_t highest_sp;
	uint64_t other_pc, other_sp; /* The farthest forward branch that was not taken. */
	uint64_t block, result;
};

#define PATH(walk) ((struct path *)&(walk)->work[PATH_IN_WORK])

/* 0, which is undefined, if it cannot be read. */
static ALWAYS_INLINE uint32_t path_instruction(struct walk *walk, uint64_t pc)
{
	uint64_t block = pc - pc % PATH_BLOCK;

	if (block != PATH(walk)->block &&
	    !env_read_metadata(walk, block, &walk->note[PATH_BLOCK_AT], PATH_BLOCK))
		return (uint32_t)(PATH(walk)->block = 0);
	PATH(walk)->block = block;
	return (uint32_t)walk_field(walk, PATH_BLOCK_AT + pc % PATH_BLOCK, 4);
}

static ALWAYS_INLINE uint64_t signed_field(uint32_t code, unsigned low, unsigned bits)
{
	return (uint64_t)((int64_t)((uint64_t)code << (64 - low - bits)) >> (64 - bits));
}

/* b, bl, br, blr and ret; brk and its kin; udf. */
static ALWAYS_INLINE bool ends_straight_code(uint32_t code)
{
	return (code & 0x7c000000) == 0x14000000 || (code & 0xfc000000) == 0xd4000000 ||
	       !(code >> 16);
}

/* Whether an ldp or stp at the stack pointer, of x29 and x30, is of the frame record. */
static ALWAYS_INLINE bool is_at_frame_top(const struct path *path, uint32_t code)
{
	return !path->frame_size || code >> 23 & 1 ||
	       8 * signed_field(code, 15, 7) == path->frame_size - 16;
}

static ALWAYS_INLINE bool loads_link(const struct path *path, uint32_t code)
{
	if ((code & 0xfe4003e0) != 0xa84003e0)
		return false;
	if (path->frame_size)
		return (code & 0x7fff) == FRAME_RECORD && is_at_frame_top(path, code);
	return (code & 31) == NATIVE_LINK || (code >> 10 & 31) == NATIVE_LINK;
}

static ALWAYS_INLINE void path_move_sp(struct path *path, uint64_t distance)
{
	if (path->sp)
		path->sp += distance;
}

static ALWAYS_INLINE uint64_t path_sampled_link(const struct walk *walk)
{
	return walk_is_exact(walk) ? plain_address(walk->at.registers[NATIVE_LINK]) : 0;
}

/* ldp or stp at the stack pointer. */
static ALWAYS_INLINE int path_pair(struct walk *walk, struct path *path, uint32_t code)
{
	uint64_t offset = signed_field(code, 15, 7) << (2 + (code >> (code >> 26 & 1 ? 30 : 31)));
	uint64_t address = path->sp + ((code >> 23 & 3) == 1 ? 0 : offset);
	bool is_record =
		(code & 0xfc00001f) == (0xa8000000 | NATIVE_FP) && is_at_frame_top(path, code);
	bool has_link = (code >> 10 & 31) == NATIVE_LINK;

	if (!(code >> 22 & 1) && is_record && has_link && path->link) {
		path->sp = path->sp ? address + 16 : 0;
		return PATH_STORES_RECORD;
	}
	if (!path->sp)
		return PATH_UNFINISHED;
	if (code >> 23 & 1)
		path->sp += offset;
	if (!(code >> 22 & 1))
		return PATH_UNFINISHED;
	/* HotSpot's ExceptionBlob loads the return address into another register. */
	if (is_record && (has_link || code == 0xa8c10ffd) &&
	    !(path->options & PATH_PASSES_RECORD)) {
		path->sp = address + 16;
		return PATH_LOADS_RECORD;
	}
	if (!loads_link(path, code))
		return PATH_UNFINISHED;
	path->options |= PATH_HAS_LINK;
	/* What lies below the stack pointer has been pushed along this path. */
	if (address < walk->at.registers[NATIVE_SP]) {
		path->link = path_sampled_link(walk);
	} else {
		path->link_at = address + (has_link ? 8 : 0);
		path->fp_at = is_record ? address : path->fp_at;
	}
	return PATH_UNFINISHED;
}

static ALWAYS_INLINE uint64_t path_register(const struct walk *walk, uint64_t number, uint32_t step)
{
	OPAQUE(number);
	number %= NATIVE_REGISTERS;
	if (number == NATIVE_SP)
		return PATH(walk)->sp;
	if (number == NATIVE_FP)
		return PATH(walk)->fp;
	return step < PATH_FRESH_STEPS && walk_is_exact(walk) ? walk->at.registers[number] : 0;
}

/* Any other instruction that is no branch. */
static ALWAYS_INLINE void path_compute(struct walk *walk, struct path *path, uint32_t code,
				       uint32_t step)
{
	uint64_t base = path_register(walk, code >> 5 & 31, step);
	uint64_t amount = (uint64_t)(code >> 10 & 0xfff) << (code >> 22 & 1 ? 12 : 0);
	unsigned target = code & 31;

	if ((code & 0xbf800000) == 0x91000000 && target != NATIVE_LINK) { /* add, sub, mov */
		base = !base ? 0 : code >> 30 & 1 ? base - amount : base + amount;
		if (target == NATIVE_SP)
			path->sp = base;
		else if (target == NATIVE_FP)
			path->fp = base;
	} else if ((code & 0xff80001f) == 0x9200001f) { /* and sp, REGISTER, #-16 */
		path->sp = base & ~UINT64_C(15);
	} else if ((code & 0x3b2007e0) == 0x380007e0) { /* ldr or str that moves sp */
		path_move_sp(path, signed_field(code, 12, 9));
	} else if ((code & 0xbfbff3e0) == 0x0c9f23e0) { /* ld1 or st1 of four vectors that does */
		path_move_sp(path, code >> 30 ? 64 : 32);
	} else if ((code & 0xbfa003e0) == 0x0c8003e0 || (code & 0xbfe0001f) == 0x8b20001f ||
		   (code & 0xffa0f81f) == 0x0420501f) { /* The rest of those, add, sub, addvl */
		path->sp = 0;
	} else if (target == NATIVE_LINK &&
		   ((code & 0x1c000000) == 0x10000000 || (code & 0x0e000000) == 0x0a000000 ||
		    (code & 0x0e400000) == 0x08400000)) {
		path->link = path->link_at = 0;
	}
}

/* `target` is 0 if it is in a register. */
static ALWAYS_INLINE int path_jump(struct path *path, uint64_t pc, uint64_t target)
{
	bool is_local = target >= path->start && target < path->end;

	if (path->options & PATH_HAS_LINK && (!is_local || !(path->options & PATH_TAKES_BRANCHES)))
		return PATH_LEAVES;
	if (!(path->options & PATH_TAKES_BRANCHES))
		return PATH_JUMPS;
	/* The way out of a loop, or round a failure. */
	if (path->other_pc > pc && (!is_local || target <= pc)) {
		path->pc = path->other_pc;
		path->sp = path->other_sp;
		return PATH_UNFINISHED;
	}
	path->pc = target;
	return is_local ? PATH_UNFINISHED : PATH_JUMPS;
}

/* Whether the br at `pc` goes to a sum or difference, as in a switch. Its cases follow it. */
static ALWAYS_INLINE bool is_switch(struct walk *walk, uint64_t pc, uint32_t code)
{
	return (code & 0xfffffc1f) == 0xd61f0000 &&
	       (path_instruction(walk, pc - 4) & 0xbf00001f) == (0x8b000000 | (code >> 5 & 31));
}

/* Follows the instruction at `pc` if it is a branch, and passes over any other. */
static ALWAYS_INLINE int path_branch(struct walk *walk, struct path *path, uint64_t pc,
				     uint32_t code)
{
	uint64_t target;

	if (code == 0xd65f03c0 || code == 0xd61f03c0) /* ret, br x30 */
		return PATH_LEAVES;
	if (native_follows_call((uint64_t)code << 32)) {
		path->link = path->link_at = 0;
		path->options &= ~(uint64_t)PATH_HAS_LINK;
	} else if ((code & 0xfc000000) == 0x14000000) {
		return path_jump(path, pc, pc + 4 * signed_field(code, 0, 26));
	} else if ((code & 0xff00001e) == 0x5400000e) { /* b.al */
		return path_jump(path, pc, pc + 4 * signed_field(code, 5, 19));
	} else if (ends_straight_code(code)) {
		return is_switch(walk, pc, code) ? PATH_UNFINISHED : path_jump(path, pc, 0);
	} else if (code >> 24 == 0x54 || (code & 0x7c000000) == 0x34000000) { /* b.cc, cbz, tbz */
		target = pc + 4 * (code >> 25 & 1 ? signed_field(code, 5, 14)
						  : signed_field(code, 5, 19));
		if (target > pc && target < path->end &&
		    (target > path->other_pc || path->other_pc <= pc)) {
			path->other_pc = target;
			path->other_sp = path->sp;
		}
	}
	return PATH_UNFINISHED;
}

static ALWAYS_INLINE int path_execute(struct walk *walk, struct path *path, uint32_t step)
{
	uint64_t pc = path->pc;
	uint32_t code = path_instruction(walk, pc);

	path->pc += 4;
	if ((code & 0x3a0003e0) == 0x280003e0)
		return path_pair(walk, path, code);
	if ((code & 0x1c000000) == 0x14000000 || !(code >> 16))
		return path_branch(walk, path, pc, code);
	path_compute(walk, path, code, step);
	return PATH_UNFINISHED;
}

static long path_advance(uint32_t index, struct walk **context)
{
	struct walk *walk = *context;
	struct path *path = PATH(walk);

	if (path->pc >= path->end)
		return 1;
	if (path->sp > path->highest_sp)
		path->highest_sp = path->sp;
	path->result = (uint64_t)path_execute(walk, path, index);
	return path->result != PATH_UNFINISHED;
}

static long path_retreat(uint32_t index, struct walk **context)
{
	struct walk *walk = *context;
	uint32_t code = path_instruction(walk, PATH(walk)->pc - 4 - 4 * (uint64_t)index);

	if (!loads_link(PATH(walk), code))
		return ends_straight_code(code);
	PATH(walk)->options |= PATH_HAS_LINK;
	return 1;
}

static ALWAYS_INLINE void path_begin(struct walk *walk, uint64_t start, uint64_t end,
				     uint64_t frame_size, unsigned options)
{
	*PATH(walk) = (struct path){
		.start = start,
		.end = end,
		.frame_size = frame_size,
		.options = options,
		.pc = frame_address(walk->at.frame) + !walk_is_exact(walk),
		.sp = walk_lacks_sp(walk) ? 0 : walk->at.registers[NATIVE_SP],
		.fp = walk->at.registers[NATIVE_FP],
		.link = path_sampled_link(walk),
	};
}

/* Follows the path that has been begun, and gives an enum path_end. */
WALK_FUNCTION int path_follow(struct walk *walk, uint32_t most_steps)
{
	enum {
		LONGEST_EPILOGUE = 8
	};

	WALK_REQUIRE(walk);
	if (walk_is_exact(walk))
		env_loop(walk, LONGEST_EPILOGUE, path_retreat);
	env_loop(walk, most_steps, path_advance);
	return (int)PATH(walk)->result;
}
