#include "runtime/hotspot/vm.h"

#include <errno.h>

#include "base/numbers.h"
#include "runtime/memory.h"

enum {
	OLDEST_JDK = 17,
	MOST_FLAGS = 4096,
	LARGEST_PC_DESCRIPTION = 64
};

static uint16_t in_header(struct vm_structs *structs, const char *name, const char *other)
{
	uint64_t offset = vm_need_either(structs, name, other ?: name);

	if (offset + 8 + vm_need(structs, "HeapBlock") > HOTSPOT_HEADER_BYTES)
		structs->lacking = structs->lacking ?: name;
	return (uint16_t)offset;
}

static void read_blob_fields(struct vm_structs *structs, struct hotspot_layout *layout)
{
	layout->block_size = (uint16_t)vm_need(structs, "HeapBlock");
	layout->block_used = in_header(structs, "HeapBlock::Header::_used", NULL);
	layout->nmethod_size = (uint16_t)vm_need(structs, "nmethod");
	layout->size = in_header(structs, "CodeBlob::_size", NULL);
	layout->frame_size = in_header(structs, "CodeBlob::_frame_size", NULL);
	layout->name = in_header(structs, "CodeBlob::_name", NULL);
	layout->header_size = in_header(structs, "CodeBlob::_header_size", NULL);
	layout->frame_complete = in_header(structs, "CodeBlob::_frame_complete_offset", NULL);
	layout->compile_id = in_header(structs, "nmethod::_compile_id", NULL);
	layout->original_pc = in_header(structs, "nmethod::_orig_pc_offset", NULL);
	layout->stubs = in_header(structs, "nmethod::_stub_offset", NULL);
	layout->has_addresses = vm_has(structs, "CodeBlob::_code_begin");
	layout->code = in_header(structs, "CodeBlob::_code_offset", "CodeBlob::_code_begin");
	layout->deopt_handler = in_header(structs, "nmethod::_deopt_handler_offset",
					  "CompiledMethod::_deopt_handler_begin");
	layout->deopt_mh_handler = in_header(structs, "nmethod::_deopt_mh_handler_offset",
					     "CompiledMethod::_deopt_mh_handler_begin");
}

static void read_metadata(struct vm_structs *structs, struct vm_metadata *metadata)
{
	*metadata = (struct vm_metadata){
		.method_body = vm_need(structs, "Method::_constMethod"),
		.body_size = vm_need(structs, "ConstMethod"),
		.body_pool = vm_need(structs, "ConstMethod::_constants"),
		.body_code_size = vm_need(structs, "ConstMethod::_code_size"),
		.body_name = vm_need(structs, "ConstMethod::_name_index"),
		.body_flags = vm_need_either(structs, "ConstMethod::_flags._flags",
					     "ConstMethod::_flags"),
		.pool_size = vm_need(structs, "ConstantPool"),
		.pool_holder = vm_need(structs, "ConstantPool::_pool_holder"),
		.pool_length = vm_need(structs, "ConstantPool::_length"),
		.pool_source_file = vm_need(structs, "ConstantPool::_source_file_name_index"),
		.class_name = vm_need(structs, "Klass::_name"),
		.symbol_length = vm_need(structs, "Symbol::_length"),
		.symbol_text = vm_need(structs, "Symbol::_body"),
		.has_lines = vm_need_either(structs, "ConstMethodFlags::_misc_has_linenumber_table",
					    "ConstMethod::_has_linenumber_table"),
		.nmethod_method =
			vm_need_either(structs, "nmethod::_method", "CompiledMethod::_method"),
		.pcs = vm_need(structs, "nmethod::_scopes_pcs_offset"),
		.pc_size = vm_need(structs, "PcDesc"),
		.pc_offset = vm_need(structs, "PcDesc::_pc_offset"),
		.pc_scope = vm_need(structs, "PcDesc::_scope_decode_offset"),
	};
	if (vm_has(structs, "CompiledMethod::_scopes_data_begin")) {
		metadata->pcs_end = vm_need(structs, "nmethod::_dependencies_offset");
		metadata->scopes = vm_need(structs, "CompiledMethod::_scopes_data_begin");
		metadata->methods = vm_need(structs, "nmethod::_metadata_offset");
	} else {
		metadata->pcs_end = metadata->scopes =
			vm_need(structs, "nmethod::_scopes_data_offset");
		metadata->methods = vm_need(structs, "CodeBlob::_relocation_size");
		metadata->immutable_data = vm_need(structs, "nmethod::_immutable_data");
		metadata->mutable_data = vm_need(structs, "CodeBlob::_mutable_data");
	}
	if (metadata->body_name > HOTSPOT_MOST_BODY_BYTES - 2 ||
	    metadata->body_pool > HOTSPOT_MOST_BODY_BYTES - 8)
		structs->lacking = structs->lacking ?: "ConstMethod";
	if (!metadata->pc_size || metadata->pc_size > LARGEST_PC_DESCRIPTION)
		structs->lacking = structs->lacking ?: "PcDesc";
}

static uint64_t field(struct vm_structs *structs, struct memory *memory, uint64_t object,
		      const char *name, size_t size)
{
	return memory_number(memory, object + vm_need(structs, name), size);
}

static void read_heaps(struct vm_structs *structs, struct memory *memory,
		       struct hotspot_layout *layout)
{
	uint64_t list = field(structs, memory, 0, "CodeCache::_heaps", 8);
	uint64_t count = field(structs, memory, list, "GrowableArrayBase::_len", 4);
	uint64_t heaps = field(structs, memory, list, "GrowableArray<int>::_data", 8);

	layout->code_start = field(structs, memory, 0, "CodeCache::_low_bound", 8);
	layout->code_end = field(structs, memory, 0, "CodeCache::_high_bound", 8);
	for (uint64_t i = 0; i < MIN(count, HOTSPOT_HEAPS); i++) {
		uint64_t heap = memory_number(memory, heaps + 8 * i, 8);
		uint64_t code = heap + vm_need(structs, "CodeHeap::_memory");
		uint64_t map = heap + vm_need(structs, "CodeHeap::_segmap");

		layout->heaps[i] = (struct hotspot_heap){
			field(structs, memory, code, "VirtualSpace::_low_boundary", 8),
			field(structs, memory, code, "VirtualSpace::_high_boundary", 8),
			field(structs, memory, map, "VirtualSpace::_low_boundary", 8),
		};
		layout->segment_shift =
			field(structs, memory, heap, "CodeHeap::_log2_segment_size", 4) & 31;
	}
}

static bool barriers_push(struct vm_structs *structs, struct memory *memory)
{
	uint64_t flags = field(structs, memory, 0, "JVMFlag::flags", 8);
	uint64_t count = field(structs, memory, 0, "JVMFlag::numFlags", 8);

	/* The last is an end mark. */
	for (uint64_t i = 0; i + 1 < MIN(count, MOST_FLAGS); i++) {
		uint64_t flag = flags + i * vm_need(structs, "JVMFlag");
		char name[24];

		memory_string(memory, field(structs, memory, flag, "JVMFlag::_name", 8), name,
			      sizeof name);
		if ((!strcmp(name, "UseZGC") || !strcmp(name, "UseShenandoahGC")) &&
		    memory_number(memory, field(structs, memory, flag, "JVMFlag::_addr", 8), 1))
			return true;
	}
	return false;
}

struct error *vm_read_layout(struct vm_structs *structs, const struct runtime_process *process,
			     struct hotspot_layout *layout, struct vm_metadata *metadata)
{
	AUTO(memory) memory = { .process = process };
	uint64_t version = field(structs, &memory, 0, "Abstract_VM_Version::_vm_major_version", 4);
	uint64_t interpreter = field(structs, &memory, 0, "AbstractInterpreter::_code", 8);

	layout->call_stub_return =
		field(structs, &memory, 0, "StubRoutines::_call_stub_return_address", 8);
	if (!structs->lacking && (!version || !interpreter || !layout->call_stub_return))
		return error_with_code(EAGAIN, "the VM has not started");
	layout->interpreter_start =
		field(structs, &memory, interpreter, "StubQueue::_stub_buffer", 8);
	layout->interpreter_end = layout->interpreter_start + field(structs, &memory, interpreter,
								    "StubQueue::_buffer_limit", 4);
	/* The buffer is cut down to size once the interpreter is in it, and the rest is reused. */
	if (!structs->lacking &&
	    layout->interpreter_end - layout->interpreter_start >
		    field(structs, &memory, interpreter, "StubQueue::_queue_end", 4) + 4096)
		return error_with_code(EAGAIN, "the VM has not finished its interpreter");
	read_heaps(structs, &memory, layout);
	read_blob_fields(structs, layout);
	read_metadata(structs, metadata);
	layout->method_body = (uint16_t)metadata->method_body;
	layout->body_pool = (uint16_t)metadata->body_pool;
	layout->body_name = (uint16_t)metadata->body_name;
	layout->pool_holder = (uint16_t)metadata->pool_holder;
	layout->class_name = (uint16_t)metadata->class_name;
	metadata->avoids_zero_bytes = version >= 20;
	layout->barriers_push = barriers_push(structs, &memory);
	if (version < OLDEST_JDK && !structs->lacking)
		return error_new("HotSpot %d is older than %d", (int)version, OLDEST_JDK);
	if (structs->lacking)
		return error_new("HotSpot %d does not describe %s as 17, 21 and 25 do",
				 (int)version, structs->lacking);
	return memory.failed ? error_with_code(EAGAIN, "the VM's memory cannot be read") : NULL;
}
