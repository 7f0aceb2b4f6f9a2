/* Steps through a command, and compares a walk with the true stack at every instruction. */
#pragma once

#include <signal.h>
#include <stdio.h>

#include "verify/findings.h"

/* X(constant, name) */
#define VERIFY_METHODS(X)   \
	X(RECORD, "record") \
	X(CFI, "cfi")       \
	X(SFRAME, "sframe") \
	X(CODE, "code")     \
	X(FP, "fp")         \
	X(NAIVE_FP, "naive-fp")

#define METHOD_CONSTANT(constant, name) METHOD_##constant,
enum verify_method {
	VERIFY_METHODS(METHOD_CONSTANT) METHOD_COUNT
};

const char *verify_method_name(enum verify_method method);

/* Which of a CPU's own stacks to model, for the walker to bridge with. */
enum verify_hardware {
	HARDWARE_NONE,
	HARDWARE_LBR16,
	HARDWARE_LBR32,
	HARDWARE_SHADOW,
	HARDWARE_SHADOW_SSP, /* With its pointer, which a profiler cannot read. */
	HARDWARE_COUNT
};

const char *verify_hardware_name(enum verify_hardware hardware);

struct verify_options {
	char *const *command;
	enum verify_method method;
	enum verify_hardware hardware;
	uint64_t step_limit; /* 0 for none. */
	const char *start;   /* A function, or NULL for the first instruction. */
	bool stdout_to_stderr;
	const struct warnings *warnings;
	const volatile sig_atomic_t *stop; /* Ends the run once it is set. May be NULL. */
	void (*progress)(const struct findings *findings); /* May be NULL. */
};

enum verify_end {
	VERIFY_EXITED,
	VERIFY_STEP_LIMIT,
	VERIFY_INTERRUPTED,
};

struct verify_result {
	struct findings findings;
	enum verify_end end;
	int status; /* For VERIFY_EXITED: the command's, as a shell gives it. */
	uint64_t threads, signals, transfers;
	double seconds;
};

void verify_result_deinit(struct verify_result *result);

/* The caller has one thread and no other child. It is left on one CPU. `result` is all zero. */
MUST_CHECK struct error *verify_run(const struct verify_options *options,
				    struct verify_result *result);

void verify_write_text(FILE *stream, const struct verify_options *options,
		       const struct verify_result *result);
void verify_write_json(FILE *stream, const struct verify_options *options,
		       const struct verify_result *result);
