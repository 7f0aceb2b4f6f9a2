/* `unspool report`: shows saved profiles, or converts them. */
#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/output.h"
#include "cli/annotate.h"
#include "cli/cli.h"
#include "cli/filters.h"
#include "cli/moment.h"
#include "cli/names.h"
#include "cli/period.h"
#include "profile/load.h"
#include "profile/merge.h"
#include "views/frames.h"
#include "views/view.h"

#define DEFAULT_PROFILE "unspool.pb.gz"
#define DEFAULT_MIN_PERCENT 0.5

enum {
	ROWS_ON_A_TERMINAL = 40
};

static const char help[] =
	"Usage: unspool report [FILE]... [OPTION]...\n"
	"\n"
	"Shows a saved profile, or converts it. FILE is pprof or folded stacks, from any tool;\n"
	"the default is " DEFAULT_PROFILE ", and - is standard input. Several files are merged.\n"
	"A directory stands for the profiles that `unspool agent` has saved in it.\n"
	"\n"
	"  -f, --format FORMAT  top         functions by self and total share (the default)\n"
	"                       tree        callers above their callees\n"
	"                       folded      a line for each stack: comm;outermost;...;leaf value\n"
	"                       html        a flame graph, as one self-contained page\n"
	"                       svg         a flame graph, as a picture\n"
	"                       speedscope  JSON for speedscope\n"
	"                       pprof       gzipped pprof\n"
	"  -o, --output FILE    write to FILE; the ending .folded, .html, .svg, .speedscope.json\n"
	"                       or .pb.gz sets the format\n"
	"      --lines          keep each source line of a function apart\n"
	"      --min-percent N  the lightest call in tree (default 0.5)\n"
	"      --annotate NAME  the samples of a function, by source line and instruction\n"
	"      --value NAME     the value to show, such as samples or cpu\n"
	"  -n, --limit ROWS     the most rows in top; 0 is all (default: 40 on a terminal, else "
	"all)\n"
	"      --since TIME     of a directory, only what came after: 1h, 14:30, 2026-03-01\n"
	"      --until TIME     likewise, only what came before\n"
	"      --title TEXT     the title of the flame graph\n" NAME_OPTIONS_HELP
	"  -h, --help           show this help\n"
	"\n" FILTER_HELP "\n"
	"Examples:\n"
	"  unspool report\n"
	"  unspool report server.pb.gz -o flame.html\n"
	"  unspool report --format tree --process nginx --focus '^SSL_'\n"
	"  unspool report --time 12.5,13 --lines\n"
	"  unspool report --format folded | grep malloc\n"
	"  unspool report monday.pb.gz tuesday.pb.gz -o both.pb.gz\n"
	"  unspool report /var/lib/unspool --since 1h --until 30m -o flame.html\n"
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
	struct filter filter;
	struct period period;
	bool has_period, has_format, has_limit, help;
};

enum {
	OPTION_VALUE = 256,
	OPTION_TITLE,
	OPTION_ANNOTATE,
	OPTION_LINES,
	OPTION_MIN_PERCENT,
	OPTION_SINCE,
	OPTION_UNTIL,
};

static void report_options_deinit(struct report_options *options)
{
	filter_deinit(&options->filter);
}

static struct error *parse_percent(const char *text, double *percent)
{
	char *end;

	*percent = strtod(text, &end);
	if (end == text || (*end && strcmp(end, "%") != 0) || !(*percent >= 0 && *percent <= 100))
		return error_new("--min-percent takes a number from 0 to 100, not '%s'", text);
	return NULL;
}

static struct error *parse_time(struct report_options *options, const char *option, int64_t *time)
{
	options->has_period = true;
	return moment_parse(option, optarg, (int64_t)clock_read(CLOCK_REALTIME), time);
}

static bool is_directory(const char *path)
{
	struct stat status;

	return strcmp(path, "-") != 0 && !stat(path, &status) && S_ISDIR(status.st_mode);
}

static struct error *check_period(const struct report_options *options)
{
	if (options->period.until <= options->period.since)
		return error_new("--until must come after --since");
	for (size_t i = 0; options->has_period && i < options->input_count; i++)
		if (!is_directory(options->inputs[i]))
			return error_new(
				"--since and --until need the directory of an agent, and %s "
				"is no directory",
				options->inputs[i]);
	return NULL;
}

static struct error *parse_option(struct report_options *options, int option, char **argv)
{
	uint64_t number = 0;

	if (option >= FILTER_PROCESS && option <= FILTER_TIME)
		return filter_take_option(&options->filter, option, optarg);
	switch (option) {
	case 'f':
		options->has_format = true;
		if (view_format_of_name(optarg, &options->format))
			return NULL;
		return error_new("unknown format '%s'; choose top, tree, folded, html, svg, "
				 "speedscope or pprof",
				 optarg);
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
	case OPTION_LINES:
		options->view.lines = true;
		return NULL;
	case OPTION_MIN_PERCENT:
		return parse_percent(optarg, &options->view.min_percent);
	case OPTION_SINCE:
		return parse_time(options, "--since", &options->period.since);
	case OPTION_UNTIL:
		return parse_time(options, "--until", &options->period.until);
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
	static const char *const misleading[] = { ".gz", ".htm", ".json", ".pb", ".pprof" };
	const char *ending = strrchr(options->output, '.');

	if (options->has_format || view_format_of_path(options->output, &options->format))
		return NULL;
	for (size_t i = 0; ending && i < ARRAY_COUNT(misleading); i++)
		if (!strcmp(ending, misleading[i]))
			return error_new("no format has the ending %s; use .folded, .html, .svg, "
					 ".speedscope.json or .pb.gz, or give --format",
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
		{ "lines", no_argument, NULL, OPTION_LINES },
		{ "min-percent", required_argument, NULL, OPTION_MIN_PERCENT },
		{ "since", required_argument, NULL, OPTION_SINCE },
		{ "until", required_argument, NULL, OPTION_UNTIL },
		FILTER_OPTIONS,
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
	TRY(check_period(options));
	TRY(choose_format(options));
	options->annotate.shows_all = options->has_limit && !options->view.limit;
	if (options->annotate.function && (options->has_format || options->format != VIEW_TOP))
		return error_new("--annotate writes text of its own, and takes no format");
	return NULL;
}

static struct error *read_file(const char *path, struct profile **profile)
{
	if (!strcmp(path, DEFAULT_PROFILE) && access(path, F_OK) && errno == ENOENT)
		return error_new("there is no %s here; name a profile, or make one with "
				 "`unspool record`",
				 path);
	TRY(profile_load(path, profile));
	VECTOR_EACH(id, &(*profile)->comments) {
		const char *comment = profile_string(*profile, *id);

		if (!strncmp(comment, COMMENT_PARTIAL, strlen(COMMENT_PARTIAL)))
			cli_note("%s is %s", path, comment);
	}
	return NULL;
}

struct sum {
	struct profile **profile;
	bool periods_differ;
};

static struct error *add_to_sum(void *context, struct profile **profile)
{
	struct sum *sum = context;

	if (!*sum->profile) {
		*sum->profile = TAKE(*profile);
		return NULL;
	}
	sum->periods_differ |= (*profile)->period != (*sum->profile)->period;
	return profile_merge(*sum->profile, *profile);
}

static struct error *read_inputs(const struct report_options *options, struct profile **merged)
{
	struct sum sum = { .profile = merged };

	for (size_t i = 0; i < options->input_count; i++) {
		const char *path = options->inputs[i];
		AUTO_PTR(profile) profile = NULL;

		if (is_directory(path)) {
			TRY(period_read_directory(options->period, path, add_to_sum, &sum));
			continue;
		}
		TRY(read_file(path, &profile));
		TRY(error_prefix(add_to_sum(&sum, &profile), "%s", path));
	}
	if (sum.periods_differ && !options->view.value)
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
	TRY(filter_and_note(&options->filter, profile));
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
	AUTO(report_options) options = { .view.min_percent = DEFAULT_MIN_PERCENT,
					 .period = ALL_TIME };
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
