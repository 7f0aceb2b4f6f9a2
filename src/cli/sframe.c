/* `unspool sframe`: chooses among its subcommands. */
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/sframe/commands.h"

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *purpose;
} commands[] = {
	{ "generate", sframe_generate_main, "write SFrame for a file, as a bare section" },
	{ "attach", sframe_attach_main, "add SFrame to executables and libraries" },
	{ "check", sframe_check_main,
	  "compare SFrame with .eh_frame, and say who would accept it" },
	{ "dump", sframe_dump_main, "show each function and row" },
	{ 0 },
};

static void print_help(FILE *stream)
{
	fputs("Usage: unspool sframe SUBCOMMAND [OPTION]... FILE\n"
	      "\n"
	      "SFrame is the compact unwind format that the kernel and glibc are taking up.\n"
	      "\n",
	      stream);
	for (const struct command *command = commands; command->name; command++)
		fprintf(stream, "  %-9s %s\n", command->name, command->purpose);
	fputs("\n"
	      "Examples:\n"
	      "  unspool sframe attach /bin/ls -o ls\n"
	      "  unspool sframe check ls\n"
	      "\n"
	      "`unspool sframe SUBCOMMAND --help` lists the options.\n",
	      stream);
}

int sframe_main(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")) {
		print_help(stdout);
		return EXIT_SUCCESS;
	}
	for (const struct command *command = commands; command->name; command++)
		if (!strcmp(argv[1], command->name))
			return command->run(argc - 1, argv + 1);
	return cli_usage_error("sframe", error_new("unknown subcommand '%s'", argv[1]));
}
