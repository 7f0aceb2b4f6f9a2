/*
 * Writes untrusted names so that they stay text. Every form gives valid UTF-8 on one line. A byte
 * that is not UTF-8 is shown as \xNN, so that different names stay different.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* Control characters, and those that reorder or break a line, are shown as \xNN or \uNNNN. */
void text_write_terminal(FILE *stream, const char *text);

/* The same, cut at a character to fit `size` bytes with the NUL. Returns `buffer`. */
char *text_for_terminal(char *buffer, size_t size, const char *text);

/* One frame of a folded stack: as for a terminal, and ';' becomes ':'. */
void text_write_folded(FILE *stream, const char *text);

/* For XML or HTML content, or a quoted attribute: as for a terminal, with entities. */
void text_write_xml(FILE *stream, const char *text);

/* A JSON string, with its quotes. It is safe inside <script>. */
void text_write_json(FILE *stream, const char *text);

/* Changes only the bytes that are not UTF-8. */
void text_write_utf8(FILE *stream, const char *text);
bool text_is_utf8(const char *text);
