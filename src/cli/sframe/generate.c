/* `unspool sframe generate`: writes a file's SFrame as a bare section. */
#include "rows/sframe/generate.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/inode.h"
#include "base/output.h"
#include "base/plural.h"
#include "cli/cli.h"
#include "cli/sframe/commands.h"
#include "cli/sframe/making.h"
#include "symbols/namer.h"

static const char help[] =
	"Usage: unspool sframe generate FILE -o OUT [OPTION]...\n"
	"\n"
	"Writes SFrame for FILE, an x86-64 or aarch64 executable or library, from its\n"
	".eh_frame and .debug_frame. OUT is the bare section, and - is standard output.\n"
	"To put it into the file, use `unspool sframe attach`.\n"
	"\n"
	"  -o, --output OUT        where to write the section\n" MAKING_HELP
	"      --address ADDRESS   where in FILE's addresses the section will load (default: 0)\n"
	"  -v, --verbose           name each function that is left out, in whole or part\n"
	"  -q, --quiet             print only warnings and errors\n"
	"  -h, --help              show this help\n"
	"\n"
	"Examples:\n"
	"  unspool sframe generate /bin/ls -o ls.sframe\n"
	"  unspool sframe generate libc.so.6 --sframe-version 2 -v -o /dev/null\n"
	"\n"
	"The exit status is 0, or 1 for a failure, or 2 for wrong usage.\n";

struct generate_options {
	struct making_options making;
	const char *input;
	uint64_t address;
};

enum {
	OPTION_ADDRESS = MAKING_OPTIONS_END,
};

static struct error *parse_options(struct generate_options *options, int argc, char **argv)
{
	static const struct option known[] = {
		MAKING_LONG_OPTIONS,
		{ "address", required_argument, NULL, OPTION_ADDRESS },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, MAKING_SHORT_OPTIONS, known, NULL)) != -1) {
		if (option == OPTION_ADDRESS)
			TRY(cli_parse_address("--address", optarg, &options->address));
		else
			TRY(making_take_option(&options->making, "generate", option, argv));
	}
	if (options->making.help)
		return NULL;
	if (argc - optind != 1)
		return error_new("name one file");
	options->input = argv[optind];
	return NULL;
}

static void summarise(const struct generate_options *options, const struct sframe_plan *plan)
{
	const struct sframe_report *report = &plan->report;

	cli_note("%s: %zu bytes of SFrame version %u for %s, with %zu FDE%s and %" PRIu32 " row%s",
		 options->input, sframe_plan_size(plan), plan->version, plan->arch->name,
		 plan->functions.count, plural(plan->functions.count), plan->row_count,
		 plural(plan->row_count));
	making_tell_coverage(report->cfi_bytes_covered, report->cfi_bytes);
	if (report->derived_bytes_covered)
		cli_detail("covers %" PRIu64 " byte%s without CFI, from the machine code",
			   report->derived_bytes_covered, plural(report->derived_bytes_covered));
}

static struct error *list_gaps(const struct sframe_report *report, enum sframe_omission reason,
			       struct namer *namer)
{
	VECTOR_EACH(gap, &report->gaps) {
		struct named_frames named;

		if (gap->reason != reason)
			continue;
		TRY(namer_lookup(namer, gap->start, &named));
		cli_detail("  %#" PRIx64 "-%#" PRIx64 " %s", gap->start, gap->end,
			   named.frames[named.count - 1].name);
	}
	return NULL;
}

static struct error *tell_omissions(const struct elf_file *elf, const struct sframe_report *report,
				    bool verbose)
{
	AUTO_PTR(namer) namer = NULL;

	if (verbose && report->gaps.count)
		TRY(namer_create(elf, NULL, &cli_warnings, &namer));
	for (enum sframe_omission reason = 0; reason < SFRAME_OMIT_COUNT; reason++) {
		uint64_t bytes = report->omitted_bytes[reason];

		if (!bytes)
			continue;
		cli_detail("leaves out %" PRIu64 " byte%s where %s", bytes, plural(bytes),
			   sframe_omission_text(reason));
		if (verbose)
			TRY(list_gaps(report, reason, namer));
	}
	return NULL;
}

static bool is_file_at(const struct elf_file *elf, const char *path)
{
	struct stat own, other;

	return !fstat(elf->fd, &own) && !stat(path, &other) && same_inode(&own, &other);
}

static struct error *generate(const struct generate_options *options)
{
	AUTO_PTR(elf_file) elf = NULL;
	AUTO(output) output = { 0 };
	AUTO(sframe_plan) plan = { 0 };
	AUTO_FREE uint8_t *section = NULL;

	TRY(elf_file_open(options->input, &elf));
	if (is_file_at(elf, options->making.output))
		return error_new("the bare section would replace %s; to add SFrame to it, use "
				 "`unspool sframe attach --in-place`",
				 options->input);
	TRY(output_open(&output, options->making.output));
	if (isatty(fileno(output.stream)))
		return error_new("SFrame is not text; give -o FILE, or redirect the output");
	TRY(error_prefix(sframe_plan_file(elf, &options->making.sframe, &cli_warnings, &plan), "%s",
			 options->input));
	section = malloc(sframe_plan_size(&plan));
	if (!section)
		return error_no_memory();
	TRY(error_prefix(sframe_plan_encode(&plan, options->address, section), "%s",
			 options->input));
	if (fwrite(section, sframe_plan_size(&plan), 1, output.stream) != 1)
		return error_errno(errno, "cannot write %s", output.path);
	TRY(output_commit(&output));
	if (options->making.quiet)
		return NULL;
	summarise(options, &plan);
	return tell_omissions(elf, &plan.report, options->making.verbose);
}

int sframe_generate_main(int argc, char **argv)
{
	struct generate_options options = { .making.sframe.version = MAKING_DEFAULT_VERSION };
	struct error *error = parse_options(&options, argc, argv);

	if (error)
		return cli_usage_error("sframe generate", error);
	if (options.making.help) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}
	if (!options.making.output)
		return cli_usage_error("sframe generate",
				       error_new("say where to write the section, with -o OUT"));
	return cli_error(generate(&options));
}
