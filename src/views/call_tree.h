/* Stacks as a tree of names, outermost first: what `tree` and `svg` draw. */
#pragma once

#include "views/frames.h"

/* Node 0 is the root, so as a link 0 means "none". A node comes after its parent. */
struct call_node {
	const char *name; /* Untrusted. The tree owns it. */
	enum frame_kind kind;
	bool is_group; /* The root, or a process: no frame. */
	uint32_t parent, depth;
	int64_t self;
	/* Set by call_tree_finish(). Siblings go from the heaviest to the lightest. */
	int64_t total;
	uint32_t first_child, next_sibling;
};

/* All zero is an empty tree. */
struct call_tree {
	VECTOR(struct call_node) nodes;
	struct intern names, keys;
};

void call_tree_deinit(struct call_tree *tree);

/*
 * Gives, for each sample of the table's profile, the node of its leaf, and adds no weight. Frames
 * with one name and kind share a node, so several profiles can be laid over each other. The caller
 * frees `*leaves`.
 */
MUST_CHECK struct error *call_tree_place(struct call_tree *tree, const struct frame_table *table,
					 uint32_t **leaves);

/* Places the samples, and adds each one's weight to its leaf's `self`. */
MUST_CHECK struct error *call_tree_add(struct call_tree *tree, const struct frame_table *table);

/* Sums the totals and orders the children. Call it once every `self` is final. */
MUST_CHECK struct error *call_tree_finish(struct call_tree *tree);
