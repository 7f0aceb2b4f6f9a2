/*
 * Places a tracer's uprobes in the target's processes, and follows their forks, execs and mappings.
 * The tracer says only where in each ELF file they go. Its programs are SEC("uprobe") or
 * SEC("uretprobe"), and still have to ask is_target(). With -a they also run in unspool itself.
 *
 *	set_up:  tracer_open(), uprobe_sites_create(), tracer_load(), uprobe_sites_find()
 *	start, work, stop, deinit:  uprobe_sites_start(), _work(), _stop(), _destroy()
 */
#pragma once

#include "capture/tracer.h"

struct bpf_program;

struct uprobe_site {
	const struct bpf_program *program;
	uint64_t offset;    /* In the file: see uprobe_offset_of(). */
	uint64_t semaphore; /* The offset of a USDT probe's counter, or 0. */
	uint64_t cookie;    /* For bpf_get_attach_cookie(). */
	bool is_return;
};

struct uprobe_site_list {
	VECTOR(struct uprobe_site) sites;
};

struct uprobe_file {
	const struct elf_file *elf; /* Its name is its path, as the process sees it. */
	const struct debug_search *search;
};

/*
 * Adds the sites of a 64-bit file, if it has any. A site that is added twice is placed once. It is
 * called on the recorder's thread, as a rule once for each file. An error becomes a warning, and
 * the file then gets no probes.
 */
typedef struct error *(*uprobe_picker)(struct tracer *tracer, const struct uprobe_file *file,
				       struct uprobe_site_list *list);

struct uprobe_sites;

/* Before tracer_load(), because programs are loaded for one way of attaching them. */
MUST_CHECK struct error *uprobe_sites_create(struct tracer *tracer, uprobe_picker pick,
					     struct uprobe_sites **sites);
void uprobe_sites_destroy(struct uprobe_sites *sites);

/* Picks from the files that the target has mapped, or that a command is going to. */
MUST_CHECK struct error *uprobe_sites_find(struct uprobe_sites *sites);

/* Picks from a file that any process may map later, so that its probes are there in time. */
MUST_CHECK struct error *uprobe_sites_expect(struct uprobe_sites *sites, int root_fd,
					     const char *path);

MUST_CHECK struct error *uprobe_sites_start(struct uprobe_sites *sites);
MUST_CHECK struct error *uprobe_sites_work(struct uprobe_sites *sites);
/* Returns once no program runs any more. */
void uprobe_sites_stop(struct uprobe_sites *sites);

/* Where one of the file's own addresses is in the file. False if nothing is loaded there. */
static inline bool uprobe_offset_of(const struct elf_file *elf, uint64_t address, uint64_t *offset)
{
	const struct elf_segment *segment = elf_segment_at(elf, address);

	if (segment)
		*offset = address - segment->address + segment->offset;
	return segment;
}
