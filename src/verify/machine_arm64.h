/* What stepping needs to know of arm64. Include verify/machine.h. */
#pragma once

#include <elf.h>
#include <sys/uio.h>

enum {
	BREAKPOINT_BYTE = 0,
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

/* The kernel has moved the PC back before a tracer sees it. */
static inline bool machine_may_restart(const struct native_frame *frame)
{
	(void)frame;
	return false;
}

/* Of a thread that is leaving one. */
static inline struct system_call machine_system_call(const struct native_frame *frame)
{
	return (struct system_call){ frame->x[8], { frame->x[0], frame->x[1], frame->x[2] } };
}

/* Of a thread that is about to make a system call. */
static inline uint64_t machine_call_number(const struct native_frame *frame)
{
	return frame->x[8];
}

static inline bool machine_has_many_repeats(const struct native_frame *frame)
{
	(void)frame;
	return false;
}

static inline bool machine_break_at(pid_t task, uint64_t address)
{
	(void)task;
	(void)address;
	return false;
}
