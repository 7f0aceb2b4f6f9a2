#include "verify/model.h"

#include <string.h>

#include "base/numbers.h"

/* No program has memory here. */
#define SHADOW_TOP (UINT64_C(1) << 62)

const char *verify_hardware_name(enum verify_hardware hardware)
{
	static const char *const names[HARDWARE_COUNT] = { "none", "lbr16", "lbr32", "shadow",
							   "shadow-ssp" };

	return names[hardware];
}

static void push_shadow(struct cpu_model *model, uint64_t word)
{
	if (model->shadow_depth < ARRAY_COUNT(model->shadow))
		model->shadow[model->shadow_depth] = word;
	model->shadow_depth++;
}

static uint64_t shadow_pointer(const struct cpu_model *model)
{
	return SHADOW_TOP - 8 * model->shadow_depth;
}

void cpu_model_execute(struct cpu_model *model, enum verify_hardware kind,
		       const struct executed *step)
{
	const struct instruction *instruction = step->instruction;
	size_t kept = MIN(model->branch_count, kind == HARDWARE_LBR16 ? 15U : 31U);
	struct branch_record *branches = model->branches;

	/* Both leave out a call of the next instruction. */
	if (instruction->flow == FLOW_CALL && step->after.pc != instruction_end(instruction)) {
		memmove(branches + 1, branches, kept * sizeof *branches);
		*branches = (struct branch_record){ .from = step->before.pc, .to = step->after.pc };
		model->branch_count = kept + 1;
		push_shadow(model, instruction_end(instruction));
	} else if (instruction->flow == FLOW_RETURN) {
		/* Wherever it goes. */
		if (model->branch_count)
			memmove(branches, branches + 1, --model->branch_count * sizeof *branches);
		model->shadow_depth -= model->shadow_depth > 0;
	} else if (step->is_sigreturn) {
		model->shadow_depth -= model->shadow_depth > 0;
	}
}

void cpu_model_align(struct cpu_model *model, const struct true_stack *stack)
{
	model->shadow_depth = 0;
	VECTOR_EACH(frame, &stack->callers)
		push_shadow(model, frame->kind == TRUE_INTERRUPTED
					   ? native_shadow_token(shadow_pointer(model))
					   : frame->state.pc);
}

struct hardware_stacks cpu_model_stacks(const struct cpu_model *model, enum verify_hardware kind)
{
	if (kind == HARDWARE_LBR16 || kind == HARDWARE_LBR32)
		return (struct hardware_stacks){ model->branches,
						 .branch_count = model->branch_count };
	return (struct hardware_stacks){
		.shadow_top = SHADOW_TOP,
		.shadow_pointer = kind == HARDWARE_SHADOW_SSP ? shadow_pointer(model) : 0,
	};
}

bool cpu_model_read(const struct cpu_model *model, uint64_t address, uint64_t *word)
{
	uint64_t index = (SHADOW_TOP - 8 - address) / 8;

	if (index >= ARRAY_COUNT(model->shadow))
		return false;
	*word = model->shadow[index];
	return true;
}
