#include "capture/tracers/uprobe_files.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/hash.h"
#include "base/inode.h"
#include "base/numbers.h"
#include "base/open.h"
#include "base/plural.h"

/* A file can be rewritten and keep its identity. */
#define IDENTITY_LIFE SECOND

static void probed_file_destroy(struct probed_file *file)
{
	if (!file)
		return;
	elf_file_destroy(file->elf);
	VECTOR_DEINIT(&file->list.sites);
	free(file);
}
DEFINE_AUTO_PTR(probed_file)

void probed_files_deinit(struct probed_files *files)
{
	VECTOR_EACH(file, &files->all)
		probed_file_destroy(*file);
	VECTOR_DEINIT(&files->all);
	map_deinit(&files->without_sites);
	map_deinit(&files->by_identity);
	identity_probe_deinit(&files->probe);
}

static uint64_t hash_of_contents(const struct stat *status)
{
	return hash_mix(hash_mix(0, (uint64_t)status->st_size), nanoseconds_of(status->st_mtim));
}

static uint64_t hash_of_version(const struct stat *status)
{
	return hash_mix(hash_of_contents(status), nanoseconds_of(status->st_ctim));
}

bool probed_file_is_stale(const struct probed_file *file)
{
	struct stat now;

	return !fstat(file->elf->fd, &now) &&
	       hash_of_contents(&now) != hash_of_contents(&file->status);
}

static bool is_on_overlay(int fd)
{
	struct statfs system;

	return !fstatfs(fd, &system) && system.f_type == OVERLAYFS_SUPER_MAGIC;
}

/*
 * A uprobe belongs to the inode beneath an overlay, which containers share. Two sets of probes on
 * it would count each call twice. An overlay may use the high bits of an inode's number.
 */
static bool is_same_file(const struct probed_file *file, int fd, const struct stat *status)
{
	struct stat known;

	if ((uint32_t)file->status.st_ino != (uint32_t)status->st_ino ||
	    fstat(file->elf->fd, &known) || hash_of_version(&known) != hash_of_version(status))
		return false;
	return same_inode(&known, status) || is_on_overlay(fd) || is_on_overlay(file->elf->fd);
}

static int by_kind(const struct uprobe_site *a, const struct uprobe_site *b)
{
	return COMPARE(b->is_return, a->is_return)
		       ?: COMPARE((uintptr_t)a->program, (uintptr_t)b->program);
}

/* Returns come first, so that no call is seen to begin whose end would be missed. */
static int by_kind_and_offset(const void *left, const void *right)
{
	const struct uprobe_site *a = left, *b = right;

	return by_kind(a, b) ?: COMPARE(a->offset, b->offset);
}

static void warn_of_sites(const struct probed_file *file, uint64_t first, size_t count,
			  const struct warnings *warnings)
{
	warn_of(warnings, error_new("%s: left out %zu place%s whose instruction the kernel cannot "
				    "probe, from offset 0x%" PRIx64,
				    file->elf->name, count, plural(count), first));
}

static void tidy_sites(struct probed_file *file, const struct warnings *warnings)
{
	struct uprobe_site *kept = file->list.sites.items, last = { 0 };
	size_t count = 0, unsafe = 0;
	uint64_t first = 0;

	VECTOR_SORT(&file->list.sites, by_kind_and_offset);
	VECTOR_EACH(site, &file->list.sites) {
		if (!by_kind_and_offset(&last, site))
			continue;
		last = *site;
		if (!uprobe_is_unsafe_at(file->elf, site->offset))
			kept[count++] = last;
		else if (!unsafe++)
			first = site->offset;
	}
	file->list.sites.count = count;
	if (unsafe)
		warn_of_sites(file, first, unsafe, warnings);
}

/* Takes `fd`. */
static struct error *pick_sites(struct probed_files *files, struct probed_file *file, int fd,
				const char *path, int root_fd)
{
	struct error *error = elf_file_create(fd, path, &file->elf);
	struct debug_search search = { .root_fd = root_fd };

	if (error || !file->elf->arch) {
		error_destroy(error);
		return NULL;
	}
	TRY(files->pick(files->tracer, &(struct uprobe_file){ file->elf, &search }, &file->list));
	tidy_sites(file, tracer_options(files->tracer)->warnings);
	return NULL;
}

/* Takes `taken_fd`. */
static struct error *enter(struct probed_files *files, int taken_fd, const char *path, int root_fd,
			   struct probed_file **result)
{
	AUTO_FD fd = taken_fd;
	AUTO_PTR(probed_file) file = calloc(1, sizeof *file);
	struct error *error;
	uint64_t key;

	if (!file)
		return error_no_memory();
	if (fstat(fd, &file->status))
		return error_errno(errno, "%s", path);
	key = hash_mix(hash_mix(hash_of_version(&file->status), file->status.st_dev),
		       file->status.st_ino);
	if (map_find(&files->without_sites, key))
		return NULL;
	VECTOR_EACH(known, &files->all) {
		if (is_same_file(*known, fd, &file->status) && !probed_file_is_stale(*known)) {
			*result = *known;
			return NULL;
		}
	}
	error = pick_sites(files, file, take_fd(&fd), path, root_fd);
	if (error || !file->list.sites.count) {
		warn_of(tracer_options(files->tracer)->warnings, error);
		return map_put(&files->without_sites, key, NULL);
	}
	TRY(VECTOR_PUSH(&files->all, file));
	*result = TAKE(file);
	return NULL;
}

struct error *probed_files_open(struct probed_files *files, int root_fd, const char *path,
				struct probed_file **file)
{
	int fd;

	*file = NULL;
	TRY(open_for_author((struct author){ 0 }, root_fd, path, &fd));
	return enter(files, fd, path, root_fd, file);
}

struct error *probed_files_locate(struct probed_files *files, pid_t task,
				  const struct map_report *mapping, struct probed_file **file)
{
	struct locate_request request = { &mapping->identity, mapping->path, mapping->start,
					  mapping->end,	      clock_now(),   .task = task };
	uint64_t key = hash_bytes(&mapping->identity, sizeof mapping->identity);
	const struct map_entry *known;
	AUTO_FD root = -1;
	struct error *error;
	int fd;

	if (request.time > files->by_identity_since + IDENTITY_LIFE) {
		map_deinit(&files->by_identity);
		files->by_identity = (struct map){ 0 };
		files->by_identity_since = request.time;
	}
	known = map_find(&files->by_identity, key);
	*file = known ? known->pointer : NULL;
	if (known && !(*file && probed_file_is_stale(*file)))
		return NULL;
	*file = NULL;
	error = locate_file(&files->probe, &request, &fd);
	if (error) {
		/* As a rule the process has ended. Otherwise the walker warns of the file. */
		error_destroy(error);
		return NULL;
	}
	root = locate_foreign_root(&request);
	TRY(enter(files, fd, mapping->path, root, file));
	return map_put(&files->by_identity, key, *file);
}

/* One bad instruction fails a whole link, so the sites are halved until it is alone. */
struct error *probed_file_link(struct probed_file *file, pid_t task,
			       const struct warnings *warnings, struct link_list *links)
{
	size_t most = SIZE_MAX;

	for (size_t done = 0; done < file->list.sites.count;) {
		struct uprobe_site *sites = file->list.sites.items + done;
		size_t left = file->list.sites.count - done, before = links->fds.count, count = 1;
		struct error *error;

		while (count < MIN(left, most) && !by_kind(sites, &sites[count]))
			count++;
		error = uprobe_link(file->elf->fd, task, sites, count, links);
		if (!error) {
			done += count;
		} else if (error->code != ENOEXEC) {
			return error;
		} else if (count > 1) {
			error_destroy(error);
			done += links->fds.count - before;
			most = count / 2;
		} else {
			error_destroy(error);
			warn_of_sites(file, sites->offset, 1, warnings);
			memmove(sites, sites + 1, (left - 1) * sizeof *sites);
			file->list.sites.count--;
			most = SIZE_MAX;
		}
	}
	return NULL;
}
