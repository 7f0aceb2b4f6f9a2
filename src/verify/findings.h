/* The counts of a run, and each distinct fault and truncation in it. */
#pragma once

#include "base/intern.h"
#include "base/map.h"
#include "walk/outcome.h"

enum grade {
	GRADE_RIGHT,
	GRADE_TRUNCATED,
	GRADE_WRONG,
	GRADE_COUNT
};

enum finding_kind {
	FINDING_TRUNCATION,
	/* The rest are faults. */
	FINDING_RETURN_ADDRESS,
	FINDING_STACK_POINTER,
	FINDING_FRAME_POINTER, /* Which a rule further out then needed. */
	FINDING_DEAD_END,      /* The rule leads to no frame at all. */
	FINDING_EARLY_END,
	FINDING_EXTRA_FRAME,
};

/* An instruction whose rule is to blame. The values are those of the first time. */
struct finding {
	enum finding_kind kind;
	enum grade grade;     /* How its stacks were counted: `record` mends or cuts some faults. */
	enum outcome outcome; /* Of a truncation. */
	uint64_t count;
	const char *file, *function, *instruction;
	const char *rule, *source; /* NULL if there is no row. */
	uint64_t address;	   /* The file's own, if there is a file. */
	size_t depth;		   /* Of its frame; 0 is the innermost. */
	uint64_t walked, truth;
	const char *walked_name, *true_name; /* For addresses of code; or NULL. */
};

/* All zero is empty. */
struct findings {
	uint64_t counts[GRADE_COUNT];
	uint64_t in_transfer; /* Stacks that matched where a non-local transfer then went. */
	uint64_t bridged;     /* Stacks with a caller from the modelled hardware. */
	VECTOR(struct finding) list;
	struct intern texts;
};

void findings_deinit(struct findings *findings);

/* `*kept` lasts as long as `findings`. */
MUST_CHECK struct error *findings_keep_text(struct findings *findings, const char *text,
					    const char **kept);

/* Drops those that were never counted, and puts the most frequent first. */
void findings_finish(struct findings *findings);

uint64_t findings_steps(const struct findings *findings);
/* How many distinct faults there are. */
size_t findings_faults(const struct findings *findings);
