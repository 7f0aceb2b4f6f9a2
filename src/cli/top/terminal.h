/* The terminal under curses. A process has one, and gets it back however it ends. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Takes the terminal of stdout. Keys come from stdin if that is a terminal, else from /dev/tty. */
MUST_CHECK struct error *terminal_open(void);
/* Does nothing unless it is open. */
void terminal_close(void);

/* Whether it has been hung up. */
bool terminal_is_gone(void);

/* Draws untrusted text at the cursor. What would pass column `end` gives way to a '>'. */
void terminal_put(const char *text, int end);
