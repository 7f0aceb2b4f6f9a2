#include "process/image.h"

#include <link.h>

#include "checks.h"

/* Before a table is made again, somebody may be walking by the old one. */
struct observer {
	const struct image *image;
	unsigned builds, releases, builds_with_a_table;
};

__asm__(".text\n"
	".globl lacks_unwind_data\n"
	".type lacks_unwind_data, %function\n"
	".p2align 2\n"
	"lacks_unwind_data: nop; ret\n"
	".size lacks_unwind_data, . - lacks_unwind_data\n");
extern const char lacks_unwind_data[];

static void note_busy(void *context, bool is_busy)
{
	struct observer *observer = context;

	observer->builds += !is_busy;
	observer->builds_with_a_table +=
		!is_busy && observer->image->table.words && !observer->releases;
}

static void note_release(void *context, struct image *image)
{
	struct observer *observer = context;

	assert_non_null(image->table.words);
	observer->releases++;
}

static int take_bias(struct dl_phdr_info *program, size_t size, void *bias)
{
	(void)size;
	*(uint64_t *)bias = program->dlpi_addr;
	return 1;
}

static uint64_t address_in_gap(void)
{
	uint64_t bias = 0;

	dl_iterate_phdr(take_bias, &bias);
	return (uint64_t)lacks_unwind_data - bias;
}

static struct image *add_own_image(struct image_set *set, struct observer *observer)
{
	struct elf_file *elf;
	struct image *image;

	assert_succeeds(elf_file_open("/proc/self/exe", &elf));
	assert_succeeds(image_set_add(set, elf, -1, &image));
	observer->image = image;
	return image;
}

TEST(a_table_serves_until_the_fuller_one_is_ready)
{
	struct observer observer = { 0 };
	AUTO(image_set) set = { .set_busy = note_busy, .context = &observer };
	struct image *image = add_own_image(&set, &observer);

	set.release_table = note_release;
	assert_non_null(image_table(&set, image, IMAGE_ANY_ADDRESS));
	assert_non_null(image_table(&set, image, IMAGE_EVERY_ADDRESS));
	assert_int_equal(observer.builds, 1);
	assert_non_null(image_table(&set, image, address_in_gap()));
	assert_int_equal(observer.builds, 2);
	assert_int_equal(observer.builds_with_a_table, 1);
	assert_int_equal(observer.releases, 1);
	assert_int_equal(set.tables_built, 1);
	assert_int_equal(set.rows_built, image->table.row_count);
}

TEST(a_table_for_every_address_is_built_once)
{
	struct observer observer = { 0 };
	AUTO(image_set) set = { .set_busy = note_busy, .context = &observer };
	struct image *image = add_own_image(&set, &observer);

	assert_non_null(image_table(&set, image, IMAGE_EVERY_ADDRESS));
	assert_non_null(image_table(&set, image, address_in_gap()));
	assert_int_equal(observer.builds, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_table_serves_until_the_fuller_one_is_ready),
		cmocka_unit_test(a_table_for_every_address_is_built_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
