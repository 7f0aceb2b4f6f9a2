/* `unspool diff`: compares two saved profiles. */
#include "views/diff/diff.h"

#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <string.h>

#include "base/numbers.h"
#include "base/output.h"
#include "cli/cli.h"
#include "profile/load.h"
#include "views/diff/write.h"

enum {
	ROWS_ON_A_TERMINAL = 30,
	DEFAULT_TOLERANCE = 10,
};

static const char help[] =
	"Usage: unspool diff BEFORE AFTER [OPTION]...\n"
	"\n"
	"Compares two profiles, pprof or folded, and marks the changes that exceed sampling\n"
	"noise. One of them may be -, for standard input.\n"
	"\n"
	"  -a, --absolute       compare CPU time, not shares; for two runs of the same work\n"
	"  -f, --format FORMAT  table  functions, marked ones first (the default)\n"
	"                       svg    a flame graph: red for more, blue for less\n"
	"                       html   that graph and the table, as one page\n"
	"  -o, --output FILE    write to FILE; the ending .svg or .html sets the format\n"
	"      --tolerance PERCENT\n"
	"                       mark only what surely changed by more than this (default 10)\n"
	"      --value NAME     the value to compare, such as samples or cpu\n"
	"  -n, --limit ROWS     the most rows; 0 is all (default: 30 on a terminal, else all)\n"
	"      --title TEXT     the title of the flame graph\n"
	"      --check          exit with 1 if a function's own time is marked as grown\n"
	"  -h, --help           show this help\n"
	"\n"
	"Examples:\n"
	"  unspool diff monday.pb.gz tuesday.pb.gz\n"
	"  unspool diff --absolute old.pb.gz new.pb.gz -o change.html\n"
	"\n"
	"The exit status is 0, or 1 for a failure, or 2 for wrong usage.\n";

static const struct format {
	const char *name;
	struct error *(*write)(const struct diff *diff, FILE *stream);
} formats[] = {
	{ "table", diff_write_table },
	{ "svg", diff_write_svg },
	{ "html", diff_write_html },
};

struct options {
	struct diff_options diff;
	const char *output;
	const struct format *format;
	bool has_limit, check, help;
	char title[512];
};

enum {
	OPTION_CHECK = 256,
	OPTION_TITLE,
	OPTION_TOLERANCE,
	OPTION_VALUE,
};

static const struct format *format_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_COUNT(formats); i++)
		if (!strcmp(name, formats[i].name))
			return &formats[i];
	return NULL;
}

static struct error *parse_option(struct options *options, int option, char **argv)
{
	uint64_t number = 0;

	switch (option) {
	case 'a':
		options->diff.absolute = true;
		return NULL;
	case 'f':
		options->format = format_named(optarg);
		if (!options->format)
			return error_new("unknown format '%s'; choose table, svg or html", optarg);
		return NULL;
	case 'o':
		if (options->output)
			return error_new("diff writes one file, and -o is given twice");
		options->output = optarg;
		return NULL;
	case 'n':
		TRY(cli_parse_number("--limit", optarg, 0, UINT32_MAX, &number));
		options->has_limit = true;
		options->diff.limit = number ? number : SIZE_MAX;
		return NULL;
	case OPTION_TOLERANCE:
		TRY(cli_parse_number("--tolerance", optarg, 0, 1000, &number));
		options->diff.tolerance = (double)number / 100;
		return NULL;
	case OPTION_VALUE:
		options->diff.value = optarg;
		return NULL;
	case OPTION_TITLE:
		options->diff.title = optarg;
		return NULL;
	case OPTION_CHECK:
		options->check = true;
		return NULL;
	case 'h':
		options->help = true;
		return NULL;
	default:
		return cli_option_error(option, argv);
	}
}

static struct error *choose_format(struct options *options)
{
	const char *ending = strrchr(frame_base_name(options->output), '.');

	if (!options->format)
		options->format = ending && strcmp(ending, ".txt") != 0 ? format_named(ending + 1)
									: &formats[0];
	if (!options->format)
		return error_new("no format of diff has the ending %s; use .txt, .svg or .html, or "
				 "give --format",
				 ending);
	return NULL;
}

static struct error *parse_options(struct options *options, int argc, char **argv)
{
	static const struct option known[] = {
		{ "absolute", no_argument, NULL, 'a' },
		{ "format", required_argument, NULL, 'f' },
		{ "output", required_argument, NULL, 'o' },
		{ "limit", required_argument, NULL, 'n' },
		{ "tolerance", required_argument, NULL, OPTION_TOLERANCE },
		{ "value", required_argument, NULL, OPTION_VALUE },
		{ "title", required_argument, NULL, OPTION_TITLE },
		{ "check", no_argument, NULL, OPTION_CHECK },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	const char **names = options->diff.names;
	int option;

	while ((option = getopt_long(argc, argv, ":af:o:n:h", known, NULL)) != -1)
		TRY(parse_option(options, option, argv));
	if (options->help)
		return NULL;
	if (argc - optind != 2)
		return error_new("diff takes two profiles, BEFORE and AFTER");
	names[BEFORE] = argv[optind];
	names[AFTER] = argv[optind + 1];
	if (!strcmp(names[BEFORE], "-") && !strcmp(names[AFTER], "-"))
		return error_new("only one profile can come from standard input");
	snprintf(options->title, sizeof options->title, "From %s to %s", names[BEFORE],
		 names[AFTER]);
	options->diff.title = options->diff.title ?: options->title;
	options->output = options->output ?: "-";
	return choose_format(options);
}

static struct error *check_growth(const struct diff *diff)
{
	if (!diff->is_tested)
		return error_new("--check needs samples of equal weight");
	VECTOR_EACH(function, &diff->functions)
		if (function->self.is_marked && diff_delta(diff, &function->self) > 0)
			return error_new("%s has grown beyond sampling noise", function->name);
	return NULL;
}

static struct error *compare(struct options *options)
{
	AUTO(output) output = { 0 };
	AUTO_PTR(profile) before = NULL;
	AUTO_PTR(profile) after = NULL;
	AUTO(diff) diff = { 0 };
	struct error *error;

	TRY(output_open(&output, options->output));
	if (!options->has_limit && isatty(fileno(output.stream)))
		options->diff.limit = ROWS_ON_A_TERMINAL;
	TRY(profile_load(options->diff.names[BEFORE], &before));
	TRY(profile_load(options->diff.names[AFTER], &after));
	TRY(diff_init(&diff, (struct profile *[]){ before, after }, &options->diff));
	if (options->diff.absolute && before->period != after->period &&
	    !strcmp(diff.tables[BEFORE].value_name, "samples"))
		cli_note("comparing counts of samples, which is fair only if the rates were equal");
	TRY(options->format->write(&diff, output.stream));
	/* A reader that has seen enough, as head does, is no failure. */
	if ((fflush(output.stream) != 0 || ferror(output.stream)) && errno == EPIPE)
		error = NULL;
	else
		error = output_commit(&output);
	return error || !options->check ? error : check_growth(&diff);
}

int diff_main(int argc, char **argv)
{
	struct options options = { .diff.tolerance = DEFAULT_TOLERANCE / 100.0 };
	struct error *error = parse_options(&options, argc, argv);

	if (error)
		return cli_usage_error("diff", error);
	if (options.help) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}
	signal(SIGPIPE, SIG_IGN);
	return cli_error(compare(&options));
}
