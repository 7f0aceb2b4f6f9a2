#include "walk/host.h"

#include <execinfo.h>
#include <link.h>
#include <signal.h>

#include "process/procfs.h"
#include "rows/gather.h"
#include "system_files.h"

#define CODE UINT64_C(0x400000)
#define STACK UINT64_C(0x7ffd00000f00)

enum {
	RBX = 3,
	RDI = 5,
	R12 = 12,
	FUNCTION_SIZE = 256,
	OUTERMOST = 0, /* The function that every scene begins with. */
};

struct word {
	uint64_t address, value;
};

/* A made-up process. Function n has one rule, and the stack is zero but for what is put there. */
struct scene {
	struct row_set rows;
	struct table table;
	struct walker *walker;
	struct walk_target target;
	struct walk_position start;
	uint64_t low, high; /* What was captured. */
	VECTOR(struct word) words;
	uint64_t code_size;
	unsigned searches;
	size_t bytes_read;
};

static uint64_t in(unsigned function)
{
	return CODE + (uint64_t)function * FUNCTION_SIZE + 0x20;
}

static uint64_t returns_to(unsigned function)
{
	return in(function) + 1;
}

static struct value_rule saved_at(int32_t offset)
{
	return (struct value_rule){ VALUE_LOAD, RULE_BASE_CFA, .offset = offset };
}

static struct rule based_on(uint8_t base, int64_t offset)
{
	return (struct rule){ .cfa = { CFA_SUM, base, .offset = offset }, .ra = saved_at(-8) };
}

static struct rule saving(struct rule rule, unsigned number, int32_t offset)
{
	rule.registers[number] = saved_at(offset);
	return rule;
}

static void define(struct scene *scene, unsigned function, struct rule rule)
{
	uint64_t start = (uint64_t)function * FUNCTION_SIZE;

	assert_succeeds(row_set_add(&scene->rows, start, start + FUNCTION_SIZE, &rule, true));
}

static void put(struct scene *scene, uint64_t offset, uint64_t value)
{
	assert_succeeds(VECTOR_PUSH(&scene->words, (struct word){ STACK + offset, value }));
}

static bool scene_code(void *context, uint64_t address, struct walk_code *code)
{
	struct scene *scene = context;

	scene->searches++;
	if (address - CODE >= scene->code_size)
		return false;
	*code = (struct walk_code){ table_region(&scene->table, CODE, CODE + scene->code_size,
						 CODE),
				    &scene->table, CODE };
	return true;
}

static size_t scene_read(void *context, uint64_t address, void *into, size_t size)
{
	struct scene *scene = context;

	if (address < scene->low || address >= scene->high)
		return 0;
	size = MIN(size, scene->high - address);
	scene->bytes_read += size;
	memset(into, 0, size);
	VECTOR_EACH(word, &scene->words)
		if (word->address >= address && word->address + 8 <= address + size)
			memcpy((char *)into + (word->address - address), &word->value, 8);
	return size;
}

static int scene_create(void **state)
{
	struct scene *scene = calloc(1, sizeof *scene);

	require(scene);
	*state = scene;
	scene->rows.arch = arch_of_host();
	scene->target = (struct walk_target){ scene_code, scene_read, scene,
					      .salt = UINT64_C(0x9e3779b97f4a7c15) };
	scene->code_size = 0x10000;
	scene->low = STACK - NATIVE_RED_ZONE;
	scene->high = UINT64_C(1) << 47;
	walk_position_of(&(struct native_frame){ .pc = in(1), .sp = STACK }, &scene->start);
	assert_succeeds(walker_create(&scene->walker));
	define(scene, OUTERMOST, (struct rule){ .ra.kind = VALUE_UNDEFINED });
	return 0;
}

static int scene_destroy(void **state)
{
	struct scene *scene = *state;

	row_set_deinit(&scene->rows);
	table_deinit(&scene->table);
	walker_destroy(scene->walker);
	VECTOR_DEINIT(&scene->words);
	free(scene);
	return 0;
}

static struct walk_result walk(struct scene *scene)
{
	if (!scene->table.words) {
		assert_succeeds(row_set_finish(&scene->rows));
		assert_succeeds(table_build(&scene->rows, &scene->table));
	}
	return walker_walk(scene->walker, &scene->target, &scene->start, NULL, 0);
}

static void ignore_frame(void *context, uint64_t frame, uint64_t sp, uint64_t fp)
{
	(void)context;
	(void)frame;
	(void)sp;
	(void)fp;
}

/* Each frame is its function's number, and a star if exact. Cold, cached and step by step agree. */
static void assert_walk(struct scene *scene, const char *expected)
{
	for (int round = 0; round < 3; round++) {
		struct walk_result result;
		char text[256] = "";

		scene->target.note_frame = round == 2 ? ignore_frame : NULL;
		result = walk(scene);
		for (size_t i = 0; i < result.count; i++)
			snprintf(text + strlen(text), sizeof text - strlen(text), "%d%s ",
				 (int)((frame_address(result.frames[i]) - CODE) / FUNCTION_SIZE),
				 result.frames[i] & FRAME_EXACT ? "*" : "");
		snprintf(text + strlen(text), sizeof text - strlen(text), "%s",
			 outcome_name(result.outcome));
		assert_string_equal(text, expected);
	}
}

#define SCENE(name)                                 \
	static void name##_in(struct scene *scene); \
	static void name(void **state)              \
	{                                           \
		name##_in(*state);                  \
	}                                           \
	static void name##_in(struct scene *scene)

SCENE(the_frame_pointer_is_restored_for_callers)
{
	define(scene, 1, saving(based_on(NATIVE_SP, 32), NATIVE_FP, -24));
	define(scene, 2, saving(based_on(NATIVE_FP, 16), NATIVE_FP, -16));
	put(scene, 8, STACK + 96);
	put(scene, 24, returns_to(2));
	put(scene, 96, STACK + 400);
	put(scene, 104, returns_to(2));
	put(scene, 408, returns_to(OUTERMOST));
	assert_walk(scene, "1* 2 2 0 whole");
	scene->high = STACK + 412;
	assert_walk(scene, "1* 2 2 stack_not_captured");
}

SCENE(a_call_that_ends_a_function_belongs_to_it)
{
	define(scene, 1, based_on(NATIVE_SP, 8));
	define(scene, 2, based_on(NATIVE_SP, 16));
	define(scene, 3, based_on(NATIVE_SP, 64));
	put(scene, 0, CODE + UINT64_C(3) * FUNCTION_SIZE);
	put(scene, 16, returns_to(OUTERMOST));
	assert_walk(scene, "1* 2 0 whole");
}

SCENE(the_outermost_save_of_a_register_serves_a_later_rule)
{
	define(scene, 1, saving(based_on(NATIVE_SP, 16), RBX, -16));
	define(scene, 2, saving(based_on(NATIVE_SP, 8192), RBX, -24));
	define(scene, 3, based_on(NATIVE_SP, 16));
	define(scene, 4, based_on(RBX, 32));
	define(scene, 5, based_on(R12, 8));
	scene->start.registers[R12] = STACK + 30000;
	put(scene, 0, 0xbad);
	put(scene, 8, returns_to(2));
	put(scene, 8184, STACK + 20000);
	put(scene, 8200, returns_to(3));
	put(scene, 8216, returns_to(4));
	put(scene, 20024, returns_to(5));
	put(scene, 30000, returns_to(OUTERMOST));
	assert_walk(scene, "1* 2 3 4 5 0 whole");
}

SCENE(lost_registers_are_not_used)
{
	static const uint8_t bases[] = { RBX, NATIVE_FP, RDI };
	struct rule loses = based_on(NATIVE_SP, 8);

	loses.registers[RBX].kind = loses.registers[NATIVE_FP].kind = VALUE_UNDEFINED;
	define(scene, 1, loses);
	loses.registers[RDI].kind = VALUE_UNDEFINED;
	define(scene, 5, loses);
	for (unsigned i = 0; i < ARRAY_COUNT(bases); i++) {
		define(scene, 2 + i, based_on(bases[i], 16));
		scene->start.registers[bases[i]] = STACK + 64;
	}
	put(scene, 72, returns_to(OUTERMOST));
	put(scene, 0, returns_to(2));
	assert_walk(scene, "1* 2 lost_register");
	put(scene, 0, returns_to(3));
	assert_walk(scene, "1* 3 lost_register");
	put(scene, 0, returns_to(4));
	scene->start.frame = in(5) | FRAME_EXACT;
	assert_walk(scene, "5* 4 lost_register");
}

SCENE(a_caller_can_rely_on_a_register_that_its_callees_leave_alone)
{
	define(scene, 1, based_on(NATIVE_SP, 8));
	define(scene, 2, saving(based_on(NATIVE_SP, 16), RBX, -128));
	define(scene, 3, based_on(RDI, 8));
	scene->start.registers[RDI] = STACK + 64;
	put(scene, 0, returns_to(2));
	put(scene, 16, returns_to(3));
	put(scene, 64, returns_to(OUTERMOST));
	assert_walk(scene, "1* 2 3 0 whole");
}

SCENE(a_return_address_can_be_in_a_register)
{
	struct rule vfork = based_on(NATIVE_SP, 0);

	vfork.ra = (struct value_rule){ VALUE_SUM, RDI, .offset = 0 };
	define(scene, 1, vfork);
	scene->start.registers[RDI] = returns_to(OUTERMOST);
	assert_walk(scene, "1* 0 whole");
}

SCENE(a_cfa_can_be_loaded_or_computed)
{
	struct bytes sp_plus_40 = BYTES(0x77, 8, 0x23, 32); /* DW_OP_breg7, DW_OP_plus_uconst */
	struct rule loaded = { .cfa = { CFA_LOAD, NATIVE_SP, RBX, 8, 8, 16 }, .ra = saved_at(-8) };
	uint32_t number;

	assert_succeeds(
		intern_add(&scene->rows.expressions, sp_plus_40.data, sp_plus_40.size, &number));
	define(scene, 1, loaded);
	define(scene, 2,
	       (struct rule){ .cfa = { CFA_EXPRESSION, .offset = number }, .ra = saved_at(-8) });
	scene->start.registers[RBX] = 3;
	put(scene, 16 + 3 * 8, STACK + 200);
	put(scene, 200, returns_to(2));
	put(scene, 240, returns_to(OUTERMOST));
	assert_walk(scene, "1* 2 0 whole");
}

SCENE(a_plt_entry_has_pushed_a_word_from_its_threshold_on)
{
	struct rule plt = based_on(NATIVE_SP, 8);

	plt.cfa.kind = CFA_PLT;
	plt.cfa.addend = 11;
	define(scene, 1, plt);
	define(scene, 2, based_on(NATIVE_SP, 8));
	put(scene, 0, returns_to(2));
	put(scene, 8, returns_to(OUTERMOST));
	scene->start.frame += 10;
	assert_walk(scene, "1* 2 0 whole");
	scene->start.frame++;
	assert_walk(scene, "1* 0 whole");
}

SCENE(a_signal_frame_leads_to_an_exact_pc_on_another_stack)
{
	struct rule trampoline = { .cfa = { CFA_LOAD, NATIVE_SP, .offset = 0 },
				   .ra = { VALUE_LOAD, NATIVE_SP, .offset = 8 },
				   .flags = RULE_SIGNAL };

	trampoline.registers[RDI] = (struct value_rule){ VALUE_LOAD, NATIVE_SP, .offset = 16 };
	define(scene, 1, based_on(NATIVE_SP, 8));
	define(scene, 2, trampoline);
	define(scene, 3, based_on(RDI, 8));
	scene->start.registers[NATIVE_SP] = STACK + 0x100000;
	put(scene, 0x100000, returns_to(2));
	put(scene, 0x100008, STACK);
	put(scene, 0x100010, CODE + UINT64_C(3) * FUNCTION_SIZE);
	put(scene, 0x100018, STACK + 64);
	put(scene, 64, returns_to(OUTERMOST));
	assert_walk(scene, "1* 2* 3* 0 whole");
}

SCENE(frames_can_be_of_any_size)
{
	const uint64_t big = INT32_MAX - 7, huge = UINT64_C(1) << 41;

	define(scene, 1, saving(based_on(NATIVE_SP, (int64_t)big), RBX, -16));
	define(scene, 2, based_on(NATIVE_FP, 16));
	define(scene, 3, based_on(RBX, INT64_C(1) << 32));
	scene->start.registers[NATIVE_FP] = STACK + huge - 16;
	scene->high = UINT64_C(1) << 48;
	put(scene, big - 16, STACK + huge);
	put(scene, big - 8, returns_to(2));
	put(scene, huge - 8, returns_to(3));
	put(scene, huge + (UINT64_C(1) << 32) - 8, returns_to(OUTERMOST));
	assert_walk(scene, "1* 2 3 0 whole");
}

/* As from a coroutine's stack on the heap to the thread's own. */
SCENE(a_large_frame_is_not_copied_twice)
{
	define(scene, 1, based_on(NATIVE_SP, 16));
	define(scene, 2, based_on(NATIVE_SP, 3008));
	scene->start.registers[NATIVE_SP] = STACK + 256; /* The start of a page. */
	put(scene, 256 + 8, returns_to(2));
	put(scene, 256 + 16 + 3000, returns_to(OUTERMOST));
	assert_walk(scene, "1* 2 0 whole");
	scene->target.note_frame = NULL;
	scene->bytes_read = 0;
	assert_int_equal(walk(scene).count, 3);
	assert_int_equal(scene->bytes_read, 16);
}

/* Each stack lies where the last one did, and finds its rules, reaches and window in the walker. */
SCENE(what_earlier_walks_leave_changes_no_walk)
{
	static const int sizes[] = { 16, 32, 48, 272, 1008, 2032, 2048, 2064, 4080, 4096, 9008 };
	uint64_t seed = 1;

	/* An odd function saves the frame pointer; an even one also bases its frame on it. */
	for (unsigned i = 0; i < ARRAY_COUNT(sizes); i++) {
		define(scene, 2 * i + 1, saving(based_on(NATIVE_SP, sizes[i]), NATIVE_FP, -16));
		define(scene, 2 * i + 2, saving(based_on(NATIVE_FP, 16), NATIVE_FP, -16));
	}
	for (int round = 0; round < 500; round++) {
		uint64_t depth = 1 + next_random(&seed) % 100, cfa = next_random(&seed) % 400 * 16;
		unsigned chain[101] = { 0 };
		struct walk_result result;

		scene->words.count = 0;
		scene->start.registers[NATIVE_SP] = STACK + cfa;
		for (size_t i = 0; i < depth; i++) {
			uint64_t callee = cfa;

			chain[i] = 1 + (unsigned)(next_random(&seed) % (2 * ARRAY_COUNT(sizes)));
			cfa += (uint64_t)sizes[(chain[i] - 1) / 2];
			if (i) {
				put(scene, callee - 8, returns_to(chain[i]));
				put(scene, callee - 16, chain[i] % 2 ? 1 : STACK + cfa - 16);
			} else {
				scene->start.frame = in(chain[0]) | FRAME_EXACT;
				scene->start.registers[NATIVE_FP] = STACK + cfa - 16;
			}
		}
		put(scene, cfa - 8, returns_to(OUTERMOST));
		scene->high = STACK + cfa;
		result = walk(scene);
		assert_int_equal(result.outcome, OUTCOME_WHOLE);
		require(result.count == depth + 1);
		for (size_t i = 0; i <= depth; i++)
			assert_int_equal(frame_address(result.frames[i]), in(chain[i]));
	}
}

SCENE(saved_registers_outlast_a_switch_to_a_far_stack)
{
	const uint64_t far = UINT64_C(1) << 41;

	define(scene, 1, saving(based_on(NATIVE_SP, 16), RBX, -16));
	define(scene, 2, based_on(NATIVE_FP, 16));
	define(scene, 3, based_on(RBX, 8));
	scene->start.registers[NATIVE_FP] = STACK + far;
	scene->high = UINT64_C(1) << 48;
	put(scene, 0, STACK + far + 64);
	put(scene, 8, returns_to(2));
	put(scene, far + 8, returns_to(3));
	put(scene, far + 64, returns_to(OUTERMOST));
	assert_walk(scene, "1* 2 3 0 whole");
}

SCENE(a_cached_guess_does_not_follow_a_wild_frame_pointer)
{
	const uint64_t wild = 64 << 20;
	struct rule guess = saving(based_on(NATIVE_FP, 16), NATIVE_FP, -16);

	guess.source = SOURCE_FRAME_POINTER;
	define(scene, 1, based_on(NATIVE_SP, 8));
	define(scene, 2, guess);
	scene->start.registers[NATIVE_FP] = STACK + wild;
	put(scene, 0, returns_to(2));
	put(scene, wild + 8, returns_to(OUTERMOST));
	assert_walk(scene, "1* 2 no_unwind_data");
}

SCENE(a_walk_stops_where_it_cannot_know)
{
	define(scene, 1, based_on(NATIVE_SP, 8));
	define(scene, 2, (struct rule){ .cfa.kind = CFA_UNKNOWN });
	put(scene, 0, returns_to(2));
	assert_walk(scene, "1* 2 no_unwind_data");
	put(scene, 0, returns_to(9));
	assert_walk(scene, "1* 9 no_unwind_data");
	put(scene, 0, 0x1234);
	assert_walk(scene, "1* no_mapping");
	put(scene, 0, returns_to(OUTERMOST) | FRAME_EXACT);
	assert_walk(scene, "1* bad_frame");
}

SCENE(a_loop_of_frames_ends)
{
	define(scene, 1, saving(based_on(NATIVE_FP, 16), NATIVE_FP, -16));
	scene->start.registers[NATIVE_FP] = STACK;
	put(scene, 0, STACK);
	put(scene, 8, returns_to(1));
	assert_int_equal(walk(scene).outcome, OUTCOME_BAD_FRAME);
	assert_in_range(walk(scene).count, 1, WALK_MAX_STACK_SWITCHES + 2);
}

SCENE(the_depth_limit_is_exact)
{
	define(scene, 1, based_on(NATIVE_SP, 16));
	for (uint64_t i = 0; i < WALK_MAX_FRAMES; i++)
		put(scene, 16 * i + 8, returns_to(i + 1 < WALK_MAX_FRAMES ? 1 : OUTERMOST));
	assert_int_equal(walk(scene).outcome, OUTCOME_TOO_DEEP);
	assert_int_equal(walk(scene).count, WALK_MAX_FRAMES);
	scene->start.registers[NATIVE_SP] += 16;
	assert_int_equal(walk(scene).outcome, OUTCOME_WHOLE);
	assert_int_equal(walk(scene).count, WALK_MAX_FRAMES);
}

SCENE(a_popped_register_needs_no_red_zone)
{
	define(scene, 1, saving(based_on(NATIVE_SP, 8), NATIVE_FP, -16));
	define(scene, 2, based_on(NATIVE_FP, 16));
	scene->start.registers[NATIVE_FP] = STACK + 64;
	scene->low = STACK;
	put(scene, 0, returns_to(2));
	put(scene, 72, returns_to(OUTERMOST));
	scene->target.lacks_red_zone = true;
	assert_walk(scene, "1* 2 0 whole");
}

SCENE(rules_are_cached_until_the_salt_changes)
{
	define(scene, 1, based_on(NATIVE_SP, 8));
	put(scene, 0, returns_to(OUTERMOST));
	assert_walk(scene, "1* 0 whole");
	scene->searches = 0;
	assert_walk(scene, "1* 0 whole");
	assert_int_equal(scene->searches, 0);
	scene->target.salt *= 3;
	assert_walk(scene, "1* 0 whole");
	assert_true(scene->searches > 0);
}

/* mov %r12, %rbx; add $24, %rsp; ret */
static size_t read_moving_code(void *context, uint64_t address, void *into, size_t size)
{
	static const uint8_t code[] = { 0x4c, 0x89, 0xe3, 0x48, 0x83, 0xc4, 0x18, 0xc3 };

	(void)context;
	if (address - in(1) >= sizeof code)
		return 0;
	size = MIN(size, in(1) + sizeof code - address);
	memcpy(into, code + (address - in(1)), size);
	return size;
}

SCENE(a_look_ahead_outlasts_a_register_that_has_moved)
{
	scene->target.read_code = read_moving_code;
	define(scene, 2, based_on(RBX, 8));
	scene->start.registers[RBX] = STACK + 64;
	put(scene, 24, returns_to(OUTERMOST));
	put(scene, 64, returns_to(OUTERMOST));
	assert_walk(scene, "1* 0 whole");
	put(scene, 24, returns_to(2));
	assert_walk(scene, "1* 2 lost_register");
}

SCENE(one_search_serves_a_whole_row_and_no_more)
{
	define(scene, 1, based_on(NATIVE_SP, 8));
	define(scene, 2, based_on(NATIVE_SP, 16));
	define(scene, 3, based_on(NATIVE_SP, 24));
	put(scene, 0, returns_to(2));
	put(scene, 16, returns_to(OUTERMOST));
	put(scene, 24, returns_to(OUTERMOST));
	assert_walk(scene, "1* 2 0 whole");
	scene->searches = 0;
	put(scene, 0, CODE + UINT64_C(2) * FUNCTION_SIZE + 1);
	assert_walk(scene, "1* 2 0 whole");
	put(scene, 0, CODE + UINT64_C(3) * FUNCTION_SIZE);
	assert_walk(scene, "1* 2 0 whole");
	assert_int_equal(scene->searches, 0);
	put(scene, 16, 0);
	put(scene, 0, CODE + UINT64_C(3) * FUNCTION_SIZE + 1);
	assert_walk(scene, "1* 3 0 whole");
}

SCENE(small_functions_side_by_side_all_stay_cached)
{
	uint64_t offset = 0;

	define(scene, 1, based_on(NATIVE_SP, 8));
	for (uint64_t i = 0; i < 32; i++) {
		uint64_t start = UINT64_C(2) * FUNCTION_SIZE + 16 * i, size = 16 + 16 * (i % 2);
		struct rule rule = based_on(NATIVE_SP, (int64_t)size);

		assert_succeeds(row_set_add(&scene->rows, start, start + 16, &rule, true));
		put(scene, offset, CODE + start + 9);
		offset += size;
	}
	put(scene, offset, returns_to(OUTERMOST));
	assert_int_equal(walk(scene).count, 34);
	scene->searches = 0;
	assert_int_equal(walk(scene).count, 34);
	assert_int_equal(scene->searches, 0);
}

SCENE(a_cached_row_ends_with_its_mapping)
{
	scene->code_size = returns_to(2) - CODE;
	define(scene, 1, based_on(NATIVE_SP, 8));
	define(scene, 2, based_on(NATIVE_SP, 16));
	put(scene, 0, returns_to(2));
	put(scene, 16, returns_to(OUTERMOST));
	assert_walk(scene, "1* 2 0 whole");
	put(scene, 0, returns_to(2) + 1);
	assert_walk(scene, "1* no_mapping");
}

/* This process, with the table of each file that a walk has reached. */
struct live {
	struct live_file {
		uint64_t bias;
		struct table table;
	} files[16];
	size_t count;
};

static bool live_code(void *context, uint64_t address, struct walk_code *code)
{
	struct live *live = context;
	struct live_file *file = live->files;
	struct link_map *object;
	Dl_info info;

	if (!dladdr1((void *)address, &info, (void **)&object, RTLD_DL_LINKMAP))
		return false;
	while (file < live->files + live->count && file->bias != object->l_addr)
		file++;
	if (file == live->files + live->count) {
		AUTO_PTR(elf_file) elf =
			open_or_skip(*object->l_name ? object->l_name : "/proc/self/exe");
		AUTO(row_set) rows = { 0 };

		require(++live->count <= ARRAY_COUNT(live->files));
		assert_succeeds(rows_gather(elf, NULL, NULL, &rows));
		assert_succeeds(table_build(&rows, &file->table));
		file->bias = object->l_addr;
	}
	*code = (struct walk_code){ table_region(&file->table, address, address + 1, file->bias),
				    &file->table, file->bias };
	return true;
}

static size_t live_read(void *context, uint64_t address, void *into, size_t size)
{
	(void)context;
	return proc_read_memory(getpid(), address, into, size);
}

static __attribute__((noinline)) void compare_with_backtrace(int signal)
{
	AUTO_PTR(walker) walker = NULL;
	struct live live = { 0 };
	struct walk_target target = { live_code, live_read, &live, .salt = UINT64_C(1) << 63 };
	struct native_frame frame = { 0 };
	struct walk_position start;
	struct walk_result result;
	void *expected[128];
	size_t count = (size_t)backtrace(expected, ARRAY_COUNT(expected));

	(void)signal;
	__asm__ volatile("mov %%rsp, %0; mov %%rbp, %1; mov %%rbx, %2; lea 0(%%rip), %%rax;"
			 "mov %%rax, %3"
			 : "=m"(frame.sp), "=m"(frame.rbp), "=m"(frame.rbx), "=m"(frame.pc)
			 :
			 : "rax");
	walk_position_of(&frame, &start);
	assert_succeeds(walker_create(&walker));
	result = walker_walk(walker, &target, &start, NULL, 0);
	for (size_t i = 0; i < live.count; i++)
		table_deinit(&live.files[i].table);
	assert_int_equal(result.outcome, OUTCOME_WHOLE);
	/* A sanitizer's backtrace() adds a frame of its own. */
	require(result.count > 5 && count - result.count <= 1);
	for (size_t i = 1; i < result.count; i++)
		assert_int_equal(frame_address(result.frames[i]) +
					 !(result.frames[i] & FRAME_EXACT),
				 (uintptr_t)expected[count - result.count + i]);
}

static int compare_in_handler(const void *left, const void *right)
{
	assert_int_equal(raise(SIGUSR1), 0);
	return COMPARE(*(const int *)left, *(const int *)right);
}

TEST(a_live_stack_equals_backtrace_through_libc_and_a_signal)
{
	struct sigaction action = { .sa_handler = compare_with_backtrace };
	int numbers[] = { 2, 1 };

	compare_with_backtrace(0);
	assert_int_equal(sigaction(SIGUSR1, &action, NULL), 0);
	qsort(numbers, ARRAY_COUNT(numbers), sizeof *numbers, compare_in_handler);
	assert_int_equal(numbers[0], 1);
}

#define SCENE_TEST(name) cmocka_unit_test_setup_teardown(name, scene_create, scene_destroy)

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE_TEST(the_frame_pointer_is_restored_for_callers),
		SCENE_TEST(a_call_that_ends_a_function_belongs_to_it),
		SCENE_TEST(the_outermost_save_of_a_register_serves_a_later_rule),
		SCENE_TEST(lost_registers_are_not_used),
		SCENE_TEST(a_caller_can_rely_on_a_register_that_its_callees_leave_alone),
		SCENE_TEST(a_return_address_can_be_in_a_register),
		SCENE_TEST(a_cfa_can_be_loaded_or_computed),
		SCENE_TEST(a_plt_entry_has_pushed_a_word_from_its_threshold_on),
		SCENE_TEST(a_signal_frame_leads_to_an_exact_pc_on_another_stack),
		SCENE_TEST(frames_can_be_of_any_size),
		SCENE_TEST(a_large_frame_is_not_copied_twice),
		SCENE_TEST(what_earlier_walks_leave_changes_no_walk),
		SCENE_TEST(saved_registers_outlast_a_switch_to_a_far_stack),
		SCENE_TEST(a_cached_guess_does_not_follow_a_wild_frame_pointer),
		SCENE_TEST(a_walk_stops_where_it_cannot_know),
		SCENE_TEST(a_loop_of_frames_ends),
		SCENE_TEST(the_depth_limit_is_exact),
		SCENE_TEST(a_popped_register_needs_no_red_zone),
		SCENE_TEST(a_look_ahead_outlasts_a_register_that_has_moved),
		SCENE_TEST(rules_are_cached_until_the_salt_changes),
		SCENE_TEST(one_search_serves_a_whole_row_and_no_more),
		SCENE_TEST(small_functions_side_by_side_all_stay_cached),
		SCENE_TEST(a_cached_row_ends_with_its_mapping),
		cmocka_unit_test(a_live_stack_equals_backtrace_through_libc_and_a_signal),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
