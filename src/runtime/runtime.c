#include "runtime/runtime.h"

#include "process/memory.h"

#define RUNTIME_ENTRY(name) &name##_runtime,

const struct runtime *runtime_of(unsigned id)
{
	static const struct runtime *const runtimes[] = { RUNTIMES(RUNTIME_ENTRY) NULL };

	return runtimes[id <= RUNTIME_COUNT ? id : RUNTIME_COUNT];
}

bool runtime_read(const struct runtime_process *process, uint64_t address, void *into, size_t size)
{
	return process_memory_read(process->view, address, into, size) == size;
}
