/*
 * Confirming that an open file is the one in a mapping.
 *
 * stat() cannot tell. On btrfs and overlayfs its device differs from a mapping's, in ways that
 * change between kernels, and it has no generation to show that an inode number was reused. So we
 * map the file ourselves, and see what the kernel calls it.
 */
#pragma once

#include "base/clock.h"
#include "process/perf_ring.h"
#include "process/procfs.h"

/* Which contents a file had. */
struct file_version {
	uint64_t size, modified;
	/* Of its two ends, for headers and names. Reproducible builds all have one time. */
	uint64_t hash;
	uint64_t changed; /* If this has not moved, nothing else has. */
};

struct file_version file_version_of(int fd);
/* Whether someone has written to the file since it had `version`. */
bool file_has_changed(int fd, struct file_version version);

static inline uint64_t nanoseconds_of(struct timespec time)
{
	return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

/* All zero is ready for use, by one thread. */
struct identity_probe {
	struct perf_ring ring;
};

void identity_probe_deinit(struct identity_probe *probe);

bool identity_matches(struct identity_probe *probe, int fd, const struct file_identity *identity);

/* Reads a PERF_RECORD_MMAP2 from just after its ids. The path stays in the record. */
struct map_report map_report_of_record(struct reader *record);
