/* CPython's line tables. Each gives the line of the instruction at a byte offset, or 0. */
#pragma once

#include "base/reader.h"

/* 3.10: pairs of a length in bytes and a change of line. */
uint32_t line_in_pairs(struct bytes table, uint32_t first_line, uint32_t offset);

/* From 3.11 on: entries of several forms, which also hold columns. */
uint32_t line_in_locations(struct bytes table, uint32_t first_line, uint32_t offset);
