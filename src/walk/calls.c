#include "walk/calls.h"

#include "base/numbers.h"
#include "walk/reach.h"

void calls_of_branches(struct kept_calls *calls, const struct walk_target *target)
{
	const struct hardware_stacks *hardware = target->hardware;

	calls->count = 0;
	for (size_t i = 0; i < MIN(hardware->branch_count, MOST_BRANCHES); i++) {
		const struct branch_record *branch = &hardware->branches[i];
		uint64_t end = reach_end_of_call(target, branch->from);

		/* A call of the next instruction only reads the PC. */
		if (end && end != branch->to)
			calls->items[calls->count++] = (struct kept_call){ end, branch->to, false };
	}
}

static uint64_t word_at(const struct walk_target *target, uint64_t address)
{
	uint64_t word;

	return target->read(target->context, address, &word, 8) == 8 ? word : 0;
}

void calls_of_shadow_stack(struct kept_calls *calls, const struct walk_target *target)
{
	uint64_t top = target->hardware->shadow_top, start = target->hardware->shadow_pointer;

	calls->count = 0;
	if (!start) {
		/* A return erases nothing, so zeros begin beyond the deepest call ever made. */
		for (start = top; word_at(target, start - 8); start -= 8)
			if (top - start == SHADOW_BYTES - 8)
				return;
	}
	for (uint64_t at = start; at < top && at - start < SHADOW_BYTES; at += 8) {
		uint64_t word = word_at(target, at);

		if (!word)
			break;
		if (!native_is_shadow_token(word))
			calls->items[calls->count++] = (struct kept_call){ .returns_to = word };
		else if (calls->count)
			calls->items[calls->count - 1].is_signal = true;
	}
}

static size_t after(const struct walk_result *walk, size_t index)
{
	uint64_t frame = walk->frames[index];

	return index + (frame & FRAME_IS_MANAGED ? managed_words(frame) : 1);
}

static bool awaits_return(uint64_t frame)
{
	return !(frame & (FRAME_IS_MANAGED | FRAME_EXACT));
}

static bool is_frame_of(const struct kept_call *call, uint64_t frame)
{
	return frame == call->returns_to - 1 ||
	       (call->is_signal && frame == (call->returns_to | FRAME_EXACT));
}

size_t calls_match(const struct kept_calls *calls, size_t *next, const struct walk_result *walk,
		   size_t first)
{
	for (size_t i = first; i < walk->count; i = after(walk, i)) {
		if (i && *next < calls->count && is_frame_of(&calls->items[*next], walk->frames[i]))
			++*next;
		else if (awaits_return(walk->frames[i]))
			return i;
	}
	return walk->count;
}

size_t calls_pass_loosely(const struct kept_calls *calls, const struct walk_result *walk)
{
	size_t next = 0;

	for (size_t i = 0; i < walk->count; i = after(walk, i)) {
		size_t call = next;

		while (call < calls->count && !is_frame_of(&calls->items[call], walk->frames[i]))
			call++;
		if (call < calls->count)
			next = call + 1;
	}
	return next;
}

bool calls_pass_uniquely(const struct kept_calls *calls, const struct walk_result *walk,
			 size_t *next)
{
	size_t places = 0;

	for (size_t start = 0; start < calls->count && places < 2; start++) {
		size_t end = start;

		if (calls_match(calls, &end, walk, 0) < walk->count)
			continue;
		/* Frames that made no call fit anywhere. */
		if (end == start)
			return false;
		*next = end;
		places++;
	}
	return places == 1;
}
