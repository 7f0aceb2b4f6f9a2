/* The engine that walks in the kernel, with BPF. Only this one serves tracers. */
#pragma once

#include "capture/kernel/walkers.h"

MUST_CHECK struct error *kernel_engine_create(const struct engine_setting *setting,
					      struct engine **engine);

struct kernel_walkers *kernel_engine_walkers(struct engine *engine);
