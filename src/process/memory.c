#include "process/memory.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/numbers.h"
#include "process/code.h"

void process_memory_close(struct process *process)
{
	struct open_memory *memory = TAKE(process->memory);

	if (memory) {
		close(memory->fd);
		memory->process = NULL;
	}
}

/* Takes `fd`. */
static void keep_open(struct process_memories *memories, struct process *process, int fd)
{
	struct open_memory *memory = &memories->open[memories->next++ % MOST_OPEN_MEMORIES];

	if (memory->process)
		process_memory_close(memory->process);
	*memory = (struct open_memory){ process, fd };
	process->memory = memory;
}

static enum space_fate fate_of(const struct process_view *view, pid_t task)
{
	const struct process_memories *memories = &view->table->memories;

	return memories->fate_of ? memories->fate_of(memories->context, view, task) : SPACE_STAYS;
}

/* Like a read of /proc/PID/mem, it gives 0 if the space is gone and -1 for a bad address. */
static ssize_t read_first(const struct process_view *view, pid_t task, uint64_t address, void *into,
			  size_t size)
{
	AUTO_FD fd = -1;
	char path[64];
	ssize_t count;

	snprintf(path, sizeof path, "/proc/%d/task/%d/mem", view->process->pid, task);
	/* Nothing would tell a table without records when to close it. */
	if (view->table->memories.fate_of)
		fd = open(path, O_RDONLY | O_CLOEXEC);
	/* The file's mode can refuse those who may trace. They pay for a check of every read. */
	count = fd >= 0 ? pread(fd, into, size, (off_t)address)
			: (ssize_t)proc_read_memory(task, address, into, size);
	if (count && fate_of(view, task) != SPACE_STAYS) {
		memset(into, 0, size);
		return 0;
	}
	if (count && fd >= 0)
		keep_open(&view->table->memories, view->process, take_fd(&fd));
	return count;
}

size_t process_memory_read(const struct process_view *view, uint64_t address, void *into,
			   size_t size)
{
	struct process *process = view->process;
	ssize_t count = 0;

	if (!size)
		return 0;
	if (process->memory)
		count = pread(process->memory->fd, into, size, (off_t)address);
	/* The space is gone. If the record of an exec was lost, this sample may be of the next. */
	if (!count) {
		process_memory_close(process);
		count = read_first(view, view->task, address, into, size);
	}
	/* The thread that was sampled may be gone while the process lives. */
	if (!count && view->task != process->pid)
		count = read_first(view, process->pid, address, into, size);
	return (size_t)MAX(count, 0);
}

bool process_memory_is_in_doubt(const struct process_view *view)
{
	return !view->process->memory && fate_of(view, view->task) == SPACE_IN_DOUBT;
}
