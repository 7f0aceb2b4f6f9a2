/* The directory that one agent saves its profiles in, and keeps within a size. */
#pragma once

#include "agent/archive.h"
#include "profile/profile.h"

struct store_counters {
	uint64_t written, written_bytes;
	uint64_t write_failures;
	uint64_t dropped; /* Never written: they waited too long for the disk. */
	uint64_t deleted; /* For the cap. */
};

struct waiting_profile {
	struct archive_file file;
	char *bytes;
};

struct store {
	const char *path;
	uint64_t max_size;
	/* Each may be NULL. They are called once a file is on disk, and once it is deleted. */
	void (*added)(void *context, const char *name);
	void (*deleted)(void *context, const char *name);
	/* Likewise, when the directory has been replaced. */
	void (*reopened)(void *context);
	void *context;

	int directory, lock;
	struct archive archive;
	size_t saves_since_listing;
	VECTOR(struct waiting_profile) waiting; /* For the disk. The oldest first. */
	struct store_counters counters;
};

#define STORE_AT(directory_path, most_bytes) \
	((struct store){ (directory_path), (most_bytes), .directory = -1, .lock = -1 })

/* Makes the directory if need be. Fails with EBUSY if another agent has it. */
MUST_CHECK struct error *store_open(struct store *store);
void store_deinit(struct store *store);

/*
 * Saves `profile` under a name made from its start and duration, and deletes the oldest files that
 * no longer fit. What cannot be written waits in memory, up to a limit, for the next call.
 */
MUST_CHECK struct error *store_save(struct store *store, const struct profile *profile);

/* The bytes in the files. */
uint64_t store_size(const struct store *store);
