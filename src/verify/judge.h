/* Compares a walk with the true stack, and finds the rule to blame. */
#pragma once

#include "verify/methods.h"

struct judge {
	struct methods methods;
	struct findings *findings;
	struct intern keys; /* Numbered as the findings are. */
	struct walked walked, recorded;
};

/* A thread's mismatches that may yet prove to show where a transfer goes. All zero is empty. */
struct docket {
	VECTOR(struct held) held; /* Oldest first, from `first` on. */
	size_t first;
	uint64_t steps;
};

MUST_CHECK struct error *judge_init(struct judge *judge, const struct verify_options *options,
				    struct findings *findings);
void judge_deinit(struct judge *judge);

MUST_CHECK struct error *judge_step(struct judge *judge, struct docket *docket,
				    const struct subject *subject, const struct true_stack *stack);
/* Counts an instruction that is executed but not judged. */
void judge_wait(struct judge *judge, struct docket *docket);
/* A non-local transfer has arrived `at` the innermost frame of `stack`. */
void judge_transfer(struct judge *judge, struct docket *docket, struct frame_state at,
		    const struct true_stack *stack);
/* Counts what is still held, and empties the docket. */
void judge_close(struct judge *judge, struct docket *docket);

static inline bool docket_is_empty(const struct docket *docket)
{
	return docket->first == docket->held.count;
}

static inline struct frame_state frame_state_of(const struct native_frame *registers)
{
	uint64_t values[NATIVE_REGISTERS];

	native_load_registers(registers, values);
	return (struct frame_state){ registers->pc, values[NATIVE_SP], values[NATIVE_FP] };
}
