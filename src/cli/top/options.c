#include "cli/top/options.h"

#include <getopt.h>

#include "base/clock.h"

const char top_help[] =
	"Usage: unspool top [OPTION]... (-- COMMAND... | -p PID[,PID] | -t TID[,TID])\n"
	"       unspool top [OPTION]... (-a | --cgroup DIR) [-- COMMAND...]\n"
	"\n"
	"Shows the hottest functions as they run, and opens them into their callers.\n"
	"Press ? for the keys, and q to quit.\n"
	"\n"
	"  -p, --pid PID,...    running processes, with their threads and descendants\n"
	"  -t, --tid TID,...    running threads\n"
	"  -a, --all-cpus       every task, for as long as any COMMAND runs\n"
	"      --cgroup DIR     the tasks in a cgroup v2 directory and below, likewise\n"
	"  -C, --cpu CPUS       only on these CPUs: 0,2-5; implies -a if no target is named\n"
	"      --idle           with -a, the idle task too\n"
	"      --no-children    leave out the target's child processes\n"
	"  -F, --freq HZ        samples a second of CPU time, as in record\n"
	"  -d, --duration TIME  quit after this long, and end COMMAND: 30, 0.5, 200ms, 5m\n"
	"  -w, --window TIME    show the samples of this much recent time (default 10s)\n"
	"  -i, --interval TIME  the time between refreshes (default 1s)\n"
	"      --log FILE       save all of COMMAND's output, and any warnings\n"
	"      --engine ENGINE  bpf or user (default: bpf where it is allowed)\n"
	"      --max-memory SIZE\n"
	"                       keep unwind tables within this much: 64M, 1G\n"
	"  -h, --help           show this help\n"
	"\n"
	"Examples:\n"
	"  unspool top -p 1234\n"
	"  unspool top -a --window 1m\n"
	"  unspool top --log build.log -- make -j8\n"
	"\n"
	"Exits with COMMAND's status, or 0 after q; 125 if unspool fails, 126 if COMMAND\n"
	"cannot be run, 127 if it is not found.\n";

#define SHORTEST_INTERVAL (50 * MILLISECOND)

enum {
	OPTION_LOG = 256,
	OPTION_CGROUP,
	OPTION_ENGINE,
	OPTION_IDLE,
	OPTION_MAX_MEMORY,
	OPTION_NO_CHILDREN,
};

static const char short_options[] = "+:F:d:p:t:aC:w:i:h";
static const struct option long_options[] = {
	{ "window", required_argument, NULL, 'w' },
	{ "interval", required_argument, NULL, 'i' },
	{ "log", required_argument, NULL, OPTION_LOG },
	{ "help", no_argument, NULL, 'h' },
	/* The rest are record's, and its parser gets them. */
	{ "pid", required_argument, NULL, 'p' },
	{ "tid", required_argument, NULL, 't' },
	{ "all-cpus", no_argument, NULL, 'a' },
	{ "cgroup", required_argument, NULL, OPTION_CGROUP },
	{ "cpu", required_argument, NULL, 'C' },
	{ "idle", no_argument, NULL, OPTION_IDLE },
	{ "no-children", no_argument, NULL, OPTION_NO_CHILDREN },
	{ "freq", required_argument, NULL, 'F' },
	{ "duration", required_argument, NULL, 'd' },
	{ "engine", required_argument, NULL, OPTION_ENGINE },
	{ "max-memory", required_argument, NULL, OPTION_MAX_MEMORY },
	{ 0 },
};

static struct error *pass_to_record(struct top_options *options, int option, char **argv)
{
	for (const struct option *known = long_options; known->name; known++) {
		char *word;

		if (known->val != option)
			continue;
		TRY(VECTOR_RESERVE(&options->record_words, 1));
		if (asprintf(&word, "--%s%s%s", known->name, known->has_arg ? "=" : "",
			     known->has_arg ? optarg : "") < 0)
			return error_no_memory();
		options->record_words.items[options->record_words.count++] = word;
		return NULL;
	}
	return cli_option_error(option, argv);
}

static struct error *take_option(struct top_options *options, int option, char **argv)
{
	switch (option) {
	case 'w':
		TRY(cli_parse_duration("--window", optarg, &options->window));
		return options->window ? NULL : error_new("--window takes a time above zero");
	case 'i':
		TRY(cli_parse_duration("--interval", optarg, &options->interval));
		if (options->interval < SHORTEST_INTERVAL)
			return error_new("--interval takes a time of at least 50ms");
		return NULL;
	case OPTION_LOG:
		options->log_path = optarg;
		return NULL;
	case 'h':
		options->help = true;
		return NULL;
	default:
		return pass_to_record(options, option, argv);
	}
}

static struct error *parse_for_record(struct top_options *options, char **command)
{
	AUTO_VECTOR VECTOR(char *) words = { 0 };

	TRY(VECTOR_PUSH(&words, "top"));
	VECTOR_EACH(word, &options->record_words)
		TRY(VECTOR_PUSH(&words, *word));
	TRY(VECTOR_PUSH(&words, "--"));
	if (*command)
		TRY(VECTOR_PUSH(&words, *command));
	TRY(VECTOR_PUSH(&words, NULL));
	optind = 0; /* This starts getopt afresh. */
	TRY(record_options_parse(&options->record, (int)words.count - 1, words.items));
	options->record.command = *command ? command : NULL;
	options->record.quiet = true;
	return NULL;
}

struct error *top_options_parse(struct top_options *options, int argc, char **argv)
{
	int option;

	*options = (struct top_options){ .window = 10 * SECOND, .interval = SECOND };
	while ((option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1) {
		TRY(take_option(options, option, argv));
		if (options->help)
			return NULL;
	}
	return parse_for_record(options, argv + optind);
}

void top_options_deinit(struct top_options *options)
{
	record_options_deinit(&options->record);
	VECTOR_EACH(word, &options->record_words)
		free(*word);
	VECTOR_DEINIT(&options->record_words);
}
