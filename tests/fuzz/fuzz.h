/* What every fuzzer shares. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A property that no input may break. */
#define FUZZ_REQUIRE(condition)                                                                 \
	do {                                                                                    \
		if (!(condition)) {                                                             \
			fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition); \
			abort();                                                                \
		}                                                                               \
	} while (0)

/* Takes `error`, which must say something. Gives whether there was none. */
static inline bool fuzz_succeeds(struct error *error)
{
	bool is_none = !error;

	FUZZ_REQUIRE(is_none || error->message[0]);
	error_destroy(error);
	return is_none;
}

/* A file in memory that holds the input, for code that wants a descriptor or a path. */
struct fuzz_file {
	int fd;
	char path[32];
};

static inline struct fuzz_file fuzz_file_of(const uint8_t *data, size_t size)
{
	struct fuzz_file file = { memfd_create("input", MFD_CLOEXEC), "" };

	FUZZ_REQUIRE(file.fd >= 0 && write(file.fd, data, size) == (ssize_t)size);
	snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.fd);
	return file;
}

static inline void fuzz_file_deinit(struct fuzz_file *file)
{
	close(file->fd);
}
