/* `unspool sframe dump`: shows SFrame as it is written. */
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/open.h"
#include "cli/cli.h"
#include "cli/sframe/commands.h"
#include "cli/sframe/listing.h"
#include "rows/sframe/locate.h"
#include "symbols/functions.h"

static const char help[] =
	"Usage: unspool sframe dump FILE [OPTION]...\n"
	"\n"
	"Shows each function and row of FILE's SFrame: version 1, 2 or 3, x86-64 or aarch64.\n"
	"FILE is an executable or library, or a bare section as `generate` writes it.\n"
	"\n"
	"      --json             write JSON in place of text\n"
	"      --address ADDRESS  where a bare section loads (default: 0)\n"
	"  -h, --help             show this help\n"
	"\n"
	"In a row, [cfa-16] is the word at that address. A frame pointer that is not shown is\n"
	"unchanged, and ra=same means that the return address is still in the link register.\n"
	"\n"
	"Examples:\n"
	"  unspool sframe dump /bin/ls\n"
	"  unspool sframe dump --json ls.sframe\n"
	"\n"
	"The exit status is 0, or 1 if the SFrame is absent or damaged, or 2 for wrong usage.\n";

struct dump {
	const char *path;
	const struct listing *listing;
	uint64_t address;
	bool has_address, help;

	struct elf_file *elf; /* These two are NULL for a bare section. */
	struct function_index *names;
	struct located_sframe sframe;
	uint64_t rows_left, damaged;
};

static void dump_deinit(struct dump *dump)
{
	located_sframe_deinit(&dump->sframe);
	function_index_destroy(dump->names);
	elf_file_destroy(dump->elf);
}

static struct error *parse_options(struct dump *dump, int argc, char **argv)
{
	enum {
		OPTION_JSON = 256,
		OPTION_ADDRESS,
	};
	static const struct option known[] = {
		{ "json", no_argument, NULL, OPTION_JSON },
		{ "address", required_argument, NULL, OPTION_ADDRESS },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, ":h", known, NULL)) != -1) {
		if (option == '?' || option == ':')
			return cli_option_error(option, argv);
		if (option == OPTION_ADDRESS)
			TRY(cli_parse_address("--address", optarg, &dump->address));
		if (option == OPTION_JSON)
			dump->listing = &json_listing;
		dump->has_address |= option == OPTION_ADDRESS;
		dump->help |= option == 'h';
	}
	if (!dump->help && argc - optind != 1)
		return error_new("dump takes one file");
	dump->path = argv[optind];
	return NULL;
}

static struct error *read_bare_section(struct dump *dump)
{
	struct elf_file file = { .name = (char *)dump->path };
	AUTO_FD fd = -1;
	struct stat status;

	TRY(open_regular(-1, dump->path, &fd));
	if (fstat(fd, &status))
		return error_errno(errno, "cannot read %s", dump->path);
	file.fd = fd;
	file.size = (uint64_t)status.st_size;
	TRY(elf_read_range(&file, 0, file.size, &dump->sframe.contents));
	if (!sframe_has_magic(elf_data_bytes(&dump->sframe.contents)))
		return error_new("%s is neither an ELF file nor an SFrame section", dump->path);
	dump->sframe.contents.address = dump->address;
	return error_prefix(sframe_parse_contents(&dump->sframe), "%s", dump->path);
}

static struct error *read_input(struct dump *dump)
{
	struct error *error = elf_file_open(dump->path, &dump->elf);

	if (error && error->code == ENOEXEC) {
		error_destroy(error);
		return read_bare_section(dump);
	}
	TRY(error);
	if (dump->has_address)
		return error_new("--address is for a bare section, and %s is ELF", dump->path);
	if (!sframe_is_present(dump->elf))
		return error_new("%s has no SFrame; `unspool sframe attach` adds it", dump->path);
	TRY(error_prefix(sframe_locate(dump->elf, &dump->sframe), "%s", dump->path));
	return function_index_create(dump->elf, NULL, &cli_warnings, &dump->names);
}

static struct error *list_rows(struct dump *dump, const struct sframe_section *section,
			       struct sframe_function *function)
{
	if (function->row_count > dump->rows_left)
		return error_new("the functions share more rows than can be shown");
	dump->rows_left -= function->row_count;
	for (uint32_t i = 0; i < function->row_count; i++) {
		struct sframe_row row;

		TRY(sframe_row_parse(section, function, &row));
		dump->listing->row(section, function, &row, i);
	}
	return NULL;
}

static void list_function(struct dump *dump, const struct sframe_section *section, uint32_t index)
{
	struct sframe_function function;
	struct error *damage = sframe_function_parse(section, index, &function);
	struct found_function found = { 0 };

	if (dump->names)
		found = function_index_find(dump->names, function.start);
	dump->listing->function(&function, found.is_plt_stub ? NULL : found.symbol, index);
	if (!damage)
		damage = list_rows(dump, section, &function);
	dump->listing->end_function(damage);
	dump->damaged += damage != NULL;
	error_destroy(damage);
}

static struct error *list_file(struct dump *dump)
{
	TRY(read_input(dump));
	dump->rows_left = sframe_row_limit(dump->sframe.contents.size);
	dump->listing->begin(dump->path);
	VECTOR_EACH(section, &dump->sframe.sections) {
		dump->listing->section(section, (size_t)(section - dump->sframe.sections.items));
		for (uint32_t i = 0; i < section->function_count; i++)
			list_function(dump, section, i);
		fputs(dump->listing->section_end, stdout);
	}
	fputs(dump->listing->end, stdout);
	if (fflush(stdout) || ferror(stdout))
		return error_errno(errno, "cannot write standard output");
	if (dump->damaged)
		return error_new("%s: %" PRIu64 " damaged function%s", dump->path, dump->damaged,
				 dump->damaged == 1 ? "" : "s");
	return NULL;
}

int sframe_dump_main(int argc, char **argv)
{
	AUTO(dump) dump = { .listing = &text_listing };
	struct error *error = parse_options(&dump, argc, argv);

	if (error)
		return cli_usage_error("sframe dump", error);
	if (dump.help) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}
	return cli_error(list_file(&dump));
}
