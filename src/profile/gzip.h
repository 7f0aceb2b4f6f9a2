/* gzip over standard streams. */
#pragma once

#define ZLIB_CONST
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <zlib.h>

#include "base/vector.h"

/* It must not move once it is set up. A failure is kept for gzip_writer_finish() to report. */
struct gzip_writer {
	z_stream deflater;
	FILE *stream;
	int write_errno;
	size_t waiting_size;
	uint8_t waiting[16384];
};

MUST_CHECK struct error *gzip_writer_init(struct gzip_writer *writer, FILE *stream, bool is_quick);
void gzip_writer_deinit(struct gzip_writer *writer);
void gzip_write(struct gzip_writer *writer, const uint8_t *data, size_t size);
/* Says that another kind of data follows, which then gets Huffman codes of its own. */
void gzip_end_block(struct gzip_writer *writer);
MUST_CHECK struct error *gzip_writer_finish(struct gzip_writer *writer);

struct gzip_content {
	VECTOR(uint8_t) bytes;
};

/* Reads all of `stream` into the empty `content`, inflating gzip. It fails past `limit` bytes. */
MUST_CHECK struct error *gzip_content_read(struct gzip_content *content, FILE *stream,
					   size_t limit);
void gzip_content_deinit(struct gzip_content *content);
