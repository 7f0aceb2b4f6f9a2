/* Opening the file behind a mapping, wherever it is now. */
#pragma once

#include "process/identity.h"

enum {
	LOCATE_ANCESTORS = 6
};

struct locate_request {
	const struct file_identity *identity;
	const char *path; /* As the kernel reported it. */
	uint64_t start, end;
	uint64_t time; /* When the code ran, by clock_now(). */
	pid_t task;    /* One that has the mapping, or had it. */
	/* Their root directories stand in for that of a task that is gone. Zero ends the list. */
	pid_t ancestors[LOCATE_ANCESTORS];
};

/*
 * `*fd` is a regular file of the right identity. The error's code is EAGAIN if it was found, but
 * may have been written to since the code ran: for code that runs later, it may be the right one.
 */
MUST_CHECK struct error *locate_file(struct identity_probe *probe,
				     const struct locate_request *request, int *fd);

/* For after the file has been read: fails with EAGAIN if it has changed since it ran. */
MUST_CHECK struct error *locate_confirm(const struct locate_request *request, int fd);

/* The root directory of the task or its nearest live ancestor; -1 if that is our own. */
int locate_foreign_root(const struct locate_request *request);
