#include "elf/debug_file.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <zlib.h>

#include "base/numbers.h"
#include "base/open.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"
/* A sparse file costs its owner nothing, and a checksum of it would hold up the recording. */
#define LARGEST_CHECKSUMMED (UINT64_C(2) << 30)

struct wanted {
	const struct elf_file *elf;
	const struct warnings *warnings;
	char link[NAME_MAX + 1]; /* From .gnu_debuglink; "" if there is none. */
	uint32_t checksum;
};

static struct error *read_link(struct wanted *wanted)
{
	const struct elf_section *section = elf_find_section(wanted->elf, ".gnu_debuglink");
	AUTO(elf_data) data = { 0 };
	struct reader reader;
	const char *name;

	if (!section || section->size > PATH_MAX)
		return NULL;
	TRY(elf_read_range(wanted->elf, section->offset, section->size, &data));
	reader = reader_of(elf_data_bytes(&data), section->name);
	name = reader_string(&reader);
	reader_seek(&reader, align_up(reader.offset, 4));
	wanted->checksum = reader_u32(&reader);
	if (!reader.failed && !strchr(name, '/'))
		(void)snprintf(wanted->link, sizeof(wanted->link), "%s", name);
	return NULL;
}

static struct error *check_sum(const struct elf_file *debug, uint32_t expected)
{
	uint8_t block[16 << 10];
	uLong sum = 0;

	if (debug->size > LARGEST_CHECKSUMMED)
		return error_new("%s is too large to confirm without a build id", debug->name);
	for (uint64_t offset = 0; offset < debug->size; offset += sizeof(block)) {
		size_t size = MIN(sizeof(block), debug->size - offset);

		TRY(elf_read(debug, offset, block, size));
		sum = crc32_z(sum, block, size);
	}
	return sum == expected ? NULL : error_new("%s has another checksum", debug->name);
}

static struct error *open_matching(const struct wanted *wanted, int root_fd, const char *path,
				   struct elf_file **result)
{
	AUTO_PTR(elf_file) debug = NULL;
	int fd;

	TRY(open_for_author(wanted->elf->author, root_fd, path, &fd));
	TRY(elf_file_create(fd, path, &debug));
	if (strcmp(debug->build_id, wanted->elf->build_id) != 0)
		return error_new("%s has another build id", path);
	if (!debug->build_id[0])
		TRY(check_sum(debug, wanted->checksum));
	*result = TAKE(debug);
	return NULL;
}

static struct elf_file *try_path(const struct wanted *wanted, int root_fd, const char *path)
{
	struct elf_file *debug = NULL;
	struct error *error;

	/* A link often has the name of the file that holds it. */
	if (!strcmp(path, wanted->elf->name))
		return NULL;
	error = open_matching(wanted, root_fd, path, &debug);
	if (error && (error->code == ENOENT || error->code == ENOTDIR))
		error_destroy(error);
	else
		warn_of(wanted->warnings,
			error_prefix(error, "%s: debug file ignored", wanted->elf->name));
	return debug;
}

static void path_of_build_id(const char *id, char *path, size_t size)
{
	(void)snprintf(path, size, DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", id, id + 2);
}

static struct elf_file *find_in_root(const struct wanted *wanted, int root_fd)
{
	/* What goes before and after the file's directory, in the order that GDB documents. */
	static const char *const places[][2] = { { "", "" },
						 { "", ".debug/" },
						 { DEBUG_DIRECTORY, "" } };
	const char *name = wanted->elf->name, *id = wanted->elf->build_id;
	int directory_size = (int)(basename(name) - name);
	struct elf_file *debug = NULL;
	char path[2 * PATH_MAX];

	if (strlen(id) > 2) {
		path_of_build_id(id, path, sizeof(path));
		debug = try_path(wanted, root_fd, path);
	}
	for (size_t i = 0; !debug && wanted->link[0] && i < ARRAY_COUNT(places); i++) {
		(void)snprintf(path, sizeof(path), "%s%.*s%s%s", places[i][0], directory_size, name,
			       places[i][1], wanted->link);
		debug = try_path(wanted, root_fd, path);
	}
	return debug;
}

struct elf_file *debug_file_find_and_warn(const struct elf_file *elf,
					  const struct debug_search *search,
					  const struct warnings *warnings)
{
	struct wanted wanted = { .elf = elf, .warnings = warnings };
	struct elf_file *debug = NULL;

	if (search && search->found) {
		warn_of(warnings, elf_file_create(fcntl(search->found->fd, F_DUPFD_CLOEXEC, 0),
						  search->found->name, &debug));
		if (debug && !strcmp(debug->build_id, elf->build_id))
			return debug;
		elf_file_destroy(TAKE(debug));
	}
	warn_of(warnings, read_link(&wanted));
	if (search && search->root_fd >= 0)
		debug = find_in_root(&wanted, search->root_fd);
	return debug ? debug : find_in_root(&wanted, -1);
}

struct elf_file *debug_file_find(const struct elf_file *elf, const struct debug_search *search)
{
	return debug_file_find_and_warn(elf, search, NULL);
}

bool debug_file_has_dwarf(const struct elf_file *elf)
{
	const struct elf_section *info = elf_find_section(elf, ".debug_info");

	return info && info->type != SHT_NOBITS && info->size;
}

struct elf_file *debug_file_open_named(const struct debug_search *search, struct author author,
				       const char *path)
{
	struct elf_file *file = NULL;
	int fd;
	struct error *error = open_for_author(author, search->root_fd, path, &fd);

	error_destroy(error ?: elf_file_create(fd, path, &file));
	return file;
}

struct elf_file *debug_file_find_elsewhere(const struct debug_search *search, const char *build_id,
					   const char *path)
{
	return search->find_elsewhere ? search->find_elsewhere(search->context, build_id, path)
				      : NULL;
}

/* Takes `file`, and gives it back if it has the build id. */
static struct elf_file *if_matching(struct elf_file *file, const char *id)
{
	if (file && strcmp(file->build_id, id) != 0)
		elf_file_destroy(TAKE(file));
	return file;
}

static struct elf_file *open_beside(const struct debug_search *search, struct author author,
				    const char *holder, const char *name, const char *id)
{
	int directory_size = name[0] == '/' ? 0 : (int)(basename(holder) - holder);
	char path[2 * PATH_MAX];

	(void)snprintf(path, sizeof(path), "%.*s%s", directory_size, holder, name);
	return if_matching(debug_file_open_named(search, author, path), id);
}

static struct elf_file *find_shared(const struct elf_file *debug, const struct debug_search *search,
				    const char *name, const char *id)
{
	const struct debug_search our_root = { .root_fd = -1 };
	struct elf_file *shared = open_beside(search, debug->author, debug->name, name, id);
	char path[PATH_MAX], real_path[PATH_MAX] = "";

	/* A relative name counts from the debug file itself, and not from a link to it. */
	(void)snprintf(path, sizeof(path), "/proc/self/fd/%d", debug->fd);
	if (!shared && readlink(path, real_path, sizeof(real_path) - 1) > 0)
		shared = open_beside(search, debug->author, real_path, name, id);
	path_of_build_id(id, path, sizeof(path));
	if (!shared)
		shared = open_beside(search, debug->author, "", path, id);
	if (!shared)
		shared = open_beside(&our_root, debug->author, "", path, id);
	/* Debian's have no link by build id, and may be installed here for a container's files. */
	if (!shared && !strncmp(name, DEBUG_DIRECTORY "/", strlen(DEBUG_DIRECTORY "/")) &&
	    !strstr(name, ".."))
		shared = open_beside(&our_root, debug->author, "", name, id);
	return shared ?: if_matching(debug_file_find_elsewhere(search, id, name), id);
}

struct error *debug_file_find_shared(const struct elf_file *debug,
				     const struct debug_search *search, struct elf_file **shared)
{
	const struct elf_section *section = elf_find_section(debug, ".gnu_debugaltlink");
	char id[2 * ELF_BUILD_ID_MAX + 1];
	AUTO(elf_data) data = { 0 };
	struct reader reader;
	const char *name;

	if (!section)
		return NULL;
	TRY(elf_read_range(debug, section->offset, MIN(section->size, PATH_MAX), &data));
	reader = reader_of(elf_data_bytes(&data), section->name);
	name = reader_string(&reader);
	if (reader_left(&reader) < 2 || reader_left(&reader) > ELF_BUILD_ID_MAX)
		return reader_error(&reader, "there is no build id");
	for (char *next = id; !reader_done(&reader); next += 2)
		(void)snprintf(next, 3, "%02x", reader_u8(&reader));
	*shared = find_shared(debug, search, name, id);
	return *shared ? NULL : error_new("%s is missing, or is of another build", name);
}
