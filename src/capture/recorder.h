/* A recording: events in, a named profile out. */
#pragma once

#include <sys/types.h>

#include "profile/profile.h"
#include "rows/rule.h"
#include "walk/outcome.h"

enum target_kind {
	/* One child of ours that has not yet called exec. Sampling begins at its exec. */
	TARGET_COMMAND,
	TARGET_PROCESSES,
	TARGET_THREADS,
	TARGET_CGROUP, /* With its descendants. */
	TARGET_SYSTEM,
};

enum engine_kind {
	ENGINE_ANY, /* BPF where it is allowed; otherwise, after one warning, the other. */
	ENGINE_BPF,
	ENGINE_USER, /* perf copies registers and stack, and every walk is in user space. */
};

#define RECORDER_DEFAULT_MAX_MEMORY (UINT64_C(256) << 20)

#define EVENT_CPU_CLOCK "cpu-clock"
#define EVENT_WALL "wall"

/* What to take stacks on. All zero is the CPU clock. */
struct event_options {
	const char *const *names; /* As -e takes them. Views show the first. */
	size_t count;
	uint64_t period;	 /* Occurrences for each stack; 0 for the event's default. */
	uint64_t min_wait;	 /* Nanoseconds. Shorter waits are left out. */
	uint64_t alloc_interval; /* Bytes for each stack, on average; 0 for every call. */
	bool leaks, lbr;
	bool has_own_tracer; /* recorder_add_tracer() will follow, and no event need be named. */
};

/* Whether -e takes the name. Every error is one of usage. */
MUST_CHECK struct error *event_check_name(const char *name);

struct recorder_options {
	struct event_options events;
	enum target_kind target;
	const pid_t *ids;
	size_t id_count;
	const char *command;	/* What TARGET_COMMAND will pass to execvp(). May be NULL. */
	char *const *arguments; /* Those after it, up to a NULL. May be NULL. */
	bool no_children;
	const char *cgroup;   /* A directory of the cgroup v2 file system. */
	const uint32_t *cpus; /* Those to sample, or NULL for all. */
	size_t cpu_count;
	bool with_idle;
	/* recorder_profile() will be called again and again; it gives only symbols. */
	bool is_live;
	/* The host's limits and priority are left alone, and `symbols_only` is heeded. */
	bool is_embedded;
	/*
	 * With `is_live`, and only for the CPU clock: it runs for weeks, so it trades delay for CPU
	 * time. `symbols_only` is heeded.
	 */
	bool is_continuous;
	bool timeline; /* Each sample keeps its time, so the profile grows with the samples. */
	enum engine_kind engine;
	uint32_t frequency;
	uint64_t max_memory; /* For tables, in bytes; 0 for the default. */
	bool symbols_only;   /* No inlined calls, files or lines. */
	const struct warnings *warnings;
};

struct recorder_stats {
	enum engine_kind engine;
	uint64_t samples; /* In the profile. */
	uint64_t whole;
	uint64_t walked_in_kernel;	  /* Whole, and with no help from user space. */
	uint64_t deferred;		  /* Handed to user space to finish. */
	uint64_t lost;			  /* Taken, but dropped for lack of room. */
	uint64_t lost_records;		  /* Records of mappings and processes, likewise. */
	uint64_t throttled;		  /* Times that the kernel paused an event. */
	uint64_t outcomes[OUTCOME_COUNT]; /* Samples, by how their walk ended. */
	uint64_t missing_managed;	  /* Samples that lack some frames of a managed runtime. */
	uint64_t frames;
	uint64_t steps[SOURCE_COUNT];		   /* User frames, by the source of their rules. */
	uint64_t with_branches, with_shadow_stack; /* Deferred samples that came with them. */
	uint64_t from_branches, from_shadow_stack; /* Callers that nothing else gave. */
	uint64_t bridged;			   /* Samples with such a caller. */
	uint64_t tables, table_rows;		   /* Built, counting again one that was evicted. */
	uint64_t tables_evicted;
	uint64_t table_bytes; /* The most kernel memory that held tables at one time. */
	uint64_t verified_instructions;
	/* The user engine's: the target's CPU time, and the part that no sample stands for. */
	uint64_t counted_time, unsampled_time;
	uint32_t stack_copy; /* The most bytes of stack in one of its samples. */
	bool misses_kernel_time;
	/* Of the sampling program; zero unless someone has switched on BPF_ENABLE_STATS. */
	uint64_t bpf_run_time, bpf_run_count;
};

struct recorder;

/* Loads the programs and begins to follow the target, but takes no samples yet. */
MUST_CHECK struct error *recorder_create(const struct recorder_options *options,
					 struct recorder **recorder);
void recorder_destroy(struct recorder *recorder);
DEFINE_AUTO_PTR(recorder)

struct tracer;

/* Sets up a tracer that has its `methods`, and owns it from now on, even after a failure. */
MUST_CHECK struct error *recorder_add_tracer(struct recorder *recorder, struct tracer *tracer);

/* Whether one of its events will go on needing cap_sys_admin. */
bool recorder_needs_admin(const struct recorder *recorder);

MUST_CHECK struct error *recorder_start(struct recorder *recorder);

/*
 * From its creation on, call recorder_work() whenever recorder_fd() is readable, and at least once
 * in each RECORDER_WORK_INTERVAL_MS, or the longer time if it is continuous.
 */
enum {
	RECORDER_WORK_INTERVAL_MS = 20,
	RECORDER_CONTINUOUS_INTERVAL_MS = 500,
};
int recorder_fd(const struct recorder *recorder);
MUST_CHECK struct error *recorder_work(struct recorder *recorder);

void recorder_read_stats(struct recorder *recorder, struct recorder_stats *stats);

/* Stops sampling and takes in what is still on its way. */
MUST_CHECK struct error *recorder_stop(struct recorder *recorder);

/* Names what has been recorded. The profile still belongs to the recorder. */
MUST_CHECK struct error *recorder_profile(struct recorder *recorder, struct profile **profile);

/* A profile with the recording's value types and no samples. It is the caller's. */
MUST_CHECK struct error *recorder_empty_profile(const struct recorder *recorder,
						struct profile **profile);

/* While it is, recorder_profile_in_child() would have to read the same names again. */
bool recorder_is_reading_names(struct recorder *recorder);

/* Lets a child that is forked next use the names that have been read ahead. It never waits. */
void recorder_prepare_fork(struct recorder *recorder);

/*
 * For a copy of the profile as it was at `time`, call this in a child that was forked then. The
 * recorder is afterwards good for nothing else there. The copy has function names by symbols alone.
 */
MUST_CHECK struct error *recorder_profile_in_child(struct recorder *recorder, uint64_t time,
						   struct profile **profile);

/* Leaves the samples so far with values of zero, or drops them, so that memory stays bounded. */
MUST_CHECK struct error *recorder_forget_samples(struct recorder *recorder);
