/* CPython, as a program or as libpython. */
#include "arch/instruction.h"
#include "base/numbers.h"
#include "elf/exports.h"
#include "rows/cfi/cfi.h"
#include "runtime/cpython/code.h"
#include "runtime/cpython/layout.h"

enum {
	LARGEST_LOOP = 4 << 20,
	LONGEST_PROLOGUE = 512,
};

/* With the file's own addresses. */
struct interpreter {
	struct cpython_layout layout;
	struct claim parts[MAX_CLAIMS]; /* Of the evaluation loop. */
	size_t part_count;
};

static void add_part(struct interpreter *interpreter, const struct function_ranges *functions,
		     uint64_t address)
{
	size_t after = VECTOR_UPPER_BOUND(&functions->ranges, start, address);
	const struct function_range *function = after ? &functions->ranges.items[after - 1] : NULL;

	for (size_t i = 0; i < interpreter->part_count; i++)
		if (address >= interpreter->parts[i].start && address < interpreter->parts[i].end)
			return;
	if (function && address < function->end && interpreter->part_count < MAX_CLAIMS)
		interpreter->parts[interpreter->part_count++] =
			(struct claim){ function->start, .end = function->end };
}

static bool links_cframe(const struct arch *arch, const struct instruction *instruction,
			 const struct cpython_layout *layout)
{
	for (size_t i = 0; i < instruction->effect_count; i++) {
		const struct effect *effect = &instruction->effects[i];

		if (effect->kind == EFFECT_STORE && effect->to != arch->sp &&
		    (arch != &arch_arm64 || effect->to != arch->fp) &&
		    effect->amount == layout->thread_cframe)
			return true;
	}
	return false;
}

/* It ends at the first branch after the store to the thread's `cframe`. 0 if there is none. */
static uint16_t measure_prologue(const struct arch *arch, struct bytes code,
				 const struct cpython_layout *layout)
{
	struct instruction instruction;
	bool has_linked = false;

	for (size_t at = 0;
	     layout->thread_cframe && at < LONGEST_PROLOGUE &&
	     instruction_decode(arch, (struct bytes){ code.data + at, code.size - at },
				layout->loop + at, &instruction);
	     at += instruction.length) {
		if (has_linked && instruction.flow != FLOW_NEXT)
			return (uint16_t)at;
		has_linked |= links_cframe(arch, &instruction, layout);
	}
	return 0;
}

/*
 * Compilers move the loop's cold parts elsewhere, and stripping takes their names. They are
 * whatever it jumps to. To take in a function that it only tail-calls does no harm.
 */
static struct error *find_parts(const struct elf_file *elf, struct elf_export loop,
				struct interpreter *interpreter)
{
	AUTO(function_ranges) functions = { 0 };
	AUTO(elf_data) code = { 0 };
	struct instruction instruction;

	interpreter->parts[interpreter->part_count++] =
		(struct claim){ loop.address, .end = loop.address + loop.size };
	TRY(cfi_read_functions(elf, &functions));
	TRY(elf_read_address(elf, loop.address, MIN(loop.size, LARGEST_LOOP), &code));
	interpreter->layout.loop = loop.address;
	interpreter->layout.prologue_size =
		measure_prologue(elf->arch, elf_data_bytes(&code), &interpreter->layout);
	for (size_t at = 0;
	     instruction_decode(elf->arch, (struct bytes){ code.data + at, code.size - at },
				loop.address + at, &instruction);
	     at += instruction.length)
		if (instruction.target && instruction.flow != FLOW_CALL)
			add_part(interpreter, &functions, instruction.target);
	return NULL;
}

static struct error *recognise(const struct elf_file *elf, const struct debug_search *search,
			       void **found)
{
	AUTO_FREE struct interpreter *interpreter = NULL;
	struct elf_export loop, runtime;

	(void)search;
	if (!elf_find_export(elf, "_PyEval_EvalFrameDefault", &loop))
		return NULL;
	if (!elf_find_export(elf, "_PyRuntime", &runtime))
		return error_new("this CPython is older than 3.10");
	interpreter = calloc(1, sizeof *interpreter);
	if (!interpreter)
		return error_no_memory();
	TRY(cpython_find_layout(elf, runtime.address, &interpreter->layout));
	TRY(find_parts(elf, loop, interpreter));
	*found = TAKE(interpreter);
	return NULL;
}

static struct error *attach(void *found, const struct runtime_process *process,
			    struct runtime_instance *instance)
{
	const struct interpreter *interpreter = found;
	struct python_codes *codes = calloc(1, sizeof *codes);

	if (!codes)
		return error_no_memory();
	codes->layout = interpreter->layout;
	codes->layout.interpreters += process->bias;
	codes->layout.code_type += process->bias;
	codes->layout.loop += process->bias;
	memcpy(instance->layout, &codes->layout, sizeof codes->layout);
	for (size_t i = 0; i < interpreter->part_count; i++)
		instance->claims[instance->claim_count++] =
			(struct claim){ interpreter->parts[i].start + process->bias,
					.end = interpreter->parts[i].end + process->bias };
	instance->state = codes;
	return NULL;
}

static void detach(void *state)
{
	python_codes_deinit(state);
	free(state);
}

static struct error *take_note(void *state, struct bytes note)
{
	return python_codes_take_note(state, note);
}

static bool name_frame(void *state, const struct runtime_process *process, const uint64_t *words,
		       size_t count, struct managed_names *names)
{
	struct python_code *code =
		count == 2 ? python_codes_find(state, process, words[0], (uint32_t)(words[1] >> 32))
			   : NULL;

	/* From 3.13 on, a call of a class has a frame that no traceback shows, from this "file". */
	if (code && !(code->file && !strcmp(code->file, "__init__")))
		names->frames[names->count++] = (struct managed_name){
			code->name, code->file,
			python_code_line(state, code, process, (uint32_t)words[1]), code->first_line
		};
	return code;
}

const struct runtime cpython_runtime = {
	.name = "python",
	.recognise = recognise,
	.forget = free,
	.attach = attach,
	.detach = detach,
	.take_note = take_note,
	.name_frame = name_frame,
};
