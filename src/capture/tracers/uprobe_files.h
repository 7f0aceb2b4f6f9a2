/* The files that a tracer wants to probe, each with its sites. */
#pragma once

#include <sys/stat.h>

#include "capture/tracers/uprobe_links.h"

struct probed_file {
	struct elf_file *elf;
	struct stat status; /* When its sites were picked. */
	struct uprobe_site_list list;
	bool is_expected; /* Every process gets its probes, whether it maps the file or not. */
	bool has_warned;
};

/* All zero but `tracer` and `pick` is an empty set. */
struct probed_files {
	struct tracer *tracer;
	uprobe_picker pick;
	VECTOR(struct probed_file *) all;
	struct map without_sites; /* Hashes of what stat() says. */
	struct map by_identity;	  /* Of recent mappings: a file, or NULL for one without sites. */
	uint64_t by_identity_since;
	struct identity_probe probe;
};

void probed_files_deinit(struct probed_files *files);

/* For both, `*file` is NULL if it has no sites. It lasts as long as the set. */
MUST_CHECK struct error *probed_files_open(struct probed_files *files, int root_fd,
					   const char *path, struct probed_file **file);
MUST_CHECK struct error *probed_files_locate(struct probed_files *files, pid_t task,
					     const struct map_report *mapping,
					     struct probed_file **file);

/* Whether it has been written to, so that its sites may now lie inside instructions. */
bool probed_file_is_stale(const struct probed_file *file);

/*
 * As uprobe_link(), for all its sites. Those that the kernel refuses are dropped, with a warning.
 */
MUST_CHECK struct error *probed_file_link(struct probed_file *file, pid_t task,
					  const struct warnings *warnings, struct link_list *links);
