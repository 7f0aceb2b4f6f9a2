/* The namespaces that unspool itself is in. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

bool in_pid_namespace(void);
bool in_cgroup_namespace(void);

/* Whether /proc belongs to our PID namespace. */
bool is_proc_ours(void);

/*
 * Makes sure that /proc numbers tasks as perf and kill() do for us. Where it belongs to another PID
 * namespace, the caller moves to a mount namespace of its own and mounts ours there, so start any
 * command first. A root with no /proc gets one in the same way, and a /sys if it lacks that too.
 */
MUST_CHECK struct error *use_own_proc(void);
