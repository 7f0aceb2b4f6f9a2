/* The engine that needs no BPF: perf copies registers and stack, and user space walks them. */
#pragma once

#include "capture/engine.h"

/* What the engine cannot see, with the rights and the locked memory that it was given. */
struct user_engine_limits {
	uint32_t stack_bytes;
	bool misses_kernel_time;
	bool misses_short_tasks;
};

/* Call it before the sideband watches anything: it may take some of the sideband's memory. */
MUST_CHECK struct error *user_engine_create(const struct engine_setting *setting,
					    struct engine **engine,
					    struct user_engine_limits *limits);
