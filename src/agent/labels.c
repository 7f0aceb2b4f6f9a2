#include "agent/labels.h"

#include <string.h>

#include "base/numbers.h"
#include "process/containers.h"

struct labeller {
	struct profile *profile;
	const struct fixed_labels *fixed;
	struct map done; /* From each set of labels to the fuller one. */
	VECTOR(struct profile_label) labels;
};

static void labeller_deinit(struct labeller *labeller)
{
	map_deinit(&labeller->done);
	VECTOR_DEINIT(&labeller->labels);
}

bool label_is_reserved(const char *key)
{
	static const char *const reserved[] = {
		LABEL_PROCESS,	 LABEL_THREAD,	  LABEL_PID,  LABEL_TID, LABEL_CGROUP,
		LABEL_CONTAINER, LABEL_TRUNCATED, LABEL_UNIT, LABEL_POD, "time",
	};

	for (size_t i = 0; i < ARRAY_COUNT(reserved); i++)
		if (!strcmp(key, reserved[i]))
			return true;
	return false;
}

static struct error *add(struct labeller *labeller, const char *key, const char *text)
{
	struct profile_label label = { 0 };

	TRY(profile_add_string(labeller->profile, key, &label.key));
	TRY(profile_add_string(labeller->profile, text, &label.text));
	return VECTOR_PUSH(&labeller->labels, label);
}

static struct error *extend(struct labeller *labeller, uint32_t *id)
{
	struct profile *profile = labeller->profile;
	const char *cgroup =
		profile_string(profile, profile_find_label(profile, *id, LABEL_CGROUP).text);
	struct reader set = profile_labels(profile, *id);
	struct profile_label label;
	char name[CONTAINER_ID_SIZE];

	labeller->labels.count = 0;
	while (profile_next_label(&set, &label))
		TRY(VECTOR_PUSH(&labeller->labels, label));
	if (unit_of_cgroup(cgroup, name))
		TRY(add(labeller, LABEL_UNIT, name));
	if (pod_of_cgroup(cgroup, name))
		TRY(add(labeller, LABEL_POD, name));
	VECTOR_EACH(fixed, &labeller->fixed->all)
		TRY(add(labeller, fixed->key, fixed->text));
	return profile_add_labels(profile, labeller->labels.items, labeller->labels.count, id);
}

static struct error *relabel(void *context, struct profile_sample *sample, bool *keep)
{
	struct labeller *labeller = context;
	struct map_entry *entry;

	*keep = true;
	TRY(map_enter(&labeller->done, sample->labels, &entry));
	if (!entry->number) {
		TRY(extend(labeller, &sample->labels));
		entry->number = sample->labels;
	}
	sample->labels = (uint32_t)entry->number;
	return NULL;
}

struct error *labels_add_to_samples(struct profile *profile, const struct fixed_labels *fixed)
{
	AUTO(labeller) labeller = { profile, .fixed = fixed };

	return profile_rewrite_samples(profile, relabel, &labeller);
}
