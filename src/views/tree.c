#include "views/tree.h"

#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "views/call_tree.h"

struct row {
	uint32_t node;
	/* A lone callee stands straight under its caller, so only forks above it push it right. */
	uint32_t forks;
	bool has_siblings, is_last;
};

struct outline {
	struct frame_table table;
	struct call_tree tree;
	double min_percent;
	VECTOR(struct row) pending;
	VECTOR(bool) is_open; /* For each fork above the row in hand: whether branches remain. */
	int width;
};

static void outline_deinit(struct outline *outline)
{
	frame_table_deinit(&outline->table);
	call_tree_deinit(&outline->tree);
	VECTOR_DEINIT(&outline->pending);
	VECTOR_DEINIT(&outline->is_open);
}

static bool is_shown(const struct outline *outline, const struct call_node *node)
{
	double share = weight_share(node->total, outline->tree.nodes.items[0].total);

	return (node->total || node->self) && __builtin_fabs(share) >= outline->min_percent;
}

static struct error *queue_children(struct outline *outline, const struct row *parent)
{
	const struct call_node *nodes = outline->tree.nodes.items;
	uint32_t first = nodes[parent->node].first_child;
	size_t count = 0, left;

	for (uint32_t child = first; child; child = nodes[child].next_sibling)
		count += is_shown(outline, &nodes[child]);
	TRY(VECTOR_RESERVE(&outline->pending, count));
	left = count;
	for (uint32_t child = first; child; child = nodes[child].next_sibling) {
		if (!is_shown(outline, &nodes[child]))
			continue;
		left--;
		outline->pending.items[outline->pending.count + left] =
			(struct row){ .node = child,
				      .forks = parent->forks + parent->has_siblings,
				      .has_siblings = count > 1,
				      .is_last = !left };
	}
	outline->pending.count += count;
	return NULL;
}

static struct error *write_row(struct outline *outline, const struct row *row, FILE *stream)
{
	const struct call_node *nodes = outline->tree.nodes.items, *node = &nodes[row->node];
	struct weight_text total, self;

	fprintf(stream, "%6.2f%%  %*s  %*s  ", weight_share(node->total, nodes[0].total),
		outline->width, weight_format(&outline->table, node->total, &total), outline->width,
		node->self ? weight_format(&outline->table, node->self, &self) : "-");
	outline->is_open.count = row->forks;
	VECTOR_EACH(is_open, &outline->is_open)
		fputs(*is_open ? "│  " : "   ", stream);
	if (row->has_siblings) {
		fputs(row->is_last ? "└─ " : "├─ ", stream);
		TRY(VECTOR_PUSH(&outline->is_open, !row->is_last));
	}
	text_write_terminal(stream, node->name);
	fprintf(stream, "%s\n", frame_suffix(node->kind));
	return NULL;
}

struct error *tree_write(const struct profile *profile, const struct view_options *options,
			 FILE *stream)
{
	AUTO(outline) outline = { .min_percent = options->min_percent };
	struct weight_text total;
	bool is_pruned = false;
	int64_t sum;

	TRY(frame_table_init(&outline.table, profile, options));
	TRY(call_tree_add(&outline.tree, &outline.table));
	TRY(call_tree_finish(&outline.tree));
	sum = outline.tree.nodes.items[0].total;
	write_headline(&outline.table, sum, stream);
	if (!profile->samples.count)
		return NULL;

	outline.width = (int)strlen("Total");
	VECTOR_EACH(node, &outline.tree.nodes) {
		int width = (int)strlen(weight_format(&outline.table, node->total, &total));

		outline.width = MAX(outline.width, width);
		is_pruned |= node->total && !is_shown(&outline, node);
	}
	fprintf(stream, "\n Total%%  %*s  %*s  Function\n", outline.width, "Total", outline.width,
		"Self");
	TRY(VECTOR_PUSH(&outline.pending, (struct row){ 0 }));
	while (outline.pending.count && !ferror(stream)) {
		struct row row = outline.pending.items[--outline.pending.count];

		TRY(write_row(&outline, &row, stream));
		TRY(queue_children(&outline, &row));
	}
	if (is_pruned)
		fprintf(stream, "calls under %g%% are left out; --min-percent 0 shows all\n",
			outline.min_percent);
	return NULL;
}
