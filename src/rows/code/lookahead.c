#include "rows/code/lookahead.h"

#include "rows/code/frame_rule.h"

enum {
	MOST_INSTRUCTIONS = 4096,
	MOST_PATHS = 48,
	VISITED_SIZE = 1024,
};

struct path {
	uint64_t address;
	unsigned calls;
	unsigned doubts;	  /* Steps that may have led into another function. */
	struct symbol sp_at_call; /* The first one's. */
	struct frame frame;
};

struct search {
	const struct lookahead_code *code;
	unsigned budget;
	size_t path_count, visited_count;
	uint32_t visited[VISITED_SIZE]; /* The low bits of where paths have started, plus one. */
	struct path paths[MOST_PATHS];
};

static bool visit(struct search *search, uint64_t address)
{
	uint32_t key = (uint32_t)address + 1;
	size_t index = key * 2654435761U >> 22;

	if (search->visited_count >= VISITED_SIZE / 2)
		return false;
	for (; search->visited[index]; index = (index + 1) % VISITED_SIZE)
		if (search->visited[index] == key)
			return false;
	search->visited[index] = key;
	search->visited_count++;
	return true;
}

static struct path *add_path(struct search *search, const struct path *from, uint64_t address)
{
	struct path *path = &search->paths[search->path_count];

	if (search->path_count == MOST_PATHS || !visit(search, address))
		return NULL;
	search->path_count++;
	*path = *from;
	path->address = address;
	return path;
}

static struct path take_path(struct search *search)
{
	size_t best = search->path_count - 1;
	struct path path;

	for (size_t i = best; i-- > 0;)
		if (search->paths[i].doubts < search->paths[best].doubts)
			best = i;
	path = search->paths[best];
	search->paths[best] = search->paths[--search->path_count];
	return path;
}

/* Where the origin had the value that `rule` finds at the end of the path. */
static struct value_rule trace_back(const struct frame *frame, const struct arch *arch,
				    struct symbol cfa, const struct value_rule *rule,
				    unsigned number)
{
	struct symbol value = { 0 };
	int32_t offset;

	if (rule->kind == VALUE_SAME && number < arch->register_count)
		value = frame->registers[number];
	else if (rule->kind == VALUE_LOAD && rule->base == RULE_BASE_CFA)
		value = frame_load(frame, symbol_plus(cfa, rule->offset));

	if (symbol_equals(value, symbol_of_register(number)))
		return (struct value_rule){ .kind = VALUE_SAME };
	if (value.kind == SYMBOL_SUM && !value.offset && value.base < arch->register_count)
		return (struct value_rule){ .kind = VALUE_SUM, .base = (uint8_t)value.base };
	if (value.kind != SYMBOL_LOADED || (value.base == arch->sp && value.offset < 0))
		return (struct value_rule){ .kind = VALUE_UNKNOWN };
	if (value.base == cfa.base && !__builtin_sub_overflow(value.offset, cfa.offset, &offset))
		return (struct value_rule){ VALUE_LOAD, RULE_BASE_CFA, .offset = offset };
	return (struct value_rule){ VALUE_LOAD, (uint8_t)value.base, .offset = value.offset };
}

/* Makes the rule at the origin from the rule `there`, at the end of the path. */
static bool conclude(const struct path *path, const struct arch *arch, const struct rule *there,
		     struct rule *rule)
{
	struct symbol cfa;

	if (there->cfa.kind != CFA_SUM || there->cfa.scale ||
	    there->flags & ~(uint32_t)(RULE_RA_SIGNED | RULE_KEY_B) ||
	    there->cfa.base >= arch->register_count)
		return false;
	cfa = symbol_plus(path->frame.registers[there->cfa.base], there->cfa.offset);
	if (cfa.kind != SYMBOL_SUM || cfa.base >= arch->register_count || cfa.offset < 0)
		return false;
	/* Calls are made on an aligned stack. If not, the path has run on into another function. */
	if (path->calls && path->sp_at_call.kind == SYMBOL_SUM &&
	    path->sp_at_call.base == cfa.base &&
	    ((int64_t)cfa.offset - path->sp_at_call.offset) % CALL_ALIGNMENT)
		return false;
	*rule = (struct rule){ .cfa = { CFA_SUM, (uint8_t)cfa.base, .offset = cfa.offset },
			       .ra = trace_back(&path->frame, arch, cfa, &there->ra,
						arch->has_link ? arch->ra_column : RULE_REGISTERS),
			       .flags = path->frame.knows_signing
						? rule_flags_of_signing(path->frame.signing)
						: there->flags,
			       .source = SOURCE_CODE };
	for (unsigned number = 0; number < arch->register_count; number++)
		if (arch->callee_saved >> number & 1)
			rule->registers[number] = trace_back(&path->frame, arch, cfa,
							     &there->registers[number], number);
	if (arch->has_link && rule->ra.kind == VALUE_SAME)
		return true;
	return rule->ra.kind == VALUE_LOAD && rule->ra.base == RULE_BASE_CFA;
}

static void cross_call(struct search *search, struct path *path, const struct instruction *call)
{
	const struct lookahead_code *code = search->code;
	struct instruction next;

	/*
	 * Padding after a call most often means that its function ends there. With a link register,
	 * to run on is safe: the next function would find no return address in it.
	 */
	if ((code->never_returns && code->never_returns(code->context, call)) ||
	    !code->fetch(code->context, instruction_end(call), &next) ||
	    (next.is_padding && !code->arch->has_link))
		return;
	path->doubts++;
	if (!path->calls++)
		path->sp_at_call = path->frame.registers[code->arch->sp];
	add_path(search, path, next.address);
}

static bool follow(struct search *search, struct path *path, struct rule *rule)
{
	const struct lookahead_code *code = search->code;
	struct instruction instruction;
	struct path *taken;
	struct rule there;

	for (; search->budget; path->address = instruction_end(&instruction)) {
		search->budget--;
		if (code->known_rule && code->known_rule(code->context, path->address, &there))
			return conclude(path, code->arch, &there, rule);
		if (!code->fetch(code->context, path->address, &instruction))
			return false;
		frame_run(&path->frame, code->arch, &instruction);
		if (instruction.flow == FLOW_RETURN) {
			there = rule_at_entry(code->arch);
			return conclude(path, code->arch, &there, rule);
		}
		if (instruction.flow == FLOW_CALL) {
			cross_call(search, path, &instruction);
			return false;
		}
		taken = instruction.target ? add_path(search, path, instruction.target) : NULL;
		/* A switch whose default is unreachable may branch to anywhere at all. */
		if (taken && instruction.condition == IF_ABOVE)
			taken->doubts++;
		/* Running a loop once would misjudge one that moves the stack pointer. */
		if (!instruction_falls_through(&instruction) ||
		    frame_compares_sp(&path->frame, code->arch))
			return false;
	}
	return false;
}

bool lookahead_find_rule(const struct lookahead_code *code, uint64_t address, struct rule *rule)
{
	struct path path = { 0 };
	struct search search;

	search.code = code;
	search.budget = MOST_INSTRUCTIONS;
	search.path_count = search.visited_count = 0;
	memset(search.visited, 0, sizeof search.visited);
	frame_at_origin(&path.frame, code->arch);
	path.frame.is_lookahead = true;
	add_path(&search, &path, address);
	while (search.path_count && search.budget) {
		path = take_path(&search);
		if (follow(&search, &path, rule))
			return true;
	}
	return false;
}
