#include "rows/code/trace.h"

#include "rows/code/frame_rule.h"
#include "rows/code/trace_rows.h"

enum {
	MOST_TABLE_ENTRIES = 1 << 14,
	TABLE_CHUNK = 512,
	MOST_ATTEMPTS = 16,
	MOST_BLOCKS = 1 << 17, /* Each holds a frame. */
	LONGEST_PROLOGUE = 64,
};

/* One attempt at a trace. */
struct run {
	struct derivation *derivation;
	struct text *text;
	const struct arch *arch;
	enum trace_basis basis;
	bool doubts_every_call;
	VECTOR(uint32_t) queue, queue_after_calls;
	VECTOR(uint64_t) disputes;
	bool must_restart;    /* A call was found not to return. */
	bool is_inconsistent; /* Paths disagree, or a return is not from the top of the frame. */
	bool is_implausible;  /* It would be odd for a function that starts here. */
	bool has_dispatcher, relies_on_fp;
};

static void run_deinit(struct run *run)
{
	VECTOR_DEINIT(&run->queue);
	VECTOR_DEINIT(&run->queue_after_calls);
	VECTOR_DEINIT(&run->disputes);
}

/* Notes how a frame compares with the code that it arrives in, which is not this trace's. */
static struct error *leave(struct run *run, uint64_t address, const struct frame *frame)
{
	struct rule there;

	if (!derivation_known_rule(run->derivation, address, &there) ||
	    !frame_contradicts(frame, run->arch, &there))
		return NULL;
	run->is_inconsistent = true;
	if ((text_marks(run->text, address) & (MARK_DONE | MARK_ENTRY)) != MARK_DONE)
		return NULL;
	return VECTOR_PUSH(&run->disputes, address);
}

static bool heights_differ(const struct run *run, const struct frame *a, const struct frame *b)
{
	struct frame dynamic;
	struct rule rule;
	int64_t first, second;

	if (!frame_height(a, run->arch, &first) || !frame_height(b, run->arch, &second) ||
	    first == second)
		return false;
	/* With a frame pointer, they may. */
	dynamic = *a;
	dynamic.relies_on_fp = true;
	frame_to_rule(&dynamic, run->arch, &rule);
	return rule.cfa.base == run->arch->sp || frame_contradicts(b, run->arch, &rule) ||
	       !symbol_equals(a->registers[rule.cfa.base], b->registers[rule.cfa.base]);
}

static struct error *enqueue(struct run *run, uint32_t index, bool is_after_call)
{
	run->derivation->blocks.items[index].is_queued = true;
	return is_after_call ? VECTOR_PUSH(&run->queue_after_calls, index)
			     : VECTOR_PUSH(&run->queue, index);
}

/* Control reaches `address`, by the return of `call` if that is not 0. */
static struct error *arrive(struct run *run, uint64_t address, const struct frame *frame,
			    uint64_t call)
{
	struct derivation *derivation = run->derivation;
	unsigned marks = text_marks(run->text, address);
	struct trace_block *block;
	struct map_entry *entry;

	if (!(marks & MARK_OPEN) || trace_is_finished(run->basis, marks) ||
	    (marks & MARK_ENTRY && derivation->blocks.count))
		return leave(run, address, frame);
	TRY(map_enter(&derivation->block_at, address, &entry));
	if (!entry->number) {
		TRY(VECTOR_PUSH(&derivation->blocks,
				(struct trace_block){ address, call, .frame = *frame }));
		entry->number = derivation->blocks.count;
		text_mark(run->text, address, 1, MARK_HEAD);
		return enqueue(run, (uint32_t)entry->number - 1, call);
	}
	block = &derivation->blocks.items[entry->number - 1];
	if (heights_differ(run, &block->frame, frame)) {
		/* Of the two ways here, a call's return is the one that may never happen. */
		if (call || block->call) {
			text_mark(run->text, call ?: block->call, 1, MARK_STOPS);
			run->must_restart |= !call;
			return NULL;
		}
		run->is_inconsistent = true;
	}
	if (!frame_merge(&block->frame, frame) || block->is_queued)
		return NULL;
	return enqueue(run, (uint32_t)entry->number - 1, false);
}

static bool is_another_frame(struct run *run, uint64_t address, const struct frame *frame)
{
	struct rule there;

	return derivation_look_ahead(run->derivation, address, &there) &&
	       frame_contradicts(frame, run->arch, &there);
}

static uint64_t read_case(struct reader *reader, struct symbol table, const struct frame *frame)
{
	uint64_t entry = (uint64_t)reader_signed(reader, table.base);
	uint64_t origin = (uint64_t)frame->case_origin;

	switch (table.kind) {
	case SYMBOL_CASE_BYTES:
		return origin + entry;
	case SYMBOL_CASE_WORDS:
		return origin + 4 * (entry & UINT64_MAX >> (64 - 8 * table.base));
	case SYMBOL_CASE_SIGNED_WORDS:
		return origin + 4 * entry;
	default:
		return entry + (table.base == 4 ? (uint64_t)(int64_t)table.offset : 0);
	}
}

/*
 * A table's length is in no one place. It ends where its index was checked to, at the next data, or
 * at what is not a target. On arm64 any entry gives an instruction, so that last takes a look
 * ahead.
 */
static struct error *follow_table(struct run *run, struct symbol table, const struct frame *frame,
				  bool *is_found)
{
	uint64_t start = (uint64_t)(int64_t)table.offset, size = table.base;
	uint64_t end = start + size * (frame->case_count ?: MOST_TABLE_ENTRIES);
	bool is_doubtful = size == 8 || (run->arch->has_link && !frame->case_count);

	for (uint64_t at = start; at < end;) {
		AUTO(elf_data) chunk = { 0 };
		struct reader reader;

		error_destroy(elf_read_address(run->text->elf, at, TABLE_CHUNK, &chunk));
		if (chunk.size < size)
			return NULL;
		for (reader = reader_of(elf_data_bytes(&chunk), "table");
		     at < end && reader_left(&reader) >= size; at += size) {
			uint64_t target = read_case(&reader, table, frame);

			if ((at != start && map_find(&run->derivation->survey->data, at)) ||
			    !(text_marks(run->text, target) & MARK_START) ||
			    !run->derivation->budget ||
			    (is_doubtful && !map_find(&run->derivation->block_at, target) &&
			     is_another_frame(run, target, frame)))
				return NULL;
			run->derivation->budget--;
			*is_found = true;
			/* Unused cases point just past the function, or at whatever is there. */
			if (text_skip_padding(run->text, target, MARK_ENTRY) == target &&
			    !(text_marks(run->text, target) & (MARK_ENTRY | MARK_DONE)))
				TRY(arrive(run, target, frame, 0));
		}
	}
	return NULL;
}

static struct error *follow_indirect_jump(struct run *run, const struct frame *frame)
{
	struct symbol where = frame->registers[SCRATCH_REGISTER];
	bool is_found = false;

	if (symbol_is_case(where) &&
	    (where.kind == SYMBOL_ENTRY ? where.base >= 4 : frame->case_origin))
		TRY(follow_table(run, where, frame, &is_found));
	run->has_dispatcher |= !is_found && !frame_is_at_top(frame, run->arch);
	return NULL;
}

/*
 * Whether the code at `address` lowers the stack as a function's start does before its first call.
 * Were it to go on from an earlier call, with no return address pushed, that one would be
 * misaligned.
 */
static bool is_prologue(struct run *run, uint64_t address, bool is_after_padding)
{
	struct instruction instruction;
	struct frame frame;
	int64_t height;

	if (!derivation_fetch(run->derivation, address, &instruction) ||
	    !(is_after_padding ||
	      (instruction.effect_count && instruction.effects[0].to == run->arch->sp) ||
	      (!instruction.effect_count && !instruction.clobbers &&
	       instruction.flow == FLOW_NEXT)))
		return false;
	frame_at_entry(&frame, run->arch);
	for (int i = 0;
	     i < LONGEST_PROLOGUE && derivation_fetch(run->derivation, address, &instruction) &&
	     instruction_falls_through(&instruction);
	     i++) {
		frame_run(&frame, run->arch, &instruction);
		if (!frame_height(&frame, run->arch, &height) || height < 8)
			return false;
		if (instruction.flow == FLOW_CALL)
			return height % CALL_ALIGNMENT == 0;
		address = instruction_end(&instruction);
	}
	return false;
}

/* Whether the code at `address` relies on the link register, which a call would have changed. */
static bool needs_link(struct run *run, uint64_t address)
{
	struct instruction instruction;
	struct frame frame;

	frame_at_entry(&frame, run->arch);
	for (int i = 0;
	     i < LONGEST_PROLOGUE && derivation_fetch(run->derivation, address, &instruction);
	     i++) {
		frame_run(&frame, run->arch, &instruction);
		if (!frame_has_link(&frame, run->arch) || frame_ends_thread(&frame, run->arch))
			return false;
		if (instruction.flow == FLOW_RETURN || frame_has_saved_link(&frame, run->arch))
			return true;
		address = instruction_falls_through(&instruction) ? instruction_end(&instruction)
								  : instruction.target;
		if (instruction.flow == FLOW_JUMP && text_marks(run->text, address) & MARK_ENTRY)
			return true;
	}
	return false;
}

/* Whether what follows a call is code of another frame. */
static bool call_stops(struct run *run, const struct instruction *call, const struct frame *frame)
{
	uint64_t next = text_skip_padding(run->text, instruction_end(call), MARK_ENTRY | MARK_DONE);
	unsigned marks = text_marks(run->text, next);
	bool is_padded = next != instruction_end(call), seems_new;
	struct rule there;
	int64_t height;

	if (text_marks(run->text, call->address) & MARK_STOPS)
		return true;
	if (run->arch->has_link && needs_link(run, next)) {
		text_mark(run->text, call->address, 1, MARK_STOPS);
		return true;
	}
	seems_new = !run->arch->has_link &&
		    !(frame_height(frame, run->arch, &height) && height % CALL_ALIGNMENT) &&
		    is_prologue(run, next, is_padded);
	if (!seems_new && !run->doubts_every_call && !is_padded &&
	    !(marks & (MARK_NAMED | MARK_DONE)))
		return false;
	if (!(derivation_look_ahead(run->derivation, next, &there)
		      ? frame_contradicts(frame, run->arch, &there)
		      : seems_new))
		return false;
	text_mark(run->text, call->address, 1, MARK_STOPS);
	return true;
}

static struct error *follow_branch(struct run *run, const struct instruction *branch,
				   struct frame *frame)
{
	struct frame taken;

	/* The unreachable default of a switch can be an empty cold part, and so is the next one. */
	if (branch->condition == IF_ABOVE &&
	    branch->target - branch->address + TRACE_NEARBY > 2 * (uint64_t)TRACE_NEARBY &&
	    is_another_frame(run, branch->target, frame))
		return NULL;
	if (!frame->limit && !frame->case_count && !frame->may_be_new_thread &&
	    !frame_compares_sp(frame, run->arch))
		return arrive(run, branch->target, frame, 0);
	taken = *frame;
	frame_take_branch(&taken, run->arch, branch, true);
	frame_take_branch(frame, run->arch, branch, false);
	return arrive(run, branch->target, &taken, 0);
}

static void check_height(struct run *run, const struct instruction *instruction,
			 const struct frame *frame)
{
	int64_t height, empty = run->arch->call_pushes;

	if (instruction->flow == FLOW_RETURN && !frame_is_at_top(frame, run->arch))
		run->is_inconsistent = true;
	if (instruction->flow == FLOW_CALL && run->arch->has_link &&
	    !frame_has_saved_link(frame, run->arch))
		run->is_implausible = true;
	if (!frame_height(frame, run->arch, &height))
		run->relies_on_fp |= instruction->flow == FLOW_CALL;
	else if (height < empty || (instruction->flow == FLOW_STOP && height == empty) ||
		 (instruction->flow == FLOW_CALL && height % CALL_ALIGNMENT))
		run->is_implausible = true;
}

/* Compilers reach into a frame from the frame pointer only where they base the CFA on it too. */
static bool relies_on_fp(const struct arch *arch, const struct instruction *instruction,
			 const struct frame *frame)
{
	struct symbol fp = frame->registers[arch->fp];

	for (unsigned i = 0;
	     fp.kind == SYMBOL_SUM && fp.base == arch->sp && i < instruction->effect_count; i++) {
		const struct effect *effect = &instruction->effects[i];

		if ((effect->kind == EFFECT_STORE ? effect->to : effect->from) == arch->fp &&
		    (effect->amount || effect->to == arch->sp))
			return true;
	}
	return false;
}

static struct error *run_block(struct run *run, uint64_t address, struct frame frame)
{
	struct instruction instruction;
	uint64_t call = 0;

	do {
		if (!derivation_fetch(run->derivation, address, &instruction)) {
			run->is_implausible = true;
			return NULL;
		}
		frame_run(&frame, run->arch, &instruction);
		check_height(run, &instruction, &frame);
		run->relies_on_fp |=
			run->arch->has_link && relies_on_fp(run->arch, &instruction, &frame);
		if (instruction.flow == FLOW_SYSTEM_CALL && frame.is_outermost &&
		    frame_ends_thread(&frame, run->arch)) {
			text_mark(run->text, address, 1, MARK_STOPS);
			return NULL;
		}
		if (instruction.flow == FLOW_JUMP)
			return instruction.is_indirect ? follow_indirect_jump(run, &frame)
						       : arrive(run, instruction.target, &frame, 0);
		if (!instruction_falls_through(&instruction) ||
		    (instruction.flow == FLOW_CALL && call_stops(run, &instruction, &frame)))
			return NULL;
		if (instruction.flow == FLOW_BRANCH)
			TRY(follow_branch(run, &instruction, &frame));
		if (!instruction.is_padding)
			call = instruction.flow == FLOW_CALL ? address : 0;
		address = instruction_end(&instruction);
	} while (!trace_ends_block(run->text, run->basis, address));
	return arrive(run, address, &frame, call);
}

static struct error *attempt(struct run *run, uint64_t address, const struct frame *frame)
{
	struct derivation *derivation = run->derivation;

	derivation->blocks.count = run->queue.count = run->queue_after_calls.count = 0;
	run->disputes.count = 0;
	map_deinit(&derivation->block_at);
	run->must_restart = run->is_inconsistent = run->is_implausible = run->has_dispatcher =
		false;
	run->relies_on_fp = false;
	TRY(arrive(run, address, frame, 0));
	while (!run->must_restart && derivation->blocks.count <= MOST_BLOCKS &&
	       run->queue.count + run->queue_after_calls.count) {
		uint32_t index =
			run->queue.count
				? run->queue.items[--run->queue.count]
				: run->queue_after_calls.items[--run->queue_after_calls.count];
		struct trace_block *block = &derivation->blocks.items[index];

		block->is_queued = false;
		TRY(run_block(run, block->address, block->frame));
	}
	return NULL;
}

static struct error *finish(struct run *run, uint64_t address)
{
	struct derivation *derivation = run->derivation;
	struct frame lost;

	TRY(trace_add_rows(derivation, run->basis, address, run->relies_on_fp,
			   run->has_dispatcher));
	frame_at_origin(&lost, run->arch);
	if (run->basis == TRACE_CERTAIN)
		VECTOR_EACH(disputed, &run->disputes)
			TRY(trace(derivation, *disputed, &lost, TRACE_DISPUTE));
	return NULL;
}

struct error *trace(struct derivation *derivation, uint64_t address, const struct frame *frame,
		    enum trace_basis basis)
{
	AUTO(run) run = { derivation, &derivation->survey->text, derivation->survey->text.elf->arch,
			  .basis = basis };

	for (int attempts = 0; attempts < MOST_ATTEMPTS; attempts++) {
		TRY(attempt(&run, address, frame));
		if (derivation->blocks.count > MOST_BLOCKS)
			return NULL;
		if (!run.must_restart && (!run.is_inconsistent || run.doubts_every_call))
			break;
		run.doubts_every_call |= !run.must_restart;
	}
	/* An unfinished trace has not merged all its paths, so its frames may claim too much. */
	if (run.must_restart || !derivation->budget || !derivation->blocks.count ||
	    ((basis == TRACE_GUESS || basis == TRACE_CASE) &&
	     (run.is_inconsistent || run.is_implausible)))
		return NULL;
	return finish(&run, address);
}
