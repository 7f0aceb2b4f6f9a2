#include "made_up_process.h"
#include "walk/runtimes/hotspot_layout.h"

/* Offsets in the heap. */
enum {
	METHOD = 0x100,
	POOL = 0x200,
	CLASS = 0x300,
};

/* Walks an interpreted frame whose ConstMethod, of `size` bytes, is the last in the heap. */
static void check_last_method(uint16_t body_pool, uint16_t body_name, uint64_t size)
{
	const uint64_t body = PAGE_BYTES - size, class_name = 0x123450, name_index = 9;
	const struct hotspot_layout layout = {
		.code_start = address_in(CODE, 0),
		.code_end = address_in(CODE, PAGE_BYTES),
		.interpreter_start = address_in(CODE, 0),
		.interpreter_end = address_in(CODE, PAGE_BYTES),
		.body_pool = body_pool,
		.body_name = body_name,
	};
	struct process process = { .runtime = RUNTIME_hotspot };
	uint64_t frames[3];

	memcpy(process.layout, &layout, sizeof layout);
	put(&process, STACK, FP + 8, address_in(CODE, PC));
	put(&process, STACK, FP - 8, address_in(STACK, FP + 16)); /* The caller's stack pointer. */
	put(&process, STACK, FP - 24, address_in(HEAP, METHOD));
	put(&process, HEAP, METHOD, address_in(HEAP, body));
	put(&process, HEAP, body + body_name - 6, name_index << 48);
	put(&process, HEAP, body + body_pool, address_in(HEAP, POOL));
	put(&process, HEAP, POOL, address_in(HEAP, CLASS));
	put(&process, HEAP, CLASS, class_name);

	walk_process(&process, frames, 3);
	assert_int_equal(frames[0], managed_header(RUNTIME_hotspot, 3) | address_in(HEAP, METHOD));
	assert_int_equal(frames[2], hotspot_fingerprint(class_name, name_index));
}

static void a_method_may_end_its_mapping(void **state)
{
	(void)state;
	check_last_method(8, 36, 56);
}

static void a_method_is_read_as_far_as_its_last_field(void **state)
{
	(void)state;
	check_last_method(8, 70, 72);
	check_last_method(40, 14, 48);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_method_may_end_its_mapping),
		cmocka_unit_test(a_method_is_read_as_far_as_its_last_field),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
