/*
 * Sends a directory's profiles to Pyroscope's push API, oldest first, from a thread of its own.
 * No call waits for the network. Which files have been dealt with is kept in the subdirectory
 * PUSH_LEDGER, so every other profile is sent, after a restart too. See docs/push.md.
 *
 * All but push_create() accept a NULL `push`, which stands for an agent that does not push.
 */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/error.h"

#define PUSH_LEDGER ".pushed"

/* The strings must outlive the sender. NULL or 0 is "not given". */
struct push_options {
	const char *url;
	const char *token_file, *basic_auth_file;
	const char *tenant;
	const char *ca_file, *certificate_file, *key_file;
	const char *proxy;
	uint64_t timeout; /* Of one request, in nanoseconds. */
};

struct push;

/*
 * Checks the options, loads libcurl, queues the unsent files of `directory`, which must exist, and
 * starts to send. `directory` must outlive it. Without a URL, `*push` is NULL. `warnings` is called
 * only from within these functions, on the caller's thread.
 */
MUST_CHECK struct error *push_create(const struct push_options *options, const char *directory,
				     const struct warnings *warnings, struct push **push);

/* Stops within about a second, even in a request. What is unsent waits for the next start. */
void push_destroy(struct push *push);
DEFINE_AUTO_PTR(push)

/* A finished profile is now in the directory. Here and below, `name` has no directory part. */
void push_add(struct push *push, const char *name);

/* The path now leads to another directory. Unsent profiles that are not in it count as dropped. */
void push_reopen(struct push *push);

/* Call this after deleting a profile. If it was unsent, it is counted and reported as dropped. */
void push_forget(struct push *push, const char *name);

/* Passes on what the thread has had to say. Cheap: call it about once a second. */
void push_report(struct push *push);

/*
 * Before stopping: tries again now, and waits until all is sent, a request fails, or `timeout`
 * nanoseconds pass. Reports how many profiles are left.
 */
void push_flush(struct push *push, uint64_t timeout);

/* The counters unspool_agent_push_*, in Prometheus's text format, with HELP and TYPE lines. */
void push_write_metrics(struct push *push, FILE *stream);
