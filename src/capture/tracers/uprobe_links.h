/*
 * The kernel's side of a uprobe: a link that is held by a descriptor, so that nothing outlives us.
 *
 * A link serves one process. perf could pass one on to children, but each fork would then read the
 * file's path again, at our address in the target's memory, and fail.
 */
#pragma once

#include "base/thread.h"
#include "capture/tracers/uprobe_sites.h"

#define EVERY_PROCESS ((pid_t)0)

struct link_list {
	VECTOR(int) fds;
};

/* Whether one link can hold many sites, and serves all the threads of its process. */
bool uprobe_multi_links_work(void);
/* Before the object is loaded. Its uprobe programs then take no other kind of link. */
void uprobe_prepare_for_multi_links(struct bpf_object *object);

/*
 * Appends links for sites that have one program and are all entries or all returns. `task` is a
 * process for a multi link. Otherwise it is any thread, and the links last as long as that does.
 * The error's code is ESRCH if it is gone, and ENOEXEC if an instruction cannot be probed.
 */
MUST_CHECK struct error *uprobe_link(int file_fd, pid_t task, const struct uprobe_site *sites,
				     size_t count, struct link_list *links);

/* Whether the kernel is known to refuse the instruction at `offset`, or to run it wrongly. */
bool uprobe_is_unsafe_at(const struct elf_file *elf, uint64_t offset);

enum {
	MOST_CLOSERS = 64
};

/* To close a link is to wait for grace periods, which threads can do together. All zero is idle. */
struct link_closer {
	pthread_mutex_t lock;
	pthread_cond_t has_work;
	struct link_list waiting;
	pthread_t threads[MOST_CLOSERS];
	size_t thread_count, idle_count;
	bool is_ending;
};

/* Empties `links`. */
void link_closer_take(struct link_closer *closer, struct link_list *links);
/* Returns once all are closed. The closer can be used again. */
void link_closer_finish(struct link_closer *closer);
