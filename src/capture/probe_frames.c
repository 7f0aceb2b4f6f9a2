#include "capture/probe_frames.h"

#include <string.h>

#include "base/numbers.h"

#define STATE_MAPPING "[scheduler]"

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

struct error *probe_frames_add_state(struct profile *profile, const char *name, uint32_t *location)
{
	struct profile_mapping mapping = { .kind = FRAME_KERNEL };
	struct profile_function function = { 0 };
	struct profile_line line = { 0 };
	uint32_t mapping_id;

	TRY(profile_add_string(profile, STATE_MAPPING, &mapping.path));
	TRY(profile_add_mapping(profile, &mapping, &mapping_id));
	TRY(profile_add_string(profile, name, &function.name));
	TRY(profile_add_function(profile, &function, &line.function));
	return profile_add_named_location(profile, mapping_id, 0, &line, 1, location);
}

static struct error *remove_from(struct profile *profile, uint32_t *stack)
{
	struct profile_stack leaf = profile->stacks.items[*stack];
	uint32_t mapping = profile->locations.items[leaf.location].mapping;

	if (!strcmp(profile_string(profile, profile_mapping(profile, mapping)->path),
		    STATE_MAPPING))
		return profile_add_stack(profile, probe_frames_skip(profile, leaf.callers),
					 leaf.location, stack);
	*stack = probe_frames_skip(profile, *stack);
	return NULL;
}

struct error *probe_frames_remove(struct collector *collector)
{
	struct profile *profile = collector->profile;

	/* The clock's columns come first. */
	VECTOR_EACH(sample, &profile->samples)
		if (!(collector->tick[0] && profile_values(profile, sample)[0]))
			TRY(remove_from(profile, &sample->stack));
	return profile_rewrite_samples(profile, NULL, NULL);
}
