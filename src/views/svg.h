/* A flame graph as a standalone picture. It holds no script: a box's <title> is its tooltip. */
#pragma once

#include "views/call_tree.h"

struct svg_key {
	const char *label;
	uint32_t fill; /* 0xRRGGBB */
};

/* All strings are plain text, which the writer escapes. */
struct svg_style {
	const char *title, *subtitle;
	const struct svg_key *legend; /* Ends with a NULL label. */
	/* A box's colour, as 0xRRGGBB. Its label is dark or white, whichever shows. */
	uint32_t (*fill)(const void *context, uint32_t node);
	/* The figures in a box's tooltip, which follow its name. */
	void (*describe)(const void *context, uint32_t node, char *text, size_t size);
	const void *context;
};

/* `tree` is finished, and no `self` in it is negative. A box's width is its `total`. */
MUST_CHECK struct error *svg_draw(const struct call_tree *tree, const struct svg_style *style,
				  FILE *stream);

/* Draws a profile, coloured by the kinds of its frames. */
MUST_CHECK struct error *svg_write(const struct profile *profile,
				   const struct view_options *options, FILE *stream);
