/* Chooses the subcommand. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/capabilities.h"
#include "base/numbers.h"
#include "cli/cli.h"

static const struct subcommand {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *purpose;
} subcommands[] = {
	{ "record", record_main, "sample a command, processes or threads, and save the profile" },
	{ "report", report_main, "show a saved profile, or convert it" },
	{ "diff", diff_main, "compare two profiles, and mark what changed beyond noise" },
	{ "top", top_main, "show the hottest functions as they run" },
	{ "agent", agent_main, "profile a machine all the time, and keep or send the profiles" },
	{ "audit", audit_main,
	  "say whether files or a process need rebuilding with frame pointers" },
	{ "sframe", sframe_main, "add SFrame to binaries, check it, or show it" },
	{ "verify", verify_main, "check the stack at every instruction of a command" },
	{ "doctor", doctor_main, "say what this machine allows, and what would allow more" },
};

static void print_help(FILE *stream)
{
	fputs("Usage: unspool SUBCOMMAND [OPTION]...\n"
	      "\n"
	      "Whole stacks for any Linux program, as it was shipped.\n"
	      "\n",
	      stream);
	for (size_t i = 0; i < ARRAY_COUNT(subcommands); i++)
		fprintf(stream, "  %-8s %s\n", subcommands[i].name, subcommands[i].purpose);
	fputs("\n"
	      "Examples:\n"
	      "  unspool record -o flame.html -- make -j8\n"
	      "  unspool record -p 1234 -d 30\n"
	      "  unspool report unspool.pb.gz\n"
	      "\n"
	      "`unspool SUBCOMMAND --help` lists the options; `unspool --version` gives the "
	      "version.\n",
	      stream);
}

/*
 * If a standard descriptor is closed, a file of ours would take its number, and our messages with
 * it. The stand-in refuses reads and writes, and a launched command finds it closed again.
 */
static void hold_standard_descriptors(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/", O_PATH | O_CLOEXEC) < 0)
			return;
}

static int run_subcommand(int argc, char **argv)
{
	for (size_t i = 0; i < ARRAY_COUNT(subcommands); i++)
		if (strcmp(argv[0], subcommands[i].name) == 0)
			return subcommands[i].run(argc, argv);
	return cli_usage_error(
		NULL,
		error_new("unknown %s '%s'", argv[0][0] == '-' ? "option" : "subcommand", argv[0]));
}

static int run(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	if (strcmp(argv[1], "help") == 0 && argc > 2)
		return run_subcommand(2, (char *[]){ argv[2], "--help", NULL });
	if (strcmp(argv[1], "help") == 0 || strcmp(argv[1], "--help") == 0 ||
	    strcmp(argv[1], "-h") == 0) {
		print_help(stdout);
		return EXIT_SUCCESS;
	}
	if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0) {
		puts("unspool " UNSPOOL_VERSION);
#ifdef UNSPOOL_STATIC
		puts("static build, without debuginfod (libdebuginfod) and `agent --push` "
		     "(libcurl)");
#endif
		return EXIT_SUCCESS;
	}
	return run_subcommand(argc - 1, argv + 1);
}

int main(int argc, char **argv)
{
	int status;

	/*
	 * Left alone, glibc raises this after each large free(), up to 32 MiB. Freed buffers then
	 * stay in the arena of their thread, where malloc_trim() misses them and no other thread
	 * finds them.
	 */
	mallopt(M_MMAP_THRESHOLD, 256 << 10);
	hold_standard_descriptors();
	/* One write a line, so that a launched command's output cannot land inside a message. */
	setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
	if (cli_error(capabilities_suspend()))
		return EXIT_OWN_FAILURE;
	status = run(argc, argv);
	cli_finish_warnings();
	if (fflush(stdout) != 0 && status == EXIT_SUCCESS)
		return cli_error(error_errno(errno, "cannot write standard output"));
	return status;
}
