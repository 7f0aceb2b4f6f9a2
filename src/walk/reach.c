#include "walk/reach.h"

#include "arch/instruction.h"
#include "base/hash.h"
#include "base/numbers.h"

enum {
	MOST_BLOCKS = 1024,
	MOST_INSTRUCTIONS = 8192,
};

struct search {
	uint64_t starts[MOST_BLOCKS];
	size_t count;
	bool has_gaps;
};

static bool decode(const struct walk_target *target, uint64_t address,
		   struct instruction *instruction)
{
	uint8_t bytes[LONGEST_INSTRUCTION];
	size_t size = target->read_code(target->context, address, bytes, sizeof bytes);

	return instruction_decode(arch_of_host(), (struct bytes){ bytes, size }, address,
				  instruction);
}

uint64_t reach_end_of_call(const struct walk_target *target, uint64_t address)
{
	struct instruction call;

	return decode(target, address, &call) && call.flow == FLOW_CALL ? instruction_end(&call)
									: 0;
}

static void add_block(struct search *search, uint64_t start)
{
	for (size_t i = 0; i < search->count; i++)
		if (search->starts[i] == start)
			return;
	if (search->count < MOST_BLOCKS)
		search->starts[search->count++] = start;
	else
		search->has_gaps = true;
}

static void add_jump(struct search *search, const struct walk_target *target,
		     const struct instruction *jump)
{
	uint64_t to = jump->target;

	if (!jump->is_indirect) {
		add_block(search, to);
		return;
	}
	/* A PLT's slot says where it leads now, which need not be where it led. */
	search->has_gaps = true;
	if (jump->is_relative && jump->data && target->read_live &&
	    target->read_live(target->context, jump->data, &to, sizeof to))
		add_block(search, to);
}

static enum reach explore(const struct walk_target *target, uint64_t entry, uint64_t address)
{
	struct search search = { .starts = { entry }, .count = 1 };
	size_t budget = MOST_INSTRUCTIONS;
	struct instruction next;

	for (size_t i = 0; i < search.count; i++) {
		bool follows_call = false;

		for (uint64_t pc = search.starts[i];; pc = instruction_end(&next)) {
			if (!budget--)
				return REACH_MAYBE;
			if (!decode(target, pc, &next)) {
				search.has_gaps = true;
				break;
			}
			if (address - pc < next.length)
				return REACH_YES;
			/* Perhaps the call does not return, and another function comes next. */
			if (follows_call && next.is_padding) {
				search.has_gaps = true;
				break;
			}
			follows_call = next.flow == FLOW_CALL;
			if (next.flow == FLOW_JUMP || next.flow == FLOW_BRANCH)
				add_jump(&search, target, &next);
			if (next.flow == FLOW_BRANCH)
				add_block(&search, instruction_end(&next));
			if (next.flow == FLOW_BRANCH || !instruction_falls_through(&next))
				break;
		}
	}
	return search.has_gaps ? REACH_MAYBE : REACH_NO;
}

enum reach reach_from(struct reach_cache *cache, const struct walk_target *target, uint64_t entry,
		      uint64_t address)
{
	uint64_t key = hash_mix(hash_mix(target->salt, entry), address), code[4] = { 0 };
	struct known_reach *known;

	/* A JIT compiler replaces code with no change of mappings. */
	target->read_code(target->context, entry, code, sizeof code);
	for (size_t i = 0; i < ARRAY_COUNT(code); i++)
		key = hash_mix(key, code[i]);
	known = &cache->known[key % ARRAY_COUNT(cache->known)];
	if (known->key != key)
		*known = (struct known_reach){ key, explore(target, entry, address) };
	return known->reach;
}
