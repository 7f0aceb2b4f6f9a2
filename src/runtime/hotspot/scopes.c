#include "runtime/hotspot/scopes.h"

enum {
	DEEPEST_SCOPE = 1024
};

/* Addresses in the process. */
struct debug_information {
	uint64_t pcs, pcs_end, scopes, methods;
};

static struct debug_information locate(const struct vm_metadata *metadata, struct memory *memory,
				       uint64_t nmethod)
{
	uint64_t fixed = nmethod, changing = nmethod, scopes;

	if (metadata->immutable_data) {
		fixed = memory_number(memory, nmethod + metadata->immutable_data, 8);
		changing = memory_number(memory, nmethod + metadata->mutable_data, 8);
		scopes = fixed + memory_number(memory, nmethod + metadata->scopes, 4);
	} else {
		scopes = memory_number(memory, nmethod + metadata->scopes, 8);
	}
	return (struct debug_information){
		fixed + memory_number(memory, nmethod + metadata->pcs, 4),
		fixed + memory_number(memory, nmethod + metadata->pcs_end, 4),
		scopes,
		changing + memory_number(memory, nmethod + metadata->methods, 4),
	};
}

/* A description is of the instructions that end at its PC. Gives its scope's offset, or 0. */
static uint32_t find_scope(const struct vm_metadata *metadata, struct memory *memory,
			   const struct debug_information *debug, int64_t offset)
{
	uint64_t count =
		debug->pcs_end > debug->pcs ? (debug->pcs_end - debug->pcs) / metadata->pc_size : 0;
	uint64_t low = 0, high = count;

	while (low < high) {
		uint64_t middle = low + (high - low) / 2;

		if ((int32_t)memory_number(
			    memory, debug->pcs + middle * metadata->pc_size + metadata->pc_offset,
			    4) < offset)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == count)
		return 0;
	return (uint32_t)memory_number(
		memory, debug->pcs + low * metadata->pc_size + metadata->pc_scope, 4);
}

void add_java_frame(const struct java_method *method, uint64_t bytecode,
		    struct managed_names *names)
{
	/* Of a longer chain, the outermost stays: it is the one that has the frame. */
	names->count -= names->count == MAX_INLINED;
	names->frames[names->count++] =
		(struct managed_name){ method->name, method->file,
				       java_method_line(method, bytecode), method->first_line };
}

bool name_compiled_frame(struct java_methods *methods, const struct hotspot_layout *layout,
			 struct memory *memory, uint64_t nmethod, uint32_t compile_id,
			 uint32_t offset, struct managed_names *names)
{
	const struct vm_metadata *metadata = &methods->metadata;
	uint64_t code = layout->has_addresses
				? memory_number(memory, nmethod + layout->code, 8) - nmethod
				: memory_number(memory, nmethod + layout->code, 4);
	uint64_t own = memory_number(memory, nmethod + metadata->nmethod_method, 8), address = own;
	struct debug_information debug = locate(metadata, memory, nmethod);
	uint32_t scope =
		offset ? find_scope(metadata, memory, &debug, (int64_t)(offset - code)) : 0;
	const struct java_method *method;
	uint32_t id_now = 0;

	for (int depth = 0; scope && depth < DEEPEST_SCOPE; depth++) {
		uint64_t at = debug.scopes + scope, index;

		scope = read_compressed(metadata, memory, &at);
		index = read_compressed(metadata, memory, &at);
		address = memory_number(memory, debug.methods + 8 * (index - 1), 8);
		method = java_methods_find_compiled(methods, memory, address, compile_id);
		if (!method)
			return false;
		/* Indexes are stored plus one, since -1 stands for the method's entry. */
		index = read_compressed(metadata, memory, &at);
		add_java_frame(method, index ? index - 1 : 0, names);
	}
	if (!names->count) {
		method = java_methods_find_compiled(methods, memory, own, compile_id);
		if (!method)
			return false;
		add_java_frame(method, UINT64_MAX, names);
	}
	/* The nmethod may have been freed, before or while it was read. */
	return !scope && !memory->failed && (address == own || !own) &&
	       runtime_read(memory->process, nmethod + layout->compile_id, &id_now,
			    sizeof id_now) &&
	       id_now == compile_id;
}
