/* One running HotSpot: where it keeps things. */
#pragma once

#include "runtime/hotspot/structs.h"
#include "walk/runtimes/hotspot_layout.h"

/* Offsets and sizes that only naming needs. */
struct vm_metadata {
	uint64_t method_body;
	uint64_t body_size, body_pool, body_code_size, body_name, body_flags;
	uint64_t pool_size, pool_holder, pool_length, pool_source_file;
	uint64_t class_name, symbol_length, symbol_text;
	uint64_t has_lines; /* A bit of the body's flags. */

	uint64_t nmethod_method;
	uint64_t pcs, pcs_end, scopes, methods;
	uint64_t immutable_data, mutable_data; /* From JDK 25 on, what the four above count from. */
	uint64_t pc_size, pc_offset, pc_scope;
	bool avoids_zero_bytes; /* In compressed integers, from JDK 20 on. */
};

/* The error's code is EAGAIN until the VM has made its interpreter. */
MUST_CHECK struct error *vm_read_layout(struct vm_structs *structs,
					const struct runtime_process *process,
					struct hotspot_layout *layout,
					struct vm_metadata *metadata);
