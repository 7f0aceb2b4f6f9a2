#include "process/launch.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/cleanup.h"

enum {
	STATUS_NEVER_RAN = 125,
	STATUS_REFUSED = 126,
	STATUS_NOT_FOUND = 127,
	STATUS_SIGNALLED = 128,
};

/* execvp() answers EACCES also where it only met a directory that it could not search. */
static bool is_on_path(const char *name)
{
	const char *rest = getenv("PATH");
	char path[PATH_MAX];

	if (!rest || strchr(name, '/'))
		return true;
	do {
		int length = (int)strcspn(rest, ":");

		snprintf(path, sizeof path, "%.*s%s%s", length, rest, length ? "/" : "", name);
		if (access(path, F_OK) == 0)
			return true;
		rest += length;
	} while (*rest++);
	return false;
}

__attribute__((noreturn)) static void run_child(int gate, char *const *argv, bool stdout_to_stderr)
{
	char go;
	int code;

	if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) != 1)
		_exit(STATUS_NEVER_RAN);
	if (stdout_to_stderr)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	execvp(argv[0], argv);
	code = errno;
	if (code == EACCES && !is_on_path(argv[0]))
		code = ENOENT;
	send(gate, &code, sizeof code, MSG_NOSIGNAL);
	_exit(code == ENOENT ? STATUS_NOT_FOUND : STATUS_REFUSED);
}

struct error *launch_init(struct launch *launch, char *const *argv, bool stdout_to_stderr)
{
	AUTO_FD ours = -1;
	AUTO_FD theirs = -1;
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
		return error_errno(errno, "cannot start %s", argv[0]);
	ours = ends[0];
	theirs = ends[1];
	pid = fork();
	if (pid < 0)
		return error_errno(errno, "cannot start %s", argv[0]);
	if (pid == 0) {
		close(ours);
		run_child(theirs, argv, stdout_to_stderr);
	}
	/* Where SIGCHLD is ignored, the kernel throws the child's status away. */
	signal(SIGCHLD, SIG_DFL);
	*launch = (struct launch){
		.pid = pid, .name = argv[0], .gate = take_fd(&ours), .at_gate = true
	};
	return NULL;
}

static void collect(struct launch *launch, int flags)
{
	int status;

	if (launch->ended || TEMP_FAILURE_RETRY(waitpid(launch->pid, &status, flags)) <= 0)
		return;
	launch->ended = true;
	launch->status =
		WIFSIGNALED(status) ? STATUS_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
}

void launch_deinit(struct launch *launch)
{
	if (launch->at_gate) {
		close(launch->gate);
		launch_signal(launch, SIGKILL);
		collect(launch, 0);
	}
	*launch = (struct launch){ 0 };
}

static struct error *exec_error(const char *name, int code)
{
	if (code == ENOENT && !strchr(name, '/'))
		return error_with_code(code, "cannot run %s: command not found", name);
	if (code == ENOENT && access(name, F_OK) == 0)
		return error_with_code(code, "cannot run %s: its interpreter is missing", name);
	return error_errno(code, "cannot run %s", name);
}

struct error *launch_open_gate(struct launch *launch)
{
	AUTO_FD gate = launch->gate;
	int code;

	launch->at_gate = false;
	/* A child that was killed at the gate has a status like any other. */
	if (send(gate, "", 1, MSG_NOSIGNAL) != 1 ||
	    TEMP_FAILURE_RETRY(read(gate, &code, sizeof code)) != sizeof code)
		return NULL;
	collect(launch, 0);
	return exec_error(launch->name, code);
}

bool launch_has_ended(struct launch *launch)
{
	collect(launch, WNOHANG);
	return launch->ended;
}

void launch_signal(const struct launch *launch, int signal)
{
	if (launch->pid > 0 && !launch->ended)
		kill(launch->pid, signal);
}
