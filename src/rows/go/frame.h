/* A Go function, and its rule on x86-64 while its stack pointer is where the PC table says. */
#pragma once

#include "rows/go/table.h"
#include "rows/rows.h"

/* What the runtime does with a function, beyond calling it. */
enum go_role {
	GO_ORDINARY,
	GO_OUTERMOST,
	GO_SIGNAL_RETURN,
	GO_INJECTED,	    /* A signal handler has made it look called by the interrupted code. */
	GO_LEAVES_FOR_GOOD, /* Once on another stack, it has no caller. */
	GO_CLONES,	    /* The same, in a new thread. */
	GO_RESUMES,	    /* It jumps into a goroutine. */
	GO_GROWS_STACK,	    /* It is called from a prologue. */
};

struct go_frame {
	const struct go_table *table;
	struct go_function function;
	struct bytes code;
	enum go_role role;
	uint64_t saves_fp; /* On x86-64: from here on, rbp is saved; or UINT64_MAX. */
};

/* `code` is all of the function's bytes. */
struct go_frame go_frame_of(const struct go_table *table, const struct go_function *function,
			    struct bytes code);

struct rule go_frame_rule(const struct go_frame *frame, uint64_t address, int32_t height);

/* Ends a walk. With no rule at all, the walker would guess from the frame pointer. */
struct rule go_rule_without_caller(void);
