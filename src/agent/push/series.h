/*
 * Pyroscope makes a series of every distinct set of text labels, and has a limit on series. So the
 * labels that change with every thread, process or login go, and each sample gets a service.
 */
#pragma once

#include "profile/profile.h"

#define LABEL_SERVICE "service_name"

enum {
	/* In one profile. The lighter ones are summed under PUSH_OTHER. */
	PUSH_MOST_SERVICES = 64,
	PUSH_MOST_PROCESSES = 256,
};

#define PUSH_OTHER "other"

/* Afterwards every sample has the label LABEL_SERVICE, and only labels that the server takes. */
MUST_CHECK struct error *push_series_relabel(struct profile *profile);
