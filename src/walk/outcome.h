/* The ways in which a walk can end. Their names are part of the profile format. */
#pragma once

/* X(constant, name in labels and statistics, explanation) */
#define OUTCOMES(X)                                                                               \
	X(WHOLE, "whole", "reached the outermost frame")                                          \
	X(NO_MAPPING, "no_mapping", "an address in no known code")                                \
	X(NO_FILE, "no_file", "a mapped file could not be read")                                  \
	X(NO_RULE, "no_unwind_data", "code with no unwind data")                                  \
	X(BAD_RULE, "bad_rule", "unwind data that cannot be followed")                            \
	X(NO_REGISTER, "lost_register", "a rule needs a register that was not saved")             \
	X(UNREADABLE, "unreadable_stack", "stack memory was not resident")                        \
	X(NOT_CAPTURED, "stack_not_captured", "the stack went beyond the bytes captured")         \
	X(BAD_FRAME, "bad_frame", "a step led to an impossible frame")                            \
	X(TOO_DEEP, "too_deep", "more frames than a sample holds")                                \
	X(STALE, "mapping_replaced", "code was replaced before the kernel's tables caught up")    \
	X(OVER_BUDGET, "deferral_limit", "too many stacks were waiting for user space")           \
	X(KERNEL_LIMIT, "kernel_stack_limit", "the kernel stack hit kernel.perf_event_max_stack") \
	X(COMPAT, "32_bit", "a 32-bit process")                                                   \
	X(UNSAFE_KERNEL, "unsafe_read", "this kernel could have deadlocked on reading the stack")

#define OUTCOME_CONSTANT(constant, name, explanation) OUTCOME_##constant,
enum outcome {
	OUTCOMES(OUTCOME_CONSTANT) OUTCOME_COUNT
};

const char *outcome_name(enum outcome outcome);
const char *outcome_explanation(enum outcome outcome);
