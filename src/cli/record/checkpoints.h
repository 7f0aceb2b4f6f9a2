/*
 * Saving a recording as it goes, so that SIGKILL costs only its last seconds. A child process
 * writes each checkpoint from its copy of our memory, so a slow disk holds up no sample.
 */
#pragma once

#include "cli/record/outputs.h"
#include "cli/record/session.h"

struct checkpoints {
	struct record_outputs *outputs;
	uint64_t begun, due; /* The last one, and the next. */
	pid_t writer;	     /* 0 if none is at work. */
	int complaints;	     /* While one is: a pipe, in which it says what went wrong. */
	bool has_complained;
};

/*
 * Until the first checkpoint, a profile with no samples stands in where there is no earlier file.
 * What keeps that from being written is told when it also stops a checkpoint.
 */
MUST_CHECK struct error *checkpoints_begin(struct checkpoints *checkpoints,
					   const struct session *session);

/* The session's `attend`, with the checkpoints as its context. It never fails. */
struct error *checkpoints_attend(struct session *session, void *context);

/* Abandons the one that is being written, which must not land on the finished profile. */
void checkpoints_end(struct checkpoints *checkpoints);
