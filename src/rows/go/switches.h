/* Rows for Go's assembly functions that move the stack pointer where the PC table cannot follow. */
#pragma once

#include "rows/go/frame.h"

MUST_CHECK struct error *go_add_switching_rows(const struct go_frame *frame, struct row_set *rows);
