/* perf's records of forks, execs, mappings and exits, parsed and queued in the order of time. */
#pragma once

#include "base/intern.h"
#include "process/perf_ring.h"
#include "process/processes.h"

enum change_kind {
	FORKED,
	CALLED_EXEC,
	RENAMED,
	MAPPED,
	EXITED,
	LOST
};

struct change {
	uint64_t time;
	enum change_kind kind;
	pid_t pid;
	pid_t other;	       /* The parent for FORKED, and otherwise the thread. */
	struct map_report map; /* Its path is the name for CALLED_EXEC and RENAMED. */
	char *text;	       /* The path, if the change owns it. */
	bool is_told;	       /* To the listeners. */
};

/* All zero is empty. */
struct changes {
	VECTOR(struct change) list, spare; /* By time; and room to sort them in. */
	size_t taken;			   /* How many of them. */
	struct intern texts; /* The first few thousand paths and names, which keep coming. */
	uint64_t lost_records, throttles;
};

void changes_deinit(struct changes *changes);

/* Empties a ring that was last read at `read_at`. */
MUST_CHECK struct error *changes_read_ring(struct changes *changes, struct perf_ring *ring,
					   uint64_t read_at);

/* Notes that records may be missing from `since` until now. */
MUST_CHECK struct error *changes_add_loss(struct changes *changes, uint64_t since);

/* Call changes_drop_taken() before adding any, and this afterwards. */
MUST_CHECK struct error *changes_sort(struct changes *changes);

/* Gives the next change, unless it came after `time`. The caller frees its text. */
bool changes_take(struct changes *changes, uint64_t time, struct change *change);

/* Returns how many are left. */
size_t changes_drop_taken(struct changes *changes);
