#include "attach/attributes.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/cleanup.h"

#define ACL "system.posix_acl_access"
#define IMA "security.ima"
#define EVM "security.evm"

static void keep_first(struct error **first, struct error *error)
{
	if (*first)
		error_destroy(error);
	else
		*first = error;
}

static struct error *copy_one(int from, const char *name, int to)
{
	AUTO_FREE char *values = malloc((size_t)2 * XATTR_SIZE_MAX);
	char *present = values + XATTR_SIZE_MAX;
	ssize_t size;

	if (!values)
		return error_no_memory();
	size = fgetxattr(from, name, values, XATTR_SIZE_MAX);
	/* A security label that is already right needs no permission to relabel. */
	if (size >= 0 && fgetxattr(to, name, present, XATTR_SIZE_MAX) == size &&
	    !memcmp(values, present, (size_t)size))
		return NULL;
	if (size < 0 || fsetxattr(to, name, values, (size_t)size, 0))
		return error_errno(errno, "cannot keep its attribute %s", name);
	return NULL;
}

static struct error *copy_extended(int from, int to)
{
	char names[XATTR_LIST_MAX];
	ssize_t size = flistxattr(from, names, sizeof names);
	struct error *first = NULL;
	bool has_acl = false;

	if (size < 0 && errno != ENOTSUP)
		return error_errno(errno, "cannot list its extended attributes");
	for (const char *name = names; name < names + size; name += strlen(name) + 1) {
		if (!strcmp(name, ACL))
			has_acl = true;
		else if (strcmp(name, EVM) != 0) /* That one is bound to the inode. */
			keep_first(&first, copy_one(from, name, to));
	}
	/* Last, since it can take away the right to set the others. */
	if (has_acl)
		keep_first(&first, copy_one(from, ACL, to));
	else if (fgetxattr(to, ACL, NULL, 0) > 0 && fremovexattr(to, ACL))
		keep_first(&first, error_errno(errno, "cannot drop its directory's default ACL"));
	return first;
}

struct error *attributes_copy(int from, const struct stat *status, int to)
{
	mode_t mode = status->st_mode & ALLPERMS;
	struct error *first = NULL;
	struct stat result;

	/* First, since it clears capabilities and set-ID bits. */
	if (fchown(to, status->st_uid, status->st_gid)) {
		first = error_errno(errno, "cannot keep its owner and group");
		mode &= ~(mode_t)(S_ISUID | S_ISGID);
	}
	keep_first(&first, copy_extended(from, to));
	if (fchmod(to, mode) || fstat(to, &result))
		keep_first(&first, error_errno(errno, "cannot keep its mode"));
	else if ((result.st_mode & ALLPERMS) != mode)
		keep_first(&first, error_errno(EPERM, "cannot keep its mode"));
	return first;
}

const char *attributes_signature(int fd)
{
	struct statx status;

	if (fgetxattr(fd, IMA, NULL, 0) > 0 || fgetxattr(fd, "user.ima", NULL, 0) > 0)
		return "an IMA signature or hash";
	if (fgetxattr(fd, EVM, NULL, 0) > 0)
		return "an EVM signature";
	if (!statx(fd, "", AT_EMPTY_PATH, 0, &status) &&
	    (status.stx_attributes & STATX_ATTR_VERITY))
		return "an fs-verity digest";
	return NULL;
}
