/* Walking a stopped thread by each method, and the rows and names of the files that it meets. */
#pragma once

#include "symbols/namer.h"
#include "verify/memory.h"
#include "verify/model.h"
#include "verify/verify.h"

struct walked {
	enum outcome outcome;
	size_t count;
	/* `frames[count]` is where the last rule led, though the walker would not go there. */
	bool has_refused;
	bool is_bridged;
	bool is_exact[WALK_MAX_FRAMES + 1];
	struct frame_state frames[WALK_MAX_FRAMES + 1]; /* Innermost first. */
};

/* A stopped thread. */
struct subject {
	struct code_memory *code;
	struct stack_memory *stack;
	const struct native_frame *registers;
	const struct cpu_model *model; /* May be NULL. */
};

struct methods {
	enum verify_method method;
	enum verify_hardware hardware;
	const struct warnings *warnings;
	struct walker *walker;
	struct map files; /* By the address of the image. */
};

MUST_CHECK struct error *methods_init(struct methods *methods, enum verify_method method,
				      const struct warnings *warnings);
void methods_deinit(struct methods *methods);

enum walk_manner {
	AS_WRITTEN,  /* By the chosen method, with no allowance for what compilers get wrong. */
	AS_RECORDED, /* As `record` walks, whatever method was chosen. */
};

void methods_walk(struct methods *methods, const struct subject *subject, enum walk_manner manner,
		  struct walked *walked);

/* The first frame, from `first` on, that `record` would refuse to save; or `count`. */
size_t walked_cut(const struct walked *walked, struct code_memory *code, size_t first);

static inline uint64_t walked_address(const struct walked *walked, size_t index)
{
	return walked->frames[index].pc - !walked->is_exact[index];
}

/* The file's own tables, with no help from its code. */
static inline bool method_is_unwind_data(enum verify_method method)
{
	return method == METHOD_CFI || method == METHOD_SFRAME;
}

static inline bool method_uses_rows(enum verify_method method)
{
	return method != METHOD_FP && method != METHOD_NAIVE_FP;
}

/* The chosen method's rule, or NULL. */
const struct rule *methods_rule(struct methods *methods, const struct code_place *place,
				uint64_t address);
/* `address` is the file's own. The name lasts until the next call. */
MUST_CHECK struct error *methods_name(struct methods *methods, struct image *image,
				      uint64_t address, const char **name);
