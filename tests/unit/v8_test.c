#include "walk/host.h"

#include "system_files.h"
#include "walk/runtimes/v8_layout.h"

/* A made-up process has one page of each, with nothing mapped between them. */
enum page {
	CODE,
	STACK,
	HEAP,
	PAGES
};

enum {
	PAGE_BYTES = 4096,
	PAGE_DISTANCE = 1 << 18,

	/* Offsets in those pages. */
	PC = 0x140,
	FP = 0x100,
	CLOSURE = 0x100,
	SCRIPT = 0x200,
};

struct process {
	uint8_t pages[PAGES][PAGE_BYTES];
	union {
		struct v8_layout v8;
		uint64_t words[RUNTIME_LAYOUT_BYTES / 8];
	} layout;
};

static uint64_t address_in(enum page page, uint64_t offset)
{
	return ((uint64_t)page + 1) * PAGE_DISTANCE + offset;
}

static void put(struct process *process, enum page page, uint64_t offset, uint64_t word)
{
	memcpy(&process->pages[page][offset], &word, sizeof word);
}

static bool read_live(void *context, uint64_t address, void *into, size_t size)
{
	const struct process *process = context;
	uint64_t page = address / PAGE_DISTANCE - 1, offset = address % PAGE_DISTANCE;

	if (page >= PAGES || offset + size > PAGE_BYTES)
		return false;
	memcpy(into, &process->pages[page][offset], size);
	return true;
}

static size_t read_stack(void *context, uint64_t address, void *into, size_t size)
{
	return read_live(context, address, into, size) ? size : 0;
}

static bool find_code(void *context, uint64_t address, struct walk_code *code)
{
	(void)context;
	*code = (struct walk_code){ .region = { .start = address_in(CODE, 0),
						.size = PAGE_BYTES,
						.runtime = RUNTIME_v8 + 1,
						.table = REGION_ANONYMOUS } };
	return address - code->region.start < PAGE_BYTES;
}

static const uint64_t *find_layout(void *context, unsigned runtime)
{
	(void)runtime;
	return ((const struct process *)context)->layout.words;
}

/* Walks a compiled frame whose SharedFunctionInfo, of `size` bytes, is the last in the heap. */
static void check_last_function(struct v8_layout layout, uint64_t size)
{
	const uint64_t shared = PAGE_BYTES - size, script_id = UINT64_C(77) << 32, literal_id = 9;
	struct process process = { .layout.v8 = layout };
	const struct walk_target target = { find_code,
					    read_stack,
					    &process,
					    .salt = UINT64_C(0x9e3779b97f4a7c15),
					    .find_layout = find_layout,
					    .read_live = read_live,
					    .is_stopped = true };
	const struct walk_position start = {
		.frame = address_in(CODE, PC - 1),
		.registers = { [NATIVE_SP] = address_in(STACK, FP - 64),
			       [NATIVE_FP] = address_in(STACK, FP) },
		.known = 1U << NATIVE_SP | 1U << NATIVE_FP,
	};
	AUTO_PTR(walker) walker = NULL;
	struct walk_result result;

	put(&process, STACK, FP - 8, address_in(HEAP, 1)); /* The context. */
	put(&process, STACK, FP - 16, address_in(HEAP, CLOSURE + 1));
	put(&process, HEAP, CLOSURE + layout.function_shared, address_in(HEAP, shared + 1));
	put(&process, HEAP, shared + V8_SHARED_DATA, address_in(HEAP, 1));
	put(&process, HEAP, shared + layout.shared_script, address_in(HEAP, SCRIPT + 1));
	put(&process, HEAP, shared + layout.shared_literal_id - 4, literal_id << 32);
	put(&process, HEAP, SCRIPT + V8_SCRIPT_ID, script_id);

	assert_succeeds(walker_create(&walker));
	result = walker_walk(walker, &target, &start, NULL, 0);
	require(result.count);
	assert_int_equal(result.frames[0], managed_header(RUNTIME_v8, V8_FRAME_WORDS) |
						   (uint64_t)V8_COMPILED << V8_KIND_SHIFT |
						   address_in(HEAP, shared + 1));
	assert_int_equal(result.frames[2] >> 32, v8_fingerprint(script_id, literal_id));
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
