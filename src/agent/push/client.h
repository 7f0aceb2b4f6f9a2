/* One call of the push API over HTTP, through libcurl, and what its answer means. */
#pragma once

#include <stdatomic.h>

#include "agent/push.h"
#include "base/reader.h"

enum push_verdict {
	PUSH_TAKEN,
	PUSH_REFUSED, /* For good: the fault lies in this request. */
	PUSH_FAILED,  /* The same request may succeed later. */
};

struct push_answer {
	enum push_verdict verdict;
	long cause;	      /* An HTTP status, or negative: tells one failure from another. */
	uint64_t retry_after; /* Nanoseconds that the server asked us to wait, or 0. */
	char reason[640];     /* Unless taken. It never holds the credentials. */
};

struct push_client;

/*
 * A request is given up within about a second of `*stop` becoming true. Destroy `*client` after a
 * failure too.
 */
MUST_CHECK struct error *push_client_create(const struct push_options *options,
					    const atomic_bool *stop, struct push_client **client);
void push_client_destroy(struct push_client *client);

void push_client_send(struct push_client *client, struct bytes body, struct push_answer *answer);
