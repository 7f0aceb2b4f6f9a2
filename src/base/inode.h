/* Whether two results of stat() are of one file. For a mapping's file, see process/identity.h. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

static inline bool same_inode(const struct stat *one, const struct stat *other)
{
	return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}
