#include <errno.h>
#include <string.h>

#include "base/numbers.h"
#include "profile/gzip.h"
#include "profile/merge.h"
#include "profile/pprof.h"
#include "views/view.h"
#include "workbench.h"

static struct profile *new_profile(void)
{
	struct profile *profile = NULL;

	must(profile_create(&profile));
	must(profile_add_value_type(profile, "samples", "count"));
	return profile;
}

static uint32_t add_string(struct profile *profile, const char *text)
{
	uint32_t id = 0;

	must(profile_add_string(profile, text, &id));
	return id;
}

static uint32_t add_location(struct profile *profile, const char *path, enum frame_kind kind,
			     uint32_t instance, uint64_t address)
{
	struct profile_mapping mapping = { .end = 0x10000,
					   .path = add_string(profile, path),
					   .kind = kind,
					   .instance = instance };
	uint32_t id = 0;

	must(profile_add_mapping(profile, &mapping, &id));
	must(profile_add_location(profile, id, address, &id));
	return id;
}

/* Each letter is a function, innermost first. */
static void name_location(struct profile *profile, uint32_t location, const char *letters)
{
	struct profile_line lines[8] = { 0 };

	for (uint32_t i = 0; letters[i]; i++) {
		struct profile_function function = {
			.name = add_string(profile, (char[]){ letters[i], '\0' })
		};

		lines[i].line = i + 1;
		must(profile_add_function(profile, &function, &lines[i].function));
	}
	must(profile_name_location(profile, location, lines, strlen(letters)));
}

static void add_leaf_sample(struct profile *profile, uint32_t location, int64_t value)
{
	uint32_t stack = 0;

	must(profile_add_stack(profile, 0, location, &stack));
	must(profile_add_sample(profile, stack, 0, &value));
}

/* The same varied samples whatever `first` is, added in another order. */
static struct profile *varied_profile(uint32_t first)
{
	static const char *const names[] = { "a", "ba", "cba", "", "b" };
	struct profile *profile = new_profile();
	uint32_t time = add_string(profile, "time");

	must(profile_set_label_unit(profile, time, add_string(profile, "nanoseconds")));
	must(profile_add_comment(profile, "a comment"));
	for (uint32_t i = 0; i < 12; i++) {
		uint32_t number = (first + i) % 12, stack = 0, labels = 0, location = 0;
		struct profile_label set[] = {
			{ .key = add_string(profile, LABEL_THREAD),
			  .text = add_string(profile, number % 2 ? "odd" : "even") },
			{ .key = time, .number = number % 3 },
		};

		if (number % 5 == 0) {
			must(profile_add_truncation(profile, &location));
			must(profile_add_stack(profile, 0, location, &stack));
		}
		for (uint32_t place = number % 4; place < number; place += 3) {
			location = add_location(profile, place % 2 ? "/bin/app" : "ext4",
						place % 2 ? FRAME_NATIVE : FRAME_KERNEL, 0, place);
			name_location(profile, location, names[place % ARRAY_COUNT(names)]);
			must(profile_add_stack(profile, stack, location, &stack));
		}
		must(profile_add_labels(profile, set, ARRAY_COUNT(set), &labels));
		must(profile_add_sample(profile, stack, labels, &(int64_t){ number + 1 }));
	}
	return profile;
}

struct file {
	char *data;
	size_t size;
};

static void file_deinit(struct file *file)
{
	free(file->data);
}

static struct file view(const struct profile *profile, enum view_format format)
{
	struct file file = { 0 };
	FILE *stream = open_memstream(&file.data, &file.size);

	must(view_write(profile, format, &(struct view_options){ 0 }, stream));
	assert_int_equal(fclose(stream), 0);
	return file;
}

static struct error *read_profile(void *data, size_t size, struct profile **profile)
{
	FILE *stream = fmemopen(data, size, "r");
	struct error *error = pprof_read(stream, profile);

	fclose(stream);
	return error;
}

static struct error *inflate_file(struct file file, size_t limit, struct gzip_content *content)
{
	FILE *stream = fmemopen(file.data, file.size, "r");
	struct error *error = gzip_content_read(content, stream, limit);

	fclose(stream);
	return error;
}

static struct profile *saved_and_read(const struct profile *profile)
{
	AUTO(file) file = view(profile, VIEW_PPROF);
	struct profile *copy = NULL;

	must(read_profile(file.data, file.size, &copy));
	return copy;
}

static void assert_folds_to(const struct profile *profile, const char *expected)
{
	AUTO(file) file = view(profile, VIEW_FOLDED);

	assert_string_equal(file.data, expected);
}

static void assert_same_pprof(const struct profile *one, const struct profile *other)
{
	AUTO(file) first = view(one, VIEW_PPROF);
	AUTO(file) second = view(other, VIEW_PPROF);

	assert_int_equal(first.size, second.size);
	assert_memory_equal(first.data, second.data, first.size);
}

static void equal_samples_add_up_without_overflow(void **state)
{
	AUTO_PTR(profile) profile = new_profile();

	(void)state;
	for (int i = 0; i < 3; i++) {
		add_leaf_sample(profile, add_location(profile, "/a", FRAME_NATIVE, 0, 1), 2);
		add_leaf_sample(profile, add_location(profile, "/a", FRAME_NATIVE, 0, 2),
				INT64_MAX);
	}
	assert_int_equal(profile->samples.count, 2);
	assert_folds_to(profile, "a+0x1 6\na+0x2 9223372036854775807\n");
}

static void address_zero_in_no_mapping_is_a_location(void **state)
{
	AUTO_PTR(profile) profile = new_profile();
	uint32_t location = 0;

	(void)state;
	must(profile_add_location(profile, 0, 0, &location));
	assert_int_not_equal(location, 0);
}

static void naming_again_replaces_only_that_location_s_lines(void **state)
{
	AUTO_PTR(profile) profile = new_profile();
	uint32_t first = add_location(profile, "/a", FRAME_NATIVE, 0, 1);
	uint32_t second = add_location(profile, "/a", FRAME_NATIVE, 0, 2);

	(void)state;
	add_leaf_sample(profile, first, 1);
	add_leaf_sample(profile, second, 2);
	name_location(profile, first, "a");
	name_location(profile, second, "z");
	name_location(profile, first, "dcb");
	assert_folds_to(profile, "b;c_[i];d_[i] 1\nz 2\n");
	name_location(profile, first, "e");
	assert_folds_to(profile, "e 1\nz 2\n");
}

static void every_path_keeps_every_kind_in_a_file(void **state)
{
	static const char *const paths[] = { "",	   "/bin/app",	  "[kernel.kallsyms]",
					     "[kernel] x", "[managed] x", "[native] x",
					     "[truncated]" };
	static const enum frame_kind kinds[] = { FRAME_NATIVE, FRAME_KERNEL, FRAME_MANAGED };

	(void)state;
	for (size_t i = 0; i < ARRAY_COUNT(paths) * ARRAY_COUNT(kinds); i++) {
		const char *path = paths[i % ARRAY_COUNT(paths)];
		enum frame_kind kind = kinds[i / ARRAY_COUNT(paths)];
		AUTO_PTR(profile) profile = new_profile();
		AUTO_PTR(profile) copy = NULL;
		const struct profile_mapping *mapping;

		add_leaf_sample(profile, add_location(profile, path, kind, 0, 1), 1);
		copy = saved_and_read(profile);
		mapping = profile_mapping(copy, copy->locations.items[1].mapping);
		assert_int_equal(mapping->kind, kind);
		assert_string_equal(profile_string(copy, mapping->path), path);
	}
}

static void instances_of_a_mapping_stay_apart_in_a_file(void **state)
{
	AUTO_PTR(profile) profile = new_profile();
	AUTO_PTR(profile) copy = NULL;

	(void)state;
	add_leaf_sample(profile, add_location(profile, "/a", FRAME_NATIVE, 7, 1), 1);
	add_leaf_sample(profile, add_location(profile, "/a", FRAME_NATIVE, 9, 1), 1);
	copy = saved_and_read(profile);
	assert_int_equal(copy->samples.count, 2);
}

static void the_bytes_follow_from_the_content_alone(void **state)
{
	AUTO_PTR(profile) profile = varied_profile(0);
	AUTO_PTR(profile) reordered = varied_profile(7);
	AUTO_PTR(profile) copy = saved_and_read(profile);
	AUTO_PTR(profile) merged = NULL;

	(void)state;
	name_location(reordered, add_location(reordered, "/unsampled", FRAME_NATIVE, 0, 1), "u");
	must(profile_create(&merged));
	must(profile_merge(merged, reordered));
	assert_same_pprof(profile, reordered);
	assert_same_pprof(profile, copy);
	assert_same_pprof(profile, merged);
	assert_int_equal(copy->label_units.count, 1);
}

static void inflating_stops_at_the_limit(void **state)
{
	static const uint8_t zeros[1 << 20];
	AUTO(gzip_writer) writer = { 0 };
	AUTO(gzip_content) within = { 0 };
	AUTO(gzip_content) beyond = { 0 };
	AUTO(file) file = { 0 };
	FILE *stream = open_memstream(&file.data, &file.size);
	struct error *error;

	(void)state;
	must(gzip_writer_init(&writer, stream, false));
	for (int i = 0; i < 3; i++)
		gzip_write(&writer, zeros, sizeof zeros);
	must(gzip_writer_finish(&writer));
	assert_int_equal(fclose(stream), 0);

	must(inflate_file(file, 3 * sizeof zeros, &within));
	assert_int_equal(within.bytes.count, 3 * sizeof zeros);
	error = inflate_file(file, sizeof zeros, &beyond);
	assert_string_equal(error ? error->message : "", "it holds more than the limit of 1 MiB");
	assert_true(beyond.bytes.count <= sizeof zeros);
	error_destroy(error);
}

/* True if it opens. What opens must then be fit for merging and for every view. */
static bool try_damaged(uint8_t *data, size_t size)
{
	AUTO_PTR(profile) profile = NULL;
	AUTO_PTR(profile) copy = NULL;
	struct error *error = read_profile(data, size, &profile);

	if (error) {
		assert_int_not_equal(error->code, ENOMEM);
		error_destroy(error);
		return false;
	}
	profile_destroy(saved_and_read(profile));
	must(profile_create(&copy));
	must(profile_merge(copy, profile));
	for (enum view_format format = VIEW_TOP; format < VIEW_PPROF; format++)
		free(view(copy, format).data);
	return true;
}

static void damage_to_any_byte_is_refused_or_harmless(void **state)
{
	static const uint8_t flips[] = { 0x01, 0x08, 0x80 };
	AUTO_PTR(profile) profile = varied_profile(0);
	AUTO(file) file = view(profile, VIEW_PPROF);
	AUTO(gzip_content) plain = { 0 };
	size_t opened = 0;

	(void)state;
	for (size_t size = 1; size < file.size; size++)
		assert_false(try_damaged((uint8_t *)file.data, size));
	must(inflate_file(file, PPROF_SIZE_LIMIT, &plain));
	VECTOR_EACH(byte, &plain.bytes) {
		for (size_t i = 0; i < ARRAY_COUNT(flips); i++) {
			*byte ^= flips[i];
			opened += try_damaged(plain.bytes.items, plain.bytes.count);
			*byte ^= flips[i];
		}
	}
	assert_in_range(opened, 100, ARRAY_COUNT(flips) * plain.bytes.count - 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(equal_samples_add_up_without_overflow),
		cmocka_unit_test(address_zero_in_no_mapping_is_a_location),
		cmocka_unit_test(naming_again_replaces_only_that_location_s_lines),
		cmocka_unit_test(every_path_keeps_every_kind_in_a_file),
		cmocka_unit_test(instances_of_a_mapping_stay_apart_in_a_file),
		cmocka_unit_test(the_bytes_follow_from_the_content_alone),
		cmocka_unit_test(inflating_stops_at_the_limit),
		cmocka_unit_test(damage_to_any_byte_is_refused_or_harmless),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
