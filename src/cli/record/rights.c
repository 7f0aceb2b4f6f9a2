#include "cli/record/rights.h"

#include <libgen.h>
#include <linux/capability.h>
#include <sys/stat.h>

#include "base/capabilities.h"
#include "base/numbers.h"
#include "capture/probe.h"

#define PARTS_OF_ADMIN                                           \
	(CAPABILITY_BIT(CAP_BPF) | CAPABILITY_BIT(CAP_PERFMON) | \
	 CAPABILITY_BIT(CAP_CHECKPOINT_RESTORE))

static bool is_ours_to_write(const struct stat *status)
{
	return status->st_uid == geteuid() && (status->st_mode & S_IWUSR);
}

/* Whether it takes a capability to make, replace or fill what is at `path`, which may be NULL. */
static bool is_foreign(const char *path)
{
	AUTO_FREE char *copy = path ? strdup(path) : NULL;
	struct stat status;

	if (!path || !strcmp(path, "-"))
		return false;
	if (!lstat(path, &status) && !is_ours_to_write(&status))
		return true;
	if (!stat(path, &status) && S_ISDIR(status.st_mode) && !is_ours_to_write(&status))
		return true;
	return !copy || (!stat(dirname(copy), &status) && !is_ours_to_write(&status));
}

static bool has_foreign_cache(void)
{
	const char *urls = getenv("DEBUGINFOD_URLS");

	return urls && *urls &&
	       is_foreign(getenv("DEBUGINFOD_CACHE_PATH")
				  ?: getenv("XDG_CACHE_HOME") ?: getenv("HOME"));
}

/*
 * The identity of whoever called sudo would not do instead: their file may be in a directory that
 * is not theirs, and to take that identity needs cap_setuid, or lets them signal us.
 */
static uint64_t rights_to_write(const struct session *session)
{
	const uint64_t over_others = CAPABILITY_BIT(CAP_DAC_OVERRIDE) | CAPABILITY_BIT(CAP_FOWNER);
	const struct record_options *options = session->options;
	bool writes = options->paths.count || options->stats_path;
	bool any_is_foreign = is_foreign(options->stats_path) || has_foreign_cache();

	VECTOR_EACH(path, &options->paths)
		any_is_foreign |= is_foreign(*path);
	for (size_t i = 0; i < ARRAY_COUNT(session->written); i++) {
		writes |= session->written[i] != NULL;
		any_is_foreign |= is_foreign(session->written[i]);
	}
	if (writes && getenv("SUDO_UID"))
		return over_others | CAPABILITY_BIT(CAP_CHOWN);
	return any_is_foreign ? over_others : 0;
}

static bool needs_admin(const struct session *session)
{
	/* It stands in for those that we, or the kernel, lack. */
	if (PARTS_OF_ADMIN & ~capabilities_permitted())
		return true;
	/* To list BPF programs is how an agent learns that the kernel's names have changed. */
	if (session->is_continuous)
		return true;
	/* Any recording may have to open more perf events, if only to tell files apart. */
	if (probe_paranoia() > PARANOIA_FOR_OWN_TASKS)
		return true;
	return recorder_needs_admin(session->recorder);
}

uint64_t rights_to_keep(const struct session *session)
{
	const struct record_options *options = session->options;
	/* Rings are still to be made, and the first ones may have used up the allowance. */
	uint64_t kept = CAPABILITY_BIT(CAP_IPC_LOCK) | rights_to_write(session);
	struct recorder_stats stats;

	for (const struct capability *each = useful_capabilities; each->name; each++)
		kept |= CAPABILITY_BIT(each->number);
	recorder_read_stats(session->recorder, &stats);
	if (stats.engine == ENGINE_USER)
		kept &= ~CAPABILITY_BIT(CAP_BPF);
	if (options->command)
		kept |= CAPABILITY_BIT(CAP_KILL);
	if (!session->started && options->events.count)
		kept |= CAPABILITY_BIT(CAP_SYS_NICE);
	if (needs_admin(session))
		kept |= CAPABILITY_BIT(CAP_SYS_ADMIN);
	return kept;
}
