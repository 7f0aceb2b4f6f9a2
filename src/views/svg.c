#include "views/svg.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "base/text.h"

/* In pixels. */
enum {
	WIDTH = 1200,
	MARGIN = 10,
	GRAPH_WIDTH = WIDTH - 2 * MARGIN,
	GRAPH_TOP = 52,
	ROW_HEIGHT = 17,
	LEGEND_HEIGHT = 34,
	LABEL_INSET = 3,
};
/* With no script to measure text, only a monospaced font lets us know what fits. */
#define CHARACTER_WIDTH 6.65
#define NARROWEST_BOX 0.2

enum {
	SHORTEST_LABEL = 3,
	LABEL_SIZE = 1024, /* Bytes for more characters than the picture is wide. */
};

struct box {
	uint32_t node;
	double x, width;
};

struct layout {
	VECTOR(struct box) boxes;
	uint32_t rows;
};

static void layout_deinit(struct layout *layout)
{
	VECTOR_DEINIT(&layout->boxes);
}

static struct error *lay_out(struct layout *layout, const struct call_tree *tree)
{
	const struct call_node *nodes = tree->nodes.items;

	if (nodes[0].total <= 0)
		return NULL;
	TRY(VECTOR_PUSH(&layout->boxes, (struct box){ .x = MARGIN, .width = GRAPH_WIDTH }));
	for (size_t i = 0; i < layout->boxes.count; i++) {
		struct box box = layout->boxes.items[i];

		layout->rows = nodes[box.node].depth + 1;
		for (box.node = nodes[box.node].first_child; box.node;
		     box.node = nodes[box.node].next_sibling) {
			box.width = (double)nodes[box.node].total / (double)nodes[0].total *
				    GRAPH_WIDTH;
			if (box.width < NARROWEST_BOX)
				break;
			TRY(VECTOR_PUSH(&layout->boxes, box));
			box.x += box.width;
		}
	}
	return NULL;
}

/* The bytes of `text` that fill at most `cells`. From U+3000 on, most characters take two. */
static size_t bytes_that_fit(const char *text, size_t cells)
{
	size_t size = 0;

	for (; text[size]; size++) {
		unsigned char byte = (unsigned char)text[size];
		size_t needed = (byte & 0xc0) == 0x80 ? 0 : byte >= 0xe3 ? 2 : 1;

		if (needed > cells)
			break;
		cells -= needed;
	}
	return size;
}

static void write_fitted(FILE *stream, const char *text, size_t cells)
{
	char label[LABEL_SIZE];
	bool is_cut;

	text_for_terminal(label, sizeof label, text);
	is_cut = label[bytes_that_fit(label, cells)];
	if (is_cut)
		label[bytes_that_fit(label, cells - 1)] = '\0';
	text_write_xml(stream, label);
	fputs(is_cut ? "…" : "", stream);
}

static bool is_dark(uint32_t fill)
{
	return 299 * (fill >> 16 & 0xff) + 587 * (fill >> 8 & 0xff) + 114 * (fill & 0xff) < 128000;
}

static void write_box(FILE *stream, const struct call_node *node, const struct box *box,
		      const struct svg_style *style)
{
	uint32_t fill = style->fill(style->context, box->node);
	uint32_t y = GRAPH_TOP + node->depth * ROW_HEIGHT;
	double cells = (box->width - 2 * LABEL_INSET) / CHARACTER_WIDTH;
	char figures[512] = "";

	style->describe(style->context, box->node, figures, sizeof figures);
	fputs("<g><title>", stream);
	text_write_xml(stream, node->name);
	fprintf(stream, "%s (", frame_suffix(node->kind));
	text_write_xml(stream, figures);
	fprintf(stream,
		")</title><rect x=\"%.2f\" y=\"%" PRIu32 "\" width=\"%.2f\" height=\"%d\" rx=\"2\" "
		"fill=\"#%06" PRIx32 "\"/>",
		box->x, y, box->width > 2 ? box->width - 0.6 : box->width, ROW_HEIGHT - 1, fill);
	if (cells >= SHORTEST_LABEL) {
		fprintf(stream, "<text x=\"%.2f\" y=\"%" PRIu32 "\"%s>", box->x + LABEL_INSET,
			y + 12, is_dark(fill) ? " fill=\"#fff\"" : "");
		write_fitted(stream, node->name, (size_t)cells);
		fputs("</text>", stream);
	}
	fputs("</g>\n", stream);
}

static void write_heading(FILE *stream, const struct svg_style *style)
{
	fprintf(stream, "<text x=\"%d\" y=\"23\" font-size=\"15\" font-weight=\"bold\">", MARGIN);
	write_fitted(stream, style->title ? style->title : "Profile", GRAPH_WIDTH / 9 - 1);
	fprintf(stream, "</text>\n<text x=\"%d\" y=\"41\" fill=\"#666970\">", MARGIN);
	write_fitted(stream, style->subtitle ? style->subtitle : "",
		     (size_t)(GRAPH_WIDTH / CHARACTER_WIDTH));
	fputs("</text>\n", stream);
}

static void write_legend(FILE *stream, const struct svg_key *legend, uint32_t y)
{
	double x = MARGIN;

	for (const struct svg_key *key = legend; key && key->label; key++) {
		fprintf(stream,
			"<rect x=\"%.0f\" y=\"%" PRIu32 "\" width=\"10\" height=\"10\" rx=\"2\" "
			"fill=\"#%06" PRIx32 "\"/><text x=\"%.0f\" y=\"%" PRIu32 "\">",
			x, y, key->fill, x + 15, y + 9);
		text_write_xml(stream, key->label);
		fputs("</text>\n", stream);
		x += 35 + CHARACTER_WIDTH * (double)strlen(key->label);
	}
}

struct error *svg_draw(const struct call_tree *tree, const struct svg_style *style, FILE *stream)
{
	AUTO(layout) layout = { 0 };
	uint32_t bottom;

	TRY(lay_out(&layout, tree));
	bottom = GRAPH_TOP + layout.rows * ROW_HEIGHT;
	fprintf(stream,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%" PRIu32 "\" "
		"viewBox=\"0 0 %d %" PRIu32 "\" font-size=\"11\" fill=\"#23170c\" "
		"font-family=\"Menlo, Consolas, 'DejaVu Sans Mono', monospace\">\n"
		"<style>g:hover rect { stroke: #23170c }</style>\n"
		"<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
		WIDTH, bottom + LEGEND_HEIGHT, WIDTH, bottom + LEGEND_HEIGHT);
	write_heading(stream, style);
	VECTOR_EACH(box, &layout.boxes)
		write_box(stream, &tree->nodes.items[box->node], box, style);
	write_legend(stream, style->legend, bottom + 12);
	fputs("</svg>\n", stream);
	return NULL;
}

/* The page's light theme, in the order of enum frame_kind. */
static const struct svg_key kinds[] = {
	{ "native", 0xf8b573 },	 { "kernel", 0x9eb2f5 },    { "inlined", 0x8ed6d7 },
	{ "managed", 0xa0d685 }, { "truncated", 0xce2732 }, { 0 },
};
#define GROUP_FILL 0xd9d7d4

struct picture {
	struct frame_table table;
	struct call_tree tree;
};

static void picture_deinit(struct picture *picture)
{
	frame_table_deinit(&picture->table);
	call_tree_deinit(&picture->tree);
}

/* A name's own shade sets it off from its neighbours, and is the same in every picture. */
static uint32_t fill_by_kind(const void *context, uint32_t id)
{
	const struct call_node *node = &((const struct picture *)context)->tree.nodes.items[id];
	uint32_t shade = (uint32_t)(hash_bytes(node->name, strlen(node->name)) % 8);

	if (node->is_group)
		return GROUP_FILL;
	return kinds[node->kind].fill - 0x001000 + shade * 0x000400;
}

static void describe_weight(const void *context, uint32_t id, char *text, size_t size)
{
	const struct picture *picture = context;
	const struct call_node *nodes = picture->tree.nodes.items;
	struct weight_text weight;

	snprintf(text, size, "%s %s, %.2f%%",
		 weight_format(&picture->table, nodes[id].total, &weight),
		 picture->table.value_name, weight_share(nodes[id].total, nodes[0].total));
}

struct error *svg_write(const struct profile *profile, const struct view_options *options,
			FILE *stream)
{
	AUTO(picture) picture = { 0 };
	char subtitle[256], duration[40] = "", left_out[64] = "";
	struct weight_text total;
	size_t negatives = 0;

	TRY(frame_table_init(&picture.table, profile, options));
	TRY(call_tree_add(&picture.tree, &picture.table));
	VECTOR_EACH(node, &picture.tree.nodes) {
		negatives += node->self < 0;
		node->self = MAX(node->self, 0);
	}
	TRY(call_tree_finish(&picture.tree));

	if (profile->duration > 0)
		snprintf(duration, sizeof duration, " in %.2f s",
			 (double)profile->duration / SECOND);
	if (negatives)
		snprintf(left_out, sizeof left_out, "; %zu left out as negative", negatives);
	snprintf(subtitle, sizeof subtitle, "%s %.80s%s%s",
		 weight_format(&picture.table, picture.tree.nodes.items[0].total, &total),
		 picture.table.value_name, duration, left_out);
	return svg_draw(&picture.tree,
			&(struct svg_style){ .title = options->title,
					     .subtitle = subtitle,
					     .legend = kinds,
					     .fill = fill_by_kind,
					     .describe = describe_weight,
					     .context = &picture },
			stream);
}
