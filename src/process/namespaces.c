#include "process/namespaces.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "process/procfs.h"

/* The kernel gives the initial namespaces fixed inode numbers. */
#define INITIAL_PID_NAMESPACE 0xeffffffcU
#define INITIAL_CGROUP_NAMESPACE 0xeffffffbU

static bool is_other_than(const char *link, ino_t initial)
{
	struct stat namespace;

	return !stat(link, &namespace) && namespace.st_ino != initial;
}

bool in_pid_namespace(void)
{
	return is_other_than("/proc/self/ns/pid", INITIAL_PID_NAMESPACE);
}

bool in_cgroup_namespace(void)
{
	return is_other_than("/proc/self/ns/cgroup", INITIAL_CGROUP_NAMESPACE);
}

/* NSpid lists our id in each namespace from that of /proc down to our own. */
bool is_proc_ours(void)
{
	AUTO_FREE char *status = NULL;
	const char *ids;

	error_destroy(proc_read(&status, "/proc/self/status"));
	if (!status)
		return false;
	ids = strstr(status, "\nNSpid:\t");
	if (!ids)
		return true;
	ids += strlen("\nNSpid:\t");
	return ids[strcspn(ids, "\t\n")] == '\n';
}

/* Makes the mount point if the root lacks even that. */
static bool mount_afresh(const char *type, const char *path, unsigned long flags)
{
	if (access(path, F_OK) && mkdir(path, 0555))
		return false;
	return !mount(type, path, type, flags | MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL);
}

struct error *use_own_proc(void)
{
	bool is_missing = access("/proc/sys", F_OK) != 0;

	if (is_proc_ours())
		return NULL;
	/* A mount on top of a shared one would appear in the namespace that we have left. */
	if (!unshare(CLONE_NEWNS) &&
	    !mount(NULL, is_missing ? "/" : "/proc", NULL, MS_REC | MS_SLAVE, NULL) &&
	    mount_afresh("proc", "/proc", 0)) {
		/* It holds the kernel's BTF. Without it the user engine still works. */
		if (is_missing && access("/sys/kernel", F_OK))
			mount_afresh("sysfs", "/sys", MS_RDONLY);
		return NULL;
	}
	if (is_missing)
		return error_with_code(
			errno,
			"/proc is not mounted, and unspool cannot mount its own (%s); "
			"mount /proc and /sys",
			errno == EINVAL ? "the root directory is not a mount point"
					: strerror(errno));
	return error_with_code(errno,
			       "/proc is not that of this PID namespace, and unspool cannot mount "
			       "its own (%s); start it with `unshare --mount-proc unspool ...` as "
			       "root, or make the namespace with `unshare -pf --mount-proc`",
			       strerror(errno));
}
