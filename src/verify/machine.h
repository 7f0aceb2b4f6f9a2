/* What stepping needs to know of the architecture. */
#pragma once

#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/user.h>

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

#ifdef __aarch64__
#include "verify/machine_arm64.h"
#else
#include "verify/machine_x86_64.h"
#endif
