/* -e tracepoint:GROUP:NAME */
#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include "base/spelling.h"
#include "capture/tracers/occurrences.h"
#include "capture/tracers/perf_event_names.h"

#define PREFIX "tracepoint:"
#define USUAL_TRACEFS "/sys/kernel/tracing"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

struct tracepoint_tracer {
	struct occurrence_tracer counting;
	int event_fd;
};

static const char *without_prefix(const char *event)
{
	return strncmp(event, PREFIX, strlen(PREFIX)) ? event : event + strlen(PREFIX);
}

static bool recognises(const char *event, struct error **error)
{
	const char *group = without_prefix(event);
	size_t length = strspn(group, NAME_CHARACTERS);
	const char *name = group + length + (group[length] == ':');
	bool is_well_formed = length && *name && !name[strspn(name, NAME_CHARACTERS)];

	if (group == event)
		return is_well_formed && !perf_event_has_modifiers(event);
	if (!is_well_formed)
		*error = error_new("'%s' is not of the form " PREFIX "GROUP:NAME", event);
	return true;
}

/*
 * Where tracefs is not mounted, this gives a mount that is attached nowhere, and ends with `*fd`.
 */
static struct error *open_tracefs(int *fd)
{
	AUTO_FD context = -1;

	if (!access(USUAL_TRACEFS "/events", F_OK))
		*fd = open(USUAL_TRACEFS, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (*fd >= 0)
		return NULL;
	context = fsopen("tracefs", FSOPEN_CLOEXEC);
	if (context >= 0 && !fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		*fd = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
	if (*fd >= 0)
		return NULL;
	if (errno == ENODEV)
		return error_new("this kernel has no tracefs, and so no tracepoints by name");
	return error_new("cannot read " USUAL_TRACEFS " or mount tracefs (%s); run as root, or "
			 "have it mounted there and readable",
			 strerror(errno));
}

static struct error *describe_absence(int tracefs, const char *wanted)
{
	const char *wanted_name = strchr(wanted, ':');
	struct spelling spelling = { .wanted = wanted };
	AUTO_FREE char *all = NULL;
	const char *guess = NULL;

	error_destroy(proc_read(&all, "/proc/self/fd/%d/available_events", tracefs));
	for (char *rest = all, *line; (line = strsep(&rest, "\n"));) {
		spelling_consider(&spelling, line);
		if (!strcmp(strchrnul(line, ':'), wanted_name))
			guess = line;
	}
	if (guess || *spelling.nearest)
		return error_new("this kernel has no such tracepoint; did you mean %s?",
				 guess ?: spelling.nearest);
	return error_new("this kernel has no such tracepoint; `perf list tracepoint` names them");
}

static struct error *find_id(const char *event, uint64_t *id)
{
	const char *group = without_prefix(event), *colon = strchr(group, ':');
	AUTO_FREE char *text = NULL;
	AUTO_FD tracefs = -1;
	struct error *error;
	int code;

	TRY(open_tracefs(&tracefs));
	error = proc_read(&text, "/proc/self/fd/%d/events/%.*s/%s/id", tracefs,
			  (int)(colon - group), group, colon + 1);
	if (!error) {
		*id = strtoull(text, NULL, 10);
		return NULL;
	}
	code = error->code;
	error_destroy(error);
	if (code == EACCES || code == EPERM)
		return error_new("cannot read its id in tracefs (%s); run as root", strerror(code));
	return describe_absence(tracefs, group);
}

/* The event stays disabled: a tracepoint runs its programs on every CPU while any event is open. */
static struct error *set_up(struct tracer *tracer)
{
	struct tracepoint_tracer *tracepoint = (struct tracepoint_tracer *)tracer;
	struct perf_event_attr attributes = { .type = PERF_TYPE_TRACEPOINT, .disabled = 1 };
	uint64_t id = 0;
	int cpu = 0;

	tracepoint->event_fd = -1;
	TRY(find_id(tracer->event, &id));
	attributes.config = id;
	while ((size_t)cpu + 1 < possible_cpus() && cpu_state_of((size_t)cpu) != CPU_ONLINE)
		cpu++;
	tracepoint->event_fd = perf_open(&attributes, EVERY_TASK, cpu, 0);
	if (tracepoint->event_fd < 0)
		return error_errno(errno, "cannot open the tracepoint");
	return occurrences_set_up(&tracepoint->counting, "on_tracepoint", "count",
				  tracer_options(tracer)->events.period ?: 1);
}

static struct error *start(struct tracer *tracer)
{
	const struct tracepoint_tracer *tracepoint = (struct tracepoint_tracer *)tracer;

	if (!ioctl(tracepoint->event_fd, PERF_EVENT_IOC_SET_BPF, tracepoint->counting.program_fd))
		return NULL;
	if (errno == EINVAL)
		return error_new(
			"this is a dynamic probe or one of ftrace's own records, and not a "
			"tracepoint");
	return error_errno(errno, "cannot attach the BPF program");
}

static void stop(struct tracer *tracer)
{
	AUTO_FD event = take_fd(&((struct tracepoint_tracer *)tracer)->event_fd);

	(void)event;
}

static const struct tracer_methods methods = {
	.set_up = set_up,
	.start = start,
	.stop = stop,
	.take_stack = occurrences_take_stack,
	.deinit = stop,
};

const struct tracer_type tracepoint_tracer = { &methods, sizeof(struct tracepoint_tracer),
					       recognises };
