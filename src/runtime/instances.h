/* Which runtimes a process has, and which of its addresses are theirs. */
#pragma once

#include "process/code.h"
#include "runtime/allowance.h"
#include "runtime/runtime.h"

enum attachment {
	ATTACHMENT_NONE,
	ATTACHMENT_WAITING,
	ATTACHMENT_READY,
	ATTACHMENT_FAILED
};

struct attached_runtime {
	enum attachment attachment;
	struct runtime_instance instance;
	struct image *image;	/* It counts as a user. */
	uint64_t bias, address; /* The second lies in the image's text. */
	unsigned attempts;
	struct allowance allowance;
	/* For the recorder: the words of frames, and the profile's locations for each. */
	struct intern named;
	VECTOR(uint32_t) first_location, locations;
};

struct process_runtimes {
	struct attached_runtime all[MAX_RUNTIMES];
};

/*
 * Recognises and attaches to the runtimes among the process's open files. It opens them all first
 * if `thoroughly`, or if anonymous code has been sampled. New claims give the process a new salt.
 */
void runtimes_update(const struct process_view *view, bool thoroughly);

/* These give a bit for each runtime that is found. */
unsigned runtimes_in_image(struct image *image, const struct warnings *warnings);
unsigned runtimes_in_process(const struct process *process);

void runtimes_forget_process(struct process *process);
void runtimes_forget_image(struct image *image);

/* NULL unless that runtime is ready in the process. */
struct attached_runtime *runtimes_find(const struct process *process, unsigned id);

/* The runtime's name_frame(). It also fails while the process is over its share of time. */
bool runtimes_name_frame(const struct process_view *view, unsigned id, const uint64_t *words,
			 size_t count, struct managed_names *names);

/* Whether some runtime may yet claim the process's anonymous code. */
bool runtimes_are_waiting(const struct process *process);

/* Cuts `region` short where its owner changes, and sets the owner. */
void runtimes_claim(const struct process *process, struct region *region);

/* code_find_for_walk(), with the runtimes' claims. */
bool runtimes_find_code(const struct process_view *view, uint64_t address, struct walk_code *code);
