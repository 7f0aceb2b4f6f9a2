#include "cli/record/session.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "base/capabilities.h"
#include "base/clock.h"
#include "base/numbers.h"
#include "cli/record/rights.h"
#include "cli/record/summary.h"
#include "process/namespaces.h"

#define PROGRESS_INTERVAL (250 * MILLISECOND)
/* How long a command has to end after each signal. */
#define GRACE (2 * SECOND)

/* Comes after the fork, so that the command inherits none of it. */
static struct error *guard_ourselves(struct session *session)
{
	struct sigaction hangup;
	sigset_t set;

	/* We hold pieces of other programs' stacks, which must never reach a file. */
	if (setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }) != 0)
		return error_errno(errno, "cannot switch off core dumps");
	/* A closed pipe or a size limit costs one output, and not the others. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	/* A blocked signal is queued even if it is ignored, which would undo nohup. */
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaddset(&set, SIGHUP);
	sigprocmask(SIG_BLOCK, &set, NULL);
	session->signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
	return session->signals < 0 ? error_errno(errno, "cannot watch for signals") : NULL;
}

static struct error *start_if_due(struct session *session)
{
	if (session->started || clock_now() < session->start_due)
		return NULL;
	TRY(recorder_start(session->recorder));
	session->started = clock_now();
	return NULL;
}

struct error *session_make_recorder(const struct session *session, struct recorder **recorder)
{
	const struct record_options *options = session->options;
	bool is_launched = options->target == TARGET_COMMAND;
	struct recorder_options setup = {
		.events = options->events,
		.target = options->target,
		.ids = is_launched ? &session->command.pid : options->targets.ids.items,
		.id_count = is_launched ? 1 : options->targets.ids.count,
		.command = is_launched ? options->command[0] : NULL,
		.arguments = is_launched ? options->command + 1 : NULL,
		.no_children = options->no_children,
		.cgroup = options->cgroup,
		.cpus = options->cpus.items,
		.cpu_count = options->cpus.count,
		.with_idle = options->with_idle,
		.is_live = session->attend != NULL,
		.is_continuous = session->is_continuous,
		.timeline = options->timeline,
		.engine = options->engine,
		.frequency = options->frequency,
		.max_memory = options->max_memory,
		.symbols_only = options->names.no_inline,
		.warnings = &cli_warnings,
	};

	return recorder_create(&setup, recorder);
}

struct error *session_prepare(struct session *session, bool stdout_is_taken)
{
	const struct record_options *options = session->options;

	if (options->command)
		TRY(launch_init(&session->command, options->command, stdout_is_taken));
	TRY(use_own_proc());
	TRY(targets_find(&session->targets, options));
	TRY(guard_ourselves(session));
	/* The outputs are open and the command is forked, both with the user's own rights. */
	TRY(capabilities_resume());
	TRY(session_make_recorder(session, &session->recorder));
	session->start_due = clock_now() + options->delay;
	TRY(start_if_due(session));
	warn_of(&cli_warnings, capabilities_keep_only(rights_to_keep(session)));
	return NULL;
}

struct error *session_let_go(struct session *session)
{
	return session->options->command ? launch_open_gate(&session->command) : NULL;
}

struct error *session_begin(struct session *session, bool stdout_is_taken)
{
	return session_prepare(session, stdout_is_taken) ?: session_let_go(session);
}

void session_deinit(struct session *session)
{
	recorder_destroy(session->recorder);
	launch_deinit(&session->command);
	targets_deinit(&session->targets);
	fd_cleanup(&session->signals);
}

/* Sleeps until `deadline`, a signal, the end of a target, or work for the recorder. */
static void wait_until(struct session *session, uint64_t deadline)
{
	struct pollfd watched[] = {
		{ .fd = session->signals, .events = POLLIN },
		{ .fd = session->targets.pidfd, .events = POLLIN },
		{ .fd = session->recorder ? recorder_fd(session->recorder) : -1, .events = POLLIN },
	};
	uint64_t now = clock_now(), left = deadline > now ? deadline - now : 0;
	struct timespec timeout = { (time_t)(left / SECOND), (long)(left % SECOND) };
	struct signalfd_siginfo signal;

	if (ppoll(watched, ARRAY_COUNT(watched), &timeout, NULL) <= 0 || !watched[0].revents)
		return;
	while (read(session->signals, &signal, sizeof signal) == sizeof signal) {
		if (signal.ssi_signo != SIGCHLD && !session->signal) {
			session->signal = (int)signal.ssi_signo;
			session->signal_from_terminal = signal.ssi_code == SI_KERNEL;
		}
	}
}

static uint64_t stop_due(const struct session *session)
{
	uint64_t duration = session->options->duration;

	return duration ? MAX(session->start_due, session->started) + duration : UINT64_MAX;
}

static bool target_has_ended(struct session *session)
{
	if (session->options->command)
		return launch_has_ended(&session->command);
	return session->options->targets.ids.count && targets_have_ended(&session->targets);
}

static bool is_over(struct session *session)
{
	if (target_has_ended(session))
		session->end = END_TARGET;
	else if (session->signal)
		session->end = END_SIGNAL;
	else if (clock_now() >= stop_due(session))
		session->end = END_DURATION;
	return session->end != END_NOT_YET;
}

uint64_t session_elapsed(const struct session *session)
{
	if (!session->started)
		return 0;
	return (session->stopped ? session->stopped : clock_now()) - session->started;
}

static void show_progress(const struct session *session)
{
	bool shared = session->options->command != NULL;
	struct recorder_stats stats;

	if (session->options->quiet || !cli_has_progress())
		return;
	if (!session->started) {
		cli_progress(shared, "unspool: waiting for --delay");
		return;
	}
	recorder_read_stats(session->recorder, &stats);
	summary_show_progress(&stats, session_elapsed(session), shared);
}

static struct error *work_until_over(struct session *session)
{
	uint64_t progress_due = clock_now() + PROGRESS_INTERVAL;
	uint64_t interval = MILLISECOND * (session->is_continuous ? RECORDER_CONTINUOUS_INTERVAL_MS
								  : RECORDER_WORK_INTERVAL_MS);

	while (!is_over(session)) {
		uint64_t due = session->started ? stop_due(session) : session->start_due;
		uint64_t work_due = clock_now() + interval;

		if (session->attend_due)
			due = MIN(due, session->attend_due);
		wait_until(session, MIN(due, work_due));
		TRY(recorder_work(session->recorder));
		TRY(start_if_due(session));
		if (session->attend)
			TRY(session->attend(session, session->attend_context));
		if (clock_now() >= progress_due) {
			show_progress(session);
			progress_due = clock_now() + PROGRESS_INTERVAL;
		}
	}
	return NULL;
}

struct error *session_record(struct session *session)
{
	struct error *error = work_until_over(session);

	session->stopped = clock_now();
	cli_clear_progress();
	if (!error)
		return recorder_stop(session->recorder);
	error_destroy(recorder_stop(session->recorder));
	return error_prefix(error, "the recording stopped early");
}

static bool command_ends_in_time(struct session *session)
{
	uint64_t deadline = clock_now() + GRACE;

	while (!launch_has_ended(&session->command) && clock_now() < deadline)
		wait_until(session, deadline);
	return session->command.ended;
}

/* Never by SIGKILL: a program that is slow to end may be saving its data. */
static void end_command(struct session *session)
{
	if (session->signal_from_terminal && command_ends_in_time(session))
		return;
	launch_signal(&session->command, SIGTERM);
	if (!command_ends_in_time(session))
		cli_note("%s (pid %d) has not ended after SIGTERM, and is left running",
			 session->command.name, session->command.pid);
}

int session_finish(struct session *session)
{
	recorder_destroy(TAKE(session->recorder));
	if (!session->options->command)
		return EXIT_SUCCESS;
	/* A failure of ours is no reason to cut the command short. */
	while (session->end == END_NOT_YET && !is_over(session))
		wait_until(session, stop_due(session));
	if (launch_has_ended(&session->command))
		return session->command.status;
	end_command(session);
	if (session->end == END_DURATION)
		return EXIT_SUCCESS;
	return session->command.ended ? session->command.status : 128 + session->signal;
}
