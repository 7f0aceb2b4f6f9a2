/* The kernel's side of the runtimes: a program for each, loaded when it is first seen. */
#pragma once

#include "capture/kernel/programs.h"
#include "runtime/instances.h"

struct kernel_runtimes {
	const struct sampler *sampler;
	const struct warnings *warnings;
	struct bpf_object *objects[MAX_RUNTIMES];
	unsigned tried; /* A bit for each runtime. */
};

void kernel_runtimes_deinit(struct kernel_runtimes *runtimes);

/* Loads the programs whose bits are `wanted`, which is slow. A failure is a warning. */
void kernel_runtimes_load(struct kernel_runtimes *runtimes, unsigned wanted);

/* Of the layouts of the process's runtimes. */
void kernel_runtimes_publish(const struct kernel_runtimes *runtimes, const struct process *process,
			     uint32_t global_pid);
void kernel_runtimes_withdraw(const struct kernel_runtimes *runtimes,
			      const struct process *process);

/* What the verifier went through for the largest of them. */
uint64_t kernel_runtimes_verified(const struct kernel_runtimes *runtimes);
