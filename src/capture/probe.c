#include "capture/probe.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>

#include "base/capabilities.h"
#include "base/cleanup.h"
#include "process/perf_ring.h"
#include "process/procfs.h"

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
	fputs("sudo setcap ", stream);
	for (const struct capability *each = useful_capabilities; each->name; each++)
		fprintf(stream, "%s%s", each->name, each[1].name ? "," : "+ep ");
	print_shell_word(stream, program ? program : program_invocation_name);
	if (fclose(stream))
		free(TAKE(command));
	return command;
}
