/* The live view: what it shows, and what each key does to that. The terminal must be open. */
#pragma once

#include "views/live/tally.h"

/* A function by its bytes, which outlast its number. */
struct live_key {
	void *data;
	size_t size;
};

enum live_page {
	PAGE_TABLE,
	PAGE_HELP,
	PAGE_OUTPUT,
};

struct live {
	/* The owner keeps these current. */
	const char *title;
	uint64_t lost;
	const char *output; /* The latest of the command's output and our messages; may be NULL. */
	uint64_t output_lines;

	struct history history;
	struct live_tally tally;
	uint64_t window, first_window;
	enum live_order order;
	VECTOR(struct live_key) chain;
	bool callees;
	char search[128];
	bool is_typing, is_paused;
	enum live_page page;
	/* Once moved, the cursor stays on its function as the rows change places. */
	struct live_key selected;
	size_t cursor, first_row;
	bool was_reset; /* Then the samples on their way are too old. */
	bool wants_to_quit;
};

void live_init(struct live *live, const char *title, uint64_t window);
void live_deinit(struct live *live);

/* `profile` holds the samples of the last `duration` nanoseconds. */
MUST_CHECK struct error *live_add(struct live *live, const struct profile *profile,
				  uint64_t duration);

/* Acts on the keys that are waiting. */
MUST_CHECK struct error *live_read_keys(struct live *live, bool *has_changed);

/* Goes back to all functions, by self. */
MUST_CHECK struct error *live_go_home(struct live *live);
