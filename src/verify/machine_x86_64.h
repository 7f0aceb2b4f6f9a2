/* What stepping needs to know of x86-64. Include verify/machine.h. */
#pragma once

enum {
	BREAKPOINT_BYTE = 0xcc,
	FEW_REPEATS = 8,
};

static inline bool machine_read(pid_t task, union machine_registers *registers)
{
	return !ptrace(PTRACE_GETREGS, task, NULL, registers);
}

static inline void machine_set_pc(pid_t task, union machine_registers *registers, uint64_t pc)
{
	registers->frame.pc = pc;
	ptrace(PTRACE_SETREGS, task, NULL, registers);
}

/* Whether the kernel will go back and make the system call again, unless a handler runs. */
static inline bool machine_may_restart(const struct native_frame *frame)
{
	int64_t code = -(int64_t)frame->rax;

	/* ERESTARTSYS, ERESTARTNOINTR, ERESTARTNOHAND and ERESTART_RESTARTBLOCK. */
	return (int64_t)frame->orig_rax >= 0 && code >= 512 && code <= 516 && code != 515;
}

/* Of a thread that is leaving one. */
static inline struct system_call machine_system_call(const struct native_frame *frame)
{
	return (struct system_call){ frame->orig_rax, { frame->rdi, frame->rsi, frame->rdx } };
}

/* Of a thread that is about to make a system call. */
static inline uint64_t machine_call_number(const struct native_frame *frame)
{
	return frame->rax;
}

/* Of a thread inside a rep-prefixed instruction, which traps after every round. */
static inline bool machine_has_many_repeats(const struct native_frame *frame)
{
	return frame->rcx > FEW_REPEATS;
}

/* Sets the thread's hardware breakpoint, or with 0 clears it. */
static inline bool machine_break_at(pid_t task, uint64_t address)
{
	return (!address || !machine_request(PTRACE_POKEUSER, task,
					     offsetof(struct user, u_debugreg[0]), address)) &&
	       !machine_request(PTRACE_POKEUSER, task, offsetof(struct user, u_debugreg[7]),
				address != 0);
}
