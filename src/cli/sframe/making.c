#include "cli/sframe/making.h"

#include <inttypes.h>

#include "cli/cli.h"

struct error *making_take_option(struct making_options *options, const char *subcommand, int option,
				 char **argv)
{
	uint64_t version = 0;

	switch (option) {
	case 'o':
		if (options->output)
			return error_new("%s writes one file, and -o is given twice", subcommand);
		options->output = optarg;
		return NULL;
	case OPTION_SFRAME_VERSION:
		TRY(cli_parse_number("--sframe-version", optarg, 2, 3, &version));
		options->sframe.version = (uint8_t)version;
		return NULL;
	case OPTION_DERIVE:
		options->sframe.derive = true;
		return NULL;
	case 'v':
	case 'q':
		options->verbose = option == 'v';
		options->quiet = option == 'q';
		return NULL;
	case 'h':
		options->help = true;
		return NULL;
	default:
		return cli_option_error(option, argv);
	}
}

void making_tell_coverage(uint64_t covered, uint64_t all)
{
	uint64_t share;

	if (!all)
		return;
	/* Rounded down, so that 100% means all. */
	share = covered * 100000 / all;
	cli_detail("covers %" PRIu64 " of %" PRIu64 " bytes of code with CFI (%" PRIu64
		   ".%03" PRIu64 "%%)",
		   covered, all, share / 1000, share % 1000);
}
