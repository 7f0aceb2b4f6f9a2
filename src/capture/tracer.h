/*
 * A tracer serves an event other than the CPU clock. Its BPF program (see capture/bpf/tracer.h)
 * calls unspool_get_stack(), as any tool's would; here it is given each stack, and says what it is
 * worth.
 */
#pragma once

#include "capture/engine.h"

struct bpf_object;

/* Each tracer's own struct begins with this. */
struct tracer {
	const struct tracer_methods *methods;
	/* The rest are set before set_up() is called. */
	struct engine *engine; /* Whose setting has the options and the intake. */
	const char *event;
	uint32_t number;
	struct bpf_object *object; /* From tracer_open(). It is closed after deinit(). */
	/* It holds no stack of the profile across recorder_forget_samples(). */
	bool lets_stacks_go;
	bool needs_admin; /* Its later work takes cap_sys_admin. */
};

/* All but set_up() and take_stack() may be NULL. */
struct tracer_methods {
	/*
	 * Adds its columns to the collector, and loads its programs. The target's processes are in
	 * the table by now; a command has been forked, but has not called exec.
	 */
	struct error *(*set_up)(struct tracer *tracer);
	struct error *(*start)(struct tracer *tracer);
	/* In each round of the recorder's work, once perf's records have been read. */
	struct error *(*work)(struct tracer *tracer);
	/* What its programs have sent by the end of this is still taken in. */
	void (*stop)(struct tracer *tracer);
	/* After that: counts what was left open at `time`. */
	struct error *(*finish)(struct tracer *tracer, uint64_t time);
	struct error *(*take_stack)(struct tracer *tracer, const struct sample *sample,
				    struct profile_sample stack);
	/* A message with its header, aligned to 8 bytes. */
	struct error *(*take_message)(struct tracer *tracer, struct bytes message);
	void (*deinit)(struct tracer *tracer); /* Also if set_up() failed. */
};

struct tracer_type {
	const struct tracer_methods *methods;
	size_t size; /* Of its struct. */
	/* Whether the event is of its kind. If so but it is malformed, also sets `*error`. */
	bool (*recognises)(const char *event, struct error **error);
};

/* Each is defined in tracers/, and listed in tracer.c. */
extern const struct tracer_type off_cpu_tracer, alloc_tracer, uprobe_tracer, usdt_tracer;
extern const struct tracer_type tracepoint_tracer, perf_event_tracer;

/* `*type` is NULL for an event that the engine samples itself. Every error is one of usage. */
MUST_CHECK struct error *tracer_type_of(const char *event, const struct tracer_type **type);

/* Whether the engine has to sample the CPU clock for it. */
bool event_needs_cpu_clock(const char *event);

/* Opens its programs, by a skeleton's NAME__elf_bytes(), with the sampler's maps. */
MUST_CHECK struct error *tracer_open(struct tracer *tracer, const void *(*bytes)(size_t *size));

/* Loads them and their walkers. To attach them is the tracer's own business. */
MUST_CHECK struct error *tracer_load(struct tracer *tracer);

void tracer_destroy(struct tracer *tracer);

static inline struct intake *tracer_intake(const struct tracer *tracer)
{
	return tracer->engine->setting.intake;
}

static inline const struct recorder_options *tracer_options(const struct tracer *tracer)
{
	return tracer->engine->setting.options;
}
