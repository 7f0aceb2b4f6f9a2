/*
 * The kernels on which a BPF program can deadlock by reading user memory.
 *
 * Linux 5.19 ("mm/usercopy: Detect vmalloc overruns") made hardened usercopy look up any
 * destination in vmalloc memory, under vmap_area_lock. Large and per-CPU maps, ring buffers and
 * interrupt stacks all lie there, and a sampling interrupt can land while its CPU holds the lock.
 * "mm: Fix copy_from_user_nofault()" ended that in 6.4, 6.3.10 and 6.1.36.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* `release` and `version` are as from uname(). Debian names the upstream release in the second. */
bool usercopy_may_deadlock(const char *release, const char *version);

/* Sets `*lock` to the address of the lock that the programs must check, or 0 if they need not. */
MUST_CHECK struct error *usercopy_find_lock(const char *kallsyms_path, uint64_t *lock);
