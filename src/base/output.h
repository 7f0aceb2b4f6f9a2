/*
 * Files that appear whole or not at all. Until the commit, and if it fails, an earlier file at
 * the same path is untouched.
 *
 * "-" is stdout. Open descriptors (/dev/stdout, /dev/fd/N), character devices and FIFOs are
 * written directly. Any other symbolic link at the path is replaced, not followed, because root
 * often writes to directories where others can plant one. Under sudo the file belongs to the
 * calling user.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/error.h"

/* All zero is a closed output. */
struct output {
	FILE *stream;
	char *path;	    /* For messages. */
	const char *name;   /* The last part of `path`; NULL if the stream is written directly. */
	int directory;	    /* Open while `name` is set. */
	char temporary[32]; /* The unfinished file's name in `directory`, if it has one. */
	struct stat placeholder; /* Of the file that output_hold_place() made; else all zero. */
};

/* Fails now for any path that the commit is known to fail for. Waits for a FIFO's reader. */
MUST_CHECK struct error *output_open(struct output *output, const char *path);

/*
 * Where nothing stands at the path of a regular file, puts there what `fill` writes, so that a kill
 * leaves that. Unless something has replaced it by then, output_deinit() removes it.
 */
MUST_CHECK struct error *output_hold_place(struct output *output,
					   struct error *(*fill)(void *context, FILE *stream),
					   void *context);

/* Closes the stream and puts the file in place. Reports any earlier write error as well. */
MUST_CHECK struct error *output_commit(struct output *output);

/*
 * Discards what has not been committed of a regular file, and closes its stream. The directory
 * stays open, for output_resume(). Any other output is left as it is.
 */
void output_set_aside(struct output *output);

/* Begins the file again, if it has been set aside or committed. */
MUST_CHECK struct error *output_resume(struct output *output);

/* For a signal handler that ends the process. */
void output_unlink_temporary(const struct output *output);

/* Discards what has not been committed. */
void output_deinit(struct output *output);

/* Whether committing one of these would replace the other. */
bool output_same_file(const struct output *one, const struct output *other);
