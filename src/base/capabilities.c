#include "base/capabilities.h"

#include <dirent.h>
#include <errno.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/thread.h"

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

uint64_t capabilities_permitted(void)
{
	struct capability_sets sets;

	if (!read_sets(&sets))
		return 0;
	return sets.words[0].permitted | (uint64_t)sets.words[1].permitted << 32;
}

/* Returns an errno. Safe in a signal handler. */
static int confine_thread(uint64_t kept)
{
	struct capability_sets sets;
	bool has_any = false;

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || !read_sets(&sets))
		return errno;
	/* This takes cap_setpcap. Without that, no_new_privs leaves the bounding set no use. */
	for (unsigned long number = 0; !prctl(PR_CAPBSET_DROP, number, 0, 0, 0);)
		number++;
	for (int i = 0; i < _LINUX_CAPABILITY_U32S_3; i++, kept >>= 32) {
		has_any |= sets.words[i].permitted || sets.words[i].inheritable;
		sets.words[i].permitted &= (uint32_t)kept;
		sets.words[i].effective &= (uint32_t)kept;
		/* The ambient set goes with it. */
		sets.words[i].inheritable = 0;
	}
	return has_any && syscall(SYS_capset, &sets.header, sets.words) ? errno : 0;
}

static void obey_order(int number, siginfo_t *order, void *context)
{
	int saved = errno;

	(void)context;
	if (order->si_code == SI_QUEUE && order->si_pid == getpid()) {
		confine_thread((uintptr_t)order->si_ptr);
	} else {
		signal(number, SIG_DFL);
		raise(number);
	}
	errno = saved;
}

/*
 * A thread can change only its own capabilities. None is waited for: one that is in a long system
 * call, as for an RCU grace period, runs the handler before any other code.
 */
static int confine_other_threads(uint64_t kept)
{
	const struct sigaction action = { .sa_sigaction = obey_order,
					  .sa_flags = SA_SIGINFO | SA_RESTART };
	siginfo_t order = { .si_signo = THREAD_ORDER_SIGNAL, .si_code = SI_QUEUE };
	DIR *threads;
	int code = 0;

	order.si_pid = getpid();
	order.si_ptr = (void *)(uintptr_t)kept;
	if (sigaction(THREAD_ORDER_SIGNAL, &action, NULL))
		return errno;
	threads = opendir("/proc/self/task");
	if (!threads)
		return errno;
	for (const struct dirent *entry; (entry = readdir(threads));) {
		long thread = strtol(entry->d_name, NULL, 10);

		if (thread && thread != gettid() &&
		    syscall(SYS_rt_tgsigqueueinfo, getpid(), thread, THREAD_ORDER_SIGNAL, &order) &&
		    errno != ESRCH)
			code = errno;
	}
	closedir(threads);
	return code;
}

struct error *capabilities_keep_only(uint64_t kept)
{
	int code = confine_thread(kept) ?: confine_other_threads(kept);

	return code ? error_errno(code, "cannot give up the capabilities that are no longer needed")
		    : NULL;
}
