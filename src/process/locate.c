#include "process/locate.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/open.h"

struct search {
	struct identity_probe *probe;
	const struct locate_request *request;
	int fd;
	bool was_denied, was_replaced, is_still_mapped;
};

static bool try_path(struct search *search, int root_fd, const char *path)
{
	AUTO_FD fd = -1;
	/* To have mapped the file is proof enough that the process may have it. */
	struct error *error = open_for_author((struct author){ 0 }, root_fd, path, &fd);

	if (error) {
		search->was_denied |= error->code == EACCES;
		error_destroy(error);
		return false;
	}
	if (!identity_matches(search->probe, fd, search->request->identity)) {
		search->was_replaced |= path == search->request->path;
		return false;
	}
	search->fd = take_fd(&fd);
	return true;
}

static bool try_map_file(struct search *search, uint64_t start, uint64_t end)
{
	char path[80];

	snprintf(path, sizeof path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64,
		 search->request->task, start, end);
	search->is_still_mapped = try_path(search, -1, path);
	return search->is_still_mapped;
}

static int open_root(pid_t task)
{
	char path[32];

	snprintf(path, sizeof path, "/proc/%d/root", task);
	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static bool try_root_of(struct search *search, pid_t task)
{
	AUTO_FD root = open_root(task);

	return root >= 0 && try_path(search, root, search->request->path);
}

/* The mapping may have been split since it was reported, or only the file's data be left. */
static bool try_other_mappings(struct search *search)
{
	AUTO(proc_maps) maps = { 0 };

	error_destroy(proc_maps_init(&maps, search->request->task));
	VECTOR_EACH(report, &maps.entries)
		if ((report->identity.inode == search->request->identity->inode ||
		     !strcmp(report->path, search->request->path)) &&
		    try_map_file(search, report->start, report->end))
			return true;
	return false;
}

static bool try_link(struct search *search, const char *link)
{
	struct stat status;

	return !stat(link, &status) && status.st_ino == search->request->identity->inode &&
	       try_path(search, -1, link);
}

/* Without the privilege for map_files, these still lead to a deleted file or a memfd. */
static bool try_open_files(struct search *search)
{
	AUTO(id_list) descriptors = { 0 };
	pid_t task = search->request->task;
	char link[64];

	snprintf(link, sizeof link, "/proc/%d/exe", task);
	if (try_path(search, -1, link))
		return true;
	error_destroy(proc_list_descriptors(task, &descriptors));
	VECTOR_EACH(number, &descriptors.ids) {
		snprintf(link, sizeof link, "/proc/%d/fd/%d", task, *number);
		if (try_link(search, link))
			return true;
	}
	return false;
}

static bool try_ancestors(struct search *search)
{
	for (int i = 0; i < LOCATE_ANCESTORS && search->request->ancestors[i]; i++)
		if (try_root_of(search, search->request->ancestors[i]))
			return true;
	return false;
}

static bool is_still_mapped(const struct search *search)
{
	AUTO(proc_maps) maps = { 0 };
	const struct map_report *report;

	if (search->is_still_mapped)
		return true;
	error_destroy(proc_maps_init(&maps, search->request->task));
	report = proc_maps_find(&maps, search->request->start);
	return report && report->identity.inode == search->request->identity->inode;
}

/*
 * `cp` keeps the inode, and `cp -p` sets the modification time back, so only the change time tells.
 * That also moves when a file is unlinked, and it can be a tick behind the clock.
 */
static int64_t age_when_run(const struct locate_request *request, int fd)
{
	uint64_t ran = clock_read(CLOCK_REALTIME) - (clock_now() - request->time), changed;
	struct stat status;

	if (fstat(fd, &status))
		return INT64_MAX;
	changed = nanoseconds_of(status.st_nlink ? status.st_ctim : status.st_mtim);
	/* A time in the future is from another machine's clock. */
	return changed > clock_read(CLOCK_REALTIME) ? INT64_MAX : (int64_t)(ran - changed);
}

static bool may_be_newer(const struct search *search)
{
	int64_t age = age_when_run(search->request, search->fd);
	struct timespec tick = { 0 };

	clock_getres(CLOCK_REALTIME_COARSE, &tick);
	return age < 0 || ((uint64_t)age < 2 * nanoseconds_of(tick) && !is_still_mapped(search));
}

struct error *locate_confirm(const struct locate_request *request, int fd)
{
	if (age_when_run(request, fd) >= 0)
		return NULL;
	return error_with_code(EAGAIN, "%s: was changed just after it ran", request->path);
}

struct error *locate_file(struct identity_probe *probe, const struct locate_request *request,
			  int *fd)
{
	struct search search = { probe, request, .fd = -1 };

	if (try_map_file(&search, request->start, request->end) ||
	    try_root_of(&search, request->task) || try_path(&search, -1, request->path) ||
	    try_other_mappings(&search) || try_open_files(&search) || try_ancestors(&search)) {
		if (may_be_newer(&search)) {
			close(search.fd);
			return error_with_code(EAGAIN, "%s: was changed just after it ran",
					       request->path);
		}
		*fd = search.fd;
		return NULL;
	}
	if (search.was_replaced)
		return error_with_code(ESTALE, "%s: is no longer the file that was mapped",
				       request->path);
	return error_errno(search.was_denied ? EACCES : ENOENT, "%s", request->path);
}

int locate_foreign_root(const struct locate_request *request)
{
	AUTO_FD root = open_root(request->task);
	struct statx theirs, ours;

	for (int i = 0; root < 0 && i < LOCATE_ANCESTORS && request->ancestors[i]; i++)
		root = open_root(request->ancestors[i]);
	/* Another mount namespace can have our root directory, with other mounts beneath it. */
	if (root < 0 || statx(root, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &theirs) ||
	    statx(AT_FDCWD, "/", 0, STATX_INO | STATX_MNT_ID, &ours) ||
	    (theirs.stx_mnt_id == ours.stx_mnt_id && theirs.stx_ino == ours.stx_ino &&
	     theirs.stx_dev_major == ours.stx_dev_major &&
	     theirs.stx_dev_minor == ours.stx_dev_minor))
		return -1;
	return take_fd(&root);
}
