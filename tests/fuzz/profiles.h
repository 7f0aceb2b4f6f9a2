/* What must hold of any profile that opens, for the fuzzers of its formats. */
#pragma once

#include "base/hash.h"
#include "fuzz.h"
#include "profile/gzip.h"
#include "profile/load.h"
#include "profile/merge.h"
#include "profile/pprof.h"
#include "views/diff/write.h"
#include "written.h"

static inline struct profile *read_bytes(const void *data, size_t size)
{
	FILE *stream = fmemopen((void *)data, size, "r");
	struct profile *profile = NULL;

	FUZZ_REQUIRE(stream);
	fuzz_succeeds(profile_read(stream, &profile));
	fclose(stream);
	return profile;
}

static inline struct profile *saved_and_read(const struct profile *profile, struct written *file)
{
	struct profile *copy;

	FUZZ_REQUIRE(fuzz_succeeds(pprof_write_quickly(profile, written_open(file))));
	written_close(file);
	copy = read_bytes(file->text, file->size);
	FUZZ_REQUIRE(copy);
	return copy;
}

static inline bool has_only_utf8(const struct profile *profile)
{
	for (uint32_t i = 0; i < intern_count(&profile->strings); i++)
		if (!text_is_utf8(profile_string(profile, i)))
			return false;
	return true;
}

/* Saving spells out bytes that are not UTF-8, which can change the order of the parts. */
static inline void check_round_trip(const struct profile *profile)
{
	AUTO(written) first = { 0 };
	AUTO(written) second = { 0 };
	AUTO_PTR(profile) copy = saved_and_read(profile, &first);

	if (!has_only_utf8(profile))
		return;
	FUZZ_REQUIRE(fuzz_succeeds(pprof_write_quickly(copy, written_open(&second))));
	written_close(&second);
	FUZZ_REQUIRE(first.size == second.size && !memcmp(first.text, second.text, first.size));
}

static inline void check_view(const struct profile *profile, enum view_format format, bool lines)
{
	AUTO(written) view = { 0 };

	fuzz_succeeds(view_write(profile, format, &(struct view_options){ .lines = lines },
				 written_open(&view)));
	written_close(&view);
	FUZZ_REQUIRE(is_plain(view.text, "\n\t"));
}

static inline void check_merge_and_diff(struct profile *profile, bool absolute)
{
	AUTO_PTR(profile) twice = NULL;
	AUTO(written) view = { 0 };
	struct diff_options options = { { "before", "after" }, "diff", .absolute = absolute };
	AUTO(diff) diff = { 0 };

	FUZZ_REQUIRE(fuzz_succeeds(profile_create(&twice)));
	if (!fuzz_succeeds(profile_merge(twice, profile)))
		return;
	FUZZ_REQUIRE(twice->samples.count == profile->samples.count);
	FUZZ_REQUIRE(fuzz_succeeds(profile_merge(twice, profile)));
	if (!fuzz_succeeds(diff_init(&diff, (struct profile *[]){ profile, twice }, &options)))
		return;
	fuzz_succeeds(diff_write_table(&diff, written_open(&view)));
	fuzz_succeeds(diff_write_html(&diff, view.stream));
	written_close(&view);
	FUZZ_REQUIRE(is_plain(view.text, "\n\t"));
}

/* Each input gets one of the checks, which its hash picks: all of them take milliseconds. */
static inline void check_profile_file(const uint8_t *data, size_t size)
{
	AUTO_PTR(profile) profile = size ? read_bytes(data, size) : NULL;
	uint64_t hash = hash_bytes(data, size), choice = (hash >> 1) % (VIEW_SPEEDSCOPE + 2);

	if (!profile)
		return;
	if (choice == VIEW_PPROF)
		check_round_trip(profile);
	else if (choice <= VIEW_SPEEDSCOPE)
		check_view(profile, (enum view_format)choice, hash & 1);
	else
		check_merge_and_diff(profile, hash & 1);
}
