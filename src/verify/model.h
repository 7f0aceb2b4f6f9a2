/* Branch records and a shadow stack, as a CPU would keep them for the instructions executed. */
#pragma once

#include "verify/truth.h"
#include "verify/verify.h"
#include "walk/hardware.h"

/* One thread's. All zero is empty. */
struct cpu_model {
	struct branch_record branches[MOST_BRANCHES]; /* Innermost first. */
	size_t branch_count;
	uint64_t shadow[SHADOW_BYTES / 8]; /* Outermost first. What has returned stays. */
	size_t shadow_depth;
};

/* Takes an instruction that has been executed. */
void cpu_model_execute(struct cpu_model *model, enum verify_hardware kind,
		       const struct executed *step);
/* After signals and transfers, the kernel and the runtime bring the shadow stack into line. */
void cpu_model_align(struct cpu_model *model, const struct true_stack *stack);

struct hardware_stacks cpu_model_stacks(const struct cpu_model *model, enum verify_hardware kind);
/* False if the 8 bytes at `address` are not the model's. */
bool cpu_model_read(const struct cpu_model *model, uint64_t address, uint64_t *word);
