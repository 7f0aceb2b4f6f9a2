/* The course of one recording in time: its start, what ends it, and what becomes of a command. */
#pragma once

#include "cli/record/targets.h"
#include "process/launch.h"

enum session_end {
	END_NOT_YET,
	END_TARGET,
	END_DURATION,
	END_SIGNAL,
};

struct session {
	const struct record_options *options;
	struct launch command;
	struct targets targets;
	struct recorder *recorder;
	int signals; /* A signalfd. */
	/*
	 * Is called after each round of work, and may set `end`. If it is there before
	 * session_begin(), the recorder is made for a live view.
	 */
	struct error *(*attend)(struct session *session, void *context);
	void *attend_context;
	uint64_t attend_due; /* If not zero, a round of work comes at this time. */
	bool is_continuous;  /* As in the recorder's options. */
	/* Files or directories that it writes, besides those of `options`. */
	const char *written[2];

	uint64_t start_due;	   /* When --delay is over. */
	uint64_t started, stopped; /* When sampling did; zero until then. */
	enum session_end end;
	int signal;		   /* The first that asked us to stop. */
	bool signal_from_terminal; /* Then the command has had it too. */
};

#define SESSION_OF(record_options) \
	((struct session){ .options = (record_options), .targets = NO_TARGETS, .signals = -1 })

/*
 * Readies the recorder, gives up the capabilities that are no longer needed, and lets the command
 * go. If this fails, nothing has been recorded.
 */
MUST_CHECK struct error *session_begin(struct session *session, bool stdout_is_taken);
/* Its two halves. The command is let go in the second. */
MUST_CHECK struct error *session_prepare(struct session *session, bool stdout_is_taken);
MUST_CHECK struct error *session_let_go(struct session *session);
void session_deinit(struct session *session);

/* Another recorder like the one that session_begin() made, not yet started. */
MUST_CHECK struct error *session_make_recorder(const struct session *session,
					       struct recorder **recorder);

/* Records until the end, and stops the recorder. After a failure it still holds its samples. */
MUST_CHECK struct error *session_record(struct session *session);

/* The time spent sampling. */
uint64_t session_elapsed(const struct session *session);

/* Destroys the recorder, sees the command out, and returns the exit status. */
int session_finish(struct session *session);
