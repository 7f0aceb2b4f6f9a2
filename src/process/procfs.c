#include "process/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>

#include "base/cleanup.h"
#include "base/numbers.h"

struct error *proc_read(char **text, const char *path_format, ...)
{
	AUTO_VECTOR VECTOR(char) bytes = { 0 };
	AUTO_FD fd = -1;
	va_list arguments;
	char path[256];
	ssize_t count;

	va_start(arguments, path_format);
	vsnprintf(path, sizeof path, path_format, arguments);
	va_end(arguments);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_errno(errno, "%s", path);
	do {
		TRY(VECTOR_RESERVE(&bytes, 8192));
		count = read(fd, bytes.items + bytes.count, bytes.capacity - bytes.count);
		if (count < 0)
			return error_errno(errno, "%s", path);
		bytes.count += (size_t)count;
	} while (count);
	bytes.items[bytes.count] = '\0';
	*text = TAKE(bytes.items);
	return NULL;
}

long proc_read_number(const char *path, long fallback)
{
	AUTO_FREE char *text = NULL;
	char *end;
	long number;

	error_destroy(proc_read(&text, "%s", path));
	if (!text)
		return fallback;
	number = strtol(text, &end, 10);
	return end == text ? fallback : number;
}

/* Reads a number, and steps over the one character after it. */
static uint64_t take_number(char **text, int base)
{
	uint64_t number = strtoull(*text, text, base);

	*text += **text != '\0';
	return number;
}

static struct map_report parse_map(char *line)
{
	struct map_report entry = { .identity.generation = GENERATION_UNKNOWN };
	unsigned major;

	entry.start = take_number(&line, 16);
	entry.end = take_number(&line, 16);
	entry.is_executable = strnlen(line, 4) == 4 && line[2] == 'x';
	line += strnlen(line, 4);
	entry.offset = take_number(&line, 16);
	major = (unsigned)take_number(&line, 16);
	entry.identity.device = makedev(major, (unsigned)take_number(&line, 16));
	entry.identity.inode = take_number(&line, 10);
	entry.path = line + strspn(line, " ");
	return entry;
}

struct error *proc_maps_init(struct proc_maps *maps, pid_t task)
{
	TRY(proc_read(&maps->text, "/proc/%d/maps", task));
	return proc_maps_parse(maps);
}

struct error *proc_maps_parse(struct proc_maps *maps)
{
	char *rest = NULL;

	for (char *line = strtok_r(maps->text, "\n", &rest); line;
	     line = strtok_r(NULL, "\n", &rest))
		TRY(VECTOR_PUSH(&maps->entries, parse_map(line)));
	return NULL;
}

void proc_maps_deinit(struct proc_maps *maps)
{
	VECTOR_DEINIT(&maps->entries);
	free(TAKE(maps->text));
}

const struct map_report *proc_maps_find(const struct proc_maps *maps, uint64_t address)
{
	size_t after = VECTOR_UPPER_BOUND(&maps->entries, start, address);

	return after && address < maps->entries.items[after - 1].end
		       ? &maps->entries.items[after - 1]
		       : NULL;
}

static pid_t status_field(const char *text, const char *name)
{
	const char *field = strstr(text, name);

	return field ? (pid_t)strtol(field + strlen(name), NULL, 10) : 0;
}

struct error *proc_read_status(pid_t task, struct proc_status *status)
{
	AUTO_FREE char *text = NULL;
	AUTO_FREE char *comm = NULL;

	/* In "status" the name has its newlines escaped, so it cannot pose as a field. */
	TRY(proc_read(&text, "/proc/%d/status", task));
	TRY(proc_read(&comm, "/proc/%d/comm", task));
	*status = (struct proc_status){ .pid = status_field(text, "\nTgid:"),
					.parent = status_field(text, "\nPPid:") };
	if (*comm)
		memcpy(status->comm, comm, MIN(strlen(comm), COMM_SIZE) - 1);
	return NULL;
}

void id_list_deinit(struct id_list *list)
{
	VECTOR_DEINIT(&list->ids);
}

static struct error *list_numbers(const char *path, struct id_list *list)
{
	DIR *directory = opendir(path);
	struct error *error = NULL;

	list->ids.count = 0;
	if (!directory)
		return error_errno(errno, "%s", path);
	for (const struct dirent *entry; !error && (entry = readdir(directory));)
		if (entry->d_name[0] >= '0' && entry->d_name[0] <= '9')
			error = VECTOR_PUSH(&list->ids, (pid_t)strtol(entry->d_name, NULL, 10));
	closedir(directory);
	return error;
}

static struct error *list_of_task(pid_t task, const char *name, struct id_list *list)
{
	char path[64];

	snprintf(path, sizeof path, "/proc/%d/%s", task, name);
	return list_numbers(path, list);
}

struct error *proc_list_processes(struct id_list *list)
{
	return list_numbers("/proc", list);
}

struct error *proc_list_threads(pid_t pid, struct id_list *list)
{
	return list_of_task(pid, "task", list);
}

struct error *proc_list_descriptors(pid_t task, struct id_list *list)
{
	return list_of_task(task, "fd", list);
}

/*
 * process_vm_readv() waits for as long as a userfaultfd leaves a fault unanswered. This fails
 * instead, but is slower, and also reads what the process has made unreadable.
 */
static ssize_t read_without_waiting(pid_t task, uint64_t address, void *into, size_t size)
{
	AUTO_FD memory = -1;
	char path[32];

	snprintf(path, sizeof path, "/proc/%d/mem", task);
	memory = open(path, O_RDONLY | O_CLOEXEC);
	return pread(memory, into, size, (off_t)address);
}

static bool anyone_can_trap_reads(void)
{
	static _Thread_local long setting = -1;

	if (setting < 0)
		setting = proc_read_number("/proc/sys/vm/unprivileged_userfaultfd", 0);
	return setting;
}

size_t proc_read_memory(pid_t task, uint64_t address, void *into, size_t size)
{
	struct iovec local = { into, size }, remote = { (void *)address, size };
	ssize_t count = anyone_can_trap_reads() ? read_without_waiting(task, address, into, size)
						: process_vm_readv(task, &local, 1, &remote, 1, 0);

	return count < 0 ? 0 : (size_t)count;
}

bool proc_has_memory(pid_t task)
{
	char path[32];

	snprintf(path, sizeof path, "/proc/%d/exe", task);
	return !faccessat(AT_FDCWD, path, F_OK, AT_EACCESS) || (errno != ENOENT && errno != ESRCH);
}

pid_t proc_find_live_thread(pid_t pid)
{
	AUTO(id_list) threads = { 0 };

	if (proc_has_memory(pid))
		return pid;
	error_destroy(proc_list_threads(pid, &threads));
	VECTOR_EACH(thread, &threads.ids)
		if (proc_has_memory(*thread))
			return *thread;
	return 0;
}
