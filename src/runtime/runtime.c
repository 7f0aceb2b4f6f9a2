#include "runtime/runtime.h"

#include "process/procfs.h"

#define RUNTIME_ENTRY(name) &name##_runtime,

const struct runtime *runtime_of(unsigned id)
{
	static const struct runtime *const runtimes[] = { RUNTIMES(RUNTIME_ENTRY) NULL };

	return runtimes[id <= RUNTIME_COUNT ? id : RUNTIME_COUNT];
}

bool runtime_read(const struct runtime_process *process, uint64_t address, void *into, size_t size)
{
	/* The thread that was sampled may be gone while the process lives. */
	return proc_read_memory(process->task, address, into, size) == size ||
	       (process->task != process->pid &&
		proc_read_memory(process->pid, address, into, size) == size);
}
