#include "capture/probe_frames.h"

#include <string.h>

#include "base/numbers.h"

enum {
	MOST_PROBE_FRAMES = 8
};

static bool is_machinery(const char *name)
{
	static const char *const prefixes[] = {
		"bpf_prog_",	"bpf_trace_run", "bpf_trampoline_", "__bpf_trace_",
		"__traceiter_", "perf_trace_",	 "trace_call_bpf",  "perf_syscall_",
	};

	for (size_t i = 0; i < ARRAY_COUNT(prefixes); i++)
		if (!strncmp(name, prefixes[i], strlen(prefixes[i])))
			return true;
	return false;
}

uint32_t probe_frames_skip(const struct profile *profile, uint32_t stack)
{
	uint32_t kept = stack;

	/* BPF programs may lack names, so all is cut that lies inside a frame that is known. */
	for (int depth = 0; stack && depth < MOST_PROBE_FRAMES; depth++) {
		const struct profile_location *location =
			&profile->locations.items[profile->stacks.items[stack].location];
		uint32_t function;

		if (profile_mapping(profile, location->mapping)->kind != FRAME_KERNEL)
			break;
		stack = profile->stacks.items[stack].callers;
		function = location->line_count
				   ? profile->lines.items[location->first_line].function
				   : 0;
		if (function && is_machinery(profile_string(
					profile, profile_function(profile, function)->name)))
			kept = stack;
	}
	return kept;
}

static struct error *keep_as_it_is(void *context, struct profile_sample *sample, bool *keep)
{
	(void)context;
	(void)sample;
	*keep = true;
	return NULL;
}

struct error *probe_frames_remove(struct collector *collector)
{
	struct profile *profile = collector->profile;

	/* The clock's columns come first. */
	VECTOR_EACH(sample, &profile->samples)
		if (!(collector->tick[0] && profile_values(profile, sample)[0]))
			sample->stack = probe_frames_skip(profile, sample->stack);
	return profile_rewrite_samples(profile, keep_as_it_is, NULL);
}
