/* Random profiles say the same after they are saved as pprof and read again. */
#include <inttypes.h>

#include "checks.h"
#include "profile/limits.h"
#include "profile/load.h"
#include "profile/pprof.h"

#define PICK(seed, choices) (choices)[next_random(seed) % ARRAY_COUNT(choices)]

static uint32_t some_string(struct profile *profile, uint64_t *seed)
{
	static const char *const texts[] = {
		"main",
		"a;b c",
		"<&>\"'",
		"two\nlines\033",
		"caf\u00e9 \U0001f600",
		"\\x00",
		"[kernel] looks so",
		"[truncated]",
		"/lib/libc.so.6",
		"[kernel.kallsyms]",
	};
	uint32_t id;

	assert_succeeds(profile_add_string(profile, PICK(seed, texts), &id));
	return id;
}

static int64_t some_number(uint64_t *seed)
{
	static const int64_t edges[] = { 0, 1, -1, 127, 128, INT64_MAX, INT64_MIN, 1LL << 32 };

	return next_random(seed) % 2 ? PICK(seed, edges) : (int32_t)(next_random(seed) * 2);
}

static uint32_t some_location(struct profile *profile, uint64_t *seed)
{
	static const enum frame_kind kinds[] = { FRAME_NATIVE, FRAME_KERNEL, FRAME_MANAGED };
	struct profile_mapping mapping = { .kind = PICK(seed, kinds) };
	size_t count = next_random(seed) % 4;
	struct profile_line lines[3];
	uint32_t id = 0;

	mapping.start = (uint64_t)some_number(seed);
	mapping.end = (uint64_t)some_number(seed);
	mapping.file_offset = (uint64_t)some_number(seed);
	mapping.path = some_string(profile, seed);
	mapping.build_id = some_string(profile, seed);
	if (next_random(seed) % 4)
		assert_succeeds(profile_add_mapping(profile, &mapping, &id));
	for (size_t i = 0; i < count; i++) {
		struct profile_function function = { .name = some_string(profile, seed) };
		uint32_t linkage_name = some_string(profile, seed);

		function.linkage_name = linkage_name == function.name ? 0 : linkage_name;
		function.file = some_string(profile, seed);
		function.start_line = (uint32_t)some_number(seed);
		lines[i].line = (uint32_t)some_number(seed);
		assert_succeeds(profile_add_function(profile, &function, &lines[i].function));
	}
	assert_succeeds(profile_add_named_location(profile, id, (uint64_t)some_number(seed), lines,
						   count, &id));
	return id;
}

static void add_some_sample(struct profile *profile, uint64_t *seed)
{
	uint32_t stack = next_random(seed) % (uint32_t)profile->stacks.count, set;
	struct profile_label labels[3] = { 0 };
	size_t count = next_random(seed) % 4;
	int64_t values[4];

	for (uint32_t more = next_random(seed) % 4; more; more--)
		assert_succeeds(
			profile_add_stack(profile, stack, some_location(profile, seed), &stack));
	for (size_t i = 0; i < count; i++) {
		labels[i].key = some_string(profile, seed);
		if (next_random(seed) % 2)
			labels[i].text = some_string(profile, seed);
		else
			labels[i].number = some_number(seed);
	}
	for (size_t i = 0; i < ARRAY_COUNT(values); i++)
		values[i] = some_number(seed);
	assert_succeeds(profile_add_labels(profile, labels, count, &set));
	assert_succeeds(profile_add_sample(profile, stack, set, values));
}

static struct profile *some_profile(uint64_t seed)
{
	struct profile *profile = NULL;
	uint32_t key;

	assert_succeeds(profile_create(&profile));
	for (uint32_t count = next_random(&seed) % 4 + 1; count; count--) {
		const char *name = profile_string(profile, some_string(profile, &seed));

		assert_succeeds(profile_add_value_type(profile, name, count % 2 ? "count" : ""));
		assert_succeeds(profile_add_comment(profile, name));
	}
	key = some_string(profile, &seed);
	assert_succeeds(profile_set_label_unit(profile, key, some_string(profile, &seed)));
	profile->default_value_type = some_string(profile, &seed);
	profile->period_type.name = some_string(profile, &seed);
	profile->period_type.unit = some_string(profile, &seed);
	profile->period = some_number(&seed);
	profile->start_time = some_number(&seed);
	profile->duration = some_number(&seed);
	for (uint32_t count = next_random(&seed) % 20; count; count--)
		add_some_sample(profile, &seed);
	return profile;
}

static bool same_text(const struct profile *a, uint32_t in_a, const struct profile *b,
		      uint32_t in_b)
{
	return !strcmp(profile_string(a, in_a), profile_string(b, in_b));
}

/* Whether a field of `x` in profile `a` is that of `y` in `b`. */
#define SAME(field) (x->field == y->field)
#define SAME_TEXT(field) same_text(a, x->field, b, y->field)

static bool same_mapping(const struct profile *a, const struct profile_mapping *x,
			 const struct profile *b, const struct profile_mapping *y)
{
	return SAME(start) && SAME(end) && SAME(file_offset) && SAME(kind) && SAME_TEXT(path) &&
	       SAME_TEXT(build_id);
}

static bool same_line(const struct profile *a, struct profile_line in_a, const struct profile *b,
		      struct profile_line in_b)
{
	const struct profile_function *x = profile_function(a, in_a.function);
	const struct profile_function *y = profile_function(b, in_b.function);

	return in_a.line == in_b.line && SAME(start_line) && SAME_TEXT(name) &&
	       SAME_TEXT(linkage_name) && SAME_TEXT(file);
}

static bool same_stack(const struct profile *a, uint32_t in_a, const struct profile *b,
		       uint32_t in_b)
{
	for (; in_a && in_b;
	     in_a = a->stacks.items[in_a].callers, in_b = b->stacks.items[in_b].callers) {
		const struct profile_location *x =
			&a->locations.items[a->stacks.items[in_a].location];
		const struct profile_location *y =
			&b->locations.items[b->stacks.items[in_b].location];

		if (!SAME(address) || !SAME(line_count) ||
		    !same_mapping(a, profile_mapping(a, x->mapping), b,
				  profile_mapping(b, y->mapping)))
			return false;
		for (uint32_t i = 0; i < x->line_count; i++)
			if (!same_line(a, a->lines.items[x->first_line + i], b,
				       b->lines.items[y->first_line + i]))
				return false;
	}
	return in_a == in_b;
}

static uint32_t unit_of(const struct profile *profile, const struct profile_label *label)
{
	const struct map_entry *unit = map_find(&profile->label_units, label->key);

	return unit && !label->text ? (uint32_t)unit->number : 0;
}

static bool same_labels(const struct profile *a, uint32_t in_a, const struct profile *b,
			uint32_t in_b)
{
	struct reader a_set = profile_labels(a, in_a), b_set = profile_labels(b, in_b);
	struct profile_label x[1], y[1];

	while (profile_next_label(&a_set, x))
		if (!profile_next_label(&b_set, y) || !SAME_TEXT(key) || !SAME_TEXT(text) ||
		    !SAME(number) || !same_text(a, unit_of(a, x), b, unit_of(b, y)))
			return false;
	return reader_done(&b_set);
}

static bool has_sample(const struct profile *a, const struct profile_sample *x,
		       const struct profile *b)
{
	VECTOR_EACH(y, &b->samples)
		if (same_stack(a, x->stack, b, y->stack) && same_labels(a, x->labels, b, y->labels))
			return !memcmp(profile_values(a, x), profile_values(b, y),
				       a->value_types.count * sizeof(int64_t));
	return false;
}

static bool same_profile(const struct profile *a, const struct profile *b)
{
	const struct profile *x = a, *y = b;
	bool is_same = SAME(period) && SAME(start_time) && SAME(duration) && SAME(samples.count) &&
		       SAME(value_types.count) && SAME(comments.count) &&
		       SAME_TEXT(default_value_type) && SAME_TEXT(period_type.name) &&
		       SAME_TEXT(period_type.unit);

	for (size_t i = 0; is_same && i < a->value_types.count; i++)
		is_same = SAME_TEXT(value_types.items[i].name) &&
			  SAME_TEXT(value_types.items[i].unit);
	for (size_t i = 0; is_same && i < a->comments.count; i++)
		is_same = SAME_TEXT(comments.items[i]);
	VECTOR_EACH(sample, &a->samples)
		is_same = is_same && has_sample(a, sample, b);
	return is_same;
}

static struct error *save_and_read(const struct profile *profile, struct profile **copy)
{
	FILE *file = tmpfile();
	struct error *error;

	require(file);
	error = pprof_write(profile, file);
	require(!fseek(file, 0, SEEK_SET));
	error = error ? error : profile_read(file, copy);
	fclose(file);
	return error;
}

TEST(random_profiles_survive)
{
	for (uint64_t seed = 1; seed <= 300; seed++) {
		AUTO_PTR(profile) profile = some_profile(seed);
		AUTO_PTR(profile) copy = NULL;

		assert_succeeds(save_and_read(profile, &copy));
		if (!same_profile(profile, copy))
			fail_msg("the profile of seed %" PRIu64 " has changed", seed);
	}
}

TEST(a_name_too_long_to_read_is_saved_cut_at_a_character)
{
	AUTO_PTR(profile) profile = some_profile(1);
	AUTO_PTR(profile) copy = NULL;
	AUTO_FREE char *name = malloc(PROFILE_LONGEST_NAME + 2);

	require(name);
	memset(name, 'a', PROFILE_LONGEST_NAME);
	memcpy(name + PROFILE_LONGEST_NAME - 1, "\u00e9", 3);
	assert_succeeds(profile_add_string(profile, name, &profile->period_type.name));
	assert_succeeds(save_and_read(profile, &copy));
	assert_int_equal(strlen(profile_string(copy, copy->period_type.name)),
			 PROFILE_LONGEST_NAME - 1);
}

TEST(a_stack_too_deep_to_read_is_not_saved)
{
	AUTO_PTR(profile) profile = some_profile(1);
	AUTO_PTR(profile) copy = NULL;
	uint32_t location = some_location(profile, &(uint64_t){ 1 }), stack = 0;
	char *file = NULL;
	size_t size;
	FILE *stream = open_memstream(&file, &size);

	for (int i = 0; i < PROFILE_DEEPEST_STACK; i++)
		assert_succeeds(profile_add_stack(profile, stack, location, &stack));
	assert_succeeds(profile_add_sample(profile, stack, 0, (int64_t[4]){ 1 }));
	assert_succeeds(save_and_read(profile, &copy));
	assert_succeeds(profile_add_stack(profile, stack, location, &stack));
	assert_succeeds(profile_add_sample(profile, stack, 0, (int64_t[4]){ 1 }));
	assert_fails_with(pprof_write(profile, stream), "262144 frames");
	fclose(stream);
	free(file);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_profiles_survive),
		cmocka_unit_test(a_name_too_long_to_read_is_saved_cut_at_a_character),
		cmocka_unit_test(a_stack_too_deep_to_read_is_not_saved),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
