/* The files that a recording is saved to. */
#pragma once

#include "base/output.h"
#include "cli/record/options.h"
#include "views/view.h"

struct record_output {
	struct output file;
	bool is_stats; /* Otherwise it is the profile, in `format`. */
	enum view_format format;
	bool saved;
};

struct record_outputs {
	VECTOR(struct record_output) list;
	bool use_stdout;
};

MUST_CHECK struct error *record_outputs_open(struct record_outputs *outputs,
					     const struct record_options *options);
void record_outputs_deinit(struct record_outputs *outputs);

/*
 * Saves all that can be saved, prints why the others failed, and returns whether none did.
 * Without a profile, only the statistics are saved.
 */
bool record_outputs_save(struct record_outputs *outputs, const struct profile *profile,
			 const char *title, const struct recorder_stats *stats);

/* Whether any output is a regular file, and so can be written more than once. */
bool record_outputs_have_file(const struct record_outputs *outputs);

/* Puts a profile with no samples at each of those that does not exist yet, as far as it can. */
void record_outputs_hold_places(struct record_outputs *outputs, const struct profile *empty,
				const char *title);

/* Saves only to regular files, as many as it can. Gives the first failure. */
MUST_CHECK struct error *record_outputs_replace_files(struct record_outputs *outputs,
						      const struct profile *profile,
						      const char *title,
						      const struct recorder_stats *stats);
