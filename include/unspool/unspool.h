/* SPDX-License-Identifier: MIT */
/*
 * libunspool: the loader's side of <unspool/unspool.bpf.h>. Build with `pkg-config libunspool`.
 *
 * A function that returns int gives 0 or a negative errno value, and tells `on_message` why. One
 * thread at a time may use a `struct unspool`. Structs only ever grow at their ends: those that
 * the caller makes carry their size, and those that the library makes are reached by pointers.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define UNSPOOL_API __attribute__((visibility("default")))

struct bpf_object;
struct unspool;

enum unspool_frame_kind {
	UNSPOOL_FRAME_NATIVE,
	UNSPOOL_FRAME_KERNEL,
	UNSPOOL_FRAME_MANAGED, /* Java, Python, Lua, JavaScript, or code in a perf map. */
};

/* No string is NULL. They come from the traced program: see unspool_escape(). */
struct unspool_frame {
	const char *function; /* Demangled, or "file+0xADDRESS". */
	const char *source;   /* The source file, or "". */
	const char *object;   /* The path of the ELF file, or a name for other code. */
	/* As in the ELF file, not the process. In a caller, the return address minus one. */
	uint64_t address;
	uint32_t line;	     /* 0 if unknown. */
	uint16_t kind;	     /* An enum unspool_frame_kind. */
	uint16_t is_inlined; /* Into the next frame. */
};

struct unspool_stack {
	uint64_t id;	/* What unspool_get_stack() gave. */
	uint64_t value; /* What unspool_get_stack_with() was given. */
	uint64_t time;	/* As bpf_ktime_get_ns() gives it. */
	pid_t pid, tid; /* In the caller's PID namespace. */
	const char *process, *thread;
	/* NULL if the stack is whole; otherwise why its outer frames are missing, in one word. */
	const char *truncated;
	const struct unspool_frame *const *frames; /* Innermost first. */
	size_t frame_count;
};

enum unspool_target {
	UNSPOOL_TARGET_PROCESSES, /* `pids`, with their threads and descendants. */
	UNSPOOL_TARGET_CHILD,	  /* One child in `pids` that waits to call exec, from then on. */
	UNSPOOL_TARGET_CGROUP,	  /* `cgroup` and those below it. */
	UNSPOOL_TARGET_SYSTEM,
};

enum unspool_flags {
	UNSPOOL_NO_CHILDREN = 1 << 0,  /* Do not follow the target's descendants. */
	UNSPOOL_SYMBOLS_ONLY = 1 << 1, /* Read no DWARF: no inlined calls, files or lines. */
	UNSPOOL_KEEP_PROFILE = 1 << 2, /* For unspool_save(). It grows with the distinct stacks. */
};

enum unspool_level {
	UNSPOOL_ERROR, /* Why the call in hand is about to fail. */
	UNSPOOL_WARNING,
};

/* Set `size` to its sizeof. Zero is the default of every other field. */
struct unspool_options {
	size_t size;
	uint32_t target; /* An enum unspool_target. */
	uint32_t flags;	 /* Any of enum unspool_flags. */
	const pid_t *pids;
	size_t pid_count;
	/* What the child will pass to execvp(), so that its tables and runtime are ready for it. */
	const char *command;
	const char *cgroup; /* A directory of the cgroup v2 file system. */

	/* Callbacks run inside a call to the library, on its thread, and may only read counters. */
	void (*on_stack)(void *context, const struct unspool_stack *stack);
	void (*on_message)(void *context, enum unspool_level level, const char *text);
	void *context;

	size_t kept_stacks;   /* An id lasts until at least this many have followed: 131,072. */
	uint64_t table_bytes; /* The limit for unwind tables: 256 MiB. */
	/* The profile has the column "stacks". With these, it first sums each stack's `value`. */
	const char *value_name, *value_unit;
};

/* Set `size` to its sizeof. Fields that the library does not know become zero. */
struct unspool_counters {
	size_t size;
	uint64_t stacks;
	uint64_t whole;
	uint64_t deferred;	  /* Finished in user space. */
	uint64_t lost;		  /* Dropped for lack of room; the program got the id 0. */
	uint64_t lost_records;	  /* Of mappings and processes, likewise. */
	uint64_t missing_managed; /* Stacks that lack some frames of a managed runtime. */
	uint64_t table_bytes;	  /* The most kernel memory that held tables at one time. */
};

/* That of the library in use, such as "0.1.0". */
UNSPOOL_API const char *unspool_version(void);

/*
 * Begins to follow the target. Nothing in `options` has to outlive the call, but for `context`.
 * -E2BIG means that it sets a field which this library is too old to know.
 */
UNSPOOL_API int unspool_create(const struct unspool_options *options, struct unspool **unspool);

/* Accepts NULL. From now on, unspool_get_stack() must no longer be called: detach first. */
UNSPOOL_API void unspool_destroy(struct unspool *unspool);

/*
 * Gives a walker to each program in `object` that calls unspool_get_stack(). Call it after the
 * object is loaded and before it is attached, once for each object. The object must come from the
 * shared libbpf, as the library uses that too.
 */
UNSPOOL_API int unspool_serve(struct unspool *unspool, const struct bpf_object *object);

/* Readable when unspool_work() is due, which is at least every 20 ms. It stays the library's. */
UNSPOOL_API int unspool_fd(const struct unspool *unspool);

/* Follows the target, and takes in stacks for a short while. It does not wait for any. */
UNSPOOL_API int unspool_work(struct unspool *unspool);

/* Takes in every stack that was taken before this call. */
UNSPOOL_API int unspool_flush(struct unspool *unspool);

/*
 * Gives the stack with this id, first taking it in if need be. It is good until the next call with
 * `unspool`. -ENOENT, with no message, means that the id is 0, has expired, or is from a child
 * before its exec.
 */
UNSPOOL_API int unspool_find(struct unspool *unspool, uint64_t id,
			     const struct unspool_stack **stack);

/*
 * Flushes, and writes all stacks so far, whole or not at all. The ending of `path` picks the
 * format: .pb.gz, .html, .svg, .folded or .speedscope.json. It needs UNSPOOL_KEEP_PROFILE.
 */
UNSPOOL_API int unspool_save(struct unspool *unspool, const char *path);

UNSPOOL_API int unspool_read_counters(struct unspool *unspool, struct unspool_counters *counters);

/*
 * Makes `text` safe for a terminal: valid UTF-8 on one line, with control characters as \xNN, cut
 * to fit. Returns `buffer`, whose `size` is at least 1.
 */
UNSPOOL_API char *unspool_escape(char *buffer, size_t size, const char *text);

#ifdef __cplusplus
}
#endif
