#include "cli/agent/options.h"

#include <ctype.h>
#include <getopt.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

#define DEFAULT_INTERVAL (60 * SECOND)
#define SHORTEST_INTERVAL (100 * MILLISECOND)
#define LONGEST_INTERVAL (3600 * SECOND)
#define DEFAULT_MAX_SIZE (UINT64_C(1) << 30)

enum {
	DEFAULT_FREQUENCY = 19,
	HIGHEST_FREQUENCY = 1000,
};

enum {
	OPTION_CGROUP = 256,
	OPTION_DIR,
	OPTION_INLINE,
	OPTION_INTERVAL,
	OPTION_LABEL,
	OPTION_MAX_MEMORY,
	OPTION_MAX_SIZE,
	OPTION_METRICS,
};

const char agent_help[] =
	"Usage: unspool agent --dir DIR [OPTION]...\n"
	"\n"
	"Profiles the machine until it is stopped, and saves one pprof file for each interval.\n"
	"`unspool report DIR --since 1h` reads them.\n"
	"\n"
	"      --dir DIR        where to save the profiles; one agent to a directory\n"
	"      --interval TIME  the time in each file: 15s, 5m (default 1m)\n"
	"      --max-size SIZE  delete the oldest profiles beyond this much (default 1G)\n"
	"      --cgroup DIR     only the tasks in a cgroup v2 directory and below\n"
	"  -p, --pid PID,...    only these processes and their descendants, until they end\n"
	"  -F, --freq HZ        samples a second of CPU time (default 19)\n"
	"  -d, --duration TIME  stop after this long\n"
	"      --label KEY=TEXT\n"
	"                       a label for every sample; repeatable. host=NAME replaces the\n"
	"                       machine's name\n"
	"      --inline         add inlined calls, files and lines, at a cost in time and memory\n"
	"      --max-memory SIZE\n"
	"                       keep unwind tables within this much (default 256M)\n"
	"      --metrics FILE   write the agent's counters for Prometheus, after each "
	"interval\n" PUSH_OPTIONS_HELP "  -h, --help           show this help\n"
	"\n"
	"Examples:\n"
	"  unspool agent --dir /var/lib/unspool\n"
	"  unspool agent --dir nginx --cgroup /sys/fs/cgroup/system.slice/nginx.service\n"
	"  unspool agent --dir /var/lib/unspool --max-size 200M --label region=eu-west\n"
	"  unspool agent --dir /var/lib/unspool --push https://pyroscope.example.com\n"
	"\n"
	"SIGTERM and SIGINT save the open interval. The exit status is 0, or 1 for a failure,\n"
	"or 2 for wrong usage.\n";

static bool has_label(const struct agent_options *options, const char *key)
{
	VECTOR_EACH(label, &options->labels.all)
		if (!strcmp(label->key, key))
			return true;
	return false;
}

/* As Prometheus and Pyroscope have them. Those that start with two underscores are theirs. */
static bool is_label_key(const char *key)
{
	for (const char *at = key; *at; at++)
		if (*at != '_' && !isalpha((unsigned char)*at) &&
		    (at == key || !isdigit((unsigned char)*at)))
			return false;
	return *key && strncmp(key, "__", 2) != 0;
}

static struct error *add_label(struct agent_options *options, const char *argument)
{
	const char *equals = strchr(argument, '=');
	AUTO_FREE char *key = NULL;

	if (!equals || !equals[1] || !text_is_utf8(equals))
		return error_new("--label takes KEY=TEXT, such as region=eu-west, not '%s'",
				 argument);
	key = strndup(argument, (size_t)(equals - argument));
	if (!key)
		return error_no_memory();
	if (!is_label_key(key))
		return error_new(
			"a label's key is letters, digits and _, and starts with neither a "
			"digit nor __; not '%s'",
			key);
	if (label_is_reserved(key))
		return error_new("the label %s is one that unspool sets for each sample", key);
	if (has_label(options, key))
		return error_new("the label %s is given twice", key);
	TRY(VECTOR_RESERVE(&options->labels.all, 1));
	options->labels.all.items[options->labels.all.count++] =
		(struct fixed_label){ TAKE(key), equals + 1 };
	return NULL;
}

static struct error *add_host(struct agent_options *options)
{
	char *name = stpcpy(options->host, LABEL_HOST "=");

	if (has_label(options, LABEL_HOST) || gethostname(name, HOST_NAME_MAX + 1) || !*name ||
	    !text_is_utf8(name))
		return NULL;
	return add_label(options, options->host);
}

static struct error *parse_positive_size(const char *option, uint64_t *size)
{
	TRY(cli_parse_size(option, optarg, size));
	return *size ? NULL : error_new("%s takes a size above zero", option);
}

static struct error *take_option(struct agent_options *options, int option, char **argv)
{
	struct record_options *record = &options->record;
	uint64_t number;

	switch (option) {
	case OPTION_DIR:
		options->directory = optarg;
		return NULL;
	case OPTION_INTERVAL:
		TRY(cli_parse_duration("--interval", optarg, &options->interval));
		if (options->interval < SHORTEST_INTERVAL || options->interval > LONGEST_INTERVAL)
			return error_new("--interval takes a time from 100ms to 1h, not '%s'",
					 optarg);
		return NULL;
	case OPTION_MAX_SIZE:
		return parse_positive_size("--max-size", &options->max_size);
	case OPTION_MAX_MEMORY:
		return parse_positive_size("--max-memory", &record->max_memory);
	case OPTION_CGROUP:
		if (record->cgroup)
			return error_new("--cgroup can be given only once");
		record->cgroup = optarg;
		return NULL;
	case 'p':
		return cli_parse_ids("-p", optarg, &record->targets);
	case 'F':
		TRY(cli_parse_number("-F", optarg, 1, HIGHEST_FREQUENCY, &number));
		record->frequency = (uint32_t)number;
		return NULL;
	case 'd':
		TRY(cli_parse_duration("-d", optarg, &record->duration));
		return record->duration ? NULL : error_new("-d takes a time above zero");
	case OPTION_LABEL:
		return add_label(options, optarg);
	case OPTION_INLINE:
		record->names.no_inline = false;
		return NULL;
	case OPTION_METRICS:
		options->metrics_path = optarg;
		return NULL;
	case ANY_PUSH_OPTION:
		return push_options_parse(&options->push, option, optarg);
	case 'h':
		options->help = true;
		return NULL;
	default:
		return cli_option_error(option, argv);
	}
}

struct error *agent_options_parse(struct agent_options *options, int argc, char **argv)
{
	static const struct option known[] = {
		{ "dir", required_argument, NULL, OPTION_DIR },
		{ "interval", required_argument, NULL, OPTION_INTERVAL },
		{ "max-size", required_argument, NULL, OPTION_MAX_SIZE },
		{ "cgroup", required_argument, NULL, OPTION_CGROUP },
		{ "pid", required_argument, NULL, 'p' },
		{ "freq", required_argument, NULL, 'F' },
		{ "duration", required_argument, NULL, 'd' },
		{ "label", required_argument, NULL, OPTION_LABEL },
		{ "inline", no_argument, NULL, OPTION_INLINE },
		{ "max-memory", required_argument, NULL, OPTION_MAX_MEMORY },
		{ "metrics", required_argument, NULL, OPTION_METRICS },
		PUSH_OPTIONS,
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct record_options *record = &options->record;
	int option;

	*options = (struct agent_options){
		.record = { .frequency = DEFAULT_FREQUENCY,
			    .names.no_inline = true,
			    .quiet = true },
		.interval = DEFAULT_INTERVAL,
		.max_size = DEFAULT_MAX_SIZE,
	};
	while ((option = getopt_long(argc, argv, ":p:F:d:h", known, NULL)) != -1) {
		TRY(take_option(options, option, argv));
		if (options->help)
			return NULL;
	}
	if (optind < argc)
		return error_new("agent takes only options, not '%s'", argv[optind]);
	if (!options->directory || !*options->directory)
		return error_new("give --dir DIR, the directory for the profiles");
	if (record->cgroup && record->targets.ids.count)
		return error_new("-p and --cgroup cannot be used together");
	record->target = record->cgroup		     ? TARGET_CGROUP
			 : record->targets.ids.count ? TARGET_PROCESSES
						     : TARGET_SYSTEM;
	TRY(push_options_check(&options->push));
	return add_host(options);
}

void agent_options_deinit(struct agent_options *options)
{
	VECTOR_EACH(label, &options->labels.all)
		free((char *)label->key);
	VECTOR_DEINIT(&options->labels.all);
	record_options_deinit(&options->record);
}
