#include "process/identity.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/cleanup.h"
#include "base/hash.h"
#include "base/numbers.h"

enum {
	HASHED_BYTES = 16 << 10,
	PROBE_RING_SIZE = 8192, /* Room for a record with the longest path. */
};

static uint64_t hash_ends(int fd, off_t size)
{
	uint8_t ends[2][HASHED_BYTES] = { 0 };

	if (pread(fd, ends[0], HASHED_BYTES, 0) < 0 ||
	    pread(fd, ends[1], HASHED_BYTES, MAX(size - HASHED_BYTES, 0)) < 0)
		return 0;
	return hash_bytes(ends, sizeof ends);
}

struct file_version file_version_of(int fd)
{
	struct stat status = { 0 };

	fstat(fd, &status);
	return (struct file_version){ .size = (uint64_t)status.st_size,
				      .modified = nanoseconds_of(status.st_mtim),
				      .hash = hash_ends(fd, status.st_size),
				      .changed = nanoseconds_of(status.st_ctim) };
}

bool file_has_changed(int fd, struct file_version version)
{
	struct stat status = { 0 };

	fstat(fd, &status);
	return (uint64_t)status.st_size != version.size ||
	       nanoseconds_of(status.st_mtim) != version.modified ||
	       (nanoseconds_of(status.st_ctim) != version.changed &&
		hash_ends(fd, status.st_size) != version.hash);
}

void identity_probe_deinit(struct identity_probe *probe)
{
	perf_ring_deinit(&probe->ring);
}

struct map_report map_report_of_record(struct reader *record)
{
	struct map_report report = { .start = reader_u64(record), .is_executable = true };
	unsigned major;

	report.end = report.start + reader_u64(record);
	report.offset = reader_u64(record);
	major = reader_u32(record);
	report.identity.device = makedev(major, reader_u32(record));
	report.identity.inode = reader_u64(record);
	report.identity.generation = reader_u64(record);
	reader_take(record, 8); /* Protection and flags. */
	report.path = reader_string(record);
	return report;
}

static bool open_probe(struct identity_probe *probe)
{
	struct perf_event_attr attributes = perf_dummy_event();
	int fd;

	if (probe->ring.control)
		return true;
	attributes.disabled = attributes.mmap_data = attributes.mmap2 = 1;
	fd = perf_open(&attributes, 0, -1, 0);
	if (fd >= 0)
		error_destroy(perf_ring_init(&probe->ring, fd, PROBE_RING_SIZE));
	return probe->ring.control;
}

static bool ask_perf(struct identity_probe *probe, int fd, struct file_identity *identity)
{
	bool found = false;
	void *page;

	if (!open_probe(probe))
		return false;
	ioctl(probe->ring.fd, PERF_EVENT_IOC_ENABLE, 0);
	page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
	ioctl(probe->ring.fd, PERF_EVENT_IOC_DISABLE, 0);
	for (const struct perf_event_header *record; (record = perf_ring_peek(&probe->ring));
	     perf_ring_pop(&probe->ring, record)) {
		struct reader reader = perf_record_reader(record);

		if (record->type == PERF_RECORD_MMAP2 && reader_take(&reader, 8)) {
			struct map_report report = map_report_of_record(&reader);

			*identity = report.identity;
			found = report.start == (uintptr_t)page;
		}
	}
	if (page != MAP_FAILED)
		munmap(page, 1);
	return found;
}

static bool ask_proc(int fd, struct file_identity *identity)
{
	AUTO(proc_maps) maps = { 0 };
	const struct map_report *report;
	void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);

	if (page == MAP_FAILED)
		return false;
	error_destroy(proc_maps_init(&maps, getpid()));
	munmap(page, 1);
	report = proc_maps_find(&maps, (uintptr_t)page);
	if (report)
		*identity = report->identity;
	return report;
}

bool identity_matches(struct identity_probe *probe, int fd, const struct file_identity *identity)
{
	struct file_identity found;
	struct stat status;

	if (identity->generation != GENERATION_UNKNOWN && ask_perf(probe, fd, &found))
		return !memcmp(&found, identity, sizeof found);
	if (!fstat(fd, &status) && status.st_dev == identity->device &&
	    status.st_ino == identity->inode)
		return true;
	return ask_proc(fd, &found) && found.device == identity->device &&
	       found.inode == identity->inode;
}
