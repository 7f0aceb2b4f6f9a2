/* `unspool verify`: checks the walker against the true stack at every instruction of a command. */
#include "verify/verify.h"

#include <getopt.h>
#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"
#include "cli/cli.h"

static const char help[] =
	"Usage: unspool verify [OPTION]... -- COMMAND [ARGUMENT]...\n"
	"\n"
	"Steps through COMMAND, keeps its true call stack from the calls and returns that it\n"
	"makes, and compares the walker's answer with that at every instruction.\n"
	"\n"
	"  -m, --method METHOD   record    all that `unspool record` does (the default)\n"
	"                        cfi       .eh_frame and .debug_frame alone, as written\n"
	"                        sframe    .sframe alone, as written\n"
	"                        code      rows from machine code, with unwind data hidden\n"
	"                        fp        frame pointers, knowing prologues and epilogues\n"
	"                        naive-fp  the plain chain of frame pointers, as the kernel's\n"
	"      --hardware KIND   bridge with a model of the CPU's own record of calls:\n"
	"                        lbr16, lbr32, shadow or shadow-ssp\n"
	"  -n, --steps N         kill the command after N instructions\n"
	"  -s, --start FUNCTION  run freely until FUNCTION is first called\n"
	"      --json            write JSON; the command's output goes to stderr\n"
	"  -h, --help            show this help\n"
	"\n"
	"Examples:\n"
	"  unspool verify -- ls -l\n"
	"  unspool verify --method cfi --start my_assembly -- ./tests\n"
	"  unspool verify --method naive-fp --start main --steps 500000 -- ./server\n"
	"\n"
	"The exit status is 0, or 1 for a fault or a failure, or 2 for wrong usage.\n";

enum {
	OPTION_JSON = 256,
	OPTION_HARDWARE,
};

struct request {
	struct verify_options options;
	bool json, help;
};

static volatile sig_atomic_t is_interrupted;

static void interrupt(int signal)
{
	(void)signal;
	is_interrupted = true;
}

static void catch_interrupts(void)
{
	static const int signals[] = { SIGINT, SIGTERM };
	const struct sigaction action = { .sa_handler = interrupt };
	struct sigaction old;

	/* One that is ignored must stay so for the command. */
	for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
		if (!sigaction(signals[i], NULL, &old) && old.sa_handler != SIG_IGN)
			sigaction(signals[i], &action, NULL);
}

static void show_progress(const struct findings *findings)
{
	cli_progress(true, "%" PRIu64 " instructions, %" PRIu64 " wrong", findings_steps(findings),
		     findings->counts[GRADE_WRONG]);
}

static struct error *parse_method(const char *name, enum verify_method *method)
{
	for (*method = 0; *method < METHOD_COUNT; (*method)++)
		if (!strcmp(name, verify_method_name(*method)))
			return NULL;
	return error_new("unknown method '%s'; choose record, cfi, sframe, code, fp or naive-fp",
			 name);
}

static struct error *parse_hardware(const char *name, enum verify_hardware *hardware)
{
	for (*hardware = 0; *hardware < HARDWARE_COUNT; (*hardware)++)
		if (!strcmp(name, verify_hardware_name(*hardware)))
			return NULL;
	return error_new("unknown hardware '%s'; choose lbr16, lbr32, shadow or shadow-ssp", name);
}

static struct error *parse_option(struct request *request, int option, char **argv)
{
	switch (option) {
	case 'm':
		return parse_method(optarg, &request->options.method);
	case OPTION_HARDWARE:
		return parse_hardware(optarg, &request->options.hardware);
	case 'n':
		return cli_parse_number("--steps", optarg, 1, INT64_MAX,
					&request->options.step_limit);
	case 's':
		request->options.start = optarg;
		return *optarg ? NULL : error_new("--start needs the name of a function");
	case OPTION_JSON:
		request->json = request->options.stdout_to_stderr = true;
		return NULL;
	case 'h':
		request->help = true;
		return NULL;
	default:
		return cli_option_error(option, argv);
	}
}

static struct error *parse_options(struct request *request, int argc, char **argv)
{
	static const struct option known[] = {
		{ "method", required_argument, NULL, 'm' },
		{ "hardware", required_argument, NULL, OPTION_HARDWARE },
		{ "steps", required_argument, NULL, 'n' },
		{ "start", required_argument, NULL, 's' },
		{ "json", no_argument, NULL, OPTION_JSON },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, "+:m:n:s:h", known, NULL)) != -1)
		TRY(parse_option(request, option, argv));
	if (request->options.hardware && request->options.method != METHOD_RECORD &&
	    request->options.method != METHOD_CODE && request->options.method != METHOD_FP)
		return error_new("--hardware needs the method record, code or fp");
	request->options.command = argv + optind;
	return optind < argc || request->help ? NULL : error_new("give a command to verify");
}

int verify_main(int argc, char **argv)
{
	struct request request = { .options = { .warnings = &cli_warnings,
						.stop = &is_interrupted } };
	AUTO(verify_result) result = { 0 };
	struct error *error = parse_options(&request, argc, argv);

	if (error)
		return cli_usage_error("verify", error);
	if (request.help) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}
	if (cli_has_progress())
		request.options.progress = show_progress;
	catch_interrupts();
	error = verify_run(&request.options, &result);
	cli_clear_progress();
	if (error)
		return cli_error(error);
	if (request.json)
		verify_write_json(stdout, &request.options, &result);
	else
		verify_write_text(stdout, &request.options, &result);
	return findings_faults(&result.findings) ? EXIT_FAILURE : EXIT_SUCCESS;
}
