/* Breakpoints at every function of one name, in whatever files a process has mapped. */
#pragma once

#include "verify/methods.h"

struct breakpoints {
	const char *function;
	struct methods *methods;
	struct map searched; /* The addresses of images. */
	VECTOR(struct breakpoint) list;
};

void breakpoints_deinit(struct breakpoints *breakpoints);

/* Plants them, or puts the files' own bytes back. The thread of `code` is stopped. */
MUST_CHECK struct error *breakpoints_set(struct breakpoints *breakpoints, struct code_memory *code,
					 bool planted);
/* Whether one is, or was, at `address`. */
bool breakpoints_hold(const struct breakpoints *breakpoints, struct code_memory *code,
		      uint64_t address);
