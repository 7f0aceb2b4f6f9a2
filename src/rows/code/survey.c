#include "rows/code/survey.h"

#include <elf.h>

#include "arch/idioms.h"
#include "base/numbers.h"
#include "rows/code/fatal.h"

enum {
	MOST_PASSES = 256,
	NEARBY_TRANSFERS = 32,
	LONGEST_FATAL_FUNCTION = 1024,
	WEIGHT_OF_A_RETURN = 4,
};

/* An instruction that does not simply go on to the next, or the end of a gap. */
struct transfer {
	uint64_t address, target;
	uint32_t next_at_target; /* The first transfer from `target` on, or ELSEWHERE. */
	uint8_t flow, length;
	bool is_fatal;
	bool reaches_return;
	uint64_t callee; /* The target, or the slot that holds it. */
};

#define ELSEWHERE UINT32_MAX

struct transfers {
	VECTOR(struct transfer) list;
};

void survey_deinit(struct survey *survey)
{
	text_deinit(&survey->text);
	gaps_deinit(&survey->gaps);
	VECTOR_DEINIT(&survey->before_system_calls);
	map_deinit(&survey->fatal);
	map_deinit(&survey->examined);
	map_deinit(&survey->data);
}

/* A cold part, or an instruction that a linker has moved to avoid an erratum of the Cortex-A53. */
static bool names_part_of_function(const char *name)
{
	return strstr(name, ".cold") || strstr(name, "843419") || strstr(name, "erratum_835769");
}

static struct error *read_symbols(struct survey *survey)
{
	AUTO(elf_symbols) symbols = { 0 };
	const struct elf_file *elf = survey->text.elf;

	/* Symbols only help, and the namer will report their damage. */
	error_destroy(elf_symbols_add_symtab(&symbols, elf));
	error_destroy(elf_symbols_add_dynsym(&symbols, elf));
	VECTOR_EACH(symbol, &symbols.list)
		if ((symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC) &&
		    text_marks(&survey->text, symbol->address) & MARK_OPEN &&
		    !names_part_of_function(symbol->name))
			text_mark(&survey->text, symbol->address, 1, MARK_ENTRY);
	error_destroy(fatal_functions_find(elf, &symbols, &survey->fatal));
	return NULL;
}

/* On arm64 an address is named in two steps: adrp, and then an addition or a load. */
struct pages {
	/* By register: a page, or the slot that it was loaded from. */
	uint64_t in[SCRATCH_REGISTER + 1];
	uint64_t is_page, is_slot;
};

/* Call it for each instruction in turn. It fills in `data`. */
static void join_address(struct pages *pages, struct instruction *instruction)
{
	for (unsigned i = 0; i < instruction->effect_count; i++) {
		const struct effect *effect = &instruction->effects[i];
		uint64_t from = effect->from == NO_REGISTER ? 0 : UINT64_C(1) << effect->from;
		uint64_t to = UINT64_C(1) << effect->to;
		bool is_paged = pages->is_page & from &&
				(effect->kind == EFFECT_SUM || effect->kind == EFFECT_LOAD);

		if (effect->kind == EFFECT_STORE)
			continue;
		if (is_paged || (instruction->is_indirect && pages->is_slot & from))
			instruction->data = pages->in[effect->from] + (uint64_t)effect->amount;
		pages->is_page &= ~to;
		pages->is_slot &= ~to;
		if (instruction->is_relative && !instruction->data) {
			pages->in[effect->to] = (uint64_t)effect->amount;
			pages->is_page |= to;
		} else if (is_paged && effect->kind == EFFECT_LOAD) {
			pages->in[effect->to] = instruction->data;
			pages->is_slot |= to;
		}
	}
	pages->is_page &= ~(uint64_t)instruction->clobbers;
	pages->is_slot &= ~(uint64_t)instruction->clobbers;
	if (!instruction_falls_through(instruction))
		pages->is_page = pages->is_slot = 0;
}

static bool fetch_joined(struct survey *survey, struct pages *pages, uint64_t address,
			 struct instruction *instruction)
{
	if (!text_fetch(&survey->text, address, instruction))
		return false;
	if (survey->text.elf->arch == &arch_arm64)
		join_address(pages, instruction);
	return true;
}

static bool is_fatal(struct survey *survey, const struct instruction *transfer)
{
	struct instruction stub = *transfer;

	if (!transfer->is_indirect) {
		int longest = survey->text.elf->arch == &arch_arm64 ? 5 : 2;
		struct pages pages;

		pages.is_page = pages.is_slot = 0;
		if (transfer->target && map_find(&survey->fatal, transfer->target))
			return true;
		/* A PLT stub in a gap is read with the rest. This is for one that has CFI. */
		if (transfer->flow == FLOW_RETURN || !survey->fatal.count ||
		    text_marks(&survey->text, transfer->target) & MARK_OPEN ||
		    !fetch_joined(survey, &pages, transfer->target, &stub))
			return false;
		for (int i = 0; i < longest && stub.flow == FLOW_NEXT; i++)
			if (!fetch_joined(survey, &pages, instruction_end(&stub), &stub))
				return false;
	}
	return stub.is_indirect && map_find(&survey->fatal, stub.data);
}

/* For a function that has unwind data, which tells where it ends. */
static bool has_no_way_out(struct survey *survey, uint64_t start)
{
	const struct row *row = row_set_find(survey->known, start), *last;
	struct instruction instruction = { .flow = FLOW_NEXT };
	uint64_t end = start;

	if (!row || row->start != start || !row->starts_function)
		return false;
	last = survey->known->rows.items + survey->known->rows.count;
	do
		end = row_end(row++);
	while (row < last && row->start == end && !row->starts_function &&
	       end - start <= LONGEST_FATAL_FUNCTION);
	if (end - start > LONGEST_FATAL_FUNCTION)
		return false;
	for (uint64_t at = start; at < end; at = instruction_end(&instruction))
		if (!text_fetch(&survey->text, at, &instruction) ||
		    instruction.flow == FLOW_RETURN ||
		    ((instruction.flow == FLOW_JUMP || instruction.flow == FLOW_BRANCH) &&
		     instruction.target - start >= end - start))
			return false;
	return instruction.flow == FLOW_CALL || !instruction_falls_through(&instruction);
}

/* In a static, stripped program, nothing else tells of exit() and abort(). */
static struct error *examine_callee(struct survey *survey, uint64_t callee)
{
	if (text_marks(&survey->text, callee) & MARK_OPEN || map_find(&survey->examined, callee))
		return NULL;
	TRY(map_put(&survey->examined, callee, NULL));
	return has_no_way_out(survey, callee) ? map_put(&survey->fatal, callee, NULL) : NULL;
}

/* Whether the instruction would swallow the start of a function, as the end of zero padding can. */
static bool overlaps_entry(const struct survey *survey, const struct instruction *instruction)
{
	for (unsigned i = 1; i < instruction->length; i++)
		if ((text_marks(&survey->text, instruction->address + i) &
		     (MARK_OPEN | MARK_ENTRY)) != MARK_OPEN)
			return true;
	return false;
}

static bool is_zero_fill(struct survey *survey, const struct instruction *instruction)
{
	return (instruction->address + 1) % FUNCTION_ALIGNMENT == 0 &&
	       !text_bytes(&survey->text, instruction->address, 1).data[0];
}

static struct error *sweep(struct survey *survey, struct gap gap, struct transfers *transfers)
{
	struct instruction instruction;
	struct pages pages = { 0 };

	for (uint64_t at = gap.start, previous = at; at < gap.end;) {
		if (!fetch_joined(survey, &pages, at, &instruction) ||
		    overlaps_entry(survey, &instruction) || is_zero_fill(survey, &instruction)) {
			at++;
			continue;
		}
		text_mark(&survey->text, at, 1, MARK_START);
		if (instruction.data && text_marks(&survey->text, instruction.data) & MARK_OPEN)
			text_mark(&survey->text, instruction.data, 1, MARK_NAMED);
		else if (instruction.data)
			TRY(map_put(&survey->data, instruction.data, NULL));
		if (instruction.target)
			TRY(examine_callee(survey, instruction.target));
		if (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_SYSTEM_CALL &&
		    !instruction.is_padding)
			TRY(VECTOR_PUSH(
				&transfers->list,
				(struct transfer){ at, instruction.target, ELSEWHERE,
						   instruction.flow, instruction.length,
						   .is_fatal = is_fatal(survey, &instruction),
						   .callee = instruction.target
								     ?: instruction.data }));
		if (instruction.flow == FLOW_SYSTEM_CALL)
			TRY(VECTOR_PUSH(&survey->before_system_calls, previous));
		previous = at;
		at = instruction_end(&instruction);
	}
	return VECTOR_PUSH(&transfers->list,
			   (struct transfer){ gap.end, 0, ELSEWHERE, .flow = FLOW_RETURN });
}

/* The number of the first transfer at or after `address`, which is usually close to `near`. */
static uint32_t first_from(const struct transfers *transfers, const struct transfer *near,
			   uint64_t address)
{
	size_t index = (size_t)(near - transfers->list.items),
	       low = index - MIN(index, NEARBY_TRANSFERS);
	struct transfers window = {
		{ transfers->list.items + low,
		  MIN(2 * (size_t)NEARBY_TRANSFERS, transfers->list.count - low), 0 }
	};

	if (address <= window.list.items[0].address ||
	    address > window.list.items[window.list.count - 1].address)
		return (uint32_t)VECTOR_UPPER_BOUND(&transfers->list, address, address - 1);
	return (uint32_t)(low + VECTOR_UPPER_BOUND(&window.list, address, address - 1));
}

static bool is_plt_stub(struct survey *survey, uint64_t address)
{
	const struct arch *arch = survey->text.elf->arch;
	int32_t height;

	return arch->has_link &&
	       idiom_is_in_plt(arch, text_bytes(&survey->text, address, LONGEST_IDIOM), &height);
}

static void mark_targets(struct survey *survey, struct transfers *transfers)
{
	VECTOR_EACH(transfer, &transfers->list) {
		unsigned marks = transfer->target ? text_marks(&survey->text, transfer->target) : 0;

		if (!(marks & MARK_OPEN))
			continue;
		if (transfer->flow != FLOW_CALL && !is_plt_stub(survey, transfer->target))
			text_mark(&survey->text, transfer->target, 1, MARK_HEAD);
		else if (marks & MARK_START)
			text_mark(&survey->text, transfer->target, 1, MARK_ENTRY);
		transfer->next_at_target = first_from(transfers, transfer, transfer->target);
	}
	/* No call returns into another function. */
	VECTOR_EACH(call, &transfers->list) {
		uint64_t next = call->address + call->length;

		if (call->flow == FLOW_CALL)
			call->is_fatal |=
				(text_marks(&survey->text,
					    text_skip_padding(&survey->text, next, MARK_ENTRY)) &
				 (MARK_OPEN | MARK_ENTRY)) != MARK_OPEN;
	}
}

/* Whether the code after a call could be there for some other reason than that it returns. */
static bool needs_no_return(struct survey *survey, const struct transfer *call)
{
	uint64_t next = call->address + call->length;

	return call->is_fatal || text_marks(&survey->text, next) & MARK_HEAD ||
	       text_skip_padding(&survey->text, next, 0) != next;
}

/*
 * If hardly any call of a function needs it to return, it most likely never does. To be wrong about
 * that costs little, since what follows those calls is reached in other ways.
 */
static struct error *mark_unneeded_returns(struct survey *survey, const struct transfers *transfers)
{
	AUTO(map) balances = { 0 };
	struct map_entry *balance;

	VECTOR_EACH(call, &transfers->list) {
		if (call->flow != FLOW_CALL || !call->callee)
			continue;
		TRY(map_enter(&balances, call->callee, &balance));
		balance->number +=
			needs_no_return(survey, call) ? 1 : (uint64_t)-WEIGHT_OF_A_RETURN;
	}
	VECTOR_EACH(call, &transfers->list) {
		balance = call->flow == FLOW_CALL ? map_find(&balances, call->callee) : NULL;
		if (balance && (int64_t)balance->number >= WEIGHT_OF_A_RETURN &&
		    needs_no_return(survey, call))
			text_mark(&survey->text, call->address, 1, MARK_STOPS);
	}
	return NULL;
}

static bool target_returns(const struct transfers *transfers, const struct transfer *transfer)
{
	return !transfer->is_fatal &&
	       (transfer->next_at_target >= transfers->list.count ||
		transfers->list.items[transfer->next_at_target].reaches_return);
}

/* One pass of finding from where a return can be reached. Gives whether it found more. */
static bool spread_returns(struct transfers *transfers)
{
	bool from_next = true, has_spread = false;

	for (size_t i = transfers->list.count; i-- > 0;) {
		struct transfer *transfer = &transfers->list.items[i];
		bool reaches = transfer->flow != FLOW_STOP && target_returns(transfers, transfer);

		if (transfer->flow == FLOW_CALL)
			reaches &= from_next;
		else if (transfer->flow == FLOW_BRANCH)
			reaches |= from_next;
		has_spread |= reaches != transfer->reaches_return;
		from_next = transfer->reaches_return = reaches;
	}
	return has_spread;
}

static struct error *read_gaps(struct survey *survey, struct transfers *transfers)
{
	int passes = 0;

	VECTOR_EACH(gap, &survey->gaps.list)
		TRY(sweep(survey, *gap, transfers));
	mark_targets(survey, transfers);
	while (passes < MOST_PASSES && spread_returns(transfers))
		passes++;
	VECTOR_EACH(call, &transfers->list)
		if (call->flow == FLOW_CALL &&
		    (call->is_fatal || (passes < MOST_PASSES && !target_returns(transfers, call))))
			text_mark(&survey->text, call->address, 1, MARK_STOPS);
	return mark_unneeded_returns(survey, transfers);
}

struct error *survey_init(struct survey *survey, const struct elf_file *elf,
			  const struct row_set *known)
{
	AUTO_VECTOR struct transfers transfers = { 0 };

	survey->known = known;
	TRY(text_init(&survey->text, elf));
	TRY(gaps_init(&survey->gaps, &survey->text, known));
	VECTOR_EACH(gap, &survey->gaps.list)
		text_mark(&survey->text, gap->start, gap->end - gap->start, MARK_OPEN);
	if (!survey->gaps.skips_symbols)
		TRY(read_symbols(survey));
	return read_gaps(survey, &transfers);
}
