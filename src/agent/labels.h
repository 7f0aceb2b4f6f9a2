/* The labels that tell one machine's and one service's samples from the rest of a fleet's. */
#pragma once

#include "profile/profile.h"

struct fixed_label {
	const char *key, *text;
};

struct fixed_labels {
	VECTOR(struct fixed_label) all;
};

/* Whether samples can have a label with this key of their own. */
bool label_is_reserved(const char *key);

/* Gives every sample the `fixed` labels, and the unit and the pod that its cgroup tells. */
MUST_CHECK struct error *labels_add_to_samples(struct profile *profile,
					       const struct fixed_labels *fixed);
