#include "capture/jit_source.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/numbers.h"

enum {
	MOST_GENERATIONS = 16,
	BYTES_COMPARED = 128,
};

static uint64_t read_ticks(void)
{
#ifdef __x86_64__
	return __builtin_ia32_rdtsc();
#else
	uint64_t ticks;

	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
	return ticks;
#endif
}

/* Reads both clocks, again if something came between them. */
static struct jit_clock read_clocks(void)
{
	struct jit_clock clock = { 0 };

	for (int tries = 0; tries < 8 && clock_now() - clock.now > MILLISECOND / 200; tries++) {
		clock.now = clock_now();
		clock.ticks = read_ticks();
	}
	return clock;
}

void jit_setting_init(struct jit_setting *setting, const struct warnings *warnings)
{
	struct jit_clock clock = read_clocks();

	*setting = (struct jit_setting){ warnings, clock.now, clock.ticks };
}

struct error *jit_source_create(const struct jit_setting *setting, struct process *process,
				struct jit_source **source)
{
	*source = malloc(sizeof **source);
	if (!*source)
		return error_no_memory();
	**source = (struct jit_source){
		.setting = setting,
		.users = 1,
		.pid = process->pid,
		.process = process,
		.tmp_fd = -1,
		.files = { JIT_FILE(JIT_DUMP), JIT_FILE(JIT_PERF_MAP) },
	};
	return NULL;
}

void jit_source_release(struct jit_source *source)
{
	while (source && !--source->users) {
		struct jit_source *parent = source->parent;

		for (int format = 0; format < JIT_FORMAT_COUNT; format++)
			jit_file_deinit(&source->files[format]);
		fd_cleanup(&source->tmp_fd);
		free(source);
		source = parent;
	}
}

void jit_source_inherit(struct jit_source *child, struct jit_source *parent, uint64_t time)
{
	int generations = 0;

	for (const struct jit_source *at = parent; at->parent; at = at->parent)
		if (at->parent == child || ++generations == MOST_GENERATIONS)
			return;
	child->parent = parent;
	child->forked_at = time;
	parent->users++;
}

static bool read_owner(pid_t task, struct jit_owner *owner)
{
	struct error *error = jit_owner_read(task, owner);
	bool is_read = !error;

	error_destroy(error);
	return is_read;
}

/* A process that is gone most likely had the user and the root of its nearest live ancestor. */
static void borrow_identity(struct jit_source *source, const struct process_table *table,
			    bool has_owner)
{
	const struct process *process = source->process;
	struct jit_owner ancestor;

	for (int i = 0; i < LOCATE_ANCESTORS && source->tmp_fd < 0; i++) {
		pid_t pid = process && process->parent ? process->parent : getpid();

		process = process_find(table, pid);
		if (!read_owner(pid, &ancestor))
			continue;
		if (!has_owner) {
			source->owner = ancestor;
			/* The id that it had in another namespace cannot be known. */
			source->owner.own_pid = ancestor.own_pid == pid ? source->pid : 0;
			source->owner.started_at = source->setting->began_at;
		}
		source->tmp_fd = jit_owner_open_tmp(pid);
	}
}

pid_t jit_source_identify(struct jit_source *source, const struct process_view *view)
{
	struct jit_owner *owner = &source->owner, parent;
	pid_t task = view->task;
	bool has_owner;

	if (source->is_identified)
		return 0;
	source->is_identified = true;
	has_owner = read_owner(task, owner) || read_owner(task = source->pid, owner);
	/* One that started later has only taken over the id. */
	has_owner &= owner->started_at <= view->time;
	if (has_owner)
		source->tmp_fd = jit_owner_open_tmp(task);
	if (source->tmp_fd < 0) {
		borrow_identity(source, view->table, has_owner);
		return 0;
	}
	if (source->parent || !owner->is_fork || !owner->stack ||
	    !read_owner(owner->parent, &parent))
		return 0;
	return parent.stack == owner->stack ? owner->parent : 0;
}

static void find_perf_map(struct jit_source *source)
{
	AUTO_FD fd = -1;
	char path[40];

	if (source->tmp_fd < 0 || !source->owner.own_pid)
		return;
	snprintf(path, sizeof path, "/tmp/perf-%d.map", source->owner.own_pid);
	fd = openat(source->tmp_fd, basename(path), O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (fd >= 0)
		warn_of(source->setting->warnings,
			jit_file_adopt(&source->files[JIT_PERF_MAP], fd, path, &source->owner));
}

/* A fork has the mapping of its parent's file as well. */
static bool is_own_dump(const struct jit_source *source, const char *path)
{
	long pid = strtol(basename(path) + strlen("jit-"), NULL, 10);

	return pid == source->owner.own_pid || !(source->parent || source->owner.is_fork);
}

static void find_dump(struct jit_source *source, const struct process_view *view)
{
	struct jit_file *file = &source->files[JIT_DUMP];

	VECTOR_EACH(mapping, &source->process->space.mappings) {
		struct locate_request request = { .start = mapping->start, .end = mapping->end };
		AUTO_FD fd = -1;
		struct error *error;

		if (file->fd >= 0 || file->has_warned)
			return;
		if (!mapping_is_jitdump(mapping) || !is_own_dump(source, mapping->file->path))
			continue;
		request.identity = &mapping->file->identity;
		request.path = mapping->file->path;
		request.task = view->process == source->process ? view->task : source->pid;
		request.ancestors[0] = source->process->parent;
		/* This file is meant to change. */
		request.time = clock_now() + 3600 * SECOND;
		error = locate_file(&view->table->files.probe, &request, &fd);
		file->has_warned = error != NULL;
		warn_of(source->setting->warnings,
			error ? error_prefix(error, "JIT names not read")
			      : jit_file_adopt(file, fd, request.path, &source->owner));
	}
}

static void read_files(struct jit_source *source, const struct process_view *view, bool is_end)
{
	const struct jit_setting *setting = source->setting;
	struct jit_clock clock;

	find_perf_map(source);
	find_dump(source, view);
	clock = read_clocks();
	clock.offset = source->owner.clock_offset;
	if (clock.ticks > setting->began_at_ticks)
		clock.tick_length = (double)(clock.now - setting->began_at) /
				    (double)(clock.ticks - setting->began_at_ticks);
	for (int format = 0; format < JIT_FORMAT_COUNT; format++)
		warn_of(setting->warnings, jit_file_read(&source->files[format], clock, is_end));
	source->read_at = clock.now;
}

void jit_source_update(struct jit_source *source, const struct process_view *view, bool is_end)
{
	for (struct jit_source *at = source; at; at = at->parent)
		if (at->process && at->is_identified && (is_end || at->read_at < view->time))
			read_files(at, view, is_end && at == source);
}

bool jit_source_is_replaced(const struct jit_source *source, const struct process_view *view,
			    uint32_t number, uint64_t address)
{
	const struct jit_file *file = &source->files[JIT_DUMP];
	const struct jit_code *code = &file->log.codes.items[number - 1];
	uint8_t written[BYTES_COMPARED], present[BYTES_COMPARED];
	uint64_t offset = address - code->start;
	size_t size, changed = 0;

	offset -= MIN(offset, BYTES_COMPARED / 2);
	size = MIN(code->size - offset, BYTES_COMPARED);
	if (!code->copy ||
	    pread(file->fd, written, size, (off_t)(code->copy + offset)) != (ssize_t)size ||
	    code_read(view, code->start + offset, present, size) != size)
		return false;
	for (size_t i = 0; i < size; i++)
		changed += written[i] != present[i];
	/* JITs patch calls and constants in code that lives on. */
	return changed > size / 2;
}

struct jit_name jit_source_find(const struct jit_source *source, uint64_t address, uint64_t from,
				uint64_t until)
{
	for (; source; from = until = source->forked_at, source = source->parent) {
		for (int format = 0; format < JIT_FORMAT_COUNT; format++) {
			const struct jit_log *log = &source->files[format].log;
			bool is_listed;
			const struct jit_code *code =
				jit_log_find(log, address, from, until, &is_listed);
			struct jit_line line;

			if (!is_listed)
				continue;
			if (!code)
				return (struct jit_name){ 0 };
			line = jit_log_line(log, code, address);
			return (struct jit_name){ jit_log_string(log, code->name),
						  jit_log_string(log, line.file), line.line };
		}
	}
	return (struct jit_name){ 0 };
}
