#include "cli/record/checkpoints.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/capabilities.h"
#include "base/clock.h"
#include "base/numbers.h"
#include "cli/cli.h"
#include "names/forms.h"

#define SHORTEST_INTERVAL (5 * SECOND)
#define LATEST_FIRST (7 * SECOND)
/* A checkpoint must be replaced within ten seconds. The rest is a margin. */
#define LONGEST_INTERVAL (9 * SECOND)

/* The writer's, for its signal handler. */
static const struct record_outputs *being_written;

static void give_up(int signal)
{
	VECTOR_EACH(output, &being_written->list)
		output_unlink_temporary(&output->file);
	_exit(128 + signal);
}

/* By SIGTERM, because SIGKILL could leave a temporary name behind. */
static void end_with_parent(const struct record_outputs *outputs, pid_t parent)
{
	sigset_t set;

	being_written = outputs;
	sigaction(SIGTERM, &(struct sigaction){ .sa_handler = give_up }, NULL);
	sigemptyset(&set);
	sigaddset(&set, SIGTERM);
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	if (prctl(PR_SET_PDEATHSIG, SIGTERM) || getppid() != parent)
		_exit(EXIT_FAILURE);
}

static bool is_directory_of_output(const struct record_outputs *outputs, int fd)
{
	VECTOR_EACH(output, &outputs->list)
		if (output->file.name && output->file.directory == fd)
			return true;
	return false;
}

/* A writer that waits for a disk cannot die, and must not keep probes attached meanwhile. */
static void let_go_of_kernel(struct record_outputs *outputs, int complaints)
{
	AUTO_FREE char *maps = NULL;
	int highest = complaints;
	char *rest;

	VECTOR_EACH(output, &outputs->list) {
		output_set_aside(&output->file);
		highest = MAX(highest, output->file.directory);
	}
	for (int fd = STDERR_FILENO + 1; fd < highest; fd++)
		if (fd != complaints && !is_directory_of_output(outputs, fd))
			close(fd);
	close_range((unsigned)highest + 1, UINT_MAX, 0);
	error_destroy(proc_read(&maps, "/proc/self/maps"));
	rest = maps;
	for (char *line; (line = strsep(&rest, "\n"));) {
		uintptr_t start = strtoul(line, &line, 16);

		if (strstr(line, " anon_inode:bpf-map"))
			munmap((void *)start, strtoul(line + 1, NULL, 16) - start);
	}
}

static struct error *write_checkpoint(const struct checkpoints *checkpoints,
				      const struct session *session, int complaints)
{
	struct record_outputs *outputs = checkpoints->outputs;
	AUTO_FREE char *title = record_options_title(session->options);
	struct recorder_stats stats;
	struct profile *profile;
	char comment[128];

	/* The recorder may have taken a priority that this work does not deserve. */
	if (getpriority(PRIO_PROCESS, 0) < 0)
		setpriority(PRIO_PROCESS, 0, 0);
	recorder_read_stats(session->recorder, &stats);
	TRY(recorder_profile_in_child(session->recorder, checkpoints->begun, &profile));
	let_go_of_kernel(outputs, complaints);
	TRY(capabilities_suspend());
	if (session->options->names.no_inline)
		names_drop_inlined(profile);
	if (session->options->names.full_names)
		TRY(names_make_full(profile));
	snprintf(comment, sizeof comment,
		 COMMENT_PARTIAL "saved %.1f s into a recording that had not ended",
		 (double)profile->duration / SECOND);
	TRY(profile_add_comment(profile, comment));
	return record_outputs_replace_files(outputs, profile, title, &stats);
}

static struct error *start_writer(struct checkpoints *checkpoints, const struct session *session)
{
	pid_t parent = getpid(), child;
	AUTO_FD reading = -1;
	AUTO_FD writing = -1;
	struct error *error;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK))
		return error_errno(errno, "cannot make a pipe");
	reading = ends[0];
	writing = ends[1];
	recorder_prepare_fork(session->recorder);
	child = fork();
	if (child < 0)
		return error_errno(errno, "cannot start a process");
	if (child) {
		checkpoints->writer = child;
		checkpoints->complaints = take_fd(&reading);
		return NULL;
	}
	end_with_parent(checkpoints->outputs, parent);
	error = write_checkpoint(checkpoints, session, writing);
	if (error)
		dprintf(writing, "%s", error->message);
	_exit(error ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* Takes `error`. */
static void complain(struct checkpoints *checkpoints, struct error *error)
{
	if (error && !checkpoints->has_complained)
		cli_note("no checkpoint: %s; the recording goes on", error->message);
	checkpoints->has_complained |= error != NULL;
	error_destroy(error);
}

static struct error *reap_writer(struct checkpoints *checkpoints, int flags)
{
	char message[PIPE_BUF] = "";
	AUTO_FD complaints = -1;
	int status = 0;

	if (!TEMP_FAILURE_RETRY(waitpid(checkpoints->writer, &status, flags)))
		return NULL;
	checkpoints->writer = 0;
	complaints = checkpoints->complaints;
	if (read(complaints, message, sizeof message - 1) > 0)
		return error_new("%s", message);
	if (WIFSIGNALED(status))
		return error_new("its writer was killed (%s)", strsignal(WTERMSIG(status)));
	return NULL;
}

/* Early enough even if the next takes twice as long as the last. */
static void plan_next(struct checkpoints *checkpoints)
{
	uint64_t lead = 2 * (clock_now() - checkpoints->begun);

	checkpoints->due = checkpoints->begun + LONGEST_INTERVAL -
			   MIN(lead, LONGEST_INTERVAL - SHORTEST_INTERVAL);
}

static bool is_due(const struct checkpoints *checkpoints, const struct session *session)
{
	uint64_t duration = session->options->duration;

	if (!session->started ||
	    clock_now() < (checkpoints->due ?: session->started + SHORTEST_INTERVAL))
		return false;
	/* A writer would read the same names, and so take as long. */
	if (!checkpoints->begun && session_elapsed(session) < LATEST_FIRST &&
	    recorder_is_reading_names(session->recorder))
		return false;
	/* Not if the finished profile is about to come. */
	return !duration || session_elapsed(session) + SECOND / 2 < duration;
}

struct error *checkpoints_begin(struct checkpoints *checkpoints, const struct session *session)
{
	AUTO_FREE char *title = record_options_title(session->options);
	AUTO_PTR(profile) empty = NULL;

	TRY(recorder_empty_profile(session->recorder, &empty));
	TRY(profile_add_comment(empty,
				COMMENT_PARTIAL "saved as a recording began, before any sample"));
	TRY(capabilities_suspend());
	record_outputs_hold_places(checkpoints->outputs, empty, title);
	return capabilities_resume();
}

struct error *checkpoints_attend(struct session *session, void *context)
{
	struct checkpoints *checkpoints = context;

	if (checkpoints->writer) {
		complain(checkpoints, reap_writer(checkpoints, WNOHANG));
	} else if (is_due(checkpoints, session)) {
		checkpoints->begun = clock_now();
		complain(checkpoints, start_writer(checkpoints, session));
	} else {
		return NULL;
	}
	plan_next(checkpoints);
	return NULL;
}

void checkpoints_end(struct checkpoints *checkpoints)
{
	if (!checkpoints->writer)
		return;
	kill(checkpoints->writer, SIGTERM);
	kill(checkpoints->writer, SIGCONT);
	error_destroy(reap_writer(checkpoints, 0));
}
