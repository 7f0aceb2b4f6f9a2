/* `unspool sframe attach`: gives existing executables and libraries SFrame. */
#include "attach/attach.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "base/plural.h"
#include "cli/cli.h"
#include "cli/sframe/commands.h"
#include "cli/sframe/making.h"

static const char help[] =
	"Usage: unspool sframe attach FILE -o OUT [OPTION]...\n"
	"       unspool sframe attach --in-place (FILE | DIRECTORY)... [OPTION]...\n"
	"\n"
	"Adds a loaded .sframe section and PT_GNU_SFRAME to x86-64 or aarch64 executables and\n"
	"libraries, in place of any SFrame that they have. Each new file is checked before it\n"
	"gets its name. A file that cannot be converted safely is named, and left as it is.\n"
	"\n"
	"  -o, --output OUT        write a converted copy of FILE\n"
	"      --in-place          replace each file, and each one under a directory\n" MAKING_HELP
	"  -v, --verbose           say what happened to each file\n"
	"  -q, --quiet             print only warnings and errors\n"
	"  -h, --help              show this help\n"
	"\n"
	"Examples:\n"
	"  unspool sframe attach /bin/ls -o ls\n"
	"  unspool sframe attach --in-place image/usr\n"
	"\n"
	"The exit status is 0, or 1 if a file was refused, or 2 for wrong usage. In a\n"
	"directory, a file with no unwind data is named, but is no failure.\n";

struct command {
	struct making_options making;
	bool in_place;

	size_t counts[ATTACH_OUTCOME_COUNT];
	struct attach_result total; /* Of the files that were changed. */
};

enum {
	OPTION_IN_PLACE = MAKING_OPTIONS_END,
};

static struct error *parse_options(struct command *command, int argc, char **argv)
{
	static const struct option known[] = {
		MAKING_LONG_OPTIONS,
		{ "in-place", no_argument, NULL, OPTION_IN_PLACE },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, MAKING_SHORT_OPTIONS, known, NULL)) != -1) {
		if (option == OPTION_IN_PLACE)
			command->in_place = true;
		else
			TRY(making_take_option(&command->making, "attach", option, argv));
	}
	if (command->making.help)
		return NULL;
	if (optind == argc)
		return error_new("name a file");
	if (command->in_place == !!command->making.output)
		return error_new("give either -o OUT or --in-place");
	if (command->making.output && argc - optind > 1)
		return error_new("-o takes one file; --in-place takes several");
	return NULL;
}

static void tell_figures(const struct attach_result *result)
{
	int64_t growth = (int64_t)(result->new_size - result->old_size);

	cli_detail("%+" PRId64 " bytes (%+.2f%%)", growth,
		   100.0 * (double)growth / (double)result->old_size);
	making_tell_coverage(result->cfi_bytes_covered, result->cfi_bytes);
	if (result->derived_bytes_covered)
		cli_detail("covers %" PRIu64 " bytes without CFI, from the machine code",
			   result->derived_bytes_covered);
}

static void tell_file(const struct command *command, const struct attach_result *result)
{
	unsigned version = command->making.sframe.version;

	if (result->outcome == ATTACH_NO_UNWIND_DATA)
		cli_note("%s", result->message);
	else if (result->outcome == ATTACH_PASSED_OVER)
		cli_note("%s; passed over", result->message);
	else if (result->outcome == ATTACH_UNCHANGED)
		cli_note("%s: has this SFrame already", result->path);
	else if (result->outcome == ATTACH_LINKED)
		cli_note("%s: linked to the converted file", result->path);
	else if (result->outcome == ATTACH_REPLACED)
		cli_note("%s: replaced its SFrame with a new one, version %u", result->path,
			 version);
	else
		cli_note("%s: attached SFrame version %u", result->path, version);
}

static void report(void *context, const struct attach_result *result)
{
	struct command *command = context;
	struct attach_result *total = &command->total;
	bool is_notable = command->making.output || result->outcome == ATTACH_NO_UNWIND_DATA;

	command->counts[result->outcome]++;
	if (result->outcome == ATTACH_REFUSED)
		cli_note("%s", result->message);
	else if (command->making.verbose || (is_notable && !command->making.quiet))
		tell_file(command, result);
	if (result->outcome != ATTACH_ADDED && result->outcome != ATTACH_REPLACED)
		return;
	total->old_size += result->old_size;
	total->new_size += result->new_size;
	total->cfi_bytes += result->cfi_bytes;
	total->cfi_bytes_covered += result->cfi_bytes_covered;
	total->derived_bytes_covered += result->derived_bytes_covered;
	if (command->in_place && !command->making.quiet && cli_has_progress())
		cli_progress(false, "converted %zu",
			     command->counts[ATTACH_ADDED] + command->counts[ATTACH_REPLACED]);
}

static void tell_counts(const struct command *command)
{
	const size_t *counts = command->counts;
	size_t changed = counts[ATTACH_ADDED] + counts[ATTACH_REPLACED];

	cli_note("attached SFrame version %u to %zu file%s; %zu had it already, %zu refused",
		 command->making.sframe.version, changed, plural(changed), counts[ATTACH_UNCHANGED],
		 counts[ATTACH_REFUSED]);
	if (counts[ATTACH_REPLACED])
		cli_detail("replaced the earlier SFrame of %zu", counts[ATTACH_REPLACED]);
	if (counts[ATTACH_NO_UNWIND_DATA])
		cli_detail("passed over %zu with no unwind data", counts[ATTACH_NO_UNWIND_DATA]);
	if (counts[ATTACH_PASSED_OVER])
		cli_detail("passed over %zu with no x86-64 or aarch64 code to load",
			   counts[ATTACH_PASSED_OVER]);
}

/* Unlike cli_warnings, it has no limit: each names a file that needs attention. */
static void warn(void *context, const char *message)
{
	(void)context;
	cli_note("%s", message);
}

int sframe_attach_main(int argc, char **argv)
{
	static const struct warnings warnings = { .report = warn };
	struct command command = { .making.sframe.version = MAKING_DEFAULT_VERSION };
	struct error *error = parse_options(&command, argc, argv);
	const struct attach_options options = { command.making.sframe, &warnings, report,
						&command };

	if (error)
		return cli_usage_error("sframe attach", error);
	if (command.making.help) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}
	/* A limit on file size then refuses one file, and does not end the run. */
	signal(SIGXFSZ, SIG_IGN);
	if (command.making.output)
		attach_to_copy(argv[optind], command.making.output, &options);
	else
		attach_in_place(argv + optind, (size_t)(argc - optind), &options);
	if (command.in_place && !command.making.quiet)
		tell_counts(&command);
	if (command.total.old_size && !command.making.quiet)
		tell_figures(&command.total);
	return command.counts[ATTACH_REFUSED] ? EXIT_FAILURE : EXIT_SUCCESS;
}
