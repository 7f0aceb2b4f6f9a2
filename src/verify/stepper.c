#include "verify/stepper.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

enum {
	SYSTEM_CALL_STOP = SIGTRAP | 0x80,
	STATUS_SIGNALLED = 128,
	OPTIONS = PTRACE_O_EXITKILL | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC |
		  PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK,
};

static struct error *enter(struct stepper *stepper, pid_t id, struct tracee **tracee)
{
	AUTO_FREE struct tracee *fresh = NULL;

	*tracee = map_get(&stepper->tracees, (uint64_t)id);
	if (*tracee)
		return NULL;
	fresh = calloc(1, sizeof *fresh);
	if (!fresh)
		return error_no_memory();
	fresh->id = id;
	TRY(map_put(&stepper->tracees, (uint64_t)id, fresh));
	*tracee = TAKE(fresh);
	return NULL;
}

/* Each step is two switches, which are far cheaper than waking another CPU. */
static void share_cpu(pid_t command)
{
	int cpu = sched_getcpu();
	cpu_set_t set;

	if (cpu < 0 || cpu >= CPU_SETSIZE)
		return;
	CPU_ZERO(&set);
	CPU_SET((size_t)cpu, &set);
	sched_setaffinity(0, sizeof set, &set);
	sched_setaffinity(command, sizeof set, &set);
}

struct error *stepper_init(struct stepper *stepper, char *const *command, bool stdout_to_stderr)
{
	struct tracee *first;

	TRY(launch_init(&stepper->launch, command, stdout_to_stderr));
	if (machine_request(PTRACE_SEIZE, stepper->launch.pid, 0, OPTIONS))
		return error_errno(errno,
				   "cannot trace %s (kernel.yama.ptrace_scope, a seccomp filter or "
				   "another debugger may forbid it)",
				   command[0]);
	share_cpu(stepper->launch.pid);
	TRY(launch_open_gate(&stepper->launch));
	TRY(enter(stepper, stepper->launch.pid, &first));
	first->is_announced = first->has_run = true;
	first->request = PTRACE_CONT;
	return NULL;
}

void stepper_deinit(struct stepper *stepper)
{
	int status;
	pid_t id;

	MAP_EACH(entry, &stepper->tracees) {
		kill((pid_t)entry->key, SIGKILL);
		free(entry->pointer);
	}
	/* A child that we had not yet heard of shows itself by stopping. */
	while (stepper->tracees.count &&
	       (id = (pid_t)TEMP_FAILURE_RETRY(waitpid(-1, &status, __WALL))) > 0)
		if (WIFSTOPPED(status))
			kill(id, SIGKILL);
	map_deinit(&stepper->tracees);
	free(stepper->dead);
	launch_deinit(&stepper->launch);
}

/* This fails only for a tracee that has been killed, which the next wait reports. */
static void resume_with(struct tracee *tracee, enum __ptrace_request request)
{
	tracee->request = request;
	tracee->is_delivering = tracee->signal;
	machine_request(request, tracee->id, 0, (uint64_t)tracee->signal);
	tracee->signal = 0;
}

void tracee_resume(struct tracee *tracee)
{
	resume_with(tracee, tracee->in_system_call ? PTRACE_SYSCALL : tracee->request);
}

void tracee_run(struct tracee *tracee)
{
	resume_with(tracee, PTRACE_SYSCALL);
}

void tracee_step(struct tracee *tracee, bool is_system_call)
{
	/* A system call may block SIGTRAP, so it must not end in one. */
	resume_with(tracee, is_system_call && !tracee->signal ? PTRACE_SYSCALL : PTRACE_SINGLESTEP);
}

void tracee_run_to(struct tracee *tracee, const struct exits *exits)
{
	tracee->has_breakpoint = machine_break_at(tracee->id, exits);
	tracee_step(tracee, tracee->has_breakpoint);
}

void tracee_unblock_traps(const struct tracee *tracee)
{
	uint64_t mask, trap = UINT64_C(1) << (SIGTRAP - 1);

	if (machine_request(PTRACE_GETSIGMASK, tracee->id, sizeof mask, (uintptr_t)&mask) ||
	    !(mask & trap))
		return;
	mask &= ~trap;
	machine_request(PTRACE_SETSIGMASK, tracee->id, sizeof mask, (uintptr_t)&mask);
}

static enum trace_kind on_signal(struct tracee *tracee, int signal)
{
	siginfo_t info = { 0 };

	if (signal == SIGTRAP)
		ptrace(PTRACE_GETSIGINFO, tracee->id, NULL, &info);
	if (tracee->has_breakpoint) {
		machine_break_at(tracee->id, &(struct exits){ 0 });
		tracee->has_breakpoint = false;
		tracee->request = PTRACE_SINGLESTEP;
	}
	if (tracee->request == PTRACE_SINGLESTEP && info.si_code == SIGTRAP &&
	    tracee->is_delivering)
		return TRACE_HANDLER;
	if (info.si_code == TRAP_TRACE || info.si_code == TRAP_HWBKPT)
		return TRACE_STEPPED;
	/* One that a process has sent may have the same code, but it names its sender. */
	if (tracee->request == PTRACE_SINGLESTEP && info.si_signo &&
	    info.si_code == CODE_OF_STEPPED_SYSTEM_CALL && (info.si_code || !info.si_pid))
		return TRACE_SYSTEM_CALL;
	tracee->signal = signal;
	return info.si_code == CODE_OF_BREAKPOINT ? TRACE_TRAPPED : TRACE_SIGNALLED;
}

static enum trace_kind on_system_call(struct tracee *tracee)
{
	tracee->in_system_call = !tracee->in_system_call;
	if (!tracee->in_system_call)
		return TRACE_SYSTEM_CALL;
	tracee_resume(tracee);
	return TRACE_NOTHING;
}

static enum trace_kind on_job_control(struct tracee *tracee, int signal)
{
	if (!tracee->has_run) {
		tracee->has_run = true;
		return TRACE_BORN;
	}
	if (signal == SIGTRAP)
		tracee_resume(tracee);
	else
		machine_request(PTRACE_LISTEN, tracee->id, 0, 0);
	return TRACE_NOTHING;
}

static void bury(struct stepper *stepper, struct tracee *tracee)
{
	map_remove(&stepper->tracees, (uint64_t)tracee->id);
	stepper->dead = tracee;
}

static struct error *on_new_task(struct stepper *stepper, bool is_exec, struct trace_event *event)
{
	unsigned long id = 0;

	if (ptrace(PTRACE_GETEVENTMSG, event->tracee->id, NULL, &id))
		return NULL;
	event->tracee->in_system_call = true;
	event->kind = is_exec ? TRACE_EXEC : TRACE_CLONED;
	if ((pid_t)id == event->tracee->id)
		return NULL;
	TRY(enter(stepper, (pid_t)id, &event->other));
	event->other->is_announced = true;
	/* A thread that calls exec takes the id of the main one. */
	if (is_exec)
		bury(stepper, event->other);
	else if (event->other->early_status)
		stepper->early = event->other->id;
	return NULL;
}

static struct error *on_stop(struct stepper *stepper, int status, struct trace_event *event)
{
	struct tracee *tracee = event->tracee;
	int signal = WSTOPSIG(status), cause = status >> 16;

	if (!tracee->is_announced)
		tracee->early_status = status;
	else if (cause == PTRACE_EVENT_STOP)
		event->kind = on_job_control(tracee, signal);
	else if (cause)
		TRY(on_new_task(stepper, cause == PTRACE_EVENT_EXEC, event));
	else if (signal == SYSTEM_CALL_STOP)
		event->kind = on_system_call(tracee);
	else
		event->kind = on_signal(tracee, signal);
	if (event->kind != TRACE_NOTHING && !machine_read(tracee->id, &tracee->registers))
		event->kind = TRACE_NOTHING;
	return NULL;
}

/* A child whose parent was killed while making it is never announced. */
static void kill_unannounced(const struct stepper *stepper)
{
	MAP_EACH(entry, &stepper->tracees)
		if (((struct tracee *)entry->pointer)->is_announced)
			return;
	MAP_EACH(entry, &stepper->tracees)
		kill((pid_t)entry->key, SIGKILL);
}

struct error *stepper_wait(struct stepper *stepper, struct trace_event *event)
{
	pid_t id = stepper->early;
	int status;

	*event = (struct trace_event){ .kind = TRACE_NOTHING };
	free(TAKE(stepper->dead));
	if (id) {
		stepper->early = 0;
		TRY(enter(stepper, id, &event->tracee));
		return on_stop(stepper, event->tracee->early_status, event);
	}
	id = waitpid(-1, &status, __WALL);
	if (id < 0) {
		if (errno != ECHILD)
			return errno == EINTR ? NULL : error_errno(errno, "cannot wait");
		event->kind = TRACE_ALL_GONE;
		return NULL;
	}
	TRY(enter(stepper, id, &event->tracee));
	if (WIFSTOPPED(status))
		return on_stop(stepper, status, event);
	if (id == stepper->launch.pid)
		stepper->status = WIFSIGNALED(status) ? STATUS_SIGNALLED + WTERMSIG(status)
						      : WEXITSTATUS(status);
	event->kind = TRACE_GONE;
	bury(stepper, event->tracee);
	kill_unannounced(stepper);
	return NULL;
}
