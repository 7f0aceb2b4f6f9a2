/*
 * frame_pointer_profiler OBJECT HERTZ COMMAND...: the peer for the cost of a sample. It samples as
 * unspool does (cpu-clock on each CPU, filtered in the kernel, read on a timer), and prints its
 * counters under the names that `record --stats` uses.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "capture/recorder.h"
#include "frame_pointer.h"
#include "process/launch.h"

/* The kernel's PROC_PID_INIT_INO. */
#define FIRST_PID_NAMESPACE 0xeffffffcU

struct totals {
	uint64_t samples, frames;
};

static void or_exit(struct error *error)
{
	if (error)
		errx(EXIT_FAILURE, "%s", error->message);
}

static int count_sample(void *context, void *data, size_t size)
{
	struct totals *totals = context;

	(void)data;
	totals->samples++;
	totals->frames += (size - offsetof(struct sample, frames)) / sizeof(__u64);
	return 0;
}

static struct bpf_object *load(const char *path, pid_t pid)
{
	struct bpf_object *object = bpf_object__open(path);
	struct settings settings = { .pid = (__u64)pid };
	struct stat namespace;

	if (!object)
		err(EXIT_FAILURE, "cannot open %s", path);
	if (stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino != FIRST_PID_NAMESPACE) {
		settings.namespace_device = namespace.st_dev;
		settings.namespace_inode = namespace.st_ino;
	}
	if (bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata"), &settings,
				       sizeof settings) != 0 ||
	    bpf_object__load(object) != 0)
		err(EXIT_FAILURE, "cannot load %s", path);
	return object;
}

/* The events last until this process exits. */
static void sample_every_cpu(const struct bpf_program *program, uint64_t hertz)
{
	struct perf_event_attr event = {
		.size = sizeof event,
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = SECOND / hertz,
		.exclude_idle = 1,
	};

	for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
		int fd = (int)syscall(SYS_perf_event_open, &event, -1, cpu, -1,
				      PERF_FLAG_FD_CLOEXEC);

		if (fd < 0 && errno == ENODEV)
			continue;
		if (fd < 0 || !bpf_program__attach_perf_event(program, fd))
			err(EXIT_FAILURE, "cannot sample CPU %d", cpu);
	}
}

int main(int argc, char **argv)
{
	uint64_t hertz = argc > 3 ? strtoull(argv[2], NULL, 10) : 0;
	AUTO(launch) command = { 0 };
	struct totals totals = { 0 };
	struct bpf_prog_info info = { 0 };
	struct bpf_object *object;
	struct bpf_program *program;
	struct ring_buffer *ring;

	if (!hertz)
		errx(2, "usage: frame_pointer_profiler OBJECT HERTZ COMMAND...");
	or_exit(launch_init(&command, argv + 3, true));
	object = load(argv[1], command.pid);
	program = bpf_object__next_program(object, NULL);
	ring = ring_buffer__new(bpf_object__find_map_fd_by_name(object, "samples"), count_sample,
				&totals, NULL);
	if (!ring)
		err(EXIT_FAILURE, "cannot map the ring buffer");
	sample_every_cpu(program, hertz);
	or_exit(launch_open_gate(&command));
	while (!launch_has_ended(&command)) {
		usleep(RECORDER_WORK_INTERVAL_MS * 1000);
		ring_buffer__consume(ring);
	}
	ring_buffer__consume(ring);
	if (bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &(__u32){ sizeof info }) != 0)
		err(EXIT_FAILURE, "cannot read the program's run time");
	printf("{\"samples\": %" PRIu64 ", \"frames\": %" PRIu64
	       ", \"bpf_run_time\": %llu, \"bpf_run_count\": %llu}\n",
	       totals.samples, totals.frames, info.run_time_ns, info.run_cnt);
	return command.status;
}
