/*
 * build: $CC -no-pie -o $OUT $SRC
 * expect: main;outer;nested;nested;nested;work
 * why: while a uretprobe waits, the stack holds the kernel's trampoline and not a return address
 */
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "case.h"

extern const char __executable_start[];

static void probe_return_of(const void *function)
{
	struct perf_event_attr attributes = {
		.size = sizeof attributes,
		.config = 1, /* retprobe */
		.uprobe_path = (__u64) "/proc/self/exe",
		.probe_offset = (__u64)((const char *)function - __executable_start),
	};
	FILE *type = fopen("/sys/bus/event_source/devices/uprobe/type", "re");
	char text[16];

	if (!type || !fgets(text, sizeof text, type))
		exit(2);
	fclose(type);
	attributes.type = (__u32)strtoul(text, NULL, 10);
	if (syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0) < 0)
		exit(3);
}

FRAME void work(void)
{
	spin(3000000);
}

FRAME void nested(int depth)
{
	if (depth)
		nested(depth - 1);
	else
		work();
	__asm__ volatile("");
}

FRAME void outer(void)
{
	nested(2);
	__asm__ volatile("");
}

int main(int argc, char **argv)
{
	double seconds = seconds_asked(argc, argv);

	probe_return_of(outer);
	probe_return_of(nested);
	probe_return_of(work);
	while (family_seconds() < seconds)
		outer();
	return 0;
}
