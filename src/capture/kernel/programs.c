#include "capture/kernel/programs.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "capture/kernel/usercopy.h"
#include "process/namespaces.h"

#define RING_BYTES_A_CPU (UINT64_C(2) << 20)
/* A probe can fire a million times a second, from before any table is there. */
#define SMALLEST_PROBE_RING (UINT64_C(32) << 20)
/* Most processes that are younger when first sampled are gone before a second sample. */
#define YOUNG_PROCESS (50 * MILLISECOND)
#define LARGEST_RING (UINT64_C(64) << 20)

enum {
	MOST_KERNEL_FRAMES = 512,
	USUAL_KERNEL_FRAMES = 127
};

static enum sampler_scope scope_of(enum target_kind target)
{
	switch (target) {
	case TARGET_THREADS:
		return SCOPE_THREADS;
	case TARGET_CGROUP:
		return SCOPE_CGROUP;
	case TARGET_SYSTEM:
		return SCOPE_SYSTEM;
	default:
		return SCOPE_PROCESSES;
	}
}

static struct error *configure(const struct engine_setting *setting, struct sampler_config *config)
{
	const struct recorder_options *options = setting->options;
	long stack_limit =
		proc_read_number("/proc/sys/kernel/perf_event_max_stack", USUAL_KERNEL_FRAMES);
	struct utsname kernel = { 0 };
	struct stat namespace;

	config->scope = scope_of(options->target);
	config->with_children = config->scope == SCOPE_PROCESSES && !options->no_children;
	config->with_branches = options->events.lbr;
	config->with_idle = options->with_idle;
	config->kernel_stack_limit = (uint32_t)MIN(MAX(stack_limit, 1), MOST_KERNEL_FRAMES);
	if (in_pid_namespace() && !stat("/proc/self/ns/pid", &namespace))
		config->pid_namespace = namespace.st_ino;
	config->address_mask = native_address_mask();
	config->waking_age = options->is_continuous ? YOUNG_PROCESS : 0;
	config->cpus = (uint32_t)possible_cpus();
	for (size_t cpu = 0; cpu < MIN(config->cpus, MOST_CHOSEN_CPUS); cpu++)
		if (!engine_samples_cpu(setting, cpu))
			config->unchosen_cpus[cpu / 8] |= (uint8_t)(1U << cpu % 8);
	config->ring_size = setting->has_tracers ? SMALLEST_PROBE_RING : 2 * RING_BYTES_A_CPU;
	while (config->ring_size < MIN(possible_cpus() * RING_BYTES_A_CPU, LARGEST_RING))
		config->ring_size *= 2;
	uname(&kernel);
	if (usercopy_may_deadlock(kernel.release, kernel.version))
		TRY(usercopy_find_lock("/proc/kallsyms", &config->vmap_lock));
	return NULL;
}

struct error *programs_load_failure(int code)
{
	if (code == EPERM)
		return error_with_code(code, "cannot load BPF programs (not permitted)");
	if (access("/sys/kernel/btf/vmlinux", R_OK))
		return error_with_code(ENOTSUP, "cannot load BPF programs (the kernel has no BTF)");
	return error_with_code(code, "cannot load BPF programs (%s; UNSPOOL_DEBUG=1 shows the log)",
			       strerror(code));
}

static struct error *load(struct sampler *programs, const struct engine_setting *setting)
{
	struct sampler_config *config = (struct sampler_config *)&programs->rodata->config;
	bool by_id;
	uint32_t key = 0;

	TRY(configure(setting, config));
	by_id = config->scope == SCOPE_PROCESSES || config->scope == SCOPE_THREADS;
	bpf_map__set_max_entries(programs->maps.scratches,
				 setting->has_tracers ? 2 * config->cpus + SPARE_SCRATCHES
						      : config->cpus);
	bpf_map__set_max_entries(programs->maps.lanes, setting->period ? config->cpus : 1);
	bpf_program__set_autoload(programs->progs.on_sample, setting->period != 0);
	bpf_map__set_max_entries(programs->maps.ring, (uint32_t)config->ring_size);
	bpf_map__set_max_entries(programs->maps.followed, by_id ? MAX_FOLLOWED : 1);
	bpf_program__set_autoload(programs->progs.on_fork, by_id);
	bpf_program__set_autoload(programs->progs.on_free, by_id);
	if (sampler__load(programs))
		return programs_load_failure(errno);
	if (setting->cgroup_fd >= 0 &&
	    bpf_map_update_elem(bpf_map__fd(programs->maps.target_cgroup), &key,
				&setting->cgroup_fd, BPF_ANY))
		return error_errno(errno, "cannot give the cgroup to the BPF program");
	if (sampler__attach(programs))
		return error_errno(errno,
				   "cannot attach BPF programs to the scheduler's tracepoints");
	return NULL;
}

libbpf_print_fn_t programs_silence_libbpf(void)
{
	libbpf_print_fn_t print = libbpf_set_print(NULL);

	if (secure_getenv("UNSPOOL_DEBUG"))
		libbpf_set_print(print);
	return print;
}

struct error *programs_load(const struct engine_setting *setting, struct sampler **programs)
{
	SILENCE_LIBBPF();
	struct error *error;

	*programs = sampler__open();
	error = *programs ? load(*programs, setting) : programs_load_failure(errno);
	if (error)
		sampler__destroy(TAKE(*programs));
	return error;
}
