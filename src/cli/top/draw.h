/* Puts the live view on the terminal. */
#pragma once

#include "cli/top/live.h"

/* Scrolls so that the cursor is seen. */
void live_draw(struct live *live);

int live_visible_rows(void);

/* The first rows as text, to be left behind when the screen is gone. */
void live_write(const struct live *live, size_t most_rows, FILE *stream);
