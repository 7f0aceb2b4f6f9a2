#include "agent/push/series.h"

#include <ctype.h>
#include <stdio.h>

#include "base/numbers.h"

enum {
	/* The server allows 30 labels with __name__ and __delta__, and values of 2,048 bytes. */
	MOST_LABELS = 28,
	TEXT_SIZE = 1024,
	SHORTEST_CONTAINER_ID = 12,
};

#define SERVICE_SUFFIX ".service"

struct relabeller {
	struct profile *profile;
	struct map done; /* From a set of labels to the one that replaces it. */
	/* While values are being capped: the label, and the strings that it may still have. */
	const char *capped_key;
	struct map kept;
};

static void relabeller_deinit(struct relabeller *relabeller)
{
	map_deinit(&relabeller->done);
	map_deinit(&relabeller->kept);
}

static const char *text_of(const struct profile *profile, uint32_t set, const char *key)
{
	return profile_string(profile, profile_find_label(profile, set, key).text);
}

/* Adds the first `length` bytes, or as many whole characters as the server takes. */
static struct error *add_start(struct profile *profile, const char *text, size_t length,
			       uint32_t *id)
{
	char start[TEXT_SIZE];

	if (length >= sizeof start)
		for (length = sizeof start - 1; length && (text[length] & 0xc0) == 0x80;)
			length--;
	snprintf(start, sizeof start, "%.*s", (int)length, text);
	return profile_add_string(profile, start, id);
}

/* Kernel threads have their CPU and more after a slash: kworker/3:1-events. */
static size_t process_length(const char *process)
{
	return strcspn(process, "/") ?: strlen(process);
}

/*
 * How much of a unit's name is the same for all its instances; 0 for those that are made anew for
 * each login or command: session-7.scope, run-u12.service, and all that run in user@1000.service.
 */
static size_t service_length(const char *unit)
{
	size_t length = strlen(unit), suffix = strlen(SERVICE_SUFFIX);

	if (length <= suffix || strcmp(unit + length - suffix, SERVICE_SUFFIX) != 0 ||
	    !strncmp(unit, "run-", 4) || !strncmp(unit, "user@", 5))
		return 0;
	return MIN(length - suffix, strcspn(unit, "@"));
}

static bool is_container_id(const char *container)
{
	size_t length = strspn(container, "0123456789abcdef");

	return length >= SHORTEST_CONTAINER_ID && !container[length];
}

static struct error *add_service(struct profile *profile, uint32_t set, uint32_t *id)
{
	const char *container = text_of(profile, set, LABEL_CONTAINER);
	const char *process = text_of(profile, set, LABEL_PROCESS);
	const char *unit = text_of(profile, set, LABEL_UNIT);

	if (*container && !is_container_id(container))
		return add_start(profile, container, strlen(container), id);
	/* The unit around a container is often the runtime's, which all containers share. */
	if (!*container && service_length(unit))
		return add_start(profile, unit, service_length(unit), id);
	if (*process)
		return add_start(profile, process, process_length(process), id);
	return profile_add_string(profile, PUSH_OTHER, id);
}

/* sshd@3-10.0.0.1:22.service is made for one connection, so it is sent as sshd@.service. */
static struct error *add_unit(struct profile *profile, const char *unit, uint32_t *id)
{
	size_t length = service_length(unit);
	char template[TEXT_SIZE];

	if (length && unit[length] == '@' && isdigit((unsigned char)unit[length + 1]) &&
	    strpbrk(unit + length, ":")) {
		snprintf(template, sizeof template, "%.*s@" SERVICE_SUFFIX, (int)length, unit);
		return profile_add_string(profile, template, id);
	}
	return add_start(profile, unit, length ? strlen(unit) : 0, id);
}

static bool is_sent(const char *key)
{
	static const char *const unsent[] = { LABEL_THREAD, LABEL_CGROUP, LABEL_TRUNCATED,
					      LABEL_SERVICE };
	size_t length = strspn(key, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				    "0123456789_.");

	for (size_t i = 0; i < ARRAY_COUNT(unsent); i++)
		if (!strcmp(key, unsent[i]))
			return false;
	return length && length < TEXT_SIZE && !key[length] && !isdigit((unsigned char)key[0]) &&
	       strncmp(key, "__", 2) != 0;
}

static struct error *choose_labels(struct profile *profile, uint32_t *set)
{
	struct reader reader = profile_labels(profile, *set);
	struct profile_label labels[MOST_LABELS] = { 0 }, label;
	size_t count = 1;

	TRY(profile_add_string(profile, LABEL_SERVICE, &labels[0].key));
	labels[0].text = profile_find_label(profile, *set, LABEL_SERVICE).text;
	if (!labels[0].text)
		TRY(add_service(profile, *set, &labels[0].text));
	while (profile_next_label(&reader, &label)) {
		const char *key = profile_string(profile, label.key);
		const char *text = profile_string(profile, label.text);

		if (!is_sent(key))
			continue;
		if (!strcmp(key, LABEL_UNIT))
			TRY(add_unit(profile, text, &label.text));
		else
			TRY(add_start(profile, text,
				      strcmp(key, LABEL_PROCESS) ? strlen(text)
								 : process_length(text),
				      &label.text));
		if (!label.text)
			continue;
		/*
		 * Of too many labels the last go, but never the host, which tells machines apart.
		 */
		if (count == MOST_LABELS && !strcmp(key, LABEL_HOST))
			count--;
		if (count < MOST_LABELS)
			labels[count++] = label;
	}
	return profile_add_labels(profile, labels, count, set);
}

static struct error *cap_labels(const struct relabeller *relabeller, uint32_t *set)
{
	struct profile *profile = relabeller->profile;
	struct reader reader = profile_labels(profile, *set);
	struct profile_label labels[MOST_LABELS], label;
	size_t count = 0;

	while (count < MOST_LABELS && profile_next_label(&reader, &label)) {
		if (!strcmp(profile_string(profile, label.key), relabeller->capped_key) &&
		    !map_find(&relabeller->kept, label.text))
			TRY(profile_add_string(profile, PUSH_OTHER, &label.text));
		labels[count++] = label;
	}
	return profile_add_labels(profile, labels, count, set);
}

static struct error *relabel(void *context, struct profile_sample *sample, bool *keep)
{
	struct relabeller *relabeller = context;
	struct map_entry *entry;

	*keep = true;
	TRY(map_enter(&relabeller->done, sample->labels, &entry));
	if (!entry->number) {
		TRY(relabeller->capped_key ? cap_labels(relabeller, &sample->labels)
					   : choose_labels(relabeller->profile, &sample->labels));
		entry->number = sample->labels;
	}
	sample->labels = (uint32_t)entry->number;
	return NULL;
}

static int compare_heaviest_first(const void *left, const void *right)
{
	const struct map_entry *a = left, *b = right;

	return COMPARE(b->number, a->number) ?: COMPARE(a->key, b->key);
}

/* Leaves the label `key` its `most` heaviest values. */
static struct error *cap(struct profile *profile, const char *key, size_t most)
{
	AUTO(relabeller) relabeller = { profile, .capped_key = key };
	AUTO_VECTOR VECTOR(struct map_entry) ranking = { 0 };

	VECTOR_EACH(sample, &profile->samples) {
		struct map_entry *weight;

		TRY(map_enter(&relabeller.kept,
			      profile_find_label(profile, sample->labels, key).text, &weight));
		weight->number += (uint64_t)profile_values(profile, sample)[0];
	}
	if (relabeller.kept.count <= most)
		return NULL;
	MAP_EACH(weight, &relabeller.kept)
		TRY(VECTOR_PUSH(&ranking, *weight));
	VECTOR_SORT(&ranking, compare_heaviest_first);
	for (size_t i = most; i < ranking.count; i++)
		map_remove(&relabeller.kept, ranking.items[i].key);
	return profile_rewrite_samples(profile, relabel, &relabeller);
}

struct error *push_series_relabel(struct profile *profile)
{
	AUTO(relabeller) relabeller = { .profile = profile };

	TRY(profile_rewrite_samples(profile, relabel, &relabeller));
	TRY(cap(profile, LABEL_SERVICE, PUSH_MOST_SERVICES));
	return cap(profile, LABEL_PROCESS, PUSH_MOST_PROCESSES);
}
