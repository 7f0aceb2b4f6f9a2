/* V8, as Node.js has it. */
#include "runtime/v8/code.h"
#include "runtime/v8/positions.h"

struct v8 {
	const struct v8_release *release;
	struct v8_functions functions;
	struct map code_starts;
};

/* The words of a frame. */
struct frame {
	uint64_t shared, place;
	uint32_t fingerprint, detail;
	bool is_late, is_interrupted;
};

_Static_assert(sizeof(struct v8_layout) <= RUNTIME_LAYOUT_BYTES, "must fit");

static struct error *recognise(const struct elf_file *elf, const struct debug_search *search,
			       void **found)
{
	(void)search;
	return v8_release_find(elf, (struct v8_release **)found);
}

static struct error *attach(void *found, const struct runtime_process *process,
			    struct runtime_instance *instance)
{
	const struct v8_release *release = found;
	struct v8 *v8 = calloc(1, sizeof *v8);

	(void)process;
	if (!v8)
		return error_no_memory();
	v8->release = release;
	memcpy(instance->layout, &release->layout, sizeof release->layout);
	/*
	 * Every collection runs under this. Left to the analysis of machine code, it would hold up
	 * the reader just as the closures that deferred samples point to are moved.
	 */
	if (release->stack_scanner)
		instance->claims[instance->claim_count++] =
			(struct claim){ release->stack_scanner,
					release->stack_scanner + V8_STACK_SCANNER_BYTES,
					.has_no_rules = true, .is_of_file = true };
	/* Each isolate may map the built-ins again, within reach of a short call from its code. */
	instance->claims[instance->claim_count++] =
		(struct claim){ release->builtins_start, release->builtins_end,
				.has_no_rules = true, .is_of_file = true };
	instance->claims_anonymous_code = true;
	instance->state = v8;
	return NULL;
}

static void detach(void *state)
{
	struct v8 *v8 = state;

	v8_functions_deinit(&v8->functions);
	map_deinit(&v8->code_starts);
	free(v8);
}

static bool name_plainly(const char *name, struct managed_names *names)
{
	names->frames[names->count++] = (struct managed_name){ .name = name };
	return true;
}

static bool name_interpreted(struct v8 *v8, struct v8_heap *heap, const struct frame *frame,
			     struct managed_names *names)
{
	const struct v8_function *function =
		v8_function_find(&v8->functions, heap, frame->shared, frame->fingerprint);
	bool has_bytecode = frame->place && v8_bytecode_of(heap, frame->shared) == frame->place;
	int64_t offset = (int64_t)frame->detail + 1 - v8->release->bytecode_data;

	/* Another function may have moved in by the time of a late read. */
	if (frame->is_late && !has_bytecode)
		return false;
	return v8_add_frame(function,
			    has_bytecode ? v8_bytecode_position(heap, frame->place, offset) : -1,
			    names);
}

/* The code that holds the frame's PC, if its instructions are still those that were sampled. */
static bool find_code(struct v8 *v8, struct v8_heap *heap, const struct frame *frame,
		      struct v8_code *code)
{
	uint64_t around[2];

	return v8_find_code(heap, &v8->code_starts, frame->place - !frame->is_interrupted, code) &&
	       memory_read(&heap->memory, frame->place - 8, around, sizeof around) &&
	       v8_code_hash(around[0], around[1]) == frame->detail;
}

static bool name_compiled(struct v8 *v8, struct v8_heap *heap, const struct frame *frame,
			  struct managed_names *names)
{
	const struct v8_function *function =
		v8_function_find(&v8->functions, heap, frame->shared, frame->fingerprint);
	struct v8_code code;

	if (!function || !find_code(v8, heap, frame, &code))
		return false;
	/* The wrapper by which JavaScript calls an export is shared among those of one type. */
	if (function->is_wasm)
		return code.kind < v8->release->baseline_kind && v8_add_frame(function, -1, names);
	if (code.kind == v8->release->baseline_kind
		    ? v8_bytecode_of(heap, frame->shared) != code.data
		    : v8_optimised_function(heap, &code) != frame->shared)
		return false;
	return v8_name_code(&v8->functions, heap, &code,
			    (struct v8_place){ frame->place - code.start, frame->is_interrupted },
			    function, names);
}

/* All prologues look alike, so these words do not tell one function from its successor. */
static bool name_edge(struct v8 *v8, struct v8_heap *heap, const struct frame *frame,
		      struct managed_names *names)
{
	struct v8_code code;

	names->is_volatile = true;
	if (!find_code(v8, heap, frame, &code))
		return false;
	if (code.kind <= v8->release->baseline_kind)
		return name_plainly("[stub]", names);
	return v8_add_frame(
		v8_function_at(&v8->functions, heap, v8_optimised_function(heap, &code)), -1,
		names);
}

static bool name_frame(void *state, const struct runtime_process *process, const uint64_t *words,
		       size_t count, struct managed_names *names)
{
	struct v8 *v8 = state;
	AUTO(v8_heap) heap = { v8->release, { .process = process } };
	uint64_t kind = words[0] >> V8_KIND_SHIFT;
	struct frame frame;

	if (count != V8_FRAME_WORDS)
		return name_plainly(kind == V8_REGEXP ? "[regexp]"
				    : kind == V8_WASM ? "[wasm]"
						      : "[stub]",
				    names);
	frame = (struct frame){ words[0] & V8_ADDRESS_MASK, words[1],
				(uint32_t)(words[2] >> 32), (uint32_t)words[2],
				words[0] & V8_IS_LATE,	    words[0] & V8_IS_INTERRUPTED };
	v8_functions_trim(&v8->functions);
	switch (kind) {
	case V8_INTERPRETED:
		return name_interpreted(v8, &heap, &frame, names);
	case V8_COMPILED:
		return name_compiled(v8, &heap, &frame, names);
	default:
		return name_edge(v8, &heap, &frame, names);
	}
}

const struct runtime v8_runtime = {
	.name = "node",
	.recognise = recognise,
	.forget = free,
	.attach = attach,
	.detach = detach,
	.name_frame = name_frame,
};
