#include "verify/methods.h"

#include "base/hash.h"
#include "rows/code/derive.h"
#include "rows/gather.h"
#include "rows/sframe/sframe.h"

/* Each part is made when it is first needed. */
struct method_file {
	struct row_set rows;
	struct table table;
	struct namer *namer;
	bool has_rows, has_derived, has_table;
};

const char *verify_method_name(enum verify_method method)
{
#define METHOD_NAME(constant, name) name,
	static const char *const names[] = { VERIFY_METHODS(METHOD_NAME) };

	return names[method];
}

struct error *methods_init(struct methods *methods, enum verify_method method,
			   const struct warnings *warnings)
{
	*methods = (struct methods){ .method = method, .warnings = warnings };
	return walker_create(&methods->walker);
}

void methods_deinit(struct methods *methods)
{
	MAP_EACH(entry, &methods->files) {
		struct method_file *file = entry->pointer;

		if (!file)
			continue;
		row_set_deinit(&file->rows);
		table_deinit(&file->table);
		namer_destroy(file->namer);
		free(file);
	}
	map_deinit(&methods->files);
	walker_destroy(methods->walker);
}

/* NULL if memory has run out. */
static struct method_file *file_of(struct methods *methods, const struct image *image)
{
	struct map_entry *entry;
	struct error *error = map_enter(&methods->files, (uintptr_t)image, &entry);

	warn_of(methods->warnings, error);
	if (error)
		return NULL;
	if (!entry->pointer)
		entry->pointer = calloc(1, sizeof(struct method_file));
	return entry->pointer;
}

static struct error *read_rows(const struct methods *methods, const struct image *image,
			       struct row_set *rows)
{
	const struct row_set nothing = { .arch = image->elf->arch };

	switch (methods->method) {
	case METHOD_CFI:
		return rows_gather_cfi(image->elf, &image->search, methods->warnings, rows);
	case METHOD_SFRAME:
		return sframe_read_rows(image->elf, rows, methods->warnings);
	case METHOD_CODE:
		return code_derive_rows(image->elf, &nothing, rows);
	default:
		return rows_gather(image->elf, &image->search, methods->warnings, rows);
	}
}

static struct method_file *with_rows(struct methods *methods, const struct image *image)
{
	struct method_file *file = file_of(methods, image);

	if (!file || file->has_rows || image->elf->arch != arch_of_host())
		return file;
	file->has_rows = true;
	file->rows.arch = image->elf->arch;
	warn_of(methods->warnings, read_rows(methods, image, &file->rows));
	return file;
}

static const struct table *table_of(struct methods *methods, const struct image *image)
{
	struct method_file *file = with_rows(methods, image);

	if (!file || !file->has_rows)
		return NULL;
	if (!file->has_table)
		warn_of(methods->warnings, table_build(&file->rows, &file->table));
	file->has_table = true;
	return file->table.words ? &file->table : NULL;
}

const struct rule *methods_rule(struct methods *methods, const struct code_place *place,
				uint64_t address)
{
	struct method_file *file;
	const struct row *row;

	if (!place->image || !method_uses_rows(methods->method))
		return NULL;
	file = with_rows(methods, place->image);
	if (!file || !file->has_rows)
		return NULL;
	row = row_set_find(&file->rows, address - place->part.bias);
	if (!row && methods->method == METHOD_RECORD && !file->has_derived) {
		file->has_derived = true;
		warn_of(methods->warnings, rows_add_derived(place->image->elf, &file->rows));
		row = row_set_find(&file->rows, address - place->part.bias);
	}
	return row ? row_set_rule(&file->rows, row->rule) : NULL;
}

struct error *methods_name(struct methods *methods, struct image *image, uint64_t address,
			   const char **name)
{
	struct method_file *file = file_of(methods, image);
	struct named_frames named;

	if (!file)
		return error_no_memory();
	if (!file->namer)
		TRY(namer_create(image->elf, &image->search, methods->warnings, &file->namer));
	TRY(namer_lookup(file->namer, address, &named));
	*name = named.frames[named.count - 1].name;
	return NULL;
}

struct attempt {
	struct methods *methods;
	enum verify_method method;
	const struct subject *subject;
	struct walked *walked;
};

static bool find_code(void *context, uint64_t address, struct walk_code *code)
{
	const struct attempt *attempt = context;
	const struct process_view *view = &attempt->subject->code->view;
	struct code_place place;

	if (attempt->method == METHOD_RECORD)
		return code_find_for_walk(view, address, code);
	if (!code_find(view, address, &place))
		return false;
	*code = (struct walk_code){ .region = { .start = address, .size = 1 } };
	if (attempt->method == METHOD_FP || mapping_is_anonymous_code(place.mapping)) {
		code->region.table = REGION_ANONYMOUS;
		return true;
	}
	code->table = place.image ? table_of(attempt->methods, place.image) : NULL;
	code->bias = place.part.bias;
	if (code->table)
		code->region = table_region(code->table, address, address + 1, code->bias);
	else
		code->region.table = REGION_NO_FILE;
	return true;
}

static size_t read_stack(void *context, uint64_t address, void *into, size_t size)
{
	const struct subject *subject = ((struct attempt *)context)->subject;

	if (subject->model && size == 8 && cpu_model_read(subject->model, address, into))
		return size;
	return stack_memory_read(subject->stack, address, into, size);
}

static bool read_live(void *context, uint64_t address, void *into, size_t size)
{
	return proc_read_memory(((struct attempt *)context)->subject->stack->task, address, into,
				size) == size;
}

static size_t read_code(void *context, uint64_t address, void *into, size_t size)
{
	return code_memory_read(((struct attempt *)context)->subject->code, address, into, size);
}

static void note_frame(void *context, uint64_t frame, uint64_t sp, uint64_t fp)
{
	struct walked *walked = ((struct attempt *)context)->walked;

	walked->frames[walked->count++] = (struct frame_state){ frame, sp, fp };
}

static void set_frame(struct walked *walked, size_t index, uint64_t frame, bool may_be_exact)
{
	bool is_exact = may_be_exact && frame >> 56 == FRAME_EXACT >> 56;

	walked->is_exact[index] = is_exact;
	walked->frames[index].pc = is_exact ? frame_address(frame) : frame + 1;
}

/* As the kernel's perf_callchain_user(): it goes on while the frame pointer can be read. */
static void walk_naively(const struct subject *subject, struct walked *walked)
{
	struct walk_position start;
	uint64_t record[2], fp;

	walk_position_of(subject->registers, &start);
	fp = start.registers[NATIVE_FP];
	set_frame(walked, walked->count++, start.frame, true);
	while (walked->count < WALK_MAX_FRAMES &&
	       stack_memory_read(subject->stack, fp, record, sizeof record) == sizeof record) {
		set_frame(walked, walked->count++, (record[1] & native_address_mask()) - 1, false);
		fp = record[0];
	}
	walked->outcome = OUTCOME_NO_RULE;
}

void methods_walk(struct methods *methods, const struct subject *subject, enum walk_manner manner,
		  struct walked *walked)
{
	struct attempt attempt = { methods, manner == AS_RECORDED ? METHOD_RECORD : methods->method,
				   subject, walked };
	const struct hardware_stacks hardware =
		subject->model ? cpu_model_stacks(subject->model, methods->hardware)
			       : (struct hardware_stacks){ 0 };
	const struct walk_target target = {
		.find_code = find_code,
		.read = read_stack,
		.context = &attempt,
		.salt = hash_mix(subject->code->view.process->salt, attempt.method) | 1,
		.is_strict = manner == AS_WRITTEN,
		.note_frame = note_frame,
		.read_code = method_is_unwind_data(attempt.method) ? NULL : read_code,
		.read_live = read_live,
		.hardware = &hardware,
	};
	struct walk_position start;
	struct walk_result result;

	walked->count = 0;
	walked->has_refused = walked->is_bridged = false;
	if (attempt.method == METHOD_NAIVE_FP) {
		walk_naively(subject, walked);
		return;
	}
	walk_position_of(subject->registers, &start);
	result = walker_walk(methods->walker, &target, &start, NULL, 0);
	walked->outcome = result.outcome;
	walked->is_bridged = result.from_branches || result.from_shadow;
	while (walked->count < result.count)
		walked->frames[walked->count++] = (struct frame_state){ .sp = UNKNOWN_SP };
	for (size_t i = 0; i < result.count; i++)
		set_frame(walked, i, result.frames[i], true);
	if (walked->count > result.count) {
		walked->has_refused = true;
		walked->count--;
		set_frame(walked, result.count, walked->frames[result.count].pc, !result.count);
	}
}

static bool follows_call(struct code_memory *code, uint64_t pc)
{
	uint64_t before = 0;

	for (size_t size = NATIVE_CALL_BYTES; size; size--)
		if (code_memory_read(code, pc - size, (char *)&before + sizeof before - size,
				     size) == size)
			break;
	return native_follows_call(before);
}

/* The same test as in capture/collector.c. */
size_t walked_cut(const struct walked *walked, struct code_memory *code, size_t first)
{
	size_t checked = walked->count - (walked->outcome == OUTCOME_WHOLE);
	struct code_place place;

	for (size_t i = first; i < checked; i++)
		if (!walked->is_exact[i] &&
		    code_find(&code->view, walked_address(walked, i), &place) && place.image &&
		    !follows_call(code, walked->frames[i].pc))
			return i;
	return walked->count;
}
