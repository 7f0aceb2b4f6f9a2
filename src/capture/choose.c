#include "capture/choose.h"

#include <errno.h>
#include <linux/capability.h>

#include "base/capabilities.h"
#include "capture/kernel/engine.h"
#include "capture/probe.h"
#include "capture/user/engine.h"

static bool is_refusal(const struct error *error)
{
	return error && (error->code == EPERM || error->code == EACCES);
}

/* Takes `error`. `sysctl` is a setting that would also do, or NULL. */
static struct error *with_remedy(struct error *error, const char *sysctl)
{
	AUTO_FREE char *setcap = NULL;
	struct error *longer;

	if (!is_refusal(error))
		return error;
	setcap = probe_setcap_command();
	if (!setcap || (!sysctl && probe_has_every_capability()))
		longer = error_with_code(error->code,
					 "%s" ENGINE_REMEDY "`unspool doctor` to see why",
					 error->message);
	else if (sysctl)
		longer = error_with_code(error->code,
					 "%s" ENGINE_REMEDY "as root, or `sudo sysctl %s`",
					 error->message, sysctl);
	else
		longer = error_with_code(error->code, "%s" ENGINE_REMEDY "as root, or `%s`",
					 error->message, setcap);
	error_destroy(error);
	return longer;
}

struct error *engine_explain_refusal(struct error *error)
{
	return with_remedy(error, NULL);
}

/* Takes `cause`, the failure of an event that `needed` is the highest paranoia to allow. */
static struct error *explain_perf(struct error *cause, const char *action, long needed)
{
	long paranoia = probe_paranoia();
	char sysctl[48];

	if (!cause)
		return NULL;
	if (cause->code == ENOSYS) {
		error_destroy(cause);
		return error_with_code(ENOSYS,
				       "cannot %s: the kernel has no perf events, or a "
				       "seccomp filter hides them",
				       action);
	}
	if (cause->code == EPERM && probe_perf(PROBE_OWN_TASKS) == 0)
		return error_prefix(cause, "too little locked memory; raise `ulimit -l`");
	if (capability_is_held(CAP_PERFMON) && probe_has_host_users())
		needed = PARANOIA_FOR_OWN_TASKS;
	/* perf's own checks answer EACCES. */
	if (cause->code != EACCES || paranoia <= needed)
		return with_remedy(cause, NULL);
	error_destroy(cause);
	snprintf(sysctl, sizeof sysctl, "kernel.perf_event_paranoid=%ld", needed);
	return with_remedy(error_with_code(EACCES, "cannot %s (kernel.perf_event_paranoid is %ld)",
					   action, paranoia),
			   sysctl);
}

static struct error *explain_for_target(struct error *cause, enum target_kind target)
{
	if (target == TARGET_SYSTEM)
		return explain_perf(cause, "sample the whole system", PARANOIA_FOR_EVERY_TASK);
	if (target == TARGET_CGROUP)
		return explain_perf(cause, "sample a cgroup", PARANOIA_FOR_EVERY_TASK);
	return explain_perf(cause, "open perf events", PARANOIA_FOR_OWN_TASKS);
}

static struct error *describe_fallback(const struct error *reason,
				       const struct user_engine_limits *limits)
{
	return error_new("%s; using perf events, which miss %s%sstack beyond %u KiB "
			 "(see `unspool doctor`)",
			 reason->message, limits->misses_kernel_time ? "kernel time, " : "",
			 limits->misses_short_tasks ? "very short processes and " : "",
			 (limits->stack_bytes + 512) / 1024);
}

struct error *engine_choose(const struct engine_setting *setting, struct engine **engine)
{
	const struct recorder_options *options = setting->options;
	struct intake *intake = setting->intake;
	bool needs_bpf = options->engine == ENGINE_BPF || setting->has_tracers;
	struct error *without_bpf = NULL, *error;
	struct user_engine_limits limits;

	/* Uprobes have to follow a fork or a new mapping at once. */
	intake->sideband.group.is_urgent = setting->has_tracers;
	intake->sideband.group.is_patient = options->is_continuous;
	error = sideband_init(&intake->sideband, &intake->processes, setting->epoll_fd);
	intake->sideband.jit = &intake->collector.jit;
	if (error && needs_bpf && !capability_is_held(CAP_PERFMON))
		return with_remedy(error, NULL);
	TRY(explain_for_target(error, options->target));
	if (setting->has_tracers && options->engine == ENGINE_USER)
		return error_with_code(EINVAL, "the user engine has no event but " EVENT_CPU_CLOCK);
	if (options->events.lbr && !setting->period)
		warn_of(options->warnings,
			error_new(WITHOUT_BRANCHES ": only samples of CPU time have them"));
	if (options->engine != ENGINE_USER) {
		without_bpf = kernel_engine_create(setting, engine);
		if (!without_bpf || needs_bpf)
			return with_remedy(without_bpf, NULL);
	}
	error = user_engine_create(setting, engine, &limits);
	if (!error && without_bpf)
		warn_of(options->warnings, describe_fallback(without_bpf, &limits));
	if (!error && options->events.lbr)
		warn_of(options->warnings,
			error_new(WITHOUT_BRANCHES ": they need the bpf engine"));
	error_destroy(without_bpf);
	return explain_for_target(error, options->target);
}
