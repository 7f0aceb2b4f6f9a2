#include "cli/record/options.h"

#include <getopt.h>
#include <string.h>

#include "base/numbers.h"

#define DEFAULT_PATH "unspool.pb.gz"

enum {
	/* Not a round number, so that sampling does not fall into step with a program's timers. */
	DEFAULT_FREQUENCY = 499,
	/* The kernel's cpu-clock timer has no period below 10 microseconds. */
	HIGHEST_FREQUENCY = 100000,
	/* The largest CONFIG_NR_CPUS. */
	MOST_CPUS = 8192,
	DEFAULT_ALLOC_INTERVAL = 512 << 10,
};

enum {
	OPTION_ALLOC_INTERVAL = 256,
	OPTION_CGROUP,
	OPTION_DELAY,
	OPTION_ENGINE,
	OPTION_IDLE,
	OPTION_LBR,
	OPTION_LEAKS,
	OPTION_MAX_MEMORY,
	OPTION_MIN_WAIT,
	OPTION_NO_CHILDREN,
	OPTION_STATS,
	OPTION_TIMELINE,
};

static const char *const target_options[] = {
	[TARGET_PROCESSES] = "-p",
	[TARGET_THREADS] = "-t",
	[TARGET_CGROUP] = "--cgroup",
	[TARGET_SYSTEM] = "-a",
};

/* With '+', the first word that is no option begins the command. */
static const char short_options[] = "+:F:c:d:e:o:p:t:aC:qh";
static const struct option long_options[] = {
	{ "freq", required_argument, NULL, 'F' },
	{ "duration", required_argument, NULL, 'd' },
	{ "delay", required_argument, NULL, OPTION_DELAY },
	{ "event", required_argument, NULL, 'e' },
	{ "count", required_argument, NULL, 'c' },
	{ "min-wait", required_argument, NULL, OPTION_MIN_WAIT },
	{ "alloc-interval", required_argument, NULL, OPTION_ALLOC_INTERVAL },
	{ "leaks", no_argument, NULL, OPTION_LEAKS },
	{ "lbr", no_argument, NULL, OPTION_LBR },
	{ "output", required_argument, NULL, 'o' },
	{ "stats", required_argument, NULL, OPTION_STATS },
	{ "timeline", no_argument, NULL, OPTION_TIMELINE },
	{ "pid", required_argument, NULL, 'p' },
	{ "tid", required_argument, NULL, 't' },
	{ "all-cpus", no_argument, NULL, 'a' },
	{ "cpu", required_argument, NULL, 'C' },
	{ "cgroup", required_argument, NULL, OPTION_CGROUP },
	{ "idle", no_argument, NULL, OPTION_IDLE },
	{ "engine", required_argument, NULL, OPTION_ENGINE },
	{ "max-memory", required_argument, NULL, OPTION_MAX_MEMORY },
	{ "no-children", no_argument, NULL, OPTION_NO_CHILDREN },
	NAME_OPTIONS,
	{ "quiet", no_argument, NULL, 'q' },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

void record_options_print_help(FILE *stream)
{
	fprintf(stream,
		"Usage: unspool record [OPTION]... (-- COMMAND... | -p PID[,PID] | -t TID[,TID])\n"
		"       unspool record [OPTION]... (-a | --cgroup DIR) [-- COMMAND...]\n"
		"\n"
		"Samples whole stacks until the target ends, the time is up, or Ctrl-C.\n"
		"\n"
		"  -p, --pid PID,...    running processes, with their threads and descendants\n"
		"  -t, --tid TID,...    running threads\n"
		"  -a, --all-cpus       every task, for as long as any COMMAND runs\n"
		"      --cgroup DIR     the tasks in a cgroup v2 directory and below, likewise\n"
		"  -C, --cpu CPUS       only on these CPUs: 0,2-5; implies -a if no target is "
		"named\n"
		"      --idle           with -a, the idle task too\n"
		"      --no-children    leave out the target's child processes\n"
		"  -F, --freq HZ        samples a second of CPU time (default %d)\n"
		"  -e, --event EVENT    what to take stacks on (default cpu-clock); repeatable.\n"
		"                       One of cpu-clock, off-cpu, wall, alloc,\n"
		"                       uprobe:FILE:FUNCTION, usdt:FILE:PROVIDER:NAME,\n"
		"                       tracepoint:GROUP:NAME, or a name of perf's, such as\n"
		"                       page-faults or cycles\n"
		"  -c, --count PERIOD   one stack for each PERIOD occurrences of a probe or perf "
		"event\n"
		"      --min-wait TIME  with off-cpu or wall, leave out shorter waits: 100us, 5ms\n"
		"      --alloc-interval SIZE\n"
		"                       with alloc, the mean bytes between stacks (default %dK);\n"
		"                       0 takes every call\n"
		"      --leaks          show what is still allocated at the end; implies -e alloc\n"
		"      --lbr            bridge missing frames with the CPU's branch records\n"
		"  -d, --duration TIME  stop after this long, and end COMMAND: 30, 0.5, 200ms, 5m\n"
		"      --delay TIME     wait this long before the first sample\n"
		"      --timeline       keep each sample's time, for report --time and the page\n"
		"  -o, --output FILE    save as .pb.gz (pprof), .html, .svg or .folded; "
		"repeatable\n"
		"                       (default " DEFAULT_PATH "; - is pprof on stdout)\n"
		"      --stats FILE     write the recording's counters as JSON\n"
		"      --engine ENGINE  bpf or user (default: bpf where it is allowed)\n"
		"      --max-memory SIZE\n"
		"                       keep unwind tables within this much: 64M, 1G (default "
		"%dM)\n" NAME_OPTIONS_HELP
		"  -q, --quiet          no progress line and no summary\n"
		"  -h, --help           show this help\n"
		"\n"
		"Examples:\n"
		"  unspool record -o flame.html -- sqlite3 big.db vacuum\n"
		"  unspool record -p 1234 -d 30 -o server.pb.gz -o server.html\n"
		"  unspool record -e off-cpu --min-wait 1ms -p 1234 -d 10 -o waits.html\n"
		"  unspool record --leaks -o leaks.html -- ./server\n"
		"  unspool record -a -d 10 -o system.html\n"
		"  unspool record --cgroup /sys/fs/cgroup/system.slice/nginx.service -d 1m\n"
		"\n"
		"Exits with COMMAND's status; 125 if unspool fails, 126 if COMMAND cannot be run,\n"
		"127 if it is not found.\n",
		DEFAULT_FREQUENCY, DEFAULT_ALLOC_INTERVAL >> 10,
		(int)(RECORDER_DEFAULT_MAX_MEMORY >> 20));
}

static struct error *choose_target(struct record_options *options, enum target_kind kind)
{
	if (options->target != TARGET_COMMAND && options->target != kind)
		return error_new("%s and %s cannot be used together",
				 target_options[MIN(options->target, kind)],
				 target_options[MAX(options->target, kind)]);
	options->target = kind;
	return NULL;
}

static struct error *add_targets(struct record_options *options, enum target_kind kind,
				 const char *text)
{
	TRY(choose_target(options, kind));
	return cli_parse_ids(target_options[kind], text, &options->targets);
}

static bool take_cpu(const char **text, uint32_t *cpu)
{
	size_t digits = strspn(*text, "0123456789");
	unsigned long number = strtoul(*text, NULL, 10);

	*text += digits;
	*cpu = (uint32_t)number;
	return digits && number < MOST_CPUS;
}

static struct error *add_cpus(struct record_options *options, const char *text)
{
	for (const char *rest = text;; rest++) {
		uint32_t first, last;
		bool is_good = take_cpu(&rest, &first);

		last = first;
		if (is_good && *rest == '-') {
			rest++;
			is_good = take_cpu(&rest, &last) && first <= last;
		}
		if (!is_good || (*rest && *rest != ','))
			return error_new("-C takes CPUs such as 3 or 0,2-5, not '%s'", text);
		while (first <= last)
			TRY(VECTOR_PUSH(&options->cpus, first++));
		if (!*rest)
			return NULL;
	}
}

static struct error *choose_engine(struct record_options *options, const char *name)
{
	if (strcmp(name, "bpf") == 0)
		options->engine = ENGINE_BPF;
	else if (strcmp(name, "user") == 0)
		options->engine = ENGINE_USER;
	else
		return error_new("--engine takes bpf or user, not '%s'", name);
	return NULL;
}

static bool has_event(const struct record_options *options, const char *name)
{
	VECTOR_EACH(event, &options->event_names)
		if (!strcmp(*event, name))
			return true;
	return false;
}

static struct error *add_event(struct record_options *options, const char *name)
{
	TRY(event_check_name(name));
	return has_event(options, name) ? NULL : VECTOR_PUSH(&options->event_names, name);
}

static struct error *settle_events(struct record_options *options)
{
	size_t uncounted;

	if (options->events.leaks)
		TRY(add_event(options, "alloc"));
	if (has_event(options, "off-cpu") && has_event(options, EVENT_WALL))
		return error_new("wall includes off-cpu; give one of them");
	if (options->has_min_wait && !has_event(options, "off-cpu") &&
	    !has_event(options, EVENT_WALL))
		return error_new("--min-wait needs -e off-cpu or -e wall");
	if (options->has_alloc_interval && !has_event(options, "alloc"))
		return error_new("--alloc-interval needs -e alloc");
	uncounted = (size_t)has_event(options, EVENT_CPU_CLOCK) + has_event(options, EVENT_WALL) +
		    has_event(options, "off-cpu") + has_event(options, "alloc");
	if (options->events.period && uncounted == options->event_names.count)
		return error_new(
			"-c needs a probe or one of perf's events; -F sets the CPU clock's rate");
	options->events.names = options->event_names.items;
	options->events.count = options->event_names.count;
	return NULL;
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
		return add_event(options, optarg);
	case 'c':
		return cli_parse_number("-c", optarg, 1, INT64_MAX, &options->events.period);
	case OPTION_MIN_WAIT:
		options->has_min_wait = true;
		return cli_parse_duration("--min-wait", optarg, &options->events.min_wait);
	case OPTION_ALLOC_INTERVAL:
		options->has_alloc_interval = true;
		return cli_parse_size("--alloc-interval", optarg, &options->events.alloc_interval);
	case OPTION_LEAKS:
		options->events.leaks = true;
		return NULL;
	case OPTION_LBR:
		options->events.lbr = true;
		return NULL;
	case 'o':
		return VECTOR_PUSH(&options->paths, optarg);
	case OPTION_STATS:
		options->stats_path = optarg;
		return NULL;
	case 'p':
		return add_targets(options, TARGET_PROCESSES, optarg);
	case 't':
		return add_targets(options, TARGET_THREADS, optarg);
	case 'a':
		return choose_target(options, TARGET_SYSTEM);
	case OPTION_CGROUP:
		if (options->cgroup)
			return error_new("--cgroup can be given only once");
		options->cgroup = optarg;
		return choose_target(options, TARGET_CGROUP);
	case 'C':
		return add_cpus(options, optarg);
	case OPTION_TIMELINE:
		options->timeline = true;
		return NULL;
	case OPTION_IDLE:
		options->with_idle = true;
		return NULL;
	case OPTION_ENGINE:
		return choose_engine(options, optarg);
	case OPTION_MAX_MEMORY:
		TRY(cli_parse_size("--max-memory", optarg, &options->max_memory));
		return options->max_memory ? NULL
					   : error_new("--max-memory takes a size above zero");
	case OPTION_NO_CHILDREN:
		options->no_children = true;
		return NULL;
	case ANY_NAME_OPTION:
		return name_options_parse(&options->names, option, optarg);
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

static struct error *check_combination(const struct record_options *options)
{
	if (options->target == TARGET_COMMAND && !options->command)
		return error_new(
			"nothing to record: give -- COMMAND, -p PID, -t TID, --cgroup DIR or -a");
	if (options->targets.ids.count && options->command)
		return error_new("a command ('%s') cannot be used with -p or -t; -d sets the time",
				 options->command[0]);
	if (options->with_idle && options->target != TARGET_SYSTEM)
		return error_new("--idle needs -a");
	if (options->no_children &&
	    (options->target == TARGET_SYSTEM || options->target == TARGET_CGROUP))
		return error_new("--no-children cannot be used with %s",
				 target_options[options->target]);
	return NULL;
}

struct error *record_options_parse(struct record_options *options, int argc, char **argv)
{
	int option;

	*options = (struct record_options){ .target = TARGET_COMMAND,
					    .frequency = DEFAULT_FREQUENCY,
					    .events.alloc_interval = DEFAULT_ALLOC_INTERVAL };
	while ((option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1) {
		TRY(take_option(options, option, argv));
		if (options->help)
			return NULL;
	}
	if (optind < argc)
		options->command = argv + optind;
	if (options->target == TARGET_COMMAND && options->cpus.count)
		options->target = TARGET_SYSTEM;
	TRY(check_combination(options));
	TRY(settle_events(options));
	return options->paths.count ? NULL : VECTOR_PUSH(&options->paths, DEFAULT_PATH);
}

void record_options_deinit(struct record_options *options)
{
	VECTOR_DEINIT(&options->targets.ids);
	VECTOR_DEINIT(&options->cpus);
	VECTOR_DEINIT(&options->event_names);
	VECTOR_DEINIT(&options->paths);
}

char *record_options_title(const struct record_options *options)
{
	char *title = NULL;
	size_t size;
	FILE *stream = open_memstream(&title, &size);

	if (!stream)
		return NULL;
	if (options->target == TARGET_SYSTEM)
		fputs("whole system", stream);
	if (options->target == TARGET_CGROUP)
		fprintf(stream, "cgroup %s", options->cgroup);
	if (options->target != TARGET_COMMAND && options->command)
		fputs(", during ", stream);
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
