#include "capture/probe.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <mntent.h>
#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/capabilities.h"
#include "base/cleanup.h"
#include "process/perf_ring.h"
#include "process/procfs.h"

/* The kernel gives the first user namespace this inode number. */
#define HOST_USER_NAMESPACE 0xeffffffdU

long probe_paranoia(void)
{
	return proc_read_number("/proc/sys/kernel/perf_event_paranoid", PARANOIA_FOR_OWN_TASKS);
}

int probe_perf(enum probe_scope scope)
{
	struct perf_event_attr attributes = perf_dummy_event();
	AUTO_FD event = -1;

	attributes.disabled = 1;
	attributes.exclude_kernel = scope != PROBE_KERNEL_TIME;
	event = perf_open(&attributes, scope == PROBE_EVERY_TASK ? -1 : 0, sched_getcpu(), 0);
	return event < 0 ? errno : 0;
}

bool probe_kernel_addresses(void)
{
	FILE *symbols = fopen("/proc/kallsyms", "re");
	bool is_shown = false;
	char line[1024];

	if (!symbols)
		return false;
	/* Per-CPU variables come first, at addresses that begin with zero. */
	while (fgets(line, sizeof line, symbols)) {
		char *rest;

		is_shown = strtoull(line, &rest, 16) != 0;
		if (is_shown || !strncasecmp(rest, " t ", 3))
			break;
	}
	fclose(symbols);
	return is_shown;
}

bool probe_has_host_users(void)
{
	struct stat status;

	return stat("/proc/self/ns/user", &status) || status.st_ino == HOST_USER_NAMESPACE;
}

bool probe_has_seccomp_filter(void)
{
	return prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER;
}

char *probe_lockdown_mode(void)
{
	AUTO_FREE char *modes = NULL;
	const char *chosen;

	error_destroy(proc_read(&modes, "/sys/kernel/security/lockdown"));
	chosen = modes ? strchr(modes, '[') : NULL;
	return chosen ? strndup(chosen + 1, strcspn(chosen + 1, "]")) : NULL;
}

char *probe_cgroup_mount(void)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	char *directory = NULL, text[4096];
	struct mntent mount;

	if (!mounts)
		return NULL;
	while (!directory && getmntent_r(mounts, &mount, text, sizeof text))
		if (!strcmp(mount.mnt_type, "cgroup2"))
			directory = strdup(mount.mnt_dir);
	endmntent(mounts);
	return directory;
}

bool probe_has_every_capability(void)
{
	for (const struct capability *each = useful_capabilities; each->name; each++)
		if (!capability_is_held(each->number))
			return false;
	return true;
}

static void print_shell_word(FILE *stream, const char *word)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._+-";

	if (!word[strspn(word, plain)]) {
		fputs(word, stream);
		return;
	}
	fputc('\'', stream);
	for (; *word; word++)
		if (*word == '\'')
			fputs("'\\''", stream);
		else
			fputc(*word, stream);
	fputc('\'', stream);
}

char *probe_setcap_command(void)
{
	AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
	char *command = NULL;
	size_t size;
	FILE *stream = open_memstream(&command, &size);

	if (!stream)
		return NULL;
	/* Debian's levels above 2 yield to cap_sys_admin alone. */
	if (probe_paranoia() > PARANOIA_FOR_OWN_TASKS)
		fputs("sudo sysctl kernel.perf_event_paranoid=2 && ", stream);
	fputs("sudo setcap ", stream);
	for (const struct capability *each = useful_capabilities; each->name; each++)
		fprintf(stream, "%s%s", each->name, each[1].name ? "," : "+ep ");
	print_shell_word(stream, program ? program : program_invocation_name);
	if (fclose(stream))
		free(TAKE(command));
	return command;
}
