/*
 * Damaging the made-up process, and taking its samples through all that reads it.
 *
 * An input is a byte for the variant, a byte of `enum mode`, and any number of `struct action`.
 */
#include "base/hash.h"
#include "base/numbers.h"
#include "fake_image.h"
#include "runtime/memory.h"

enum {
	MOST_ACTIONS = 64,
	BYTES_A_RUN = 4 << 20,
	MOST_ROUNDS = 4,
	MOST_NAMED = 48, /* Frames of one sample. A loop only repeats them. */
	MOST_READS_A_WALK = 1 << 20,
};

enum mode {
	DEFERRED = 1,
	LACKS_CODE = 2,
	SENDS_NOTE = 4,
};

enum verb {
	SET,
	SET_SMALL,
	ADD,
	COPY, /* Another field's value, which makes cycles and confuses types. */
	OVERWRITE,
	FILL,
	MIRROR,
	UNMAP,
	GARBLE, /* A word of each frame, between the walk and its naming. */
	SAMPLE, /* What follows then meets caches that are out of date. */
	VERBS,
};

struct __attribute__((packed)) action {
	uint8_t verb, detail;
	uint16_t field;
	uint64_t value;
};

static struct variant {
	struct fake_image image;
	void *found; /* In the undamaged file. */
} variants[FAKE_MOST_VARIANTS];

static struct table table;
static struct walker *walker;
static const struct runtime *runtime;
static const struct runtime_process process = { 0 };

struct run {
	uint64_t first_byte_read;
	struct variant *variant;
	struct runtime_instance instance;
	void *found;
	bool is_file_damaged, is_attached;
	uint64_t garbling[MANAGED_MAX_WORDS];
	FILE *report; /* May be NULL. */
};

static void run_deinit(struct run *run)
{
	if (run->is_attached)
		runtime->detach(run->instance.state);
	if (run->found && run->found != run->variant->found)
		runtime->forget(run->found);
}

static bool find_code(void *context, uint64_t address, struct walk_code *code)
{
	const struct runtime_instance *instance = context;
	bool is_in_file = address >= FAKE_CODE && address < FAKE_FILE_END;
	uint16_t owner = (uint16_t)(fake_runtime.id + 1);

	*code = (struct walk_code){ .region = { address, .size = 1, .table = REGION_ANONYMOUS } };
	if (is_in_file)
		*code = (struct walk_code){ table_region(&table, address, address + 1, 0),
					    .table = &table };
	else if (instance->claims_anonymous_code)
		code->region.runtime = owner;
	for (const struct claim *claim = instance->claims;
	     claim < instance->claims + instance->claim_count; claim++) {
		if (address < claim->start || address >= claim->end)
			continue;
		code->region.runtime = owner;
		if (claim->has_no_rules)
			code->region.table = REGION_ANONYMOUS;
		if (claim->has_no_rules && claim->is_of_file)
			code->region.index = REGION_FILE_CLAIM;
	}
	return is_in_file || (address >= FAKE_JIT && address < FAKE_DATA);
}

static size_t read_some(void *context, uint64_t address, void *into, size_t size)
{
	(void)context;
	return fake_read(address, into, size);
}

static bool read_all(void *context, uint64_t address, void *into, size_t size)
{
	return read_some(context, address, into, size) == size;
}

static const uint64_t *find_layout(void *context, unsigned id)
{
	FUZZ_REQUIRE(id == fake_runtime.id);
	return ((const struct runtime_instance *)context)->layout;
}

static void name_frame(const struct run *run, const uint64_t *frame)
{
	uint64_t words[MANAGED_MAX_WORDS], before = fake_bytes_read;
	size_t count = managed_words(*frame);
	struct managed_names names = { 0 };
	bool is_named;

	for (size_t i = 0; i < count; i++)
		words[i] = frame[i] ^ run->garbling[i];
	words[0] = frame_address(words[0]);
	/* A recording too stops naming the frames of a process that has had its share. */
	is_named = !(*frame & MANAGED_MISSING) && before - run->first_byte_read < BYTES_A_RUN &&
		   runtime->name_frame(run->instance.state, &process, words, count, &names);
	FUZZ_REQUIRE(fake_bytes_read - before <= MEMORY_BUDGET && names.count <= MAX_INLINED);
	if (!is_named && run->report)
		fputs("? ", run->report);
	for (const struct managed_name *name = names.frames;
	     is_named && name < names.frames + names.count; name++) {
		FUZZ_REQUIRE(strlen(name->name) <= MANAGED_LONGEST_NAME);
		FUZZ_REQUIRE(!name->file || strlen(name->file) <= MANAGED_LONGEST_NAME);
		if (run->report)
			fprintf(run->report, "%s:%u ", name->name, name->line);
	}
}

static struct walk_result walk(struct run *run, const struct fake_sample *sample, unsigned mode,
			       uint64_t salt)
{
	const struct managed_position managed = { .thread_pointer =
							  run->variant->image.thread_pointer };
	const struct walk_target target = { find_code,
					    read_some,
					    &run->instance,
					    salt,
					    .read_code = mode & LACKS_CODE ? NULL : read_some,
					    .find_layout = find_layout,
					    .read_live = read_all,
					    .is_stopped = !(mode & DEFERRED),
					    .managed = &managed };
	uint64_t pc = fake_get(sample->registers + 8UL * FAKE_REGISTERS, 8), before = fake_reads;
	struct walk_position start = {
		.frame = sample->is_interrupted ? frame_address(pc) | FRAME_EXACT : pc - 1,
		.known = (1U << FAKE_REGISTERS) - 1,
		.exact = sample->is_interrupted,
	};
	struct walk_result result;

	for (size_t i = 0; i < FAKE_REGISTERS; i++)
		start.registers[i] = fake_get(sample->registers + 8 * i, 8);
	result = walker_walk(walker, &target, &start, NULL, 0);
	FUZZ_REQUIRE(result.outcome < OUTCOME_COUNT && result.count <= WALK_MAX_FRAMES);
	FUZZ_REQUIRE(fake_reads - before <= MOST_READS_A_WALK);
	return result;
}

static void take_sample(struct run *run, const struct fake_sample *sample, unsigned mode,
			uint64_t salt)
{
	struct walk_result result = walk(run, sample, mode, salt);

	for (size_t i = 0, named = 0, words; i < result.count; i += words) {
		uint64_t frame = result.frames[i];

		words = frame & FRAME_IS_MANAGED ? managed_words(frame) : 1;
		FUZZ_REQUIRE(i + words <= result.count);
		if (frame & FRAME_IS_MANAGED) {
			FUZZ_REQUIRE(managed_runtime(frame) == fake_runtime.id);
			if (named++ < MOST_NAMED)
				name_frame(run, &result.frames[i]);
		} else if (run->report) {
			fputs("- ", run->report);
		}
	}
	if (run->report)
		fputs(outcome_name(result.outcome), run->report);
}

static bool attach(struct run *run)
{
	if (run->is_attached)
		return true;
	if (!run->found && !run->is_file_damaged)
		run->found = run->variant->found;
	if (!run->found)
		fuzz_succeeds(runtime->recognise(fake_file(), NULL, &run->found));
	run->instance = (struct runtime_instance){ 0 };
	run->is_attached =
		run->found && fuzz_succeeds(runtime->attach(run->found, &process, &run->instance));
	FUZZ_REQUIRE(run->instance.claim_count <= MAX_CLAIMS);
	return run->is_attached;
}

static void send_note(const struct run *run, uint64_t note)
{
	size_t size = fake_get(note + 8, 8) % (RUNTIME_NOTE_BYTES + 1);
	AUTO_FREE uint8_t *bytes = calloc(size ?: 1, 1);

	FUZZ_REQUIRE(bytes);
	fake_read(fake_get(note, 8), bytes, size);
	fuzz_succeeds(runtime->take_note(run->instance.state, (struct bytes){ bytes, size }));
}

static uint64_t new_salt(void)
{
	static uint64_t count;

	return hash_mix(0, ++count);
}

static void take_samples(struct run *run, unsigned mode)
{
	const struct fake_image *image = &run->variant->image;
	uint64_t salt = new_salt();

	if (!attach(run))
		return;
	if (mode & SENDS_NOTE && image->note)
		send_note(run, image->note);
	VECTOR_EACH(sample, &image->samples)
		take_sample(run, sample, mode, salt);
}

static void damage(struct run *run, struct action action)
{
	const struct fake_image *image = &run->variant->image;
	struct fake_field field = image->fields.items[action.field % image->fields.count];
	struct fake_field other = image->fields.items[(uint16_t)action.value % image->fields.count];
	uint64_t value = fake_get(field.address, field.size);

	run->is_file_damaged |= field.address >= FAKE_DATA;
	switch (action.verb % VERBS) {
	case SET:
		value = action.value;
		break;
	case SET_SMALL:
		value = (uint64_t)action.detail << 8 * (action.value % field.size);
		break;
	case ADD:
		value += (uint64_t)(int64_t)(int8_t)action.detail << action.value % 64;
		break;
	case COPY:
		value = fake_get(other.address, other.size);
		break;
	case OVERWRITE:
		field = (struct fake_field){ field.address + action.detail / 8,
					     1U + action.detail % 8 };
		value = action.value;
		break;
	case FILL:
		value = action.value;
		for (size_t i = 0; i < 2UL * action.detail; i++)
			fake_write(field.address + 8 * i, &value, 8);
		break;
	case MIRROR:
		value += FAKE_MIRROR;
		break;
	case UNMAP:
		fake_memory.unmapped ^= 1U << (field.address - FAKE_HEAP) / FAKE_PAGE_BYTES;
		break;
	default:
		run->garbling[action.field % MANAGED_MAX_WORDS] = action.value
								  << action.detail % 64;
	}
	fake_write(field.address, &value, field.size);
}

/* Proves that inputs start from the readers' innermost parts. */
static void check_undamaged(struct variant *variant)
{
	AUTO(run) run = { .variant = variant, .first_byte_read = fake_bytes_read };
	bool is_sound = true;

	FUZZ_REQUIRE(fuzz_succeeds(runtime->recognise(fake_file(), NULL, &variant->found)));
	FUZZ_REQUIRE(attach(&run));
	VECTOR_EACH(sample, &variant->image.samples) {
		char text[1024] = "";

		run.report = fmemopen(text, sizeof text - 1, "w");
		FUZZ_REQUIRE(run.report);
		take_sample(&run, sample, 0, new_salt());
		fclose(run.report);
		if (sample->expected && strcmp(text, sample->expected) != 0) {
			fprintf(stderr, "variant %td gives \"%s\", not \"%s\"\n",
				variant - variants, text, sample->expected);
			is_sound = false;
		}
	}
	/* Elsewhere the steps are for other registers and instructions. */
	FUZZ_REQUIRE(is_sound || arch_of_host() != &arch_x86_64);
}

static void build_table(void)
{
	const uint8_t sp = NATIVE_SP, fp = NATIVE_FP;
	const struct value_rule on_top = { VALUE_LOAD, RULE_BASE_CFA, .offset = -8 };
	const struct rule outermost = { .ra.kind = VALUE_UNDEFINED };
	const struct {
		uint64_t start, end;
		struct rule rule;
	} parts[] = {
		{ 0, FAKE_BY_FP, { { CFA_SUM, sp, .offset = FAKE_FRAME_BYTES }, .ra = on_top } },
		{ FAKE_BY_FP,
		  FAKE_CALLER_LOST,
		  { { CFA_SUM, fp, .offset = 16 },
		    on_top,
		    .registers[NATIVE_FP] = { VALUE_LOAD, RULE_BASE_CFA, .offset = -16 } } },
		{ FAKE_CALLER_LOST,
		  FAKE_CFA_LOADED,
		  { { CFA_SUM, sp, .offset = 8 }, .ra.kind = VALUE_UNKNOWN } },
		{ FAKE_CFA_LOADED,
		  FAKE_FUNCTION_BYTES,
		  { { CFA_LOAD, .base = sp }, .ra = on_top } },
	};
	AUTO(row_set) rows = { .arch = arch_of_host() };

	FUZZ_REQUIRE(
		fuzz_succeeds(row_set_add(&rows, FAKE_CODE, fake_function(1), &outermost, true)));
	for (unsigned number = 1; number < FAKE_FUNCTIONS; number++)
		for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
			FUZZ_REQUIRE(fuzz_succeeds(row_set_add(
				&rows, fake_function(number) + parts[i].start,
				fake_function(number) + parts[i].end, &parts[i].rule, !i)));
	FUZZ_REQUIRE(fuzz_succeeds(row_set_finish(&rows) ?: table_build(&rows, &table)));
}

static void set_up(void)
{
	runtime = runtime_of(fake_runtime.id);
	FUZZ_REQUIRE(fuzz_succeeds(walker_create(&walker)));
	build_table();
	for (unsigned i = 0; i < fake_runtime.variants + fake_runtime.hostile; i++) {
		fake_image_build(&variants[i].image, i);
		check_undamaged(&variants[i]);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader input = reader_of((struct bytes){ data, size }, "input");
	AUTO(run) run = { .variant = &variants[reader_u8(&input) % fake_runtime.variants] };
	unsigned mode = reader_u8(&input), rounds = 1;
	struct action action;

	if (!runtime)
		set_up();
	fake_image_load(&run.variant->image);
	run.first_byte_read = fake_bytes_read;
	for (unsigned i = 0; i < MOST_ACTIONS && reader_left(&input) >= sizeof action; i++) {
		memcpy(&action, reader_take(&input, sizeof action), sizeof action);
		if (action.verb % VERBS != SAMPLE)
			damage(&run, action);
		else if (rounds++ < MOST_ROUNDS)
			take_samples(&run, action.detail);
	}
	take_samples(&run, mode);
	return 0;
}
