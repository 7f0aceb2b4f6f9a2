#include "profile/timeline.h"

#include <string.h>

struct error *timeline_begin(struct profile *profile, uint32_t *key)
{
	uint32_t unit;

	TRY(profile_add_string(profile, LABEL_TIME, key));
	TRY(profile_add_string(profile, TIMELINE_UNIT, &unit));
	return profile_set_label_unit(profile, *key, unit);
}

uint32_t timeline_key(const struct profile *profile)
{
	const struct map_entry *unit;
	uint32_t key;

	if (!intern_find(&profile->strings, LABEL_TIME, strlen(LABEL_TIME), &key))
		return 0;
	unit = map_find(&profile->label_units, key);
	return unit && !strcmp(profile_string(profile, (uint32_t)unit->number), TIMELINE_UNIT) ? key
											       : 0;
}

int64_t timeline_time(const struct profile *profile, uint32_t key, uint32_t labels)
{
	struct reader set = profile_labels(profile, labels);
	struct profile_label label;
	int64_t time;

	while (key && profile_next_label(&set, &label))
		if (label.key == key && !label.text)
			return __builtin_mul_overflow(label.number, TIMELINE_TICK, &time) ? -1
											  : time;
	return -1;
}

struct error *timeline_shift(struct profile *profile, uint32_t key, int64_t nanoseconds,
			     uint32_t *labels)
{
	AUTO_VECTOR VECTOR(struct profile_label) shifted = { 0 };
	struct reader set = profile_labels(profile, *labels);
	struct profile_label label;

	if (!key || !nanoseconds)
		return NULL;
	while (profile_next_label(&set, &label)) {
		if (label.key == key && !label.text)
			label.number = profile_sum(label.number, nanoseconds / TIMELINE_TICK);
		TRY(VECTOR_PUSH(&shifted, label));
	}
	return profile_add_labels(profile, shifted.items, shifted.count, labels);
}
