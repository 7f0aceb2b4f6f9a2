/*
 * A profile as the bodies of push requests. The server judges each series of a request by itself
 * but gives one answer, so a request holds just one: a retry then repeats nothing that was taken.
 */
#pragma once

#include "profile/profile.h"

struct push_requests {
	VECTOR(struct bytes) bodies;
};

/* Changes the profile. The same profile always gives the same bodies, and at least one. */
MUST_CHECK struct error *push_requests_init(struct push_requests *requests,
					    struct profile *profile);
void push_requests_deinit(struct push_requests *requests);
