#include "walk/bridge.h"

#include <string.h>

#include "arch/idioms.h"

enum {
	MOST_CROSSINGS = 64,
	MOST_SLOTS_TRIED = 8,
	FARTHEST_SLOT = 1 << 20,
	LONGEST_HOLE = 16, /* In pages. */
	LARGEST_CHECKED_FRAME = 64 << 10,
};

/* One walk's. */
struct crossing {
	struct bridge *bridge;
	struct walker *walker;
	struct walk_target target;
	struct walk_result walk; /* Its frames are the bridge's. */
	size_t next;		 /* The first call that the walk has not passed. */
	bool is_stuck;		 /* At a frame whose stack pointer is at least `sp`. */
	uint64_t sp;
	struct managed_position managed;
};

static void adopt(struct crossing *crossing, const struct walk_result *walk)
{
	size_t had = crossing->walk.count;

	memcpy(crossing->bridge->frames + had, walk->frames + had, (walk->count - had) * 8);
	crossing->walk.count = walk->count;
	crossing->walk.outcome = walk->outcome;
	crossing->walk.sources += walk->sources;
	crossing->is_stuck = walk->stuck;
	if (walk->stuck)
		crossing->sp = walk->stuck->registers[NATIVE_SP];
	if (walk->managed) {
		crossing->managed = *walk->managed;
		crossing->target.managed = &crossing->managed;
	}
}

/* The first place on the stack, from `start` on, that holds `word`; or 0. */
static uint64_t find_slot(const struct crossing *crossing, uint64_t start, uint64_t word)
{
	const struct walk_target *target = &crossing->target;
	uint64_t words[WALK_WINDOW / 8], at = (start + 7) & ~UINT64_C(7);

	for (size_t holes = 0; holes < LONGEST_HOLE && at - crossing->sp < FARTHEST_SLOT;) {
		size_t wanted = WALK_WINDOW - at % WALK_WINDOW;
		size_t size = target->read(target->context, at, words, wanted);

		for (size_t i = 0; i < size / 8; i++)
			if (words[i] == word)
				return at + 8 * i;
		holes = size ? 0 : holes + 1;
		at += wanted;
	}
	return 0;
}

static enum reach reaches(struct crossing *crossing, uint64_t entry, uint64_t address)
{
	return reach_from(&crossing->bridge->reaches, &crossing->target, entry, address);
}

static uint64_t stuck_address(const struct crossing *crossing)
{
	return frame_address(crossing->walk.frames[crossing->walk.count - 1]);
}

/* Whether `word` has as good a claim as `call` to be the stuck frame's return address. */
static bool is_rival(struct crossing *crossing, uint64_t word, const struct kept_call *call,
		     enum reach claim)
{
	const struct walk_target *target = &crossing->target;
	uint8_t ahead[LONGEST_IDIOM];
	struct walk_code code;
	uint64_t before, callee;
	size_t size;

	if (!target->find_code(target->context, word - 1, &code))
		return false;
	size = target->read_code(target->context, word, ahead, sizeof ahead);
	if (idiom_signal_trampoline(arch_of_host(), (struct bytes){ ahead, size }))
		return true;
	if (target->read_code(target->context, word - sizeof before, &before, sizeof before) <
	    sizeof before)
		return true;
	if (!native_follows_call(before))
		return false;
	callee = native_direct_callee(before, word);
	if ((callee ? reaches(crossing, callee, stuck_address(crossing)) : REACH_MAYBE) >= claim)
		return true;
	/* The record would be that of an outer call of the same function. */
	return reaches(crossing, call->callee, word - 1) == REACH_YES;
}

/* A signal's return, or any other that had no call, takes a true record away. */
static bool has_rival(struct crossing *crossing, uint64_t slot, const struct kept_call *call,
		      enum reach claim)
{
	const struct walk_target *target = &crossing->target;
	uint64_t word;

	if (slot - crossing->sp > LARGEST_CHECKED_FRAME)
		return true;
	for (uint64_t at = slot - 8; at >= crossing->sp; at -= 8)
		if (target->read(target->context, at, &word, 8) == 8 &&
		    is_rival(crossing, word, call, claim))
			return true;
	return false;
}

/*
 * Whether record `index`, whose return address is at `slot`, may be left from an inner call of the
 * same function: an older one fits too, and the calls between the two are not all on the stack.
 */
static bool may_be_left_over(struct crossing *crossing, size_t index, uint64_t slot)
{
	const struct kept_calls *calls = &crossing->bridge->calls;

	for (size_t i = index + 1; i < calls->count; i++) {
		const struct kept_call *older = &calls->items[i];

		if (slot)
			slot = find_slot(crossing, slot + 8, older->returns_to);
		if (!slot && older->returns_to != calls->items[index].returns_to &&
		    reaches(crossing, older->callee, stuck_address(crossing)) == REACH_YES &&
		    find_slot(crossing, crossing->sp, older->returns_to))
			return true;
	}
	return false;
}

/*
 * Moves `next` to the record of the call that made the stuck frame, and says how sure that is.
 * longjmp and exceptions leave records behind, so the first need not be the one.
 */
static enum reach choose_branch(struct crossing *crossing)
{
	const struct kept_calls *calls = &crossing->bridge->calls;
	size_t first = calls_pass_loosely(calls, &crossing->walk);
	enum reach best = REACH_NO;

	for (size_t i = first; i < calls->count; i++) {
		const struct kept_call *call = &calls->items[i];
		enum reach claim = reaches(crossing, call->callee, stuck_address(crossing));
		uint64_t slot;

		if (claim == REACH_NO || (claim == REACH_MAYBE && i > first))
			continue;
		slot = find_slot(crossing, crossing->sp, call->returns_to);
		if (!slot)
			continue;
		/* A sure call that cannot be placed is still likelier than a doubtful one. */
		best = REACH_NO;
		if (!has_rival(crossing, slot, call, claim) &&
		    !may_be_left_over(crossing, i, slot)) {
			crossing->next = i;
			best = claim;
		}
		if (claim == REACH_YES)
			break;
	}
	return best;
}

static struct walk_result walk_from(struct crossing *crossing, uint64_t slot, uint64_t returns_to)
{
	struct walk_position caller = { .frame = returns_to - 1, .known = 1U << NATIVE_SP };

	caller.registers[NATIVE_SP] = slot + NATIVE_CALL_PUSHES;
	return walker_walk(crossing->walker, &crossing->target, &caller, crossing->walk.frames,
			   crossing->walk.count);
}

/*
 * Whether `walk` passes a call of the stuck function, but has another function inside it. That call
 * made the stuck frame, and what the walk found before it are old frames in its unwritten stack.
 */
static bool passes_true_caller(struct crossing *crossing, const struct walk_result *walk)
{
	const struct walk_target *target = &crossing->target;

	for (size_t i = crossing->walk.count + 1; i < walk->count; i++) {
		uint64_t word = walk->frames[i] + 1, before, callee;

		if ((walk->frames[i - 1] | walk->frames[i]) & FRAME_IS_MANAGED)
			break;
		if (walk->frames[i] & FRAME_EXACT ||
		    target->read_code(target->context, word - sizeof before, &before,
				      sizeof before) < sizeof before)
			continue;
		callee = native_direct_callee(before, word);
		if (callee && reaches(crossing, callee, stuck_address(crossing)) == REACH_YES &&
		    reaches(crossing, callee, frame_address(walk->frames[i - 1])) != REACH_YES)
			return true;
	}
	return false;
}

/* Whether the next call's return address is on the stack more than once. */
static bool has_copies(const struct crossing *crossing)
{
	uint64_t word = crossing->bridge->calls.items[crossing->next].returns_to;

	return find_slot(crossing, find_slot(crossing, crossing->sp, word) + 8, word);
}

/*
 * Walks on from the place where the next call's return address is. A frame can hold old copies of
 * it, so the frames that follow must be those of the calls, or else there must be no other copy.
 */
static bool walk_on(struct crossing *crossing, bool calls_are_exact)
{
	const struct kept_calls *calls = &crossing->bridge->calls;
	uint64_t returns_to = calls->items[crossing->next].returns_to, slot = crossing->sp - 8;
	size_t had = crossing->walk.count;

	/* Where calls may be missing, a true slot can disagree with them and an outer one agree. */
	for (size_t tried = 0; tried < (calls_are_exact ? MOST_SLOTS_TRIED : 1); tried++) {
		size_t next = crossing->next, agreed;
		struct walk_result walk;
		bool is_sound;

		slot = find_slot(crossing, slot + 8, returns_to);
		if (!slot)
			break;
		walk = walk_from(crossing, slot, returns_to);
		agreed = calls_match(calls, &next, &walk, had);
		if (agreed == walk.count)
			is_sound = walk.outcome == OUTCOME_WHOLE || (walk.stuck && !tried);
		else
			is_sound = !tried && (!calls_are_exact || next == calls->count) &&
				   !has_copies(crossing);
		if (is_sound && walk.count > had) {
			adopt(crossing, &walk);
			crossing->next = next;
			return true;
		}
	}
	return false;
}

/* Adds the next call's frame, whose place on the stack is not known. */
static bool add_caller(struct crossing *crossing)
{
	const struct kept_call *call = &crossing->bridge->calls.items[crossing->next++];

	if (crossing->walk.count == WALK_MAX_FRAMES)
		return false;
	crossing->bridge->frames[crossing->walk.count++] =
		call->is_signal ? call->returns_to | FRAME_EXACT : call->returns_to - 1;
	crossing->is_stuck = false;
	return true;
}

static bool is_contradicted(struct crossing *crossing)
{
	uint64_t returns_to = crossing->bridge->calls.items[crossing->next].returns_to;
	struct walk_result walk =
		walk_from(crossing, find_slot(crossing, crossing->sp, returns_to), returns_to);

	return passes_true_caller(crossing, &walk);
}

static void cross_by_branches(struct crossing *crossing)
{
	struct walk_result sure = { 0 };

	for (size_t i = 0; i < MOST_BRANCHES && crossing->is_stuck; i++) {
		enum reach claim = choose_branch(crossing);

		if (claim == REACH_NO || is_contradicted(crossing))
			break;
		if (!sure.count && (claim == REACH_MAYBE || has_copies(crossing)))
			sure = crossing->walk;
		if (!walk_on(crossing, false) && !add_caller(crossing))
			break;
		crossing->walk.from_branches++;
	}
	/* A doubtful call or slot is believed only if the stack then comes out whole. */
	if (sure.count && crossing->walk.outcome != OUTCOME_WHOLE)
		crossing->walk = sure;
}

static bool place_in_shadow_stack(struct crossing *crossing, bool has_pointer)
{
	const struct kept_calls *calls = &crossing->bridge->calls;

	if (has_pointer)
		return calls_match(calls, &crossing->next, &crossing->walk, 0) ==
		       crossing->walk.count;
	/* A coroutine has a shadow stack of its own, and the thread's may have the same calls. */
	return calls_pass_uniquely(calls, &crossing->walk, &crossing->next) &&
	       crossing->next < calls->count &&
	       find_slot(crossing, crossing->sp, calls->items[crossing->next].returns_to);
}

static void cross_by_shadow_stack(struct crossing *crossing, bool has_pointer)
{
	const struct kept_calls *calls = &crossing->bridge->calls;

	if (!place_in_shadow_stack(crossing, has_pointer))
		return;
	while (crossing->is_stuck && crossing->next < calls->count &&
	       crossing->walk.from_shadow < MOST_CROSSINGS && walk_on(crossing, true))
		crossing->walk.from_shadow++;
	if (!crossing->is_stuck)
		return;
	while (crossing->next < calls->count && add_caller(crossing)) {
		crossing->walk.from_shadow++;
		/* Only the ordinary stack says where the signal struck. */
		if (calls->items[crossing->next - 1].is_signal)
			break;
	}
}

struct walk_result bridge_walk(struct bridge *bridge, struct walker *walker,
			       const struct walk_target *target, const struct walk_result *stuck)
{
	struct crossing crossing = { bridge, walker, *target, .walk.frames = bridge->frames };

	crossing.target.hardware = NULL;
	crossing.target.note_frame = NULL;
	adopt(&crossing, stuck);
	if (target->hardware->shadow_top) {
		calls_of_shadow_stack(&bridge->calls, target);
		cross_by_shadow_stack(&crossing, target->hardware->shadow_pointer);
	}
	if (crossing.is_stuck) {
		calls_of_branches(&bridge->calls, target);
		cross_by_branches(&crossing);
	}
	return crossing.walk;
}
