#include "process/image.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "rows/code/gaps.h"
#include "rows/gather.h"
#include "table/search.h"

enum {
	MOST_UNUSED_IMAGES = 128,
	SMALL_FILE = 2 << 20,
	MOST_COPIED_BYTES = 64 << 20,
	/* A table takes about five times its .eh_frame while it is made. */
	LARGE_EH_FRAME = 2 << 20,
};

#define RECENTLY (3600 * SECOND)

/*
 * Containers made from one layer show the same file under many devices, and share a key. The
 * owner is part of it so that one user's forged build id cannot stand for another's file.
 */
static struct image_key key_of(const struct elf_file *elf, struct file_version version)
{
	struct image_key key = { .size = version.size,
				 .modified = version.modified,
				 .hash = version.hash };
	struct stat status = { 0 };

	fstat(elf->fd, &status);
	key.owner = status.st_uid;
	memcpy(key.build_id, elf->build_id, strlen(elf->build_id));
	if (!elf->build_id[0]) {
		key.device = status.st_dev;
		key.inode = status.st_ino;
	}
	return key;
}

static uint64_t hash_of(const struct image_key *key)
{
	return hash_bytes(key, sizeof *key);
}

bool image_has_changed(const struct image *image)
{
	return image->original_fd < 0 && file_has_changed(image->elf->fd, image->version);
}

/* Package managers replace files by renaming. It is builds and scripts that write over them. */
static bool is_worth_copying(const struct elf_file *elf)
{
	bool is_packaged = !strncmp(elf->name, "/usr/", strlen("/usr/")) &&
			   strncmp(elf->name, "/usr/local/", strlen("/usr/local/")) != 0;
	struct stat status;

	if (is_packaged || fstat(elf->fd, &status) || !status.st_nlink)
		return false;
	return elf->size <= SMALL_FILE ||
	       nanoseconds_of(status.st_ctim) + RECENTLY > clock_read(CLOCK_REALTIME);
}

/*
 * A program can be overwritten as soon as it exits, long before we hear of that and name its
 * frames. Without a copy they go nameless, so a failure here is no error.
 */
static void keep_copy(struct image_set *set, struct image *image)
{
	struct elf_file *elf = image->elf;
	AUTO_FD copy = -1;
	off_t done = 0;

	if (elf->size > MOST_COPIED_BYTES - set->copied_bytes || !is_worth_copying(elf))
		return;
	copy = memfd_create("unspool-image", MFD_CLOEXEC);
	while ((uint64_t)done < elf->size)
		if (sendfile(copy, elf->fd, &done, elf->size - (uint64_t)done) <= 0)
			return;
	if (image_has_changed(image))
		return;
	image->original_fd = elf->fd;
	elf->fd = take_fd(&copy);
	set->copied_bytes += elf->size;
}

static void image_destroy(struct image *image)
{
	if (!image)
		return;
	table_deinit(&image->table);
	function_ranges_deinit(&image->derived_functions);
	elf_file_destroy(image->elf);
	elf_file_destroy(image->search.found);
	fd_cleanup(&image->search.root_fd);
	fd_cleanup(&image->original_fd);
	free(image);
}
DEFINE_AUTO_PTR(image)

static void retire(struct image_set *set, struct image *image)
{
	if (set->retire)
		set->retire(set->context, image);
	if (map_get(&set->by_key, hash_of(&image->key)) == image)
		map_remove(&set->by_key, hash_of(&image->key));
	if (image->original_fd >= 0)
		set->copied_bytes -= image->elf->size;
	image_destroy(image);
}

void image_set_deinit(struct image_set *set)
{
	VECTOR_EACH(image, &set->images)
		retire(set, *image);
	VECTOR_DEINIT(&set->images);
	map_deinit(&set->by_key);
	map_deinit(&set->reported);
}

void image_set_warn_once(struct image_set *set, const char *path, struct error *error)
{
	const size_t most_reported = 4096;
	uint64_t key = hash_bytes(path, strlen(path));

	if (!error || map_find(&set->reported, key) || set->reported.count >= most_reported) {
		error_destroy(error);
		return;
	}
	error_destroy(map_put(&set->reported, key, NULL));
	warn_of(set->warnings, error);
}

struct error *image_set_add(struct image_set *set, struct elf_file *elf, int root_fd,
			    struct image **image)
{
	AUTO_PTR(image) fresh = calloc(1, sizeof *fresh);
	struct image *twin;

	if (!fresh) {
		elf_file_destroy(elf);
		fd_cleanup(&root_fd);
		return error_no_memory();
	}
	*fresh = (struct image){ .elf = elf,
				 .version = file_version_of(elf->fd),
				 .search.root_fd = root_fd,
				 .original_fd = -1 };
	fresh->key = key_of(elf, fresh->version);
	twin = map_get(&set->by_key, hash_of(&fresh->key));
	if (!twin || memcmp(&twin->key, &fresh->key, sizeof twin->key) != 0 ||
	    image_has_changed(twin)) {
		TRY(VECTOR_RESERVE(&set->images, 1));
		TRY(map_put(&set->by_key, hash_of(&fresh->key), fresh));
		if (elf->has_damaged_sections)
			warn_of(set->warnings,
				error_new("%s: damaged ELF file: its section headers are cut off "
					  "or unreadable, so names may be missing",
					  elf->name));
		set->images.items[set->images.count++] = twin = TAKE(fresh);
		keep_copy(set, twin);
		if (root_fd >= 0)
			twin->search.found = debug_file_find(elf, &twin->search);
	}
	twin->users++;
	twin->last_used = clock_now();
	*image = twin;
	return NULL;
}

static int newest_first(const void *left, const void *right)
{
	return COMPARE((*(struct image *const *)right)->last_used,
		       (*(struct image *const *)left)->last_used);
}

void image_set_trim(struct image_set *set, uint64_t time)
{
	size_t kept = 0, unused = 0;

	VECTOR_SORT(&set->images, newest_first);
	VECTOR_EACH(image, &set->images) {
		uint64_t extra = (*image)->original_fd < 0 ? set->extra_linger : 0;

		if (!(*image)->users &&
		    ((*image)->last_used + extra < time || ++unused > MOST_UNUSED_IMAGES))
			retire(set, *image);
		else
			set->images.items[kept++] = *image;
	}
	set->images.count = kept;
}

/* Only gaps are analysed, so this fills one with a rule that says nothing. */
static struct error *cover_unanalysed(const struct image *image, struct row_set *rows)
{
	const struct rule unknown = { .cfa.kind = CFA_UNKNOWN };
	AUTO(row_set) cover = { .arch = rows->arch };

	if (image->unanalysed_start >= image->unanalysed_end)
		return NULL;
	TRY(row_set_add(&cover, image->unanalysed_start, image->unanalysed_end, &unknown, false));
	return row_set_fill_gaps(rows, &cover);
}

/* A table's index grows with the addresses that it spans, and a tiny file can claim terabytes. */
static void keep_rows_of_code(const struct elf_file *elf, struct row_set *rows)
{
	uint64_t code_end = 0;
	size_t kept = 0;

	VECTOR_EACH(row, &rows->rows) {
		if (row->start >= code_end) {
			/* A signal trampoline's row can begin a byte early. */
			const struct elf_segment *segment =
				elf_segment_at(elf, row->start)
					?: elf_segment_at(elf, row->start + 1);

			code_end =
				segment ? segment->address + MIN(segment->file_size, elf->size) : 0;
		}
		if (row->start < code_end) {
			row->size = (uint32_t)MIN(row->size, code_end - row->start);
			rows->rows.items[kept++] = *row;
		}
	}
	rows->rows.count = kept;
}

static bool is_particular(uint64_t address)
{
	return address != IMAGE_ANY_ADDRESS && address != IMAGE_EVERY_ADDRESS;
}

/*
 * Rows from machine code are slow to make and seldom needed, so as a rule they wait for a walk that
 * meets a gap, and all the other rows are then read a second time.
 */
static bool should_derive(const struct image_set *set, const struct image *image,
			  const struct row_set *rows, uint64_t address)
{
	if (image->derives_rows || set->derives_at_once || address == IMAGE_EVERY_ADDRESS)
		return true;
	if (is_particular(address) && !row_set_find(rows, address))
		return true;
	/* Such as the C runtime's stubs in a large library. */
	return gaps_are_cheap_to_fill(image->elf, rows);
}

static struct error *build_table(const struct image_set *set, struct image *image, uint64_t address,
				 struct table *table)
{
	const struct warnings *warnings = set->warnings;
	AUTO(row_set) rows = { 0 };

	if (image->elf->arch != arch_of_host())
		return error_new("%s: is not an %s file", image->elf->name, arch_of_host()->name);
	if (!image_has_changed(image))
		TRY(rows_gather(image->elf, &image->search, warnings, &rows));
	image->derives_rows = should_derive(set, image, &rows, address);
	if (image->derives_rows && !image_has_changed(image)) {
		TRY(cover_unanalysed(image, &rows));
		warn_of(warnings, rows_add_derived(image->elf, &rows));
		warn_of(warnings, rows_derived_functions(&rows, &image->derived_functions));
	}
	if (image_has_changed(image))
		return error_new("%s: was overwritten while in use", image->elf->name);
	keep_rows_of_code(image->elf, &rows);
	return error_prefix(table_build(&rows, table), "%s", image->elf->name);
}

static bool lacks(const struct table *table, uint64_t address)
{
	struct region region = table_region(table, address, address + 1, 0);

	return packed_kind(table_search(table, &region, address, &(struct rule_extent){ 0 })) ==
	       PACKED_NONE;
}

static bool is_large(const struct elf_file *elf)
{
	const struct elf_section *cfi = elf_find_section(elf, ".eh_frame");

	return (cfi && cfi->size >= LARGE_EH_FRAME) || code_is_huge(elf);
}

static void drop_table(struct image_set *set, struct image *image)
{
	set->tables_built--;
	set->rows_built -= image->table.row_count;
	if (set->release_table)
		set->release_table(set->context, image);
	table_deinit(&image->table);
}

const struct table *image_table(struct image_set *set, struct image *image, uint64_t address)
{
	bool is_rebuilt = image->table.words && !image->derives_rows && is_particular(address) &&
			  lacks(&image->table, address) && !image_has_changed(image);

	if (is_rebuilt || (!image->table.words && !image->table_failed)) {
		struct table table = { 0 };
		struct error *error;

		image_set_busy(set, true);
		if (set->make_room && is_large(image->elf))
			set->make_room(set->context);
		error = build_table(set, image, address, &table);
		image_set_busy(set, false);
		/*
		 * The old table has served until now. Without it every sample would have waited for
		 * us, and a JIT frees the code that such a sample's walk needs.
		 */
		if (is_rebuilt)
			drop_table(set, image);
		image->table = table;
		image->table_failed = error;
		set->tables_built += !error;
		set->rows_built += image->table.row_count;
		/* A file that is overwritten again and again has an image for each time. */
		if (image_has_changed(image))
			image_set_warn_once(set, image->elf->name, error);
		else
			warn_of(set->warnings, error);
		/* The rows took several times the table's memory. */
		malloc_trim(0);
	}
	return image->table.words ? &image->table : NULL;
}
