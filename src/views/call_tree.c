#include "views/call_tree.h"

#include <string.h>

#include "base/numbers.h"
#include "profile/limits.h"

struct placer {
	struct call_tree *tree;
	const struct frame_table *table;
	struct map placed; /* From a process's node and one of the profile's stacks, to a node. */
	VECTOR(uint32_t) unvisited;
};

static void placer_deinit(struct placer *placer)
{
	map_deinit(&placer->placed);
	VECTOR_DEINIT(&placer->unvisited);
}

void call_tree_deinit(struct call_tree *tree)
{
	VECTOR_DEINIT(&tree->nodes);
	intern_deinit(&tree->names);
	intern_deinit(&tree->keys);
}

/* Moves `*node` to its child of this name, which is made if need be. */
static struct error *descend(struct call_tree *tree, uint32_t *node, const char *name,
			     enum frame_kind kind, bool is_group)
{
	struct {
		uint32_t parent, name, kind;
	} key = { .parent = *node, .kind = kind };
	struct call_node child = { .kind = kind, .is_group = is_group };

	TRY(intern_add(&tree->names, name, strlen(name), &key.name));
	TRY(intern_add(&tree->keys, &key, sizeof key, node));
	if (*node < tree->nodes.count)
		return NULL;
	child.name = intern_data(&tree->names, key.name);
	if (*node) {
		child.parent = key.parent;
		child.depth = tree->nodes.items[key.parent].depth + 1;
	}
	return VECTOR_PUSH(&tree->nodes, child);
}

static struct error *ensure_root(struct call_tree *tree)
{
	uint32_t no_parent = UINT32_MAX;

	return descend(tree, &no_parent, "all", FRAME_NATIVE, true);
}

/* Visits only the inner frames that no earlier stack of the same process has shared. */
static struct error *place_stack(struct placer *placer, uint32_t stack, uint32_t *node)
{
	const struct profile_stack *stacks = placer->table->profile->stacks.items;
	uint64_t process = (uint64_t)*node << 32;
	struct map_entry *entry;

	for (; stack; stack = stacks[stack].callers) {
		entry = map_find(&placer->placed, process | stack);
		if (entry) {
			*node = (uint32_t)entry->number;
			break;
		}
		TRY(VECTOR_PUSH(&placer->unvisited, stack));
	}
	while (placer->unvisited.count) {
		const struct frame *frames;
		size_t count;

		stack = placer->unvisited.items[--placer->unvisited.count];
		frames = frames_of_location(placer->table, stacks[stack].location, &count);
		for (size_t i = 0; i < count; i++)
			TRY(descend(placer->tree, node, frames[i].name, frames[i].kind, false));
		TRY(map_enter(&placer->placed, process | stack, &entry));
		entry->number = *node;
	}
	return NULL;
}

struct error *call_tree_place(struct call_tree *tree, const struct frame_table *table,
			      uint32_t **leaves)
{
	const struct profile *profile = table->profile;
	AUTO(placer) placer = { .tree = tree, .table = table };
	AUTO_FREE uint32_t *nodes = calloc(profile->samples.count + 1, sizeof *nodes);

	if (!nodes)
		return error_no_memory();
	TRY(profile_check_tree(profile, sample_process));
	TRY(ensure_root(tree));
	for (size_t i = 0; i < profile->samples.count; i++) {
		const struct profile_sample *sample = &profile->samples.items[i];
		const char *process = sample_process(profile, sample);

		if (*process)
			TRY(descend(tree, &nodes[i], process, FRAME_NATIVE, true));
		TRY(place_stack(&placer, sample->stack, &nodes[i]));
	}
	*leaves = TAKE(nodes);
	return NULL;
}

struct error *call_tree_add(struct call_tree *tree, const struct frame_table *table)
{
	const struct profile *profile = table->profile;
	AUTO_FREE uint32_t *leaves = NULL;

	TRY(call_tree_place(tree, table, &leaves));
	for (size_t i = 0; leaves && i < profile->samples.count; i++) {
		struct call_node *leaf = &tree->nodes.items[leaves[i]];

		leaf->self =
			profile_sum(leaf->self, sample_weight(table, &profile->samples.items[i]));
	}
	return NULL;
}

static int compare_nodes(const void *left, const void *right, void *context)
{
	const struct call_node *nodes = context;
	const struct call_node *a = &nodes[*(const uint32_t *)left];
	const struct call_node *b = &nodes[*(const uint32_t *)right];
	int order = COMPARE(b->total, a->total);

	order = order ? order : strcmp(a->name, b->name);
	return order ? order : COMPARE(a->kind, b->kind);
}

struct error *call_tree_finish(struct call_tree *tree)
{
	AUTO_VECTOR VECTOR(uint32_t) order = { 0 };
	struct call_node *nodes;

	TRY(ensure_root(tree));
	TRY(VECTOR_RESERVE(&order, tree->nodes.count));
	nodes = tree->nodes.items;
	VECTOR_EACH(node, &tree->nodes) {
		node->total = node->self;
		node->first_child = 0;
	}
	for (uint32_t id = (uint32_t)tree->nodes.count - 1; id > 0; id--) {
		struct call_node *parent = &nodes[nodes[id].parent];

		parent->total = profile_sum(parent->total, nodes[id].total);
		order.items[order.count++] = id;
	}
	qsort_r(order.items, order.count, sizeof *order.items, compare_nodes, nodes);
	while (order.count) {
		uint32_t id = order.items[--order.count];

		nodes[id].next_sibling = nodes[nodes[id].parent].first_child;
		nodes[nodes[id].parent].first_child = id;
	}
	return NULL;
}
