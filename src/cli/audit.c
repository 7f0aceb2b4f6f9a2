/* `unspool audit`: how well the code of files or processes can be unwound. */
#include <errno.h>
#include <getopt.h>

#include "audit/audit.h"
#include "base/capabilities.h"
#include "cli/cli.h"

enum {
	LISTED_BY_DEFAULT = 10
};

static const char help[] =
	"Usage: unspool audit [OPTION]... (FILE... | DIR | -p PID[,PID])\n"
	"\n"
	"Answers \"do I need to rebuild this with frame pointers?\", for unspool and for perf.\n"
	"Directories are searched to any depth, without following symbolic links.\n"
	"\n"
	"  -p, --pid PID[,PID]  audit what these processes have mapped as code\n"
	"      --functions      list every function that would break a frame-pointer walk\n"
	"      --json           write JSON in place of the table\n"
	"  -h, --help           show this help\n"
	"\n"
	"Each column is a share of the file's code, padding aside:\n"
	"  unwind data          what each section covers\n"
	"  left                 what none covers, and is left to analysis of the machine code\n"
	"  derived, unknown     what that analysis resolves, and what it does not\n"
	"  kept                 functions that keep a frame pointer\n"
	"  broken               functions that call with no frame, or use the pointer as data\n"
	"  leaves               functions with no frame and no calls, which lose one caller\n"
	"\n"
	"Examples:\n"
	"  unspool audit /usr/bin/python3\n"
	"  unspool audit --functions build/libfoo.so\n"
	"  unspool audit --json /usr/lib > audit.json\n"
	"  unspool audit -p 1234\n"
	"\n"
	"The exit status is 0 whatever the verdict, or 1 if something could not be read, or 2 for\n"
	"wrong usage.\n";

struct request {
	struct id_list pids;
	bool functions, json, help;
};

static void request_deinit(struct request *request)
{
	id_list_deinit(&request->pids);
}

static struct error *parse(struct request *request, int argc, char **argv)
{
	enum {
		OPTION_FUNCTIONS = 256,
		OPTION_JSON
	};
	static const struct option options[] = {
		{ "pid", required_argument, NULL, 'p' },
		{ "functions", no_argument, NULL, OPTION_FUNCTIONS },
		{ "json", no_argument, NULL, OPTION_JSON },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, ":p:h", options, NULL)) != -1) {
		if (option == '?' || option == ':')
			return cli_option_error(option, argv);
		if (option == 'p')
			TRY(cli_parse_ids("-p", optarg, &request->pids));
		request->functions |= option == OPTION_FUNCTIONS;
		request->json |= option == OPTION_JSON;
		request->help |= option == 'h';
	}
	if (request->help)
		return NULL;
	if (request->pids.ids.count && optind < argc)
		return error_new("give either paths or -p, not both");
	if (!request->pids.ids.count && optind == argc)
		return error_new("nothing to audit: give files, a directory or -p PID");
	return NULL;
}

static void show_progress(size_t files_done)
{
	cli_progress(false, "unspool: auditing file %zu", files_done + 1);
}

int audit_main(int argc, char **argv)
{
	AUTO(request) request = { 0 };
	AUTO(audit) audit = { 0 };
	struct error *error = parse(&request, argc, argv);

	if (error)
		return cli_usage_error("audit", error);
	if (request.help) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}
	audit.options = (struct audit_options){
		.most_listed = request.functions ? SIZE_MAX : LISTED_BY_DEFAULT,
		.lists_first_file_only = !request.functions && !request.json,
		.warnings = &cli_warnings,
		.progress = show_progress,
	};
	/* With -p, no path of the user's choosing is opened. */
	if (request.pids.ids.count && cli_error(capabilities_resume()))
		return EXIT_FAILURE;
	VECTOR_EACH(pid, &request.pids.ids)
		audit_add_process(&audit, *pid);
	for (int i = optind; i < argc; i++)
		audit_add_path(&audit, argv[i]);
	cli_clear_progress();
	VECTOR_EACH(failure, &audit.failures)
		cli_note("%s", failure->error->message);
	(request.json ? audit_write_json : audit_write_table)(&audit, stdout);
	if (fflush(stdout) || ferror(stdout))
		return cli_error(error_errno(errno, "cannot write standard output"));
	return audit.has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
