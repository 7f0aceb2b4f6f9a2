/* Reading the lanes of all CPUs, oldest sample first. */
#pragma once

#include "base/reader.h"
#include "base/vector.h"
#include "capture/bpf/lane.h"

struct waiting_sample {
	uint64_t time;
	size_t cpu;
};

/* All zero is a reader of no lanes. */
struct lane_reader {
	struct lane *lanes;
	size_t count;
	uint64_t *seen; /* For each lane, the position up to which its samples are in `waiting`. */
	VECTOR(struct waiting_sample) waiting; /* The oldest last. */
	uint64_t gathered_at;
	uint64_t current[LANE_LONGEST_RECORD];
};

MUST_CHECK struct error *lane_reader_init(struct lane_reader *reader, int fd, size_t count);
void lane_reader_deinit(struct lane_reader *reader);

/* Finds the samples that have come since the last call. */
MUST_CHECK struct error *lane_reader_gather(struct lane_reader *reader);

/* The oldest that has been gathered, if it is older than `time`. Good until the next call. */
struct bytes lane_reader_take(struct lane_reader *reader, uint64_t time);
