/* `unspool sframe check`: whether SFrame is right, and who would use it. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>

#include "cli/cli.h"
#include "cli/sframe/commands.h"
#include "cli/sframe/verdict.h"
#include "elf/tree.h"

enum {
	LISTED_BY_DEFAULT = 10
};

static const char help[] =
	"Usage: unspool sframe check [OPTION]... (FILE | DIR)...\n"
	"\n"
	"Compares each file's SFrame with its .eh_frame at every address, and says how much code\n"
	"it covers and which consumers would accept it. Directories are searched to any depth,\n"
	"without following symbolic links; of their files, only those that fail are listed.\n"
	"\n"
	"      --require CONSUMER  also fail a file that linux, or glibc, would not accept,\n"
	"                          or that has no SFrame\n"
	"  -v, --verbose           list every file, and up to 1000 contradictions in each\n"
	"      --json              write all that as JSON\n"
	"  -h, --help              show this help\n"
	"\n"
	"Examples:\n"
	"  unspool sframe check /bin/ls\n"
	"  unspool sframe check --require linux debian/tmp/usr\n"
	"\n"
	"The exit status is 0; or 1 for a contradiction, a malformed section, a file that cannot\n"
	"be read, or a FILE without SFrame; or 2 for wrong usage.\n";

struct run {
	bool is_required[SFRAME_CONSUMER_COUNT];
	bool requires_any, verbose, json, help;

	struct check_totals totals;
	bool has_listed, has_failed;
};

static struct error *parse_consumer(struct run *run, const char *name)
{
	for (size_t i = 0; i < SFRAME_CONSUMER_COUNT; i++) {
		if (!strcmp(name, sframe_consumer_names[i])) {
			run->requires_any = run->is_required[i] = true;
			return NULL;
		}
	}
	return error_new("--require takes linux or glibc, not '%s'", name);
}

static struct error *parse_options(struct run *run, int argc, char **argv)
{
	enum {
		OPTION_JSON = 256,
		OPTION_REQUIRE,
	};
	static const struct option known[] = {
		{ "require", required_argument, NULL, OPTION_REQUIRE },
		{ "verbose", no_argument, NULL, 'v' },
		{ "json", no_argument, NULL, OPTION_JSON },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, ":vh", known, NULL)) != -1) {
		if (option == '?' || option == ':')
			return cli_option_error(option, argv);
		if (option == OPTION_REQUIRE)
			TRY(parse_consumer(run, optarg));
		run->verbose |= option == 'v';
		run->json |= option == OPTION_JSON;
		run->help |= option == 'h';
	}
	if (!run->help && optind == argc)
		return error_new("nothing to check: give files or a directory");
	return NULL;
}

static bool fails(const struct run *run, const struct sframe_verdict *verdict)
{
	for (size_t i = 0; i < SFRAME_CONSUMER_COUNT; i++)
		if (run->is_required[i] && verdict->refusals[i])
			return true;
	return verdict->malformation || verdict->comparison.contradiction_count;
}

static void list(struct run *run, const struct elf_file *elf, const struct sframe_verdict *verdict)
{
	cli_clear_progress();
	if (run->json) {
		fputs(run->has_listed ? ",\n " : "\n ", stdout);
		verdict_write_json(elf, verdict);
	} else {
		verdict_write_text(elf, verdict, run->verbose ? SIZE_MAX : LISTED_BY_DEFAULT);
	}
	run->has_listed = true;
}

/* Not an object, a debug file, or a library of data alone. */
static bool has_linked_code(const struct elf_file *elf)
{
	VECTOR_EACH(section, &elf->sections)
		if (section->flags & SHF_EXECINSTR && section->size)
			return section->type != SHT_NOBITS && elf->type != ET_REL;
	return !elf->sections.count && (elf->type == ET_EXEC || elf->type == ET_DYN);
}

static struct error *check_file(void *context, const struct tree_file *file)
{
	const struct elf_file *elf = file->elf;
	bool is_named = file->directory == AT_FDCWD;
	AUTO(sframe_verdict) verdict = { 0 };
	struct run *run = context;

	if (!is_named && !has_linked_code(elf))
		return NULL;
	if (!sframe_is_present(elf)) {
		run->totals.absent++;
		if (is_named || run->requires_any) {
			cli_note("%s has no SFrame; `unspool sframe attach` adds it", elf->name);
			run->has_failed = true;
		}
		return NULL;
	}
	if (!is_named && !run->json)
		cli_progress(false, "unspool: checking file %zu", (size_t)run->totals.checked + 1);
	TRY(error_prefix(sframe_check(elf, &cli_warnings, &verdict), "%s", elf->name));
	check_totals_add(&run->totals, &verdict);
	run->has_failed |= fails(run, &verdict);
	if (is_named || run->verbose || run->json || fails(run, &verdict))
		list(run, elf, &verdict);
	return NULL;
}

static void note_failure(void *context, const char *path, struct error *error)
{
	struct run *run = context;

	(void)path;
	cli_error(error);
	run->totals.unreadable++;
	run->has_failed = true;
}

static bool is_directory(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISDIR(status.st_mode);
}

int sframe_check_main(int argc, char **argv)
{
	struct run run = { 0 };
	AUTO(elf_tree) tree = { check_file, note_failure, .context = &run };
	struct error *error = parse_options(&run, argc, argv);

	if (error)
		return cli_usage_error("sframe check", error);
	if (run.help) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}
	if (run.json)
		fputs("{\"files\": [", stdout);
	for (int i = optind; i < argc; i++)
		elf_tree_walk(&tree, argv[i]);
	cli_clear_progress();
	if (run.json) {
		fputs("],\n \"total\": ", stdout);
		check_totals_write_json(&run.totals);
		puts("}");
	} else if (argc - optind > 1 || is_directory(argv[optind])) {
		if (run.has_listed)
			putchar('\n');
		check_totals_write_text(&run.totals);
	}
	if (fflush(stdout) || ferror(stdout))
		return cli_error(error_errno(errno, "cannot write standard output"));
	return run.has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
