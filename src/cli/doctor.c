/* unspool doctor: says what this machine allows, and gives the commands that would allow more. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include "base/capabilities.h"
#include "base/numbers.h"
#include "capture/choose.h"
#include "capture/kernel/branches.h"
#include "capture/kernel/usercopy.h"
#include "capture/probe.h"
#include "cli/cli.h"
#include "process/namespaces.h"

enum {
	FULL_STACK_COPY = 63 << 10,
	USUAL_FREQUENCY = 1000,
	MOST_REMEDIES = 12,
};

/* A recording of ourselves that is set up in full, and never started. */
struct trial {
	struct error *failure;
	struct recorder_stats stats;
};

struct checkup {
	struct trial bpf, user;
	bool sees_every_task, has_cgroups;
	struct remedy {
		char *command;
		const char *gain;
	} remedies[MOST_REMEDIES];
	size_t remedy_count;
};

static void checkup_deinit(struct checkup *checkup)
{
	error_destroy(checkup->bpf.failure);
	error_destroy(checkup->user.failure);
	for (size_t i = 0; i < checkup->remedy_count; i++)
		free(checkup->remedies[i].command);
}

PRINTF_LIKE(3) static void finding(bool is_good, const char *subject, const char *format, ...)
{
	va_list arguments;

	printf("  %-3s %-22s ", is_good ? "ok" : "no", subject);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
}

static void suggest(struct checkup *checkup, const char *gain, const char *command)
{
	char *copy = command && checkup->remedy_count < MOST_REMEDIES ? strdup(command) : NULL;

	if (copy)
		checkup->remedies[checkup->remedy_count++] = (struct remedy){ copy, gain };
}

static struct trial try_engine(enum engine_kind engine)
{
	AUTO_PTR(recorder) recorder = NULL;
	pid_t self = getpid();
	struct recorder_options options = { .target = TARGET_PROCESSES,
					    .ids = &self,
					    .id_count = 1,
					    .engine = engine,
					    .frequency = 1 };
	struct trial trial = { .failure = recorder_create(&options, &recorder) };

	if (!trial.failure)
		recorder_read_stats(recorder, &trial.stats);
	return trial;
}

static void check_kernel(void)
{
	AUTO_FREE char *lockdown = probe_lockdown_mode();
	bool has_btf = access("/sys/kernel/btf/vmlinux", R_OK) == 0;
	bool is_locked = lockdown && !strcmp(lockdown, "confidentiality");
	struct utsname kernel = { 0 };
	struct error *error;
	uint64_t lock = 0;

	uname(&kernel);
	finding(true, "kernel", "%s %s, %s", kernel.sysname, kernel.release, kernel.machine);
	finding(has_btf, "BTF", "%s",
		has_btf ? "/sys/kernel/btf/vmlinux"
			: "missing: the BPF engine needs CONFIG_DEBUG_INFO_BTF, and /sys mounted");
	finding(!is_locked, "lockdown", "%s%s", lockdown ? lockdown : "not reported",
		is_locked ? ": rules out the BPF engine; boot with lockdown=integrity" : "");
	error = usercopy_may_deadlock(kernel.release, kernel.version)
			? usercopy_find_lock("/proc/kallsyms", &lock)
			: NULL;
	finding(!error, "usercopy deadlock", "%s",
		error  ? error->message
		: lock ? "this kernel has it, so BPF skips the reads that could hang"
		       : "not in this kernel");
	error_destroy(error);
}

static void check_surroundings(struct checkup *checkup)
{
	AUTO_FREE char *cgroups = probe_cgroup_mount();
	struct error *without_proc = use_own_proc();

	checkup->has_cgroups = cgroups != NULL;
	finding(cgroups, "cgroup v2", "%s", cgroups ? cgroups : "not mounted");
	if (!cgroups)
		suggest(checkup, "--cgroup",
			"sudo mkdir -p /run/cgroup2 && sudo mount -t cgroup2 none /run/cgroup2");
	finding(true, "PID namespace", "%s",
		in_pid_namespace() ? "its own: tasks outside it are left out" : "the host's");
	finding(!without_proc, "/proc", "%s", without_proc ? without_proc->message : "usable");
	error_destroy(without_proc);
	if (probe_has_seccomp_filter())
		finding(!checkup->bpf.failure, "seccomp",
			"a filter is in force; it must allow bpf and perf_event_open");
}

static void check_capabilities(struct checkup *checkup)
{
	AUTO_FREE char *setcap = probe_setcap_command();

	if (!probe_has_host_users()) {
		finding(false, "capabilities", "those of a user namespace allow no profiling");
		return;
	}
	for (const struct capability *each = useful_capabilities; each->name; each++)
		finding(capability_is_held(each->number), each->name, "for %s", each->purpose);
	if (!probe_has_every_capability())
		suggest(checkup,
			geteuid() ? "all that root can record, to everyone who may run this file"
				  : "the missing capabilities, if this container may have them",
			geteuid() ? setcap : "docker run --privileged ...");
}

static void check_paranoia(struct checkup *checkup)
{
	static const struct {
		enum probe_scope scope;
		long paranoia;
		const char *gain, *command;
	} steps[] = {
		{ PROBE_OWN_TASKS, PARANOIA_FOR_OWN_TASKS,
		  "perf events at all; any user can then profile their own processes",
		  "sudo sysctl kernel.perf_event_paranoid=2" },
		{ PROBE_KERNEL_TIME, PARANOIA_FOR_KERNEL_TIME, "kernel time too, without BPF",
		  "sudo sysctl kernel.perf_event_paranoid=1" },
		{ PROBE_EVERY_TASK, PARANOIA_FOR_EVERY_TASK,
		  "-a and --cgroup too; any user can then read any process's stack",
		  "sudo sysctl kernel.perf_event_paranoid=0" },
	};
	long paranoia = probe_paranoia();
	size_t count = ARRAY_COUNT(steps);
	bool is_in_the_way = false;

	if (capability_is_held(CAP_PERFMON) && probe_has_host_users())
		count = 1; /* It overrides every level but those that distributions add. */
	for (size_t i = 0; i < count; i++) {
		if (paranoia > steps[i].paranoia && probe_perf(steps[i].scope) == EACCES) {
			suggest(checkup, steps[i].gain, steps[i].command);
			is_in_the_way = true;
		}
	}
	finding(!is_in_the_way, "perf_event_paranoid", "%ld", paranoia);
}

static void check_kernel_names(struct checkup *checkup)
{
	long restriction = proc_read_number("/proc/sys/kernel/kptr_restrict", 0);
	bool is_shown = probe_kernel_addresses();

	finding(is_shown, "kernel names", "/proc/kallsyms %s addresses (kptr_restrict is %ld)",
		is_shown ? "shows" : "hides", restriction);
	if (!is_shown && restriction > capability_is_held(CAP_SYSLOG))
		suggest(checkup, "the names of kernel functions",
			capability_is_held(CAP_SYSLOG) ? "sudo sysctl kernel.kptr_restrict=1"
						       : "sudo sysctl kernel.kptr_restrict=0");
}

static void check_limits(struct checkup *checkup)
{
	long rate = proc_read_number("/proc/sys/kernel/perf_event_max_sample_rate", 0);
	long depth = proc_read_number("/proc/sys/kernel/perf_event_max_stack", 0);
	long granted = proc_read_number("/proc/sys/kernel/perf_event_mlock_kb", 0);
	bool has_room = checkup->user.failure || checkup->user.stats.stack_copy >= FULL_STACK_COPY;
	struct rlimit locked = { 0 };
	char limit[32] = "unlimited";

	getrlimit(RLIMIT_MEMLOCK, &locked);
	if (locked.rlim_cur != RLIM_INFINITY)
		snprintf(limit, sizeof limit, "%ju KiB", (uintmax_t)locked.rlim_cur >> 10);
	finding(has_room, "locked memory", "%ld KiB for each CPU, and then %s", granted, limit);
	if (!has_room)
		suggest(checkup, "deeper stacks without BPF",
			"sudo sysctl kernel.perf_event_mlock_kb=8192");
	finding(rate >= USUAL_FREQUENCY, "sample rate", "up to %ld Hz", rate);
	if (rate < USUAL_FREQUENCY)
		suggest(checkup, "higher rates",
			"sudo sysctl kernel.perf_event_max_sample_rate=10000");
	finding(depth >= PERF_MAX_STACK_DEPTH, "kernel stacks", "up to %ld frames", depth);
	if (depth < PERF_MAX_STACK_DEPTH)
		suggest(checkup, "whole kernel stacks",
			"sudo sysctl kernel.perf_event_max_stack=127");
}

/* The remedies have their own section. */
static void print_failure(const char *engine, const struct error *failure)
{
	const char *remedy = strstr(failure->message, ENGINE_REMEDY);

	finding(false, engine, "%.*s", remedy ? (int)(remedy - failure->message) : INT_MAX,
		failure->message);
}

static void print_engines(const struct checkup *checkup)
{
	const struct recorder_stats *user = &checkup->user.stats;

	if (checkup->bpf.failure)
		print_failure("bpf", checkup->bpf.failure);
	else
		finding(true, "bpf", "the programs load (%" PRIu64 " instructions verified)",
			checkup->bpf.stats.verified_instructions);
	if (checkup->user.failure)
		print_failure("user", checkup->user.failure);
	else
		finding(true, "user", "stacks of up to %u KiB, %s kernel time",
			(user->stack_copy + 512) >> 10,
			user->misses_kernel_time ? "without" : "with");
}

/* Few machines have them and few programs need them, so their absence is no finding. */
static void print_branch_records(void)
{
	struct error *absence = branch_events_probe();

	printf("  Branch records, for --lbr: %s\n", absence ? absence->message : "offered");
	error_destroy(absence);
}

static void print_targets(const struct checkup *checkup, bool can_record)
{
	bool reads_others = probe_has_host_users() && capability_is_held(CAP_SYS_PTRACE) &&
			    capability_is_held(CAP_DAC_READ_SEARCH);
	bool sees_all = can_record && checkup->sees_every_task;
	const char *caveat = sees_all && !reads_others
				     ? ", but other users' processes may lack stacks and names"
				     : "";

	finding(can_record, "-- COMMAND", "a command that unspool starts");
	finding(can_record, "-p, -t", "your own processes");
	finding(can_record && reads_others, "-p, -t", "other users' processes");
	finding(sees_all, "-a", "the whole system%s", caveat);
	finding(sees_all && checkup->has_cgroups, "--cgroup", "a cgroup or container%s", caveat);
}

static int examine(void)
{
	AUTO(checkup) checkup = { .bpf = try_engine(ENGINE_BPF), .user = try_engine(ENGINE_USER) };
	bool can_record = !checkup.bpf.failure || !checkup.user.failure;

	checkup.sees_every_task = probe_perf(PROBE_EVERY_TASK) == 0;
	puts("Machine");
	check_kernel();
	check_surroundings(&checkup);
	puts("\nRights");
	check_capabilities(&checkup);
	check_paranoia(&checkup);
	check_kernel_names(&checkup);
	check_limits(&checkup);
	puts("\nEngines");
	print_engines(&checkup);
	if (!checkup.bpf.failure)
		print_branch_records();
	puts("\nTargets");
	print_targets(&checkup, can_record);
	if (checkup.remedy_count)
		puts("\nTo allow more");
	for (size_t i = 0; i < checkup.remedy_count; i++)
		printf("  # %s\n  %s\n", checkup.remedies[i].gain, checkup.remedies[i].command);
	if (can_record)
		printf("\nunspool can record here, with the %s engine.\n",
		       checkup.bpf.failure ? "user" : "bpf");
	else
		puts("\nunspool cannot record here.");
	return can_record ? EXIT_SUCCESS : EXIT_FAILURE;
}

int doctor_main(int argc, char **argv)
{
	if (argc == 2 && (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"))) {
		puts("Usage: unspool doctor\n"
		     "\n"
		     "Says which engines and targets work on this machine for this user, and "
		     "gives\n"
		     "the commands that would allow more. It takes no samples and changes "
		     "nothing.\n"
		     "\n"
		     "Examples:\n"
		     "  unspool doctor\n"
		     "  sudo unspool doctor\n"
		     "\n"
		     "Exits with 0 if recording works, and 1 if it does not.");
		return EXIT_SUCCESS;
	}
	if (argc > 1)
		return cli_usage_error("doctor", error_new("unexpected argument '%s'", argv[1]));
	if (cli_error(capabilities_resume()))
		return EXIT_FAILURE;
	return examine();
}
