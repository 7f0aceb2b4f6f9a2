/* What stepping needs to know of arm64. Include verify/machine.h. */
#pragma once

#include <elf.h>
#include <sys/uio.h>

#define BREAKPOINT "\0\0\x20\xd4" /* brk #0 */

enum {
	BREAKPOINT_BYTES = 4,
	BREAKPOINT_ADVANCE = 0, /* How far past it the PC is when it has trapped. */
	CODE_OF_BREAKPOINT = TRAP_BRKPT,
	CODE_OF_STEPPED_SYSTEM_CALL = SI_USER,
	LONGEST_UNSTEPPABLE = 16 * 4,
};

static inline bool machine_read(pid_t task, union machine_registers *registers)
{
	return !ptrace(PTRACE_GETREGSET, task, NT_PRSTATUS,
		       &(struct iovec){ registers, sizeof *registers });
}

static inline void machine_set_pc(pid_t task, union machine_registers *registers, uint64_t pc)
{
	registers->frame.pc = pc;
	ptrace(PTRACE_SETREGSET, task, NT_PRSTATUS,
	       &(struct iovec){ registers, sizeof *registers });
}

/* Whether the kernel will go back and make the system call again, unless a handler runs. */
static inline bool machine_may_restart(const struct native_frame *frame)
{
	return is_restart_code(frame->x[0]);
}

/* Of a thread that is leaving one. The result has replaced the address, so that could be any. */
static inline struct system_call machine_system_call(const struct native_frame *frame)
{
	return (struct system_call){ native_system_call(frame),
				     { 1, UINT64_C(1) << 55, frame->x[2] } };
}

/* Of a thread that is about to make a system call. */
static inline uint64_t machine_call_number(const struct native_frame *frame)
{
	return native_system_call(frame);
}

static inline bool machine_has_many_repeats(const struct native_frame *frame)
{
	(void)frame;
	return false;
}

/* Where a conditional branch goes, from its own address; 0 for any other instruction. */
static inline int64_t arm64_branch_distance(uint32_t code)
{
	if ((code & 0xff000010) == 0x54000000 || (code & 0x7e000000) == 0x34000000) /* b.cc, cbz */
		return (int64_t)((int32_t)(code << 8) >> 13) * 4;
	if ((code & 0x7e000000) == 0x36000000) /* tbz */
		return (int64_t)((int32_t)(code << 13) >> 18) * 4;
	return 0;
}

/*
 * A trap between an exclusive load and its store makes the store fail, so their loop would never
 * end. If `code` begins with such a load, gives the ways out of the sequence.
 */
static inline bool machine_find_exits(struct bytes code, uint64_t address, struct exits *exits)
{
	size_t count = 0;

	*exits = (struct exits){ 0 };
	for (size_t at = 0; at + 4 <= code.size; at += 4) {
		uint32_t word;
		bool is_exclusive;

		memcpy(&word, code.data + at, sizeof word);
		/* The same bits with a pair of 32-bit size are casp. */
		is_exclusive = (word & 0x3f800000) == 0x08000000 && (word & 0x80200000) != 0x200000;
		if (!at && !(is_exclusive && word & 0x400000))
			return false;
		if (is_exclusive && !(word & 0x400000)) {
			if (count && exits->addresses[0] - address <= at)
				count = 0;
			exits->addresses[count] = address + at + 4;
			exits->addresses[count + 1] = 0;
			return true;
		}
		if (arm64_branch_distance(word) && count++)
			return false;
		if (arm64_branch_distance(word))
			exits->addresses[0] = address + at + (uint64_t)arm64_branch_distance(word);
	}
	return false;
}

/* Sets the thread's hardware breakpoints, and clears those that are 0. */
static inline bool machine_break_at(pid_t task, const struct exits *exits)
{
	struct {
		uint64_t header;
		struct {
			uint64_t address, control;
		} points[2];
	} state = { 0 };

	for (size_t i = 0; i < 2; i++) {
		state.points[i].address = exits->addresses[i];
		/* Four bytes, in user space, and whether it is enabled. */
		state.points[i].control = 0xf << 5 | 2 << 1 | (exits->addresses[i] != 0);
	}
	return !ptrace(PTRACE_SETREGSET, task, NT_ARM_HW_BREAK,
		       &(struct iovec){ &state, sizeof state });
}
