/* An engine takes the samples, and hands them to the intake. */
#pragma once

#include "capture/intake.h"

#define WITHOUT_BRANCHES "recording without branch records"

/* What the recorder lends to its engine. */
struct engine_setting {
	const struct recorder_options *options;
	struct intake *intake;
	int epoll_fd;	 /* For whatever should wake the recorder. */
	int cgroup_fd;	 /* For TARGET_CGROUP. */
	uint64_t period; /* Of the CPU clock; 0 if only tracers take stacks. */
	bool has_tracers;
};

/* Each engine's own struct begins with this. */
struct engine {
	const struct engine_methods *methods;
	struct engine_setting setting;
};

struct engine_methods {
	enum engine_kind kind;
	/* Adds a target thread, or one of a target process. The code is ESRCH if it is gone. */
	struct error *(*follow)(struct engine *engine, pid_t pid, pid_t tid);
	struct error *(*start)(struct engine *engine);
	void (*stop)(struct engine *engine);
	/* Hands on the samples that have arrived. `*is_empty` is false if it had to leave some. */
	struct error *(*drain)(struct engine *engine, bool *is_empty);
	/* Takes a table out of the kernel, before it is freed. May be NULL. */
	void (*release_table)(struct engine *engine, struct image *image);
	void (*add_stats)(struct engine *engine, struct recorder_stats *stats);
	void (*destroy)(struct engine *engine);
	/* Holds on to the samples that have arrived, from another thread. May be NULL. */
	void (*spill)(struct engine *engine);
	/* Gets ready for the runtimes whose bits are set. May be NULL. */
	void (*prepare)(struct engine *engine, unsigned runtimes);
	/* Gets ready for the first stack of a process that has a runtime. May be NULL. */
	struct error *(*introduce)(struct engine *engine, const struct process_view *view);
};

/* The event that engines sample on, disabled. */
static inline struct perf_event_attr engine_event(const struct engine_setting *setting)
{
	struct perf_event_attr attributes = perf_dummy_event();

	attributes.config = PERF_COUNT_SW_CPU_CLOCK;
	attributes.sample_period = setting->period;
	attributes.exclude_kernel = 0;
	attributes.exclude_idle = !setting->options->with_idle;
	attributes.disabled = 1;
	return attributes;
}

static inline bool engine_samples_cpu(const struct engine_setting *setting, size_t cpu)
{
	for (size_t i = 0; i < setting->options->cpu_count; i++)
		if (setting->options->cpus[i] == cpu)
			return true;
	return !setting->options->cpu_count;
}
