#include "made_up_process.h"
#include "walk/runtimes/v8_layout.h"

/* Offsets in the heap. */
enum {
	CLOSURE = 0x100,
	SCRIPT = 0x200,
};

/* Walks a compiled frame whose SharedFunctionInfo, of `size` bytes, is the last in the heap. */
static void check_last_function(struct v8_layout layout, uint64_t size)
{
	const uint64_t shared = PAGE_BYTES - size, script_id = UINT64_C(77) << 32, literal_id = 9;
	struct process process = { .runtime = RUNTIME_v8 };
	uint64_t frames[V8_FRAME_WORDS];

	memcpy(process.layout, &layout, sizeof layout);
	put(&process, STACK, FP - 8, address_in(HEAP, 1)); /* The context. */
	put(&process, STACK, FP - 16, address_in(HEAP, CLOSURE + 1));
	put(&process, HEAP, CLOSURE + layout.function_shared, address_in(HEAP, shared + 1));
	put(&process, HEAP, shared + V8_SHARED_DATA, address_in(HEAP, 1));
	put(&process, HEAP, shared + layout.shared_script, address_in(HEAP, SCRIPT + 1));
	put(&process, HEAP, shared + layout.shared_literal_id - 4, literal_id << 32);
	put(&process, HEAP, SCRIPT + V8_SCRIPT_ID, script_id);

	walk_process(&process, frames, V8_FRAME_WORDS);
	assert_int_equal(frames[0], managed_header(RUNTIME_v8, V8_FRAME_WORDS) |
					    (uint64_t)V8_COMPILED << V8_KIND_SHIFT |
					    address_in(HEAP, shared + 1));
	assert_int_equal(frames[2] >> 32, v8_fingerprint(script_id, literal_id));
}

static void a_function_may_end_its_mapping_in_node_20(void **state)
{
	(void)state;
	check_last_function((struct v8_layout){ .function_shared = 24,
						.shared_script = 32,
						.shared_literal_id = 52 },
			    56);
}

static void a_longer_function_is_read_as_far_as_its_number(void **state)
{
	(void)state;
	check_last_function((struct v8_layout){ .function_shared = 32,
						.shared_script = 40,
						.shared_literal_id = 60 },
			    64);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_function_may_end_its_mapping_in_node_20),
		cmocka_unit_test(a_longer_function_is_read_as_far_as_its_number),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
