#include "cli/record/options.h"

#include <getopt.h>
#include <string.h>

#define DEFAULT_PATH "unspool.pb.gz"

enum {
	/* Not a round number, so that sampling does not fall into step with a program's timers. */
	DEFAULT_FREQUENCY = 499,
	/* The kernel's cpu-clock timer has no period below 10 microseconds. */
	HIGHEST_FREQUENCY = 100000,
};

enum {
	OPTION_DELAY = 256,
	OPTION_NO_CHILDREN,
	OPTION_STATS,
};

/* With '+', the first word that is no option begins the command. */
static const char short_options[] = "+:F:d:e:o:p:t:qh";
static const struct option long_options[] = {
	{ "freq", required_argument, NULL, 'F' },
	{ "duration", required_argument, NULL, 'd' },
	{ "delay", required_argument, NULL, OPTION_DELAY },
	{ "event", required_argument, NULL, 'e' },
	{ "output", required_argument, NULL, 'o' },
	{ "stats", required_argument, NULL, OPTION_STATS },
	{ "pid", required_argument, NULL, 'p' },
	{ "tid", required_argument, NULL, 't' },
	{ "no-children", no_argument, NULL, OPTION_NO_CHILDREN },
	{ "quiet", no_argument, NULL, 'q' },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

void record_options_print_help(FILE *stream)
{
	fprintf(stream,
		"Usage: unspool record [OPTION]... (-- COMMAND... | -p PID[,PID] | -t TID[,TID])\n"
		"\n"
		"Samples whole stacks until the target ends, the time is up, or Ctrl-C.\n"
		"\n"
		"  -p, --pid PID,...    running processes, with their threads and descendants\n"
		"  -t, --tid TID,...    running threads\n"
		"      --no-children    leave out the target's child processes\n"
		"  -F, --freq HZ        samples a second of CPU time (default %d)\n"
		"  -e, --event EVENT    what to sample on: cpu-clock\n"
		"  -d, --duration TIME  stop after this long, and end COMMAND: 30, 0.5, 200ms, 5m\n"
		"      --delay TIME     wait this long before the first sample\n"
		"  -o, --output FILE    save as .pb.gz (pprof), .html or .folded; may be repeated\n"
		"                       (default " DEFAULT_PATH "; - is pprof on stdout)\n"
		"      --stats FILE     write the recording's counters as JSON\n"
		"  -q, --quiet          no progress line and no summary\n"
		"  -h, --help           show this help\n"
		"\n"
		"Examples:\n"
		"  unspool record -o flame.html -- sqlite3 big.db vacuum\n"
		"  unspool record -p 1234 -d 30 -o server.pb.gz -o server.html\n"
		"\n"
		"Exits with COMMAND's status; 125 if unspool fails, 126 if COMMAND cannot be run,\n"
		"127 if it is not found.\n",
		DEFAULT_FREQUENCY);
}

static struct error *add_targets(struct record_options *options, enum target_kind kind,
				 const char *option, const char *text)
{
	if (options->targets.ids.count && options->target != kind)
		return error_new("-p and -t cannot be used together");
	options->target = kind;
	return cli_parse_ids(option, text, &options->targets);
}

static struct error *take_option(struct record_options *options, int option, char **argv)
{
	uint64_t number;

	switch (option) {
	case 'F':
		TRY(cli_parse_number("-F", optarg, 1, HIGHEST_FREQUENCY, &number));
		options->frequency = (uint32_t)number;
		return NULL;
	case 'd':
		TRY(cli_parse_duration("-d", optarg, &options->duration));
		return options->duration ? NULL : error_new("-d takes a time above zero");
	case OPTION_DELAY:
		return cli_parse_duration("--delay", optarg, &options->delay);
	case 'e':
		if (strcmp(optarg, "cpu-clock") != 0)
			return error_new("unknown event '%s' (the only one is cpu-clock)", optarg);
		return NULL;
	case 'o':
		return VECTOR_PUSH(&options->paths, optarg);
	case OPTION_STATS:
		options->stats_path = optarg;
		return NULL;
	case 'p':
		return add_targets(options, TARGET_PROCESSES, "-p", optarg);
	case 't':
		return add_targets(options, TARGET_THREADS, "-t", optarg);
	case OPTION_NO_CHILDREN:
		options->no_children = true;
		return NULL;
	case 'q':
		options->quiet = true;
		return NULL;
	case 'h':
		options->help = true;
		return NULL;
	default:
		return cli_option_error(option, argv);
	}
}

struct error *record_options_parse(struct record_options *options, int argc, char **argv)
{
	int option;

	*options =
		(struct record_options){ .target = TARGET_COMMAND, .frequency = DEFAULT_FREQUENCY };
	while ((option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1) {
		TRY(take_option(options, option, argv));
		if (options->help)
			return NULL;
	}
	if (options->target == TARGET_COMMAND && optind == argc)
		return error_new("nothing to record: give -- COMMAND, -p PID or -t TID");
	if (options->target != TARGET_COMMAND && optind < argc)
		return error_new("a command ('%s') cannot be used with -p or -t; -d sets the time",
				 argv[optind]);
	if (options->target == TARGET_COMMAND)
		options->command = argv + optind;
	return options->paths.count ? NULL : VECTOR_PUSH(&options->paths, DEFAULT_PATH);
}

void record_options_deinit(struct record_options *options)
{
	VECTOR_DEINIT(&options->targets.ids);
	VECTOR_DEINIT(&options->paths);
}

char *record_options_title(const struct record_options *options)
{
	char *title = NULL;
	size_t size;
	FILE *stream = open_memstream(&title, &size);

	if (!stream)
		return NULL;
	for (char **word = options->command; word && *word; word++) {
		const char *quote = !**word || strpbrk(*word, " \t\n") ? "'" : "";

		fprintf(stream, "%s%s%s%s", word == options->command ? "" : " ", quote, *word,
			quote);
	}
	VECTOR_EACH(id, &options->targets.ids) {
		const char *kind = options->target == TARGET_THREADS ? "tid " : "pid ";

		fprintf(stream, "%s%d", id == options->targets.ids.items ? kind : ", ", *id);
	}
	fclose(stream);
	return title;
}
