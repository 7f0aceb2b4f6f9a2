/*
 * Reads the memory that a sample ran in, and no other. By the time of the read, the process may
 * have executed a set-user-ID program, or its id may be another's. An open /proc/PID/mem stays
 * with the address space that it was opened on, so only the first read through it needs a check.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct process;
struct process_view;

enum {
	MOST_OPEN_MEMORIES = 64
};

/* What has become of an address space, as seen through one thread's id. */
enum space_fate {
	SPACE_STAYS,
	SPACE_IN_DOUBT, /* A later sample may be able to tell. */
	SPACE_LEFT,
};

/* All zero is ready for use. */
struct process_memories {
	/* From the time of `view` until now. NULL where targets are held still, and so stay. */
	enum space_fate (*fate_of)(void *context, const struct process_view *view, pid_t task);
	void *context;
	struct open_memory {
		struct process *process; /* NULL if the place is free. */
		int fd;
	} open[MOST_OPEN_MEMORIES];
	unsigned next; /* The place to take, free or not. */
};

/* Gives how many bytes could be read. */
size_t process_memory_read(const struct process_view *view, uint64_t address, void *into,
			   size_t size);

/* Whether reads fail for now, although the process may well go on. */
bool process_memory_is_in_doubt(const struct process_view *view);

void process_memory_close(struct process *process);
