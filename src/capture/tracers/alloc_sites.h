/* Where in a file the allocation tracer's probes go. */
#pragma once

#include "capture/tracers/uprobe_sites.h"

struct alloc_picking {
	const struct bpf_program *on_call, *on_return, *on_return_instruction, *on_release;
	bool finds_leaks;
	bool has_found_malloc; /* In any file so far. */
};

MUST_CHECK struct error *alloc_pick_sites(struct alloc_picking *picking,
					  const struct uprobe_file *file,
					  struct uprobe_site_list *list);
