#include "process/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "base/hash.h"

enum {
	MOST_HELD_FILES = 128
};

static uint64_t key_of(const struct file_identity *identity, const char *path)
{
	return hash_mix(hash_bytes(identity, sizeof *identity), hash_bytes(path, strlen(path)));
}

void file_set_deinit(struct file_set *set)
{
	file_set_sweep(set, UINT64_MAX);
	VECTOR_DEINIT(&set->held);
	map_deinit(&set->files);
	image_set_deinit(&set->images);
	identity_probe_deinit(&set->probe);
}

bool mapped_file_has_changed(const struct mapped_file *file)
{
	return file->fd >= 0 && file_has_changed(file->fd, file->version);
}

/* Even if it now holds the same bytes, it may have held others when a new mapping was made. */
static bool may_have_been_rewritten(const struct mapped_file *file)
{
	struct stat status;

	if (file->fd < 0 || fstat(file->fd, &status))
		return false;
	if (nanoseconds_of(status.st_ctim) != file->version.changed)
		return status.st_nlink || mapped_file_has_changed(file);
	return (uint64_t)status.st_size != file->version.size ||
	       nanoseconds_of(status.st_mtim) != file->version.modified;
}

struct error *file_set_get(struct file_set *set, const struct map_report *report,
			   struct mapped_file **file)
{
	uint64_t key = key_of(&report->identity, report->path);
	struct mapped_file *known = map_get(&set->files, key);
	size_t path_size = strlen(report->path) + 1;

	/* `cp` writes a new program into the old inode. */
	if (!known || memcmp(&known->identity, &report->identity, sizeof known->identity) != 0 ||
	    strcmp(known->path, report->path) != 0 || may_have_been_rewritten(known) ||
	    (known->image && image_has_changed(known->image))) {
		AUTO_FREE struct mapped_file *fresh = calloc(1, sizeof *fresh + path_size);

		if (!fresh)
			return error_no_memory();
		fresh->fd = -1;
		fresh->identity = report->identity;
		memcpy(fresh->path, report->path, path_size);
		TRY(map_put(&set->files, key, fresh));
		known = TAKE(fresh);
	}
	known->users++;
	*file = known;
	return NULL;
}

void file_set_release(struct file_set *set, struct mapped_file *file)
{
	uint64_t key;

	if (!file || --file->users)
		return;
	key = key_of(&file->identity, file->path);
	if (map_get(&set->files, key) == file)
		map_remove(&set->files, key);
	if (file->image)
		file->image->users--;
	fd_cleanup(&file->fd);
	free(file);
}

static void hold(struct file_set *set, struct mapped_file *file)
{
	struct error *error =
		VECTOR_PUSH(&set->held, (struct held_file){ file, clock_now() + set->hold_time });

	file->users += !error;
	error_destroy(error);
}

void file_set_sweep(struct file_set *set, uint64_t time)
{
	size_t kept = 0, left = set->held.count;

	VECTOR_EACH(held, &set->held) {
		if (left-- > MOST_HELD_FILES || held->until <= time)
			file_set_release(set, held->file);
		else
			set->held.items[kept++] = *held;
	}
	set->held.count = kept;
}

struct error *vdso_open(struct elf_file **elf)
{
	AUTO(proc_maps) maps = { 0 };
	const struct map_report *vdso;

	TRY(proc_maps_init(&maps, getpid()));
	vdso = proc_maps_find(&maps, getauxval(AT_SYSINFO_EHDR));
	if (!vdso)
		return error_new("%s: unspool itself has none to read", VDSO_PATH);
	TRY(elf_file_of_bytes(
		(struct bytes){ (const uint8_t *)vdso->start, vdso->end - vdso->start }, VDSO_PATH,
		elf));
	/* With one time, every copy has one key, and so one table. */
	futimens((*elf)->fd, (const struct timespec[2]){ { 0 } });
	return NULL;
}

static struct error *open_image(struct file_set *set, struct mapped_file *file,
				const struct locate_request *where)
{
	struct elf_file *elf = NULL;
	struct error *error;
	AUTO_FD fd = -1;

	if (!strcmp(file->path, VDSO_PATH)) {
		TRY(vdso_open(&elf));
		return image_set_add(&set->images, elf, -1, &file->image);
	}
	error = locate_file(&set->probe, where, &fd);
	file->is_too_new = error && error->code == EAGAIN;
	if (error)
		return error_prefix(error, "cannot read a mapped file");
	file->version = file_version_of(fd);
	error = elf_file_create(fcntl(fd, F_DUPFD_CLOEXEC, 0), file->path, &elf);
	if (!error) {
		TRY(image_set_add(&set->images, elf, locate_foreign_root(where), &file->image));
		error = locate_confirm(where, fd);
		file->is_too_new = error;
		if (error)
			TAKE(file->image)->users--;
		else
			file->fd = take_fd(&fd);
		return error_prefix(error, "cannot read a mapped file");
	}
	file->is_not_elf = error->code == ENOEXEC;
	file->is_damaged = !file->is_not_elf;
	if (file->is_not_elf)
		error_destroy(TAKE(error));
	return error;
}

struct image *file_set_open(struct file_set *set, struct mapped_file *file,
			    struct locate_request where)
{
	where.identity = &file->identity;
	where.path = file->path;
	if (!file->image && !file->is_not_elf && !file->is_damaged) {
		image_set_busy(&set->images, true);
		/* Another process may still lead to the file. */
		image_set_warn_once(&set->images, file->path, open_image(set, file, &where));
		image_set_busy(&set->images, false);
		if (file->image && set->hold_time)
			hold(set, file);
	}
	return file->image;
}
