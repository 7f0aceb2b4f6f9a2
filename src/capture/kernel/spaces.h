/* Telling the kernel which table serves which addresses of a process. */
#pragma once

#include "capture/kernel/runtimes.h"
#include "capture/kernel/tables.h"
#include "process/code.h"

struct kernel_spaces {
	int fd, layouts_fd;
	uint64_t *changes; /* Tells the programs that what they remember of a space may be old. */
	uint64_t max_table_bytes;
	struct kernel_tables tables;
	const struct warnings *warnings;
	bool has_warned;
};

/* Also moves into the kernel the tables that the process's samples have needed. */
void kernel_spaces_publish(struct kernel_spaces *spaces, struct process *process,
			   uint32_t global_pid);
void kernel_spaces_withdraw(const struct kernel_spaces *spaces, const struct process *process);
