/*
 * The programs that walks are handed to by tail calls. The kernel allows those only between
 * programs of one kind, so the sampler and each kind of probe have a walker of their own: an array
 * with the entry for probes first, and then a program for each runtime that has been seen.
 */
#pragma once

#include "capture/kernel/programs.h"

struct kernel_walkers {
	const struct sampler *sampler;
	const struct warnings *warnings;
	VECTOR(struct kernel_walker) all;
	unsigned runtimes; /* A bit for each one that has been tried. */
};

void kernel_walkers_deinit(struct kernel_walkers *walkers);

MUST_CHECK struct error *kernel_walkers_serve_sampler(struct kernel_walkers *walkers);

/* For the programs in a loaded object that call unspool_get_stack(). The object may go first. */
MUST_CHECK struct error *kernel_walkers_serve(struct kernel_walkers *walkers,
					      const struct bpf_object *object, uint32_t tracer);

/* Loads the programs of the runtimes whose bits are `wanted`, which is slow. A failure warns. */
void kernel_walkers_add_runtimes(struct kernel_walkers *walkers, unsigned wanted);

/* What the verifier went through for the largest program. */
uint64_t kernel_walkers_verified(const struct kernel_walkers *walkers);
