/* Names that are read while a recording runs. Each test takes away or changes what was read. */
#include "capture/location_names.h"
#include "names/location.h"
#include "naming.h"

#define KERNEL_PROPER(name) "ffffffff81000000 T " name "\nffffffff81000100 T _etext\n"
#define IN_KERNEL_PROPER 0xffffffff81000010
#define IN_MODULE 0xffffffffc0000010

struct recording {
	struct subject listener;
	struct warnings warnings;
	struct locations locations;
	struct image_set images;
};

static void retire(void *locations, struct image *image)
{
	locations_forget_image(locations, image);
}

static void recording_init(struct recording *recording)
{
	struct profile *profile;

	must(profile_create(&profile));
	*recording = (struct recording){
		.warnings = { subject_warn, &recording->listener },
		.images = { .retire = retire, .context = &recording->locations },
	};
	locations_init(&recording->locations, profile, &recording->warnings);
	recording->locations.kernel_job.kallsyms_path = "kallsyms";
}

static void recording_deinit(struct recording *recording)
{
	image_set_deinit(&recording->images);
	locations_deinit(&recording->locations);
	profile_destroy(recording->locations.profile);
}

static void read_ahead(struct recording *recording)
{
	locations_read_ahead(&recording->locations, &recording->images);
	while (namer_worker_is_busy(&recording->locations.kernel_worker) ||
	       namer_worker_is_busy(&recording->locations.file_worker))
		usleep(1000);
}

static const char *name_of(struct recording *recording, uint32_t id)
{
	const struct profile *profile = recording->locations.profile;

	locations_name_all(&recording->locations, &recording->images);
	return profile_string(profile,
			      location_function(profile, &profile->locations.items[id])->name);
}

static uint32_t sample_kernel(struct recording *recording, uint64_t address)
{
	uint32_t id;

	must(locations_add_kernel(&recording->locations, address, &id));
	return id;
}

static uint32_t sample_file(struct recording *recording, const char *path, uint64_t address)
{
	struct code_place place = { 0 };
	struct elf_file *elf;
	uint32_t id;

	must(elf_file_open(path, &elf));
	must(image_set_add(&recording->images, elf, -1, &place.image));
	place.part.segment = elf_segment_at(elf, address);
	must(locations_add_user(&recording->locations, NULL, &place, address, &id));
	return id;
}

/* In the function `hidden` of a new stripped library, which only NAME.debug names. */
static uint32_t sample_library(struct recording *recording, const char *name, int more_dwarf)
{
	SHELL("n=%s; echo \"static void hidden(void) {} void *$n = hidden; "
	      "asm(\\\".pushsection .debug_addr; .zero %d; .popsection\\\");\" | "
	      "gcc -g -shared -xc - -o whole && "
	      "objcopy --only-keep-debug --compress-debug-sections whole $n.debug && "
	      "objcopy --strip-all --add-gnu-debuglink=$n.debug whole $n",
	      name, more_dwarf);
	return sample_file(recording, name, address_of("whole", "hidden"));
}

static void the_kernel_proper_is_read_once_after_its_first_frame(void **state)
{
	AUTO(recording) recording;
	uint32_t id;

	(void)state;
	recording_init(&recording);
	write_text("kallsyms", KERNEL_PROPER("unneeded"));
	read_ahead(&recording);
	write_text("kallsyms", KERNEL_PROPER("early"));
	id = sample_kernel(&recording, IN_KERNEL_PROPER);
	read_ahead(&recording);
	write_text("kallsyms", KERNEL_PROPER("late"));
	read_ahead(&recording);
	assert_string_equal(name_of(&recording, id), "early");
}

static void a_module_is_named_as_it_is_at_the_end(void **state)
{
	const char *const early_lists[] = {
		KERNEL_PROPER("start"),
		KERNEL_PROPER("start") "ffffffffc0000000 t gone\t[old]\n",
	};

	(void)state;
	for (size_t i = 0; i < 2; i++) {
		AUTO(recording) recording;

		recording_init(&recording);
		write_text("kallsyms", early_lists[i]);
		sample_kernel(&recording, IN_KERNEL_PROPER);
		read_ahead(&recording);
		write_text("kallsyms", KERNEL_PROPER("start") "ffffffffc0000000 t loaded\t[new]\n");
		assert_string_equal(name_of(&recording, sample_kernel(&recording, IN_MODULE)),
				    "loaded");
	}
}

static void files_are_read_ahead_only_while_they_fit(void **state)
{
	AUTO(recording) recording;
	uint32_t first, second, small;

	(void)state;
	recording_init(&recording);
	first = sample_library(&recording, "first", 10 << 20);
	second = sample_library(&recording, "second", 10 << 20);
	small = sample_library(&recording, "small", 1);
	read_ahead(&recording);
	SHELL("rm first.debug second.debug small.debug");
	assert_string_equal(name_of(&recording, first), "hidden");
	assert_true(location_lacks_name(recording.locations.profile, second));
	assert_string_equal(name_of(&recording, small), "hidden");

	/* Naming has given the room back. */
	first = sample_library(&recording, "third", 10 << 20);
	read_ahead(&recording);
	SHELL("rm third.debug");
	assert_string_equal(name_of(&recording, first), "hidden");
}

static void the_units_of_sampled_addresses_are_read_ahead(void **state)
{
	AUTO(recording) recording;
	const struct profile *profile;
	uint32_t id;

	(void)state;
	recording_init(&recording);
	profile = recording.locations.profile;
	SHELL("echo 'static volatile int v; static inline void inner(void) { v = 1; } "
	      "void outer(void) { inner(); }' > split.c && "
	      "gcc -O2 -g -gsplit-dwarf -fcf-protection=none -c split.c && gcc -shared split.o -o "
	      "split");
	id = sample_file(&recording, "split", address_of("split", "outer"));
	read_ahead(&recording);
	SHELL("rm split.dwo");
	assert_string_equal(name_of(&recording, id), "outer");
	assert_int_equal(profile->locations.items[id].line_count, 2);
}

static void a_warning_waits_until_its_file_is_named(void **state)
{
	AUTO(recording) recording;
	uint32_t id;

	(void)state;
	recording_init(&recording);
	id = sample_library(&recording, "spoilt", 1);
	write_text("spoilt.debug", "not ELF");
	read_ahead(&recording);
	SHELL("rm spoilt.debug");
	assert_string_equal(recording.listener.warning, "");
	assert_non_null(strstr(name_of(&recording, id), "spoilt+0x"));
	assert_non_null(strstr(recording.listener.warning, "debug file ignored"));
}

static void a_recording_can_end_while_names_are_being_read(void **state)
{
	(void)state;
	for (int is_named = 0; is_named < 2; is_named++) {
		AUTO(recording) recording;
		uint32_t large, small, kernel;

		recording_init(&recording);
		write_text("kallsyms", KERNEL_PROPER("start"));
		large = sample_library(&recording, "large", 10 << 20);
		small = sample_library(&recording, "small", 1);
		kernel = sample_kernel(&recording, IN_KERNEL_PROPER);
		locations_read_ahead(&recording.locations, &recording.images);
		if (!is_named)
			continue;
		assert_string_equal(name_of(&recording, large), "hidden");
		assert_string_equal(name_of(&recording, small), "hidden");
		assert_string_equal(name_of(&recording, kernel), "start");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_kernel_proper_is_read_once_after_its_first_frame),
		cmocka_unit_test(a_module_is_named_as_it_is_at_the_end),
		cmocka_unit_test(files_are_read_ahead_only_while_they_fit),
		cmocka_unit_test(the_units_of_sampled_addresses_are_read_ahead),
		cmocka_unit_test(a_warning_waits_until_its_file_is_named),
		cmocka_unit_test(a_recording_can_end_while_names_are_being_read),
	};

	return cmocka_run_group_tests(tests, workbench_enter, workbench_leave);
}
