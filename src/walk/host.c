#include "walk/host.h"

#include "rows/cfi/expression.h"
#include "walk/walker.h"

struct walker {
	struct walk walk;
	const struct walk_target *target;
	struct walk_code code; /* Of `walk.region`. */
};

static struct walker *walker_of(struct walk *walk)
{
	return (struct walker *)walk;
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
		uint64_t sp = walk->at.registers[NATIVE_SP], count = walk->count;

		walk->status = (uint32_t)walk_step(walk);
		if (walk->count > count)
			target->note_frame(target->context, sp);
	}
	return walk->status;
}

struct walk_result walker_walk(struct walker *walker, const struct walk_target *target,
			       const struct walk_position *start, const uint64_t *known,
			       size_t known_count)
{
	struct walk *walk = &walker->walk;
	uint32_t status;

	walker->target = target;
	if (known_count)
		memcpy(walk->frames, known, known_count * sizeof *known);
	walk->at = *start;
	walk->lacks_red_zone = target->lacks_red_zone;
	/* The last region's table may have been freed since the last walk. */
	walk->region.size = 0;
	walk_begin(walk, known_count, target->salt);
	status = target->note_frame ? walk_noting_frames(walk, target) : walk_run(walk);
	return (struct walk_result){
		/* There is nowhere further to defer to. */
		.outcome = status == WALK_DEFERRED ? OUTCOME_NO_MAPPING : (enum outcome)status,
		.frames = walk->frames,
		.count = walk->count,
		.sources = walk->sources,
	};
}
