#include "capture/cpu_watch.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/hash.h"
#include "process/perf_ring.h"

/* No CPU goes and comes back in less. */
#define LIST_INTERVAL (2 * MILLISECOND)
/* For what the list does not show: a CPU that was back before we looked, as after a suspend. */
#define WIRE_INTERVAL (100 * MILLISECOND)
/* A CPU is listed some time before perf accepts it. */
#define SETTLING_TIME SECOND

void cpu_watch_forget(struct cpu_watch *watch, size_t cpu)
{
	struct tripwire *wire = &watch->wires.items[cpu];

	fd_cleanup(&wire->member);
	fd_cleanup(&wire->leader);
	*wire = (struct tripwire){ -1, -1 };
}

bool cpu_watch_has_returned(struct cpu_watch *watch, size_t cpu)
{
	struct tripwire *wire = &watch->wires.items[cpu];
	struct perf_event_attr attributes = perf_dummy_event();
	uint64_t group[3];

	if (wire->leader >= 0 && read(wire->leader, group, sizeof group) == sizeof group)
		return false;
	cpu_watch_forget(watch, cpu);
	attributes.disabled = 1;
	attributes.read_format = PERF_FORMAT_GROUP;
	wire->leader = perf_open(&attributes, -1, (int)cpu, 0);
	if (wire->leader >= 0)
		wire->member = perf_open_in_group(&attributes, -1, (int)cpu, wire->leader, 0);
	if (wire->member < 0)
		cpu_watch_forget(watch, cpu);
	return wire->member >= 0;
}

static uint64_t hash_list(const struct cpu_watch *watch)
{
	char list[4096];
	ssize_t size = pread(watch->list_fd, list, sizeof list, 0);

	return size > 0 ? hash_bytes(list, (size_t)size) : 0;
}

struct error *cpu_watch_init(struct cpu_watch *watch, size_t cpus)
{
	TRY(VECTOR_RESERVE(&watch->wires, cpus));
	watch->list_fd = open("/sys/devices/system/cpu/online", O_RDONLY | O_CLOEXEC);
	watch->list_hash = hash_list(watch);
	watch->checked_at = clock_now();
	while (watch->wires.count < cpus)
		watch->wires.items[watch->wires.count++] = (struct tripwire){ -1, -1 };
	return NULL;
}

void cpu_watch_deinit(struct cpu_watch *watch)
{
	for (size_t cpu = 0; cpu < watch->wires.count; cpu++)
		cpu_watch_forget(watch, cpu);
	if (watch->wires.count)
		fd_cleanup(&watch->list_fd);
	VECTOR_DEINIT(&watch->wires);
	*watch = (struct cpu_watch){ 0 };
}

bool cpu_watch_is_due(struct cpu_watch *watch)
{
	uint64_t now = clock_now(), hash;

	if (!watch->wires.count || now < watch->list_read_at + LIST_INTERVAL)
		return false;
	watch->list_read_at = now;
	hash = hash_list(watch);
	if (hash != watch->list_hash)
		watch->list_changed_at = now;
	watch->list_hash = hash;
	if (now > watch->list_changed_at + SETTLING_TIME && now < watch->checked_at + WIRE_INTERVAL)
		return false;
	watch->checked_at = now;
	return true;
}
