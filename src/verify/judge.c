#include "verify/judge.h"

#include "base/numbers.h"
#include "verify/blame.h"

enum {
	LONGEST_TRANSFER = 1000, /* In instructions. */
};

#define NO_FINDING UINT32_MAX

struct verdict {
	enum grade grade;
	uint32_t finding;
};

struct held {
	uint64_t step;
	struct verdict verdict;
	struct verdict if_cut; /* Should it show the destination, but not all of it. */
	/* The walk from its first mismatch on, and how many of those frames would be saved. */
	struct frame_state *frames;
	size_t count, saved;
	bool is_whole;
};

/* The true frames, innermost first. */
struct expected {
	struct frame_state leaf;
	const struct true_stack *stack;
	size_t count;
	bool is_open;
};

struct error *judge_init(struct judge *judge, const struct verify_options *options,
			 struct findings *findings)
{
	judge->findings = findings;
	TRY(methods_init(&judge->methods, options->method, options->warnings));
	judge->methods.hardware = options->hardware;
	return NULL;
}

void judge_deinit(struct judge *judge)
{
	methods_deinit(&judge->methods);
	intern_deinit(&judge->keys);
}

static const struct true_frame *caller_at(const struct true_stack *stack, size_t depth)
{
	return &stack->callers.items[stack->callers.count - depth];
}

static const struct frame_state *expected_at(const struct expected *expected, size_t depth)
{
	return depth ? &caller_at(expected->stack, depth)->state : &expected->leaf;
}

static struct expected expect(const struct judge *judge, struct frame_state leaf,
			      const struct true_stack *stack)
{
	struct expected expected = { leaf, stack, stack->callers.count + 1, stack->is_open };

	/* What called the starting function need not keep frame pointers. */
	for (size_t i = 2; !method_uses_rows(judge->methods.method) && i < expected.count; i++)
		if (caller_at(stack, i)->kind == TRUE_ASSUMED)
			return (struct expected){ leaf, stack, i, true };
	return expected;
}

/* The index of the first of `frames` that is not true, or `count`. */
static size_t first_mismatch(const struct judge *judge, const struct expected *expected,
			     const struct frame_state *frames, size_t count)
{
	bool has_sp = judge->methods.method != METHOD_NAIVE_FP;

	for (size_t i = 0; i < count; i++) {
		if (i == expected->count)
			return expected->is_open ? count : i;
		if (frames[i].pc != expected_at(expected, i)->pc ||
		    (has_sp && frames[i].sp != UNKNOWN_SP &&
		     frames[i].sp != expected_at(expected, i)->sp))
			return i;
	}
	return count;
}

/* For `count` frames that are all true. A chain of frame pointers has no mark at its end. */
static enum grade grade_length(const struct judge *judge, const struct expected *expected,
			       size_t count, bool is_whole)
{
	if (count < expected->count)
		return is_whole ? GRADE_WRONG : GRADE_TRUNCATED;
	return is_whole || !method_uses_rows(judge->methods.method) ? GRADE_RIGHT : GRADE_TRUNCATED;
}

struct comparison {
	enum grade grade;
	enum finding_kind kind;
	enum outcome outcome;
	size_t mismatch; /* The first frame that is false or missing. */
	size_t saved;	 /* How many frames are left after the checks of `record`. */
};

static size_t count_saved(const struct judge *judge, const struct subject *subject,
			  const struct expected *expected, const struct walked *walked,
			  size_t mismatch)
{
	size_t first = 1;

	if (judge->methods.method != METHOD_RECORD && judge->methods.method != METHOD_CODE)
		return walked->count;
	while (first < MIN(mismatch, expected->count) &&
	       caller_at(expected->stack, first)->kind == TRUE_CALL)
		first++;
	return walked_cut(walked, subject->code, first);
}

static struct comparison compare(const struct judge *judge, const struct subject *subject,
				 const struct expected *expected, const struct walked *walked)
{
	size_t seen = walked->count + walked->has_refused;
	size_t mismatch = first_mismatch(judge, expected, walked->frames, seen);
	size_t saved = count_saved(judge, subject, expected, walked, mismatch);
	struct comparison result = { .outcome = saved < walked->count ? OUTCOME_BAD_FRAME
								      : walked->outcome,
				     .mismatch = mismatch,
				     .saved = saved };
	bool is_dead_end =
		!walked->has_refused && seen < expected->count &&
		(walked->outcome == OUTCOME_NOT_CAPTURED || walked->outcome == OUTCOME_BAD_FRAME);

	if (mismatch < seen) {
		if (mismatch == expected->count)
			result.kind = FINDING_EXTRA_FRAME;
		else if (walked->frames[mismatch].pc != expected_at(expected, mismatch)->pc)
			result.kind = FINDING_RETURN_ADDRESS;
		else
			result.kind = FINDING_STACK_POINTER;
		result.grade = mismatch < saved ? GRADE_WRONG : GRADE_TRUNCATED;
	} else {
		result.mismatch = saved;
		result.grade =
			grade_length(judge, expected, saved, result.outcome == OUTCOME_WHOLE);
		if (result.grade == GRADE_WRONG)
			result.kind = FINDING_EARLY_END;
		else if (is_dead_end && saved == seen)
			result.kind = FINDING_DEAD_END;
	}
	return result;
}

static const struct rule *rule_of_frame(struct judge *judge, const struct subject *subject,
					size_t depth)
{
	uint64_t address = walked_address(&judge->walked, depth);
	struct code_place place;

	code_find(&subject->code->view, address, &place);
	return methods_rule(&judge->methods, &place, address);
}

static bool has_true_fp(const struct walked *walked, const struct expected *expected, size_t depth)
{
	return depth >= expected->count || walked->frames[depth].sp == UNKNOWN_SP ||
	       walked->frames[depth].fp == expected_at(expected, depth)->fp;
}

static struct finding accuse(struct judge *judge, const struct subject *subject,
			     const struct expected *expected, const struct comparison *found)
{
	const struct walked *walked = &judge->walked;
	size_t next = found->mismatch, depth = next ? next - 1 : 0;
	struct finding finding = { .kind = found->kind, .grade = found->grade, .depth = depth };
	bool is_sp = found->kind == FINDING_STACK_POINTER;
	const struct rule *rule;

	if (found->kind == FINDING_TRUNCATION) {
		finding.outcome = found->outcome;
		return finding;
	}
	if (next < walked->count + walked->has_refused)
		finding.walked = is_sp ? walked->frames[next].sp : walked->frames[next].pc;
	if (next < expected->count)
		finding.truth =
			is_sp ? expected_at(expected, next)->sp : expected_at(expected, next)->pc;
	rule = rule_of_frame(judge, subject, depth);
	/* A sound rule may have been handed a false frame pointer. */
	if (rule && rule->cfa.base == NATIVE_FP && !has_true_fp(walked, expected, depth)) {
		while (depth > 1 && !has_true_fp(walked, expected, depth - 1))
			depth--;
		finding.kind = FINDING_FRAME_POINTER;
		finding.depth = depth - 1;
		finding.walked = walked->frames[depth].fp;
		finding.truth = expected_at(expected, depth)->fp;
	}
	return finding;
}

static struct error *enter(struct judge *judge, const struct subject *subject,
			   struct finding finding, struct verdict *verdict)
{
	uint64_t address = walked_address(&judge->walked, finding.depth), key[3];
	struct code_place place;

	code_find(&subject->code->view, address, &place);
	key[0] = (uintptr_t)place.image;
	key[1] = address - (place.image ? place.part.bias : 0);
	key[2] = (uint64_t)finding.kind << 16 | (uint64_t)finding.grade << 8 | finding.outcome;
	verdict->grade = finding.grade;
	TRY(intern_add(&judge->keys, key, sizeof key, &verdict->finding));
	if (verdict->finding < judge->findings->list.count)
		return NULL;
	TRY(blame_describe(&judge->methods, subject->code, &judge->walked, judge->findings,
			   &finding));
	return VECTOR_PUSH(&judge->findings->list, finding);
}

static void count(struct judge *judge, struct verdict verdict)
{
	judge->findings->counts[verdict.grade]++;
	if (verdict.finding != NO_FINDING)
		judge->findings->list.items[verdict.finding].count++;
}

static void release_before(struct judge *judge, struct docket *docket, uint64_t step)
{
	for (; !docket_is_empty(docket) && docket->held.items[docket->first].step < step;
	     docket->first++) {
		count(judge, docket->held.items[docket->first].verdict);
		free(docket->held.items[docket->first].frames);
	}
	if (docket->first > LONGEST_TRANSFER) {
		docket->held.count -= docket->first;
		memmove(docket->held.items, docket->held.items + docket->first,
			docket->held.count * sizeof *docket->held.items);
		docket->first = 0;
	}
}

void judge_wait(struct judge *judge, struct docket *docket)
{
	if (++docket->steps > LONGEST_TRANSFER)
		release_before(judge, docket, docket->steps - LONGEST_TRANSFER);
}

void judge_close(struct judge *judge, struct docket *docket)
{
	release_before(judge, docket, UINT64_MAX);
	VECTOR_DEINIT(&docket->held);
	docket->first = 0;
}

static struct error *hold(struct judge *judge, struct docket *docket, const struct subject *subject,
			  const struct comparison *found, struct verdict verdict)
{
	const struct walked *walked = &judge->walked;
	const struct finding cut = { .grade = GRADE_TRUNCATED,
				     .outcome = found->outcome,
				     .depth = MAX(found->saved, 1) - 1 };
	struct held held = {
		.step = docket->steps,
		.verdict = verdict,
		.count = walked->count + walked->has_refused - found->mismatch,
		.saved = found->saved - MIN(found->saved, found->mismatch),
		.is_whole = found->outcome == OUTCOME_WHOLE,
	};

	if (!held.is_whole)
		TRY(enter(judge, subject, cut, &held.if_cut));
	TRY(VECTOR_RESERVE(&docket->held, 1));
	held.frames = calloc(held.count, sizeof *held.frames);
	if (!held.frames)
		return error_no_memory();
	memcpy(held.frames, &walked->frames[found->mismatch], held.count * sizeof *held.frames);
	docket->held.items[docket->held.count++] = held;
	return NULL;
}

void judge_transfer(struct judge *judge, struct docket *docket, struct frame_state at,
		    const struct true_stack *stack)
{
	const struct expected expected = expect(judge, at, stack);

	for (size_t i = docket->first; i < docket->held.count; i++) {
		struct held *held = &docket->held.items[i];
		size_t judged = MAX(held->saved, 1);
		enum grade grade = grade_length(judge, &expected, held->saved, held->is_whole);

		if (grade == GRADE_WRONG ||
		    first_mismatch(judge, &expected, held->frames, judged) < judged)
			continue;
		held->verdict =
			grade == GRADE_RIGHT ? (struct verdict){ grade, NO_FINDING } : held->if_cut;
		judge->findings->in_transfer++;
	}
	release_before(judge, docket, UINT64_MAX);
}

struct error *judge_step(struct judge *judge, struct docket *docket, const struct subject *subject,
			 const struct true_stack *stack)
{
	const struct expected expected = expect(judge, frame_state_of(subject->registers), stack);
	const struct walked *walked = &judge->walked;
	struct verdict verdict = { GRADE_RIGHT, NO_FINDING };
	struct comparison found;
	struct finding finding;

	judge_wait(judge, docket);
	methods_walk(&judge->methods, subject, AS_WRITTEN, &judge->walked);
	judge->findings->bridged += walked->is_bridged;
	found = compare(judge, subject, &expected, walked);
	if (found.grade == GRADE_RIGHT) {
		count(judge, verdict);
		return NULL;
	}
	finding = accuse(judge, subject, &expected, &found);
	if (judge->methods.method == METHOD_RECORD) {
		methods_walk(&judge->methods, subject, AS_RECORDED, &judge->recorded);
		finding.grade = compare(judge, subject, &expected, &judge->recorded).grade;
	}
	if (finding.kind != FINDING_TRUNCATION && finding.grade != GRADE_WRONG) {
		/* A guess that is checked and dropped is nobody's fault. */
		if (!rule_of_frame(judge, subject, finding.depth))
			finding = (struct finding){ .grade = finding.grade,
						    .outcome = found.outcome,
						    .depth = finding.depth };
		else if (method_is_unwind_data(judge->methods.method))
			finding.grade = GRADE_WRONG;
	}
	if (finding.kind != FINDING_TRUNCATION || finding.grade != GRADE_RIGHT)
		TRY(enter(judge, subject, finding, &verdict));
	if (found.kind != FINDING_TRUNCATION &&
	    found.mismatch < walked->count + walked->has_refused)
		return hold(judge, docket, subject, &found, verdict);
	count(judge, verdict);
	return NULL;
}
