#include "walk/host.h"

#include "rows/cfi/expression.h"
#include "rows/code/lookahead.h"
#include "table/pack.h"
#include "walk/bridge.h"
#include "walk/walker.h"

#include "walk/runtime_steps.h"

enum {
	LARGEST_SEARCHED_FRAME = 16 << 10
};

struct walker {
	struct walk walk;
	const struct walk_target *target;
	struct walk_code code; /* Of `walk.region`. */
	struct bridge bridge;
};

static struct walker *walker_of(struct walk *walk)
{
	return (struct walker *)walk;
}

static ALWAYS_INLINE uint64_t env_address_mask(void)
{
	return native_address_mask();
}

static ALWAYS_INLINE int env_unreadable(struct walk *walk)
{
	(void)walk;
	return OUTCOME_NOT_CAPTURED;
}

static ALWAYS_INLINE uint64_t env_read(struct walk *walk, uint64_t address, void *into,
				       uint64_t size)
{
	const struct walk_target *target = walker_of(walk)->target;

	return target->read(target->context, address, into, size);
}

static size_t read_code(struct walk *walk, uint64_t address, void *into, size_t size)
{
	const struct walk_target *target = walker_of(walk)->target;

	return target->read_code ? target->read_code(target->context, address, into, size) : 0;
}

static ALWAYS_INLINE bool env_read_code(struct walk *walk, uint64_t address, void *into,
					uint64_t size)
{
	return read_code(walk, address, into, size) == size;
}

/* One block serves many instructions. */
struct code_block {
	struct walk *walk;
	uint64_t address;
	size_t size;
	uint8_t bytes[256];
};

static bool fetch(void *context, uint64_t address, struct instruction *instruction)
{
	struct code_block *block = context;
	uint64_t offset = address - block->address;

	if (offset >= block->size || block->size - offset < LONGEST_INSTRUCTION) {
		block->address = address;
		block->size = read_code(block->walk, address, block->bytes, sizeof block->bytes);
		offset = 0;
	}
	return instruction_decode(arch_of_host(),
				  (struct bytes){ block->bytes + offset, block->size - offset },
				  address, instruction);
}

static bool look_ahead(struct walk *walk, enum rule_source source)
{
	struct code_block block = { .walk = walk };
	const struct lookahead_code code = { arch_of_host(), fetch, .context = &block };
	uint64_t pc = frame_address(walk->at.frame) + !walk_is_exact(walk);
	struct instruction next;
	struct rule rule;

	/* After a call that does not return comes some other code. */
	if (!fetch(&block, pc, &next) || (next.is_padding && !walk_is_exact(walk)) ||
	    !lookahead_find_rule(&code, pc, &rule) ||
	    (!walk_is_exact(walk) &&
	     (NATIVE_HAS_LINK ? rule.ra.kind == VALUE_SAME : rule.cfa.offset % 16)))
		return false;
	rule.source = source;
	walk->value = rule_pack(&rule);
	/* Few callers need more than the two pointers, so the other registers are given up. */
	if (packed_kind(walk->value) == PACKED_GENERAL) {
		for (unsigned i = 1; i < NATIVE_SAVE_SLOTS; i++)
			rule.registers[native_slot_register(i)].kind = VALUE_UNKNOWN;
		walk->value = rule_pack(&rule);
	}
	return packed_kind(walk->value) <= PACKED_SLOW;
}

/* Code that keeps no frame pointer leaves its caller's in place, beyond its own return address. */
static bool passes_return_address(struct walk *walk)
{
	uint64_t sp = walk->at.registers[NATIVE_SP], fp = walk->at.registers[NATIVE_FP], word;
	const struct walk_target *target = walker_of(walk)->target;
	struct walk_code code;

	if (fp - sp > LARGEST_SEARCHED_FRAME)
		return true;
	for (uint64_t at = sp; at < fp; at += 8)
		if (env_read(walk, at, &word, 8) == 8 && walk_follows_call(walk, word) > 0 &&
		    target->find_code(target->context, word - 1, &code))
			return true;
	return false;
}

static ALWAYS_INLINE int env_inspect_code(struct walk *walk, bool is_in_file)
{
	if (!walker_of(walk)->target->read_code)
		return OUTCOME_NO_RULE;
	if (look_ahead(walk, is_in_file ? SOURCE_CODE : SOURCE_FRAME_POINTER))
		return WALK_GOING;
	return is_in_file && passes_return_address(walk) ? OUTCOME_NO_RULE : WALK_UNDECIDED;
}

static ALWAYS_INLINE int env_in_doubt(struct walk *walk)
{
	(void)walk;
	return OUTCOME_NO_RULE;
}

#define STEP_CASE(name)      \
	case RUNTIME_##name: \
		return name##_step(walk, rule);

static ALWAYS_INLINE int env_step_runtime(struct walk *walk, uint64_t rule)
{
	const struct walk_target *target = walker_of(walk)->target;

	if (walk->layout_tag != walk->salt + walk->runtime) {
		memcpy(walk->layout, target->find_layout(target->context, walk->runtime),
		       sizeof walk->layout);
		walk->layout_tag = walk->salt + walk->runtime;
	}
	(void)rule;
	switch (walk->runtime) {
		RUNTIMES(STEP_CASE)
	default:
		return WALK_NATIVE;
	}
}

static ALWAYS_INLINE bool env_read_metadata(struct walk *walk, uint64_t address, void *into,
					    uint64_t size)
{
	const struct walk_target *target = walker_of(walk)->target;

	return target->read_live(target->context, address, into, size);
}

static ALWAYS_INLINE bool env_read_heap(struct walk *walk, uint64_t address, void *into,
					uint64_t size)
{
	return walker_of(walk)->target->is_stopped && env_read_metadata(walk, address, into, size);
}

/* Names are read straight after the walk. */
static ALWAYS_INLINE bool env_send_note(struct walk *walk, uint64_t size)
{
	(void)walk;
	(void)size;
	return false;
}

static ALWAYS_INLINE bool env_find_region(struct walk *walk, uint64_t address)
{
	struct walker *walker = walker_of(walk);
	struct walk_code code = { 0 };

	if (!walker->target->find_code(walker->target->context, address, &code))
		return false;
	walker->code = code;
	walk->region = code.region;
	return true;
}

static ALWAYS_INLINE const void *env_table(struct walk *walk)
{
	return walker_of(walk)->code.table;
}

static bool expression_register(void *context, uint64_t number, uint64_t *value)
{
	struct walk *walk = context;

	if (number == arch_of_host()->ra_column && number >= NATIVE_REGISTERS)
		walk->value = frame_address(walk->at.frame) + !walk->at.exact;
	else if (walk_register(walk, number) != WALK_GOING)
		return false;
	*value = walk->value;
	return true;
}

static bool expression_memory(void *context, uint64_t address, size_t size, uint64_t *value)
{
	*value = 0;
	return env_read(context, address, value, size) == size;
}

static ALWAYS_INLINE int env_evaluate(struct walk *walk, uint64_t number, bool with_cfa)
{
	const struct walk_code *code = &walker_of(walk)->code;
	const struct intern *expressions = &code->table->expressions;
	struct expression_frame frame = { expression_register, expression_memory, walk,
					  code->bias };
	uint64_t result;

	if (number >= intern_count(expressions) ||
	    !expression_evaluate((struct bytes){ intern_data(expressions, (uint32_t)number),
						 intern_size(expressions, (uint32_t)number) },
				 &frame, with_cfa ? &walk->cfa : NULL, &result))
		return OUTCOME_BAD_RULE;
	walk->value = result;
	return WALK_GOING;
}

static ALWAYS_INLINE void env_loop(struct walk *walk, uint32_t limit, env_loop_body body)
{
	for (uint32_t index = 0; index < limit && !body(index, &walk); index++)
		;
}

struct error *walker_create(struct walker **walker)
{
	*walker = calloc(1, sizeof **walker);
	return *walker ? NULL : error_no_memory();
}

void walker_destroy(struct walker *walker)
{
	free(walker);
}

static uint32_t walk_noting_frames(struct walk *walk, const struct walk_target *target)
{
	while (walk->status == WALK_GOING) {
		uint64_t sp = walk_lacks_sp(walk) ? UNKNOWN_SP : walk->at.registers[NATIVE_SP];
		uint64_t frame = walk->at.frame, fp = walk->at.registers[NATIVE_FP];

		walk->status = (uint32_t)walk_step(walk, RULE_NOT_SOUGHT);
		target->note_frame(target->context, frame, sp, fp);
	}
	return walk->status;
}

struct walk_result walker_walk(struct walker *walker, const struct walk_target *target,
			       const struct walk_position *start, const uint64_t *known,
			       size_t known_count)
{
	struct walk *walk = &walker->walk;
	struct walk_result result;
	uint32_t status;

	walker->target = target;
	if (known_count)
		memcpy(walk->frames, known, known_count * sizeof *known);
	walk->at = *start;
	walk->lacks_red_zone = target->lacks_red_zone;
	walk->is_strict = target->is_strict;
	/* The last region's table may have been freed since the last walk. */
	walk->region.size = 0;
	walk_begin(walk, known_count, target->salt);
	if (target->hijacked)
		walk->hijacked = *target->hijacked;
	walk->has_managed = target->managed != NULL;
	if (target->managed)
		walk->managed = *target->managed;
	status = target->note_frame ? walk_noting_frames(walk, target) : walk_run(walk);
	result = (struct walk_result){
		/* There is nowhere further to defer to. */
		.outcome = status == WALK_DEFERRED ? OUTCOME_NO_MAPPING : (enum outcome)status,
		.frames = walk->frames,
		.count = walk->count,
		.sources = walk->sources,
		.stuck = walk_is_stuck(walk, status) ? &walk->at : NULL,
		.managed = walk->has_managed ? &walk->managed : NULL,
	};
	if (result.stuck && target->read_code && target->hardware &&
	    (target->hardware->branch_count || target->hardware->shadow_top))
		return bridge_walk(&walker->bridge, walker, target, &result);
	return result;
}
