/* What stepping needs to know of x86-64. Include verify/machine.h. */
#pragma once

#define BREAKPOINT "\xcc"

enum {
	BREAKPOINT_BYTES = 1,
	BREAKPOINT_ADVANCE = 1, /* How far past it the PC is when it has trapped. */
	CODE_OF_BREAKPOINT = SI_KERNEL,
	CODE_OF_STEPPED_SYSTEM_CALL = TRAP_BRKPT,
	LONGEST_UNSTEPPABLE = 0,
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
	return (int64_t)frame->orig_rax >= 0 && is_restart_code(frame->rax);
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

/* Every instruction can be stepped. */
static inline bool machine_find_exits(struct bytes code, uint64_t address, struct exits *exits)
{
	(void)code;
	(void)address;
	(void)exits;
	return false;
}

/* Sets the thread's hardware breakpoint at the first, or if that is 0 clears it. */
static inline bool machine_break_at(pid_t task, const struct exits *exits)
{
	uint64_t address = exits->addresses[0];

	return (!address || !machine_request(PTRACE_POKEUSER, task,
					     offsetof(struct user, u_debugreg[0]), address)) &&
	       !machine_request(PTRACE_POKEUSER, task, offsetof(struct user, u_debugreg[7]),
				address != 0);
}
