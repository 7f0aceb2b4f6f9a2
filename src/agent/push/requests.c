#include "agent/push/requests.h"

#include <inttypes.h>
#include <limits.h>

#include "agent/push/pyroscope.pb-c.h"
#include "agent/push/series.h"
#include "base/clock.h"
#include "base/numbers.h"
#include "names/location.h"
#include "profile/pprof.h"

enum {
	/* The server's default limit. */
	MOST_SAMPLES = 16000,
	/* Inflated. Beyond its rate limiter's burst, 2 MiB by default, it answers 429 for ever. */
	MOST_BYTES = 1 << 20,
	UUID_SIZE = 37,
};

struct member {
	uint32_t service, stack, sample;
};

struct splitter {
	const struct profile *profile;
	struct push_requests *requests;
	VECTOR(struct member) members; /* One for each sample, by service. */
	VECTOR(Pyroscope__Label) labels;
};

static void splitter_deinit(struct splitter *splitter)
{
	free(splitter->members.items);
	free(splitter->labels.items);
}

void push_requests_deinit(struct push_requests *requests)
{
	VECTOR_EACH(body, &requests->bodies)
		free((void *)body->data);
	VECTOR_DEINIT(&requests->bodies);
}

/* A UUID of version 8 from the 128-bit FNV-1a hash, so that a repeat has the same one. */
static void make_id(const char *data, size_t size, char id[UUID_SIZE])
{
	const unsigned __int128 prime = (unsigned __int128)1 << 88 | 0x13b;
	unsigned __int128 hash = (unsigned __int128)0x6c62272e07bb0142 << 64 | 0x62b821756295c58d;
	uint64_t high, low;

	for (size_t i = 0; i < size; i++)
		hash = (hash ^ (uint8_t)data[i]) * prime;
	high = (uint64_t)(hash >> 64);
	low = (uint64_t)hash;
	snprintf(id, UUID_SIZE, "%08x-%04x-8%03x-%04x-%012" PRIx64, (uint32_t)(high >> 32),
		 (uint16_t)(high >> 16), (unsigned)(high & 0xfff),
		 (unsigned)(low >> 48 & 0x3fff) | 0x8000, low & 0xffffffffffff);
}

static struct error *add_label(struct splitter *splitter, const char *name, const char *value)
{
	Pyroscope__Label label = PYROSCOPE__LABEL__INIT;

	VECTOR_EACH(other, &splitter->labels)
		if (!strcmp(other->name, name))
			return NULL;
	label.name = (char *)name;
	label.value = (char *)value;
	return VECTOR_PUSH(&splitter->labels, label);
}

/* The series gets the labels that all these samples share. */
static struct error *find_labels(struct splitter *splitter, const struct member *members,
				 size_t count)
{
	const struct profile *profile = splitter->profile;
	const struct profile_sample *samples = profile->samples.items;
	struct reader set = profile_labels(profile, count ? samples[members->sample].labels : 0);
	struct profile_label label;

	splitter->labels.count = 0;
	TRY(add_label(splitter, "__name__", "process_cpu"));
	/* The values are not running totals, of which the server would take differences. */
	TRY(add_label(splitter, "__delta__", "false"));
	while (profile_next_label(&set, &label)) {
		const char *key = profile_string(profile, label.key);
		size_t same = 1;

		while (same < count &&
		       profile_find_label(profile, samples[members[same].sample].labels, key)
				       .text == label.text)
			same++;
		if (same == count)
			TRY(add_label(splitter, key, profile_string(profile, label.text)));
	}
	/* An idle interval has no service. The server takes it, and stores nothing. */
	return add_label(splitter, LABEL_SERVICE, PUSH_OTHER);
}

static struct error *add_body(struct splitter *splitter, char *pprof, size_t size)
{
	Pyroscope__Upload upload = PYROSCOPE__UPLOAD__INIT, *uploads = &upload;
	Pyroscope__Series series = PYROSCOPE__SERIES__INIT, *only = &series;
	Pyroscope__Request request = PYROSCOPE__REQUEST__INIT;
	AUTO_VECTOR VECTOR(Pyroscope__Label *) labels = { 0 };
	struct push_requests *requests = splitter->requests;
	char id[UUID_SIZE];
	uint8_t *body;

	VECTOR_EACH(label, &splitter->labels)
		TRY(VECTOR_PUSH(&labels, label));
	make_id(pprof, size, id);
	upload.pprof = (ProtobufCBinaryData){ size, (uint8_t *)pprof };
	upload.id = id;
	series.n_labels = labels.count;
	series.labels = labels.items;
	series.n_uploads = 1;
	series.uploads = &uploads;
	request.n_series = 1;
	request.series = &only;
	TRY(VECTOR_RESERVE(&requests->bodies, 1));
	body = malloc(pyroscope__request__get_packed_size(&request));
	if (!body)
		return error_no_memory();
	requests->bodies.items[requests->bodies.count++] =
		(struct bytes){ body, pyroscope__request__pack(&request, body) };
	return NULL;
}

/* Writes some of the samples, through a view that shares all else with the profile. */
static struct error *write_part(const struct profile *profile, const struct member *members,
				size_t count, unsigned part, char **pprof, size_t *size)
{
	AUTO_VECTOR VECTOR(struct profile_sample) samples = { 0 };
	AUTO_VECTOR VECTOR(int64_t) values = { 0 };
	struct profile view = *profile;
	struct error *error;
	FILE *stream;

	for (size_t i = 0; i < count; i++) {
		const struct profile_sample *sample = &profile->samples.items[members[i].sample];

		TRY(VECTOR_PUSH(&samples, *sample));
		for (size_t type = 0; type < profile->value_types.count; type++)
			TRY(VECTOR_PUSH(&values, profile_values(profile, sample)[type]));
	}
	view.samples.items = samples.items;
	view.samples.count = samples.count;
	view.values.items = values.items;
	view.values.count = values.count;
	/* The server takes two profiles of one series and one millisecond for replicas. */
	view.start_time = profile_sum(view.start_time, (int64_t)(part * MILLISECOND));
	stream = open_memstream(pprof, size);
	if (!stream)
		return error_no_memory();
	error = pprof_write(&view, stream);
	if ((fclose(stream) || !*pprof) && !error)
		return error_no_memory();
	return error;
}

static struct error *add_service(struct splitter *splitter, const struct member *members,
				 size_t left)
{
	size_t most = MOST_SAMPLES;

	for (unsigned part = 0; left || !part;) {
		size_t count = MIN(left, most), size = 0;
		AUTO_FREE char *pprof = NULL;
		uint32_t inflated; /* gzip ends with it. */

		TRY(write_part(splitter->profile, members, count, part, &pprof, &size));
		memcpy(&inflated, pprof + size - sizeof inflated, sizeof inflated);
		if (inflated > MOST_BYTES && count > 1) {
			most = count / (inflated / MOST_BYTES + 1) ?: 1;
			continue;
		}
		TRY(find_labels(splitter, members, count));
		TRY(add_body(splitter, pprof, size));
		members += count;
		left -= count;
		part++;
	}
	return NULL;
}

/* The server leaves a location without lines out of its stack, which would show a false call. */
static struct error *name_by_address(struct profile *profile, uint32_t id)
{
	const struct profile_location *location = &profile->locations.items[id];
	const char *path =
		profile_string(profile, profile_mapping(profile, location->mapping)->path);
	struct profile_function function = { 0 };
	char name[NAME_MAX + sizeof "+0x" + 16];
	struct profile_line line = { 0 };

	if (location->line_count > 1 || location_function(profile, location)->name)
		return NULL;
	snprintf(name, sizeof name, "%.*s+0x%" PRIx64, NAME_MAX,
		 *path ? basename(path) : "[unknown]", location->address);
	TRY(profile_add_string(profile, name, &function.name));
	TRY(profile_add_function(profile, &function, &line.function));
	return profile_name_location(profile, id, &line, 1);
}

static int compare_members(const void *left, const void *right)
{
	const struct member *a = left, *b = right;

	return COMPARE(a->service, b->service) ?:
		       COMPARE(a->stack, b->stack) ?:
						     COMPARE(a->sample, b->sample);
}

struct error *push_requests_init(struct push_requests *requests, struct profile *profile)
{
	AUTO(splitter) splitter = { .profile = profile, .requests = requests };
	size_t count, first = 0;
	struct member *members;

	if (!profile->value_types.count)
		return error_new("it has no sample types");
	for (uint32_t id = 1; id < profile->locations.count; id++)
		TRY(name_by_address(profile, id));
	TRY(push_series_relabel(profile));
	count = profile->samples.count;
	TRY(VECTOR_RESERVE(&splitter.members, count + 1));
	members = splitter.members.items;
	for (uint32_t i = 0; i < count; i++) {
		struct profile_sample sample = profile->samples.items[i];
		uint32_t service = profile_find_label(profile, sample.labels, LABEL_SERVICE).text;

		members[splitter.members.count++] = (struct member){ service, sample.stack, i };
	}
	VECTOR_SORT(&splitter.members, compare_members);
	do {
		size_t end = first;

		while (end < count && members[end].service == members[first].service)
			end++;
		TRY(add_service(&splitter, members + first, end - first));
		first = end;
	} while (first < count);
	return NULL;
}
