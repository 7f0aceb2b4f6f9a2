/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What identity.bpf.c writes. */
#pragma once

#include <stdint.h>

struct task_identity {
	uint64_t start_time, exec_id, global_pid;
};
