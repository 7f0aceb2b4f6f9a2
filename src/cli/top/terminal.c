#include "cli/top/terminal.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <errno.h>
#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>
#include <wchar.h>

#include "base/numbers.h"
#include "base/text.h"

/* Curses sees to SIGINT, SIGTERM and SIGTSTP. */
static const int fatal_signals[] = { SIGABRT, SIGALRM, SIGBUS,	SIGFPE,	 SIGHUP,  SIGILL, SIGQUIT,
				     SIGSEGV, SIGSYS,  SIGTRAP, SIGUSR1, SIGUSR2, SIGXCPU };

/* Global, as curses' own state is, and because a signal handler needs it. */
static struct {
	SCREEN *screen;
	FILE *in, *out;
	int fd;
	struct termios modes;
	char leave[256];
	struct sigaction earlier[ARRAY_COUNT(fatal_signals)];
} terminal;

static void restore_and_die(int signal)
{
	tcsetattr(terminal.fd, TCSANOW, &terminal.modes);
	(void)!write(terminal.fd, terminal.leave, strlen(terminal.leave));
	raise(signal);
}

static const char *sequence(const char *name)
{
	return tigetstr(name) ?: "";
}

static void guard_against_signals(void)
{
	struct sigaction action = { .sa_handler = restore_and_die, .sa_flags = (int)SA_RESETHAND };

	snprintf(terminal.leave, sizeof terminal.leave, "%s%s%s%s", sequence("sgr0"),
		 sequence("cnorm"), sequence("rmkx"), sequence("rmcup"));
	for (size_t i = 0; i < ARRAY_COUNT(fatal_signals); i++) {
		sigaction(fatal_signals[i], NULL, &terminal.earlier[i]);
		if (terminal.earlier[i].sa_handler != SIG_IGN)
			sigaction(fatal_signals[i], &action, NULL);
	}
}

/* Copies, so that the standard descriptors can be lent to a command. */
static FILE *copy_of(int fd, const char *mode)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

	return copy < 0 ? NULL : fdopen(copy, mode);
}

static struct error *start_curses(void)
{
	const char *name = getenv("TERM") ?: "";

	if (tcgetattr(STDOUT_FILENO, &terminal.modes) != 0)
		return error_new("top needs a terminal for its output; `unspool record` and "
				 "`unspool report` give the same table as text");
	terminal.out = copy_of(STDOUT_FILENO, "w");
	terminal.in = isatty(STDIN_FILENO) ? copy_of(STDIN_FILENO, "r") : fopen("/dev/tty", "re");
	if (!terminal.out || !terminal.in)
		return error_errno(errno, "cannot open the terminal");
	terminal.fd = fileno(terminal.out);
	setlocale(LC_CTYPE, "");
#ifdef UNSPOOL_STATIC
	/* For any other encoding glibc loads a module, and with it the machine's own C library. */
	if (strcmp(nl_langinfo(CODESET), "UTF-8") != 0)
		setlocale(LC_CTYPE, "C");
#endif
	terminal.screen = newterm(NULL, terminal.out, terminal.in);
	if (!terminal.screen)
		return error_new("the terminal type '%s' is unknown; try TERM=xterm", name);
	guard_against_signals();
	if (!*sequence("cup"))
		return error_new("the terminal type '%s' cannot move its cursor", name);
	return NULL;
}

struct error *terminal_open(void)
{
	struct error *error = start_curses();

	if (error) {
		terminal_close();
		return error;
	}
	cbreak();
	noecho();
	keypad(stdscr, true);
	nodelay(stdscr, true);
	/* Samples wait while curses does. */
	set_escdelay(25);
	curs_set(0);
	return NULL;
}

void terminal_close(void)
{
	if (terminal.screen) {
		endwin();
		for (size_t i = 0; i < ARRAY_COUNT(fatal_signals); i++)
			sigaction(fatal_signals[i], &terminal.earlier[i], NULL);
		delscreen(terminal.screen);
	}
	if (terminal.in)
		fclose(terminal.in);
	if (terminal.out)
		fclose(terminal.out);
	memset(&terminal, 0, sizeof terminal);
}

bool terminal_is_gone(void)
{
	struct pollfd state = { .fd = terminal.fd };

	return poll(&state, 1, 0) > 0;
}

void terminal_put(const char *text, int end)
{
	char safe[2048];
	mbstate_t state = { 0 };
	int column = getcurx(stdscr);

	end = MIN(end, COLS);
	for (const char *rest = text_for_terminal(safe, sizeof safe, text);
	     *rest && column < end;) {
		wchar_t letter;
		size_t size = mbrtowc(&letter, rest, strlen(rest), &state);
		int width = size > MB_CUR_MAX ? -1 : wcwidth(letter);

		/* The locale has no such character. */
		if (width < 0) {
			state = (mbstate_t){ 0 };
			letter = L'?';
			width = 1;
			size = size > MB_CUR_MAX ? 1 : size;
		}
		rest += size;
		if (column + width + (*rest != '\0') > end) {
			addch('>');
			return;
		}
		addnwstr(&letter, 1);
		column += width;
	}
}
