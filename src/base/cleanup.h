/* Variables that release what they hold when they leave scope. */
#pragma once

#include <stdlib.h>
#include <unistd.h>

/* An embedded object: `AUTO(row_set) rows = { 0 };` ends in row_set_deinit(&rows). */
#define AUTO(type) __attribute__((cleanup(type##_deinit))) struct type

/* An allocated object: `AUTO_PTR(elf_file) elf = NULL;` ends in elf_file_destroy(elf). */
#define AUTO_PTR(type) __attribute__((cleanup(type##_cleanup))) struct type *
#define DEFINE_AUTO_PTR(type)                                   \
	static inline void type##_cleanup(struct type **object) \
	{                                                       \
		type##_destroy(*object);                        \
	}

#define AUTO_FREE __attribute__((cleanup(free_cleanup)))
static inline void free_cleanup(void *pointer)
{
	free(*(void **)pointer);
}

#define AUTO_FD __attribute__((cleanup(fd_cleanup))) int
static inline void fd_cleanup(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

/* Moves ownership out of an automatic variable. */
#define TAKE(pointer)                           \
	({                                      \
		__auto_type taken_ = (pointer); \
		(pointer) = NULL;               \
		taken_;                         \
	})

static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}
