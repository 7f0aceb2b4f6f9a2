/* Which files are marked as fit for a shadow stack, and which processes run with one. */
#pragma once

#include <sys/types.h>

#include "elf/file.h"

enum shadow_state {
	SHADOW_UNREPORTED, /* The kernel lacks them, or does not say. */
	SHADOW_OFF,
	SHADOW_ON,
};

/* By its GNU property note: SHSTK on x86-64, GCS on arm64. A damaged note marks nothing. */
MUST_CHECK struct error *shadow_read_mark(const struct elf_file *elf, bool *is_marked);

/* `status` is the text of /proc/PID/status. */
enum shadow_state shadow_state_in(const char *status);

const char *shadow_state_name(enum shadow_state state);
