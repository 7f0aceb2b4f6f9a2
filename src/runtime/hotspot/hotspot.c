/* HotSpot, the JVM of OpenJDK. */
#include "runtime/hotspot/scopes.h"

struct hotspot {
	struct hotspot_layout layout;
	struct java_methods methods;
	char stub_name[96];
};

_Static_assert(sizeof(struct hotspot_layout) <= RUNTIME_LAYOUT_BYTES, "must fit");

static struct error *recognise(const struct elf_file *elf, const struct debug_search *search,
			       void **found)
{
	(void)search;
	return vm_symbols_find(elf, (struct vm_symbols **)found);
}

static struct error *attach(void *found, const struct runtime_process *process,
			    struct runtime_instance *instance)
{
	AUTO_FREE struct hotspot *vm = calloc(1, sizeof *vm);
	AUTO(vm_structs) structs = { 0 };

	if (!vm)
		return error_no_memory();
	TRY(vm_structs_init(&structs, found, process));
	TRY(vm_read_layout(&structs, process, &vm->layout, &vm->methods.metadata));
	memcpy(instance->layout, &vm->layout, sizeof vm->layout);
	instance->claims[instance->claim_count++] =
		(struct claim){ vm->layout.code_start, vm->layout.code_end, .has_no_rules = true };
	instance->state = TAKE(vm);
	return NULL;
}

static void detach(void *state)
{
	struct hotspot *vm = state;

	java_methods_deinit(&vm->methods);
	free(vm);
}

static bool name_stub(struct hotspot *vm, struct memory *memory, uint64_t blob, uint64_t name,
		      struct managed_names *names)
{
	size_t length;

	vm->stub_name[0] = '[';
	memory_string(memory, name, vm->stub_name + 1, sizeof vm->stub_name - 2);
	length = strlen(vm->stub_name);
	memcpy(vm->stub_name + length, "]", 2);
	names->frames[names->count++] = (struct managed_name){ .name = vm->stub_name };
	return memory_number(memory, blob + vm->layout.name, 8) == name && !memory->failed;
}

static bool name_frame(void *state, const struct runtime_process *process, const uint64_t *words,
		       size_t count, struct managed_names *names)
{
	AUTO(memory) memory = { .process = process };
	uint64_t kind = words[0] >> HOTSPOT_KIND_SHIFT,
		 address = words[0] ^ kind << HOTSPOT_KIND_SHIFT;
	const struct java_method *method;
	struct hotspot *vm = state;

	java_methods_trim(&vm->methods);
	switch (count == 2U + (kind == HOTSPOT_INTERPRETED) ? kind : UINT64_MAX) {
	case HOTSPOT_INTERPRETED:
		method = java_methods_find(&vm->methods, &memory, address, words[2]);
		if (method)
			add_java_frame(method, words[1] - method->code, names);
		return method;
	case HOTSPOT_COMPILED:
	case HOTSPOT_COMPILED_EDGE:
		return name_compiled_frame(
			&vm->methods, &vm->layout, &memory, address, (uint32_t)(words[1] >> 32),
			kind == HOTSPOT_COMPILED ? (uint32_t)words[1] : 0, names);
	case HOTSPOT_STUB:
		return name_stub(vm, &memory, address, words[1], names);
	case HOTSPOT_INTERPRETER:
	case HOTSPOT_DISPATCH:
		names->frames[names->count++] =
			(struct managed_name){ .name = kind == HOTSPOT_DISPATCH ? "[call stub]"
										: "[Interpreter]" };
		return true;
	default:
		return false;
	}
}

const struct runtime hotspot_runtime = {
	.name = "jvm",
	.recognise = recognise,
	.forget = free,
	.attach = attach,
	.detach = detach,
	.name_frame = name_frame,
};
