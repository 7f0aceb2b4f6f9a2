/* LuaJIT 2.1, and OpenResty's branch of it. */
#include <stdio.h>
#include <string.h>

#include "runtime/luajit/bytecode.h"
#include "runtime/luajit/interpreter.h"

struct luajit {
	struct lua_prototypes prototypes;
	char name[LUA_LONGEST_NAME + 1];
};

_Static_assert(sizeof(struct luajit_layout) <= RUNTIME_LAYOUT_BYTES, "must fit");

static struct error *recognise(const struct elf_file *elf, const struct debug_search *search,
			       void **found)
{
	AUTO_FREE struct luajit_layout *layout = calloc(1, sizeof *layout);

	(void)search;
	if (!layout)
		return error_no_memory();
	TRY(luajit_read_layout(elf, layout));
	if (layout->size)
		*found = TAKE(layout);
	return NULL;
}

/* Nothing is read from the process: the registers of each frame lead to its own VM. */
static struct error *attach(void *found, const struct runtime_process *process,
			    struct runtime_instance *instance)
{
	struct luajit_layout layout = *(const struct luajit_layout *)found;

	instance->state = calloc(1, sizeof(struct luajit));
	if (!instance->state)
		return error_no_memory();
	layout.start += process->bias;
	if (layout.callback)
		layout.callback += process->bias;
	memcpy(instance->layout, &layout, sizeof layout);
	instance->claims[instance->claim_count++] =
		(struct claim){ .start = layout.start, .end = layout.start + layout.size };
	instance->claims_anonymous_code = true;
	return NULL;
}

static void detach(void *state)
{
	struct luajit *vm = state;

	lua_prototypes_deinit(&vm->prototypes);
	free(vm);
}

/* Leaves `*prototype` NULL for a place that has none. False if it has one that is gone. */
static bool find_prototype(struct luajit *vm, struct memory *memory, uint64_t place, uint64_t stamp,
			   const struct lua_prototype **prototype)
{
	uint64_t address = 8 * (place >> LUAJIT_POSITION_BITS);

	*prototype = address ? lua_prototypes_find(&vm->prototypes, memory, address, stamp) : NULL;
	return *prototype || !address;
}

static uint32_t position_of(uint64_t place)
{
	uint32_t position = place & LUAJIT_NO_POSITION;

	return position == LUAJIT_NO_POSITION ? UINT32_MAX : position;
}

static const char *name_by_source(struct luajit *vm, const struct lua_prototype *prototype)
{
	const char *slash = strrchr(prototype->chunk, '/');
	const char *file = slash && *prototype->chunk != '[' ? slash + 1 : prototype->chunk;

	if (prototype->header.first_line == UINT32_MAX)
		return prototype->chunk;
	if (prototype->header.first_line)
		snprintf(vm->name, sizeof vm->name, "<%.200s:%u>", file,
			 prototype->header.first_line);
	else
		snprintf(vm->name, sizeof vm->name, "<%.200s>", file);
	return vm->name;
}

static bool name_frame(void *state, const struct runtime_process *process, const uint64_t *words,
		       size_t count, struct managed_names *names)
{
	AUTO(memory) memory = { .process = process };
	const struct lua_prototype *own, *caller;
	struct managed_name frame = { 0 };
	struct luajit *vm = state;

	lua_prototypes_trim(&vm->prototypes);
	if (count != LUAJIT_FRAME_WORDS ||
	    !find_prototype(vm, &memory, words[1], words[0] % (1 << LUAJIT_STAMP_BITS), &own) ||
	    !find_prototype(vm, &memory, words[2], words[0] >> LUAJIT_STAMP_BITS, &caller))
		return false;
	frame.name = caller ? lua_callee_at(caller, position_of(words[2])) : NULL;
	if (own) {
		/* Its parent may yet be met. */
		names->is_volatile = !frame.name && !own->parent && own->header.first_line;
		frame.name = frame.name ?: lua_defined_name(own) ?: name_by_source(vm, own);
		frame.file = own->chunk;
		frame.line = lua_line_at(own, position_of(words[1]));
		frame.start_line = lua_line_at(own, 0);
	} else if (!frame.name && words[1] != LUAJIT_C_FUNCTION) {
		snprintf(vm->name, sizeof vm->name, "[builtin#%u]", position_of(words[1]));
		frame.name = vm->name;
	}
	/* A variable's name is as long as its prototype says. */
	if (frame.name && frame.name != frame.file &&
	    strnlen(frame.name, sizeof vm->name) == sizeof vm->name) {
		snprintf(vm->name, sizeof vm->name, "%.*s", LUA_LONGEST_NAME, frame.name);
		frame.name = vm->name;
	}
	/* A C function that Lua has no name for is shown by its native frame alone. */
	if (frame.name)
		names->frames[names->count++] = frame;
	return true;
}

const struct runtime luajit_runtime = {
	.name = "lua",
	.recognise = recognise,
	.forget = free,
	.attach = attach,
	.detach = detach,
	.name_frame = name_frame,
};
