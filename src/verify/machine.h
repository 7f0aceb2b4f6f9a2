/* What stepping needs to know of the architecture. */
#pragma once

#include <signal.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "base/reader.h"
#include "table/format.h"

union machine_registers {
	struct user_regs_struct all;
	struct native_frame frame;
};

struct system_call {
	uint64_t number, arguments[3];
};

static inline long machine_request(enum __ptrace_request request, pid_t task, uint64_t address,
				   uint64_t data)
{
	return ptrace(request, task, address, data);
}

/* Where a thread may come out of instructions that are not stepped. */
struct exits {
	uint64_t addresses[3]; /* Ends in 0. */
};

/* ERESTARTSYS, ERESTARTNOINTR, ERESTARTNOHAND and ERESTART_RESTARTBLOCK. */
static inline bool is_restart_code(uint64_t result)
{
	return -result >= 512 && -result <= 516 && -result != 515;
}

#ifdef __aarch64__
#include "verify/machine_arm64.h"
#else
#include "verify/machine_x86_64.h"
#endif
