/* `unspool report`: shows saved profiles, or converts them. */
#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <string.h>

#include "base/numbers.h"
#include "base/output.h"
#include "cli/annotate.h"
#include "cli/cli.h"
#include "cli/names.h"
#include "profile/merge.h"
#include "profile/pprof.h"
#include "views/frames.h"
#include "views/view.h"

#define DEFAULT_PROFILE "unspool.pb.gz"

enum {
	ROWS_ON_A_TERMINAL = 40
};

static const char help[] =
	"Usage: unspool report [FILE]... [OPTION]...\n"
	"\n"
	"Shows a saved profile, or converts it. FILE is pprof, from unspool or another tool;\n"
	"the default is " DEFAULT_PROFILE ", and - is standard input. Several files are merged.\n"
	"\n"
	"  -f, --format FORMAT  top     functions by self and total share (the default)\n"
	"                       folded  a line for each stack: comm;outermost;...;leaf value\n"
	"                       html    a flame graph, as one self-contained page\n"
	"                       pprof   gzipped pprof\n"
	"  -o, --output FILE    write to FILE; the ending .folded, .html or .pb.gz sets the "
	"format\n"
	"      --annotate NAME  the samples of a function, by source line and instruction\n"
	"      --value NAME     the value to show, such as samples or cpu\n"
	"  -n, --limit ROWS     the most rows in top; 0 is all (default: 40 on a terminal, else "
	"all)\n"
	"      --title TEXT     the title of the flame graph\n" NAME_OPTIONS_HELP
	"  -h, --help           show this help\n"
	"\n"
	"Examples:\n"
	"  unspool report\n"
	"  unspool report server.pb.gz -o flame.html\n"
	"  unspool report --format folded | grep malloc\n"
	"  unspool report monday.pb.gz tuesday.pb.gz -o both.pb.gz\n"
	"\n"
	"The exit status is 0, or 1 for a failure, or 2 for wrong usage.\n";

struct report_options {
	const char *const *inputs;
	size_t input_count;
	const char *output;
	enum view_format format;
	struct view_options view;
	struct name_options names;
	struct annotate_options annotate;
	bool has_format, has_limit, help;
};

enum {
	OPTION_VALUE = 256,
	OPTION_TITLE,
	OPTION_ANNOTATE,
};

static struct error *parse_option(struct report_options *options, int option, char **argv)
{
	uint64_t number = 0;

	switch (option) {
	case 'f':
		options->has_format = true;
		if (view_format_of_name(optarg, &options->format))
			return NULL;
		return error_new("unknown format '%s'; choose top, folded, html or pprof", optarg);
	case 'o':
		if (options->output)
			return error_new("report writes one file, and -o is given twice");
		options->output = optarg;
		return NULL;
	case 'n':
		TRY(cli_parse_number("--limit", optarg, 0, UINT32_MAX, &number));
		options->has_limit = true;
		options->view.limit = number;
		return NULL;
	case OPTION_VALUE:
		options->view.value = optarg;
		return NULL;
	case OPTION_ANNOTATE:
		options->annotate.function = optarg;
		return NULL;
	case OPTION_TITLE:
		options->view.title = optarg;
		return NULL;
	case ANY_NAME_OPTION:
		return name_options_parse(&options->names, option, optarg);
	case 'h':
		options->help = true;
		return NULL;
	default:
		return cli_option_error(option, argv);
	}
}

/* Any other name gets the table, unless it promises something that a table is not. */
static struct error *choose_format(struct report_options *options)
{
	static const char *const misleading[] = { ".gz", ".htm", ".json", ".pb", ".pprof", ".svg" };
	const char *ending = strrchr(options->output, '.');

	if (options->has_format || view_format_of_path(options->output, &options->format))
		return NULL;
	for (size_t i = 0; ending && i < ARRAY_COUNT(misleading); i++)
		if (!strcmp(ending, misleading[i]))
			return error_new(
				"no format has the ending %s; use .folded, .html or .pb.gz, "
				"or give --format",
				ending);
	return NULL;
}

static struct error *parse_options(struct report_options *options, int argc, char **argv)
{
	static const char *const default_inputs[] = { DEFAULT_PROFILE };
	static const struct option known[] = {
		{ "format", required_argument, NULL, 'f' },
		{ "output", required_argument, NULL, 'o' },
		{ "limit", required_argument, NULL, 'n' },
		{ "value", required_argument, NULL, OPTION_VALUE },
		{ "title", required_argument, NULL, OPTION_TITLE },
		{ "annotate", required_argument, NULL, OPTION_ANNOTATE },
		NAME_OPTIONS,
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, ":f:o:n:h", known, NULL)) != -1)
		TRY(parse_option(options, option, argv));
	options->inputs = optind < argc ? (const char *const *)argv + optind : default_inputs;
	options->input_count = optind < argc ? (size_t)(argc - optind) : 1;
	if (!options->output)
		options->output = "-";
	if (!options->view.title)
		options->view.title = frame_base_name(options->inputs[0]);
	TRY(choose_format(options));
	options->annotate.shows_all = options->has_limit && !options->view.limit;
	if (options->annotate.function && (options->has_format || options->format != VIEW_TOP))
		return error_new("--annotate writes text of its own, and takes no format");
	return NULL;
}

static struct error *open_file(const char *path, FILE **stream)
{
	*stream = fopen(path, "re");
	if (*stream)
		return NULL;
	if (errno == ENOENT && !strcmp(path, DEFAULT_PROFILE))
		return error_new("there is no %s here; name a profile, or make one with "
				 "`unspool record`",
				 path);
	return error_errno(errno, "cannot open %s", path);
}

static struct error *read_file(const char *path, struct profile **profile)
{
	struct error *error;
	FILE *stream;

	if (!strcmp(path, "-"))
		return error_prefix(pprof_read(stdin, profile), "standard input");
	TRY(open_file(path, &stream));
	error = pprof_read(stream, profile);
	fclose(stream);
	return error_prefix(error, "%s", path);
}

static struct error *read_inputs(const struct report_options *options, struct profile **merged)
{
	bool periods_differ = false;

	TRY(read_file(options->inputs[0], merged));
	for (size_t i = 1; i < options->input_count; i++) {
		AUTO_PTR(profile) profile = NULL;

		TRY(read_file(options->inputs[i], &profile));
		periods_differ |= profile->period != (*merged)->period;
		TRY(error_prefix(profile_merge(*merged, profile), "%s", options->inputs[i]));
	}
	if (periods_differ && !options->view.value)
		cli_note("the profiles were sampled at different rates, so a count of samples "
			 "favours the faster; --value picks another measure");
	return NULL;
}

static struct error *report(struct report_options *options)
{
	AUTO(output) output = { 0 };
	AUTO_PTR(profile) profile = NULL;
	struct error *error;

	TRY(output_open(&output, options->output));
	if (isatty(fileno(output.stream))) {
		if (options->format == VIEW_PPROF)
			return error_new("pprof is not text; give -o FILE, or redirect the output");
		if (!options->has_limit)
			options->view.limit = ROWS_ON_A_TERMINAL;
	}
	TRY(read_inputs(options, &profile));
	TRY(name_options_apply(&options->names, profile));
	if (options->annotate.function)
		error = annotate_report(profile, &options->view, options->annotate, &options->names,
					output.stream);
	else
		error = view_write(profile, options->format, &options->view, output.stream);
	if (error)
		return ferror(output.stream) ? error_prefix(error, "%s", output.path) : error;
	return output_commit(&output);
}

int report_main(int argc, char **argv)
{
	struct report_options options = { 0 };
	struct error *error = parse_options(&options, argc, argv);

	if (error)
		return cli_usage_error("report", error);
	if (options.help) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}
	/* A reader that has seen enough, as head does, is no failure. */
	signal(SIGPIPE, SIG_IGN);
	error = report(&options);
	if (error && error->code == EPIPE) {
		error_destroy(error);
		return EXIT_SUCCESS;
	}
	return options.annotate.function ? annotate_error(error) : cli_error(error);
}
