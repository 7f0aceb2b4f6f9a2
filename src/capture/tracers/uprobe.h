/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What uprobe.c tells uprobe.bpf.c. */
#pragma once

#include <stdint.h>

struct uprobe_setting {
	uint64_t period, own_pid;
};
