/*
 * The interface to a managed runtime. A runtime NAME is its step in walk/runtimes/NAME.h (see
 * walk/managed.h), a `const struct runtime NAME_runtime` in runtime/NAME/, and its entry in the
 * list in src/meson.build.
 *
 * Whatever comes from the process or its files is untrusted.
 */
#pragma once

#include <sys/types.h>

#include "elf/debug_file.h"
#include "walk/state.h"

struct process_view;

/* A live process, which may go at any time. */
struct runtime_process {
	const struct process_view *view;
	uint64_t bias; /* Of the file that was recognised. */
};

/* Reads all of `size` bytes of its memory as it is now, or fails. */
bool runtime_read(const struct runtime_process *process, uint64_t address, void *into, size_t size);

/* Addresses at which the runtime's step is to be called. */
struct claim {
	uint64_t start, end;
	bool has_no_rules; /* In a file, but not worth analysing: the step gets PACKED_ANONYMOUS. */
	/*
	 * The ends are offsets in the recognised file, however often that is mapped. With
	 * `has_no_rules`, the step sees REGION_FILE_CLAIM in `walk->region.index`.
	 */
	bool is_of_file;
};

enum {
	MAX_CLAIMS = 8
};

/* A runtime in one process. */
struct runtime_instance {
	struct claim claims[MAX_CLAIMS];
	size_t claim_count;
	bool claims_anonymous_code;		   /* All of it that nothing else has claimed. */
	uint64_t layout[RUNTIME_LAYOUT_BYTES / 8]; /* For the step. */
	void *state;				   /* The runtime's own. */
};

enum {
	MAX_INLINED = 64,
	MANAGED_LONGEST_NAME = 2047, /* Of a function or a file. Each runtime cuts its own. */
};

struct managed_name {
	const char *name;
	const char *file; /* May be NULL. */
	uint32_t line, start_line;
};

/* The strings need last only until the runtime is next called. */
struct managed_names {
	/* Innermost first; all but the last are inlined. */
	struct managed_name frames[MAX_INLINED];
	size_t count; /* With none, the frame is left out, as suits an adapter. */
	/* They are real calls of the language, which should not be shown as inlined. */
	bool are_separate;
	bool is_volatile; /* The same words may mean something else next time. */
};

struct runtime {
	const char *name; /* For messages, and the profile's mapping: "jvm", "python". */

	/*
	 * Looks at a file's contents. This runs for every file that is sampled, so it must be quick
	 * to say no, which it does by leaving `*found` NULL. An error means that it is this
	 * runtime, in a version that cannot be read; the user sees the message once.
	 */
	struct error *(*recognise)(const struct elf_file *elf, const struct debug_search *search,
				   void **found);
	void (*forget)(void *found);

	/*
	 * Fills in the zeroed `instance`. While the error's code is EAGAIN, as when the runtime is
	 * still starting, it is tried again at each deferred sample, and every sample in anonymous
	 * code is deferred. `found` outlives the instance.
	 */
	struct error *(*attach)(void *found, const struct runtime_process *process,
				struct runtime_instance *instance);
	void (*detach)(void *state);

	/* Takes the step's env_send_note() data before that sample is named. May be NULL. */
	struct error *(*take_note)(void *state, struct bytes note);

	/*
	 * Names the words of walk_push_managed(), some milliseconds after they were pushed. False
	 * if that is no longer certain; the frame is then shown as missing.
	 */
	bool (*name_frame)(void *state, const struct runtime_process *process,
			   const uint64_t *words, size_t count, struct managed_names *names);
};

#define DECLARE_RUNTIME(name) extern const struct runtime name##_runtime;
RUNTIMES(DECLARE_RUNTIME)

/* NULL if there is none of that number. */
const struct runtime *runtime_of(unsigned id);
