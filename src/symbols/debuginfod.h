/* Files from the servers that DEBUGINFOD_URLS names, through libdebuginfod and its cache. */
#pragma once

#include "elf/file.h"

enum debuginfod_kind {
	DEBUGINFOD_DEBUG_FILE,
	DEBUGINFOD_EXECUTABLE,
};

/* Called about once a second in a download; false ends them all. `total` is 0 until known. */
typedef bool debuginfod_progress(const char *name, uint64_t bytes, uint64_t total);

struct debuginfod;

/*
 * `*server` is NULL if no URL is set. All its downloads together end after DEBUGINFOD_MAXTIME
 * seconds, or 30. `progress` may be NULL, and `warnings` must outlive the server.
 */
MUST_CHECK struct error *debuginfod_create(debuginfod_progress *progress,
					   const struct warnings *warnings,
					   struct debuginfod **server);
void debuginfod_destroy(struct debuginfod *server);
DEFINE_AUTO_PTR(debuginfod)

/* NULL if it cannot be had. `name` is for messages, and the caller checks the file's build id. */
struct elf_file *debuginfod_fetch(struct debuginfod *server, enum debuginfod_kind kind,
				  const char *build_id, const char *name);
