/* The files that mappings name. Most are never sampled, and so never opened. */
#pragma once

#include "process/image.h"
#include "process/locate.h"

struct mapped_file {
	struct file_identity identity;
	size_t users;
	struct image *image; /* NULL until it is opened. */
	/* With an image: the file itself, since the image may read a copy or a twin. Or -1. */
	int fd;
	struct file_version version;
	bool is_not_elf; /* Some JITs keep their code in a memfd. */
	bool is_damaged;
	/* It changed after the last sample that led to it. A later one may not mind. */
	bool is_too_new;
	char path[];
};

struct held_file {
	struct mapped_file *file;
	uint64_t until;
};

/* All zero but `images.warnings` is an empty set. */
struct file_set {
	struct map files;
	struct image_set images;
	struct identity_probe probe;
	/* If not 0, a file stays open this long, for the next short process that maps it. */
	uint64_t hold_time;
	VECTOR(struct held_file) held; /* The first to be let go first. */
};

#define VDSO_PATH "[vdso]"

/* Our own, which every 64-bit process has too. */
MUST_CHECK struct error *vdso_open(struct elf_file **elf);

/* Every file must have been released. */
void file_set_deinit(struct file_set *set);

/* `*file` gains a user. */
MUST_CHECK struct error *file_set_get(struct file_set *set, const struct map_report *report,
				      struct mapped_file **file);
/* Accepts NULL. */
void file_set_release(struct file_set *set, struct mapped_file *file);

/* Lets go of the files that have been held long enough at `time`, or are too many. */
void file_set_sweep(struct file_set *set, uint64_t time);

/* Whether someone has written to the file since it got its image. */
bool mapped_file_has_changed(const struct mapped_file *file);

/* Gives the file's image, or NULL after a warning. `where` needs no identity or path. */
struct image *file_set_open(struct file_set *set, struct mapped_file *file,
			    struct locate_request where);
