/*
 * The pages of runtimes' metadata that deferred walks have read lately. A process's last samples
 * are taken in when it has gone, and these pages are then all that is left of its generated code.
 */
#pragma once

#include "base/map.h"
#include "runtime/runtime.h"

/* All zero is ready for use. */
struct last_seen {
	struct map newer, older;
};

void last_seen_deinit(struct last_seen *seen);

/* runtime_read(), which also keeps the pages that it touches. */
bool last_seen_read(struct last_seen *seen, const struct runtime_process *process, uint64_t address,
		    void *into, size_t size);

/* Reads from kept pages alone. It fails if one is too old to speak for a sample at `time`. */
bool last_seen_recall(const struct last_seen *seen, pid_t pid, uint64_t time, uint64_t address,
		      void *into, size_t size);
