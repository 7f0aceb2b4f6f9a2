/* The methods that run at a PC of a compiled method, from the VM's own debug information. */
#pragma once

#include "runtime/hotspot/methods.h"

/*
 * `offset` counts from the nmethod, and is that of the end of an instruction; 0 asks for the
 * compiled method alone. False if the nmethod is no longer the one with `compile_id`.
 */
bool name_compiled_frame(struct java_methods *methods, const struct hotspot_layout *layout,
			 struct memory *memory, uint64_t nmethod, uint32_t compile_id,
			 uint32_t offset, struct managed_names *names);

void add_java_frame(const struct java_method *method, uint64_t bytecode,
		    struct managed_names *names);
