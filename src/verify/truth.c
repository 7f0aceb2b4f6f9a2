#include "verify/truth.h"

#include "arch/native.h"
#include "base/hash.h"

enum {
	PUSHED_ARGUMENTS = 256, /* How far above a call's stack pointer its handler's may be. */
	FAR_STACK = 4096,
	MOST_SUSPENDED = 4096,
	MOST_RETURNS = 1 << 20,
};

static struct error *copy_stack(struct true_stack *copy, const struct true_stack *stack)
{
	*copy = (struct true_stack){ .base = stack->base, .is_open = stack->is_open };
	VECTOR_EACH(frame, &stack->callers)
		TRY(VECTOR_PUSH(&copy->callers, *frame));
	return NULL;
}

void stack_pool_deinit(struct stack_pool *pool)
{
	VECTOR_EACH(stack, &pool->suspended)
		VECTOR_DEINIT(&stack->callers);
	VECTOR_DEINIT(&pool->suspended);
	map_deinit(&pool->returns);
	*pool = (struct stack_pool){ 0 };
}

struct error *stack_pool_copy(struct stack_pool *copy, const struct stack_pool *pool)
{
	VECTOR_EACH(stack, &pool->suspended) {
		TRY(VECTOR_RESERVE(&copy->suspended, 1));
		TRY(copy_stack(&copy->suspended.items[copy->suspended.count++], stack));
	}
	MAP_EACH(entry, &pool->returns)
		TRY(map_put(&copy->returns, entry->key, NULL));
	return NULL;
}

void truth_deinit(struct truth *truth)
{
	VECTOR_DEINIT(&truth->stack.callers);
}

void truth_reset(struct truth *truth, uint64_t sp, bool is_open)
{
	truth_deinit(truth);
	*truth = (struct truth){ .stack = { .base = sp, .is_open = is_open } };
}

struct error *truth_copy(struct truth *copy, const struct truth *truth)
{
	truth_deinit(copy);
	return copy_stack(&copy->stack, &truth->stack);
}

struct error *truth_push(struct truth *truth, struct frame_state state, enum true_kind kind)
{
	truth->has_left_stack = false;
	return VECTOR_PUSH(&truth->stack.callers, (struct true_frame){ state, kind });
}

static const struct frame_state *caller_of(const struct true_stack *stack)
{
	return stack->callers.count ? &stack->callers.items[stack->callers.count - 1].state : NULL;
}

static bool returns_to(const struct true_stack *stack, const struct frame_state *to)
{
	const struct frame_state *caller = caller_of(stack);

	return caller && caller->pc == to->pc && caller->sp == to->sp;
}

static uint64_t hash_of(const struct frame_state *state)
{
	return hash_mix(hash_mix(0, state->pc), state->sp);
}

/*
 * Drops the frames inside the one that `to` continues, if the stack has it. To lie within a frame's
 * bytes is not enough, since those may be an array that serves as a coroutine's stack.
 */
static bool unwind_to(struct true_stack *stack, const struct frame_state *to, bool is_revisit)
{
	for (size_t i = stack->callers.count; i-- > 0;) {
		const struct true_frame *frame = &stack->callers.items[i];
		uint64_t end = i ? frame[-1].state.sp : stack->base + PUSHED_ARGUMENTS;

		if (frame->kind == TRUE_TRAMPOLINE || to->sp < frame->state.sp || to->sp >= end)
			continue;
		if (is_revisit || to->sp - frame->state.sp <= PUSHED_ARGUMENTS) {
			stack->callers.count = i;
			return true;
		}
	}
	return false;
}

static struct true_stack take_suspended(struct stack_pool *pool, size_t index)
{
	struct true_stack *slot = &pool->suspended.items[index], taken = *slot;

	memmove(slot, slot + 1, (--pool->suspended.count - index) * sizeof *slot);
	return taken;
}

static struct error *switch_to(struct truth *truth, struct stack_pool *pool, struct true_stack next)
{
	struct true_stack left = truth->stack;
	struct error *error;

	truth->stack = next;
	if (pool->suspended.count == MOST_SUSPENDED)
		free(take_suspended(pool, 0).callers.items);
	error = VECTOR_PUSH(&pool->suspended, left);
	if (error)
		VECTOR_DEINIT(&left.callers);
	return error;
}

static struct error *resume(struct truth *truth, struct stack_pool *pool, size_t index)
{
	pool->suspended.items[index].callers.count--;
	return switch_to(truth, pool, take_suspended(pool, index));
}

/* Finds the stack, and the frame in it, that a non-local transfer has reached. */
static struct error *land(struct truth *truth, struct stack_pool *pool,
			  const struct frame_state *to)
{
	const struct frame_state *caller = caller_of(&truth->stack);
	bool is_revisit = map_find(&pool->returns, hash_of(to));
	size_t count = pool->suspended.count;

	for (size_t i = count; i-- > 0;)
		if (returns_to(&pool->suspended.items[i], to))
			return resume(truth, pool, i);
	if (unwind_to(&truth->stack, to, is_revisit))
		return NULL;
	for (size_t i = count; i-- > 0;)
		if (unwind_to(&pool->suspended.items[i], to, is_revisit))
			return switch_to(truth, pool, take_suspended(pool, i));
	/* A function may move its return address, as libffi's does. */
	if (caller && caller->pc == to->pc) {
		truth->stack.callers.count--;
		return NULL;
	}
	caller = count ? caller_of(&pool->suspended.items[count - 1]) : NULL;
	if (caller && caller->pc == to->pc)
		return resume(truth, pool, count - 1);
	return switch_to(truth, pool, (struct true_stack){ .base = to->sp, .is_open = true });
}

static bool loads_far_stack(const struct executed *step)
{
	uint8_t sp = arch_of_host()->sp;

	if (step->after.sp + FAR_STACK > step->before.sp)
		return false;
	for (size_t i = 0; i < step->instruction->effect_count; i++) {
		const struct effect *effect = &step->instruction->effects[i];

		if (effect->to == sp && effect->from != sp &&
		    (effect->kind == EFFECT_SUM || effect->kind == EFFECT_LOAD))
			return true;
	}
	return false;
}

static bool is_pop(const struct instruction *instruction)
{
	return instruction->effect_count && instruction->effects[0].kind == EFFECT_LOAD &&
	       instruction->effects[0].from == arch_of_host()->sp &&
	       !instruction->effects[0].amount;
}

static struct error *follow_call(struct truth *truth, const struct executed *step)
{
	const struct frame_state *caller = caller_of(&truth->stack);
	struct frame_state back = step->before;

	back.pc = instruction_end(step->instruction);
	/* A call of a pop that comes next only reads the PC. */
	if (step->after.pc == back.pc && !step->instruction->is_indirect && is_pop(step->next))
		return NULL;
	/* The last call's return address has been thrown away. */
	if (!NATIVE_HAS_LINK && caller && caller->sp == back.sp)
		truth->stack.callers.count--;
	return truth_push(truth, back, TRUE_CALL);
}

static struct error *follow_return(struct truth *truth, struct stack_pool *pool,
				   const struct frame_state *to)
{
	truth->stack.callers.count--;
	truth->has_left_stack = false;
	if (pool->returns.count == MOST_RETURNS) {
		map_deinit(&pool->returns);
		pool->returns = (struct map){ 0 };
	}
	return map_put(&pool->returns, hash_of(to), NULL);
}

static bool jump_leaves_frame(const struct truth *truth, const struct executed *step)
{
	const struct frame_state *caller = caller_of(&truth->stack);
	uint64_t end = caller ? caller->sp : truth->stack.base + PUSHED_ARGUMENTS;

	/* With a link register, a function with no frame has its caller's stack pointer. */
	if (NATIVE_HAS_LINK && !returns_to(&truth->stack, &step->after))
		end++;
	return step->instruction->is_indirect && (truth->has_left_stack || step->after.sp >= end);
}

struct error *truth_follow(struct truth *truth, struct stack_pool *pool,
			   const struct executed *step, bool *is_transfer)
{
	enum flow flow = step->instruction->flow;

	*is_transfer = false;
	if (flow == FLOW_CALL)
		return follow_call(truth, step);
	if (flow == FLOW_RETURN || step->is_sigreturn ||
	    (flow == FLOW_JUMP && jump_leaves_frame(truth, step))) {
		if (returns_to(&truth->stack, &step->after))
			return follow_return(truth, pool, &step->after);
		*is_transfer = true;
		truth->has_left_stack = false;
		return land(truth, pool, &step->after);
	}
	truth->has_left_stack |= loads_far_stack(step);
	return NULL;
}
