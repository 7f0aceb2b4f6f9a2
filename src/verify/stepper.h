/* ptrace, reduced to the events that matter, for a command and all its threads and children. */
#pragma once

#include "base/cleanup.h"
#include "base/map.h"
#include "process/launch.h"
#include "verify/machine.h"

struct tracee {
	pid_t id;
	union machine_registers registers; /* At the last event. */
	void *owner;			   /* The caller's. */

	enum __ptrace_request request; /* How it was last resumed. */
	int signal;		       /* To deliver when it is next resumed. */
	int early_status;	       /* Its first stop, if that came before its parent's. */
	bool is_announced, has_run, in_system_call, is_delivering, has_breakpoint;
};

enum trace_kind {
	TRACE_NOTHING,	   /* The wait was interrupted, or the stop is already dealt with. */
	TRACE_BORN,	   /* It is at its first instruction. */
	TRACE_STEPPED,	   /* It has executed an instruction. */
	TRACE_SYSTEM_CALL, /* It has come out of one. */
	TRACE_TRAPPED,	   /* It has executed a breakpoint, and SIGTRAP is to be delivered. */
	TRACE_SIGNALLED,   /* Any other signal is to be delivered. */
	TRACE_HANDLER,	   /* It is at the first instruction of a signal handler. */
	TRACE_CLONED,	   /* It is making `other`. */
	TRACE_EXEC,	   /* It has a new program. `other` is the thread that it was, or NULL. */
	TRACE_GONE,
	TRACE_ALL_GONE,
};

/* Its tracees last until the next wait. Those of the kinds before TRACE_GONE must be resumed. */
struct trace_event {
	enum trace_kind kind;
	struct tracee *tracee, *other;
};

struct stepper {
	struct launch launch;
	struct map tracees;
	struct tracee *dead;
	pid_t early; /* A tracee whose first stop can now be reported. */
	int status;  /* The command's, as a shell gives it. */
};

/* The first event is the command's TRACE_EXEC. */
MUST_CHECK struct error *stepper_init(struct stepper *stepper, char *const *command,
				      bool stdout_to_stderr);
/* Kills what is left. */
void stepper_deinit(struct stepper *stepper);

MUST_CHECK struct error *stepper_wait(struct stepper *stepper, struct trace_event *event);

/* Runs one instruction. */
void tracee_step(struct tracee *tracee, bool is_system_call);
/* Runs to the next system call or signal. */
void tracee_run(struct tracee *tracee);
/* The same, or to one of `exits`; or one instruction where there is no hardware breakpoint. */
void tracee_run_to(struct tracee *tracee, const struct exits *exits);
/* Goes on as before, after TRACE_CLONED or TRACE_EXEC. */
void tracee_resume(struct tracee *tracee);
/* A step that ends with SIGTRAP blocked makes the kernel drop the program's handler for it. */
void tracee_unblock_traps(const struct tracee *tracee);
