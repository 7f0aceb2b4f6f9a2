/* What /proc says of a process. A thread's id serves as well, and outlasts the main thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/vector.h"

enum {
	COMM_SIZE = 16
};

/* A file as the kernel names it in a mapping, which on some file systems stat() does not. */
struct file_identity {
	uint64_t device, inode;
	uint64_t generation; /* Tells apart files that had one inode number; or: */
};

#define GENERATION_UNKNOWN UINT64_MAX /* The identity is from /proc, not from perf. */

/* A mapping, as /proc or perf reports it. */
struct map_report {
	uint64_t start, end, offset;
	struct file_identity identity;
	const char *path;
	bool is_executable;
};

struct proc_maps {
	VECTOR(struct map_report) entries;
	char *text;
};

/* Empty for a kernel thread, and for a thread that has exited. */
MUST_CHECK struct error *proc_maps_init(struct proc_maps *maps, pid_t task);
/* Fills the entries from `maps->text`, which it cuts into lines. */
MUST_CHECK struct error *proc_maps_parse(struct proc_maps *maps);
void proc_maps_deinit(struct proc_maps *maps);
const struct map_report *proc_maps_find(const struct proc_maps *maps, uint64_t address);

struct proc_status {
	char comm[COMM_SIZE];
	pid_t pid, parent;
};

/* The error's code is ENOENT or ESRCH if the task is gone. */
MUST_CHECK struct error *proc_read_status(pid_t task, struct proc_status *status);

struct id_list {
	VECTOR(pid_t) ids;
};

void id_list_deinit(struct id_list *list);

/* Each of these replaces what `list` held. */
MUST_CHECK struct error *proc_list_processes(struct id_list *list);
MUST_CHECK struct error *proc_list_threads(pid_t pid, struct id_list *list);
MUST_CHECK struct error *proc_list_descriptors(pid_t task, struct id_list *list);

/* Reads a whole file that has no size of its own. `*text` ends in a NUL, and is the caller's. */
MUST_CHECK PRINTF_LIKE(2) struct error *proc_read(char **text, const char *path_format, ...);

/* A file that holds one number, such as a sysctl; `fallback` if it cannot be read. */
long proc_read_number(const char *path, long fallback);

/* Gives how many bytes of the task's memory could be read. */
size_t proc_read_memory(pid_t task, uint64_t address, void *into, size_t size);

/* False for a kernel thread, and for a thread that has exited. */
bool proc_has_memory(pid_t task);
/* The main thread if it lives; 0 if none does. */
pid_t proc_find_live_thread(pid_t pid);
