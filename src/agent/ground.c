#include "agent/ground.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/hash.h"

struct ground ground_read(const char *cgroup)
{
	AUTO_FD online = open("/sys/devices/system/cpu/online", O_RDONLY | O_CLOEXEC);
	char list[4096];
	ssize_t size = online < 0 ? 0 : read(online, list, sizeof list);
	struct stat status;

	return (struct ground){ .cgroup = cgroup && !stat(cgroup, &status) ? status.st_ino : 0,
				.cpus = size > 0 ? hash_bytes(list, (size_t)size) : 0 };
}

const char *ground_change(struct ground old, struct ground now)
{
	if (now.cgroup && now.cgroup != old.cgroup)
		return "the cgroup was made anew";
	return now.cpus && now.cpus != old.cpus ? "CPUs have come or gone" : NULL;
}
