/* Go. Nothing describes its structures once it is stripped, so offsets come from its code. */
#include <errno.h>

#include "arch/instruction.h"
#include "rows/go/module.h"
#include "runtime/runtime.h"
#include "walk/runtimes/golang_layout.h"

enum {
	LONGEST_FUNCTION = 4096,
	RDI = 5,
};

struct golang {
	struct golang_layout layout; /* With the file's own addresses. */
	uint64_t tls_slot;	     /* In a library: where the loader puts `layout.tls_g`. */
};

_Static_assert(sizeof(struct golang_layout) <= RUNTIME_LAYOUT_BYTES, "must fit");

#define MATCHES(reader, text)                       \
	(reader_left(reader) >= sizeof(text) - 1 && \
	 !memcmp((reader)->data + (reader)->offset, text, sizeof(text) - 1))

/* Takes what one instruction of systemstack tells. Its last four bytes are `operand`. */
static void study_systemstack(const struct reader *code, const struct instruction *instruction,
			      uint64_t operand, struct golang *go)
{
	bool lacks_tls = !go->layout.tls_g && !go->tls_slot;

	/* mov %fs:N, %rax; or mov $N, %rcx; or mov N(%rip), %rcx */
	if (lacks_tls && (MATCHES(code, "\x64\x48\x8b\x04\x25") || MATCHES(code, "\x48\xc7\xc1")))
		go->layout.tls_g = operand;
	else if (lacks_tls && MATCHES(code, "\x48\x8b\x0d"))
		go->tls_slot = instruction_end(instruction) + operand;
	else if (MATCHES(code, "\x48\x3b\x83")) /* cmp N(%rbx), %rax */
		go->layout.m_curg = operand;
}

static void study_asmcgocall(const struct instruction *instruction, struct golang *go)
{
	const struct effect *effect = &instruction->effects[0];

	if (!go->layout.cgo_g && instruction->effect_count == 1 && effect->kind == EFFECT_STORE &&
	    effect->to == arch_x86_64.sp && effect->from == RDI) {
		go->layout.cgo_g = (uint64_t)effect->amount;
		go->layout.cgo_depth = go->layout.cgo_g - 8;
	}
}

static void study_arm64(const struct instruction *instruction, enum golang_function which,
			struct golang *go)
{
	const struct effect *effect = &instruction->effects[0];
	uint64_t offset = (uint64_t)effect->amount;

	go->layout.tls_g = GOLANG_ARM64_TLS_G;
	if (instruction->effect_count != 1)
		return;
	/* ldr x6, [x4, #N] */
	if (which == GOLANG_SYSTEMSTACK && effect->kind == EFFECT_LOAD && effect->to == 6 &&
	    effect->from == 4)
		go->layout.m_curg = offset;
	/* str x3, [x28, #N] */
	if (which == GOLANG_MORESTACK && effect->kind == EFFECT_STORE &&
	    effect->to == GOLANG_ARM64_G && effect->from == 3)
		go->layout.g_saved_link = offset;
	/* str x4, [sp] for the `g`, then str x4, [sp, #N] */
	if (which == GOLANG_ASMCGOCALL && effect->kind == EFFECT_STORE &&
	    effect->to == arch_arm64.sp && effect->from == 4 && offset)
		go->layout.cgo_depth = offset;
}

static struct error *study(const struct elf_file *elf, const struct go_table *table,
			   const struct go_function *function, enum golang_function which,
			   struct golang *go)
{
	AUTO(elf_data) data = { 0 };
	struct instruction instruction;
	bool has_called = false;
	struct reader code;

	go->layout.functions[which].start = function->start;
	go->layout.functions[which].size = function->end - function->start;
	TRY(elf_read_address(elf, function->start, function->end - function->start, &data));
	code = reader_of(elf_data_bytes(&data), "");
	while (instruction_decode(elf->arch,
				  (struct bytes){ code.data + code.offset, reader_left(&code) },
				  function->start + code.offset, &instruction)) {
		struct reader start = code;

		if (instruction.length >= 4)
			reader_take(&code, instruction.length - 4U);
		if (elf->arch == &arch_arm64)
			study_arm64(&instruction, which, go);
		else if (which == GOLANG_SYSTEMSTACK && instruction.length >= 4)
			study_systemstack(&start, &instruction, (uint64_t)reader_signed(&code, 4),
					  go);
		else if (which == GOLANG_ASMCGOCALL)
			study_asmcgocall(&instruction, go);
		if (instruction.flow == FLOW_CALL && !has_called)
			go->layout.functions[which].height = (uint64_t)go_table_value(
				table, function, function->heights, instruction.address);
		has_called |= instruction.flow == FLOW_CALL;
		reader_seek(&code, start.offset + instruction.length);
	}
	return NULL;
}

static enum golang_function which_function(const struct go_function *function)
{
	static const char *const names[GOLANG_FUNCTIONS] = {
		[GOLANG_SYSTEMSTACK] = "runtime.systemstack",
		[GOLANG_MORESTACK] = "runtime.morestack",
		[GOLANG_ASMCGOCALL] = "runtime.asmcgocall",
		[GOLANG_EXECUTE] = "runtime.execute",
	};

	/* The functions in assembly have wrappers of the same names. */
	for (enum golang_function which = 0; which < GOLANG_FUNCTIONS; which++)
		if ((which == GOLANG_EXECUTE || function->flags & GO_WRITES_SP) &&
		    !strcmp(function->name, names[which]))
			return which;
	return GOLANG_FUNCTIONS;
}

static struct error *recognise(const struct elf_file *elf, const struct debug_search *search,
			       void **found)
{
	AUTO(go_module) module = { 0 };
	AUTO_FREE struct golang *go = NULL;

	(void)search;
	/* Damage is reported where the rows are read. */
	if (elf->arch)
		error_destroy(go_module_read(elf, &module));
	if (!module.table.count)
		return NULL;
	go = calloc(1, sizeof *go);
	if (!go)
		return error_no_memory();
	for (uint32_t i = 0; i < module.table.count; i++) {
		struct go_function function;
		enum golang_function which;

		if (!go_table_function(&module.table, i, &function))
			continue;
		which = which_function(&function);
		if (which < GOLANG_FUNCTIONS && !go->layout.functions[which].size &&
		    function.end - function.start <= LONGEST_FUNCTION)
			TRY(study(elf, &module.table, &function, which, go));
	}
	if (!go->layout.functions[GOLANG_SYSTEMSTACK].size)
		return NULL;
	if ((!go->layout.tls_g && !go->tls_slot) || !go->layout.m_curg ||
	    !(elf->arch == &arch_arm64 ? go->layout.cgo_depth && go->layout.g_saved_link
				       : go->layout.cgo_g))
		return error_new("this release of Go switches stacks in an unknown way");
	*found = TAKE(go);
	return NULL;
}

static struct error *attach(void *found, const struct runtime_process *process,
			    struct runtime_instance *instance)
{
	const struct golang *go = found;
	struct golang_layout layout = go->layout;

	if (go->tls_slot && (!runtime_read(process, go->tls_slot + process->bias, &layout.tls_g,
					   sizeof layout.tls_g) ||
			     !layout.tls_g))
		return error_with_code(EAGAIN, "its thread-local storage cannot be found");
	for (size_t i = 0; i < GOLANG_FUNCTIONS; i++) {
		uint64_t start = layout.functions[i].start += process->bias;

		if (layout.functions[i].size)
			instance->claims[instance->claim_count++] =
				(struct claim){ start, .end = start + layout.functions[i].size };
	}
	memcpy(instance->layout, &layout, sizeof layout);
	return NULL;
}

/* The step pushes only native frames, so there is no state, and nothing to name. */
const struct runtime golang_runtime = {
	.name = "go",
	.recognise = recognise,
	.forget = free,
	.attach = attach,
	.detach = free,
};
