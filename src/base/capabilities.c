#include "base/capabilities.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

const struct capability useful_capabilities[] = {
	{ CAP_BPF, "cap_bpf", "the BPF engine" },
	{ CAP_PERFMON, "cap_perfmon", "the BPF engine, kernel time, -a and --cgroup" },
	{ CAP_SYS_PTRACE, "cap_sys_ptrace", "the mappings of other users' processes" },
	{ CAP_DAC_READ_SEARCH, "cap_dac_read_search", "programs that only their owner may read" },
	{ CAP_CHECKPOINT_RESTORE, "cap_checkpoint_restore", "libraries that were deleted" },
	{ CAP_SYSLOG, "cap_syslog", "the names of kernel functions" },
	{ 0 },
};

struct capability_sets {
	struct __user_cap_header_struct header;
	struct __user_cap_data_struct words[_LINUX_CAPABILITY_U32S_3];
};

static bool read_sets(struct capability_sets *sets)
{
	*sets = (struct capability_sets){ .header.version = _LINUX_CAPABILITY_VERSION_3 };
	return syscall(SYS_capget, &sets->header, sets->words) == 0;
}

static bool is_effective(const struct capability_sets *sets, unsigned number)
{
	return sets->words[number / 32].effective >> number % 32 & 1;
}

bool capability_is_held(unsigned number)
{
	bool is_part_of_admin =
		number == CAP_BPF || number == CAP_PERFMON || number == CAP_CHECKPOINT_RESTORE;
	struct capability_sets sets;

	return read_sets(&sets) && (is_effective(&sets, number) ||
				    (is_part_of_admin && is_effective(&sets, CAP_SYS_ADMIN)));
}

static struct error *set_effective(bool is_on)
{
	struct capability_sets sets;

	if (!getauxval(AT_SECURE) || getuid() == 0)
		return NULL;
	if (!read_sets(&sets))
		return error_errno(errno, "cannot read our capabilities");
	for (int i = 0; i < _LINUX_CAPABILITY_U32S_3; i++)
		sets.words[i].effective = is_on ? sets.words[i].permitted : 0;
	if (syscall(SYS_capset, &sets.header, sets.words))
		return error_errno(errno, "cannot change our capabilities");
	return NULL;
}

struct error *capabilities_suspend(void)
{
	return set_effective(false);
}

struct error *capabilities_resume(void)
{
	return set_effective(true);
}
