#include "profile/load.h"

#include <errno.h>
#include <string.h>

#include "base/numbers.h"
#include "profile/folded_read.h"
#include "profile/gzip.h"
#include "profile/pprof.h"
#include "profile/wide.h"

struct signature {
	const char *start;
	size_t size;
	const char *meaning;
};

#define SIGNATURE(start, meaning)                 \
	{                                         \
		start, sizeof(start) - 1, meaning \
	}

/* Files that are taken for profiles by mistake. */
static const struct signature strangers[] = {
	SIGNATURE("PERFILE2", "perf.data; convert it to folded stacks or pprof first"),
	SIGNATURE("<!DOCTYPE", "a web page or a picture, which cannot be read back"),
	SIGNATURE("<!doctype", "a web page or a picture, which cannot be read back"),
	SIGNATURE("<?xml", "a picture or other XML, which cannot be read back"),
	SIGNATURE("{\"", "JSON, not pprof or folded stacks"),
	SIGNATURE("\177ELF", "a program; profile it with `unspool record`"),
	SIGNATURE("PK\3\4", "a zip archive; unpack it first"),
	SIGNATURE("\3757zXZ", "compressed with xz; unpack it first"),
	SIGNATURE("\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"),
};

static const struct signature byte_order_marks[] = {
	SIGNATURE("\xff\xfe\0\0", "UTF-32LE"),
	SIGNATURE("\0\0\xfe\xff", "UTF-32BE"),
	SIGNATURE("\xff\xfe", "UTF-16LE"),
	SIGNATURE("\xfe\xff", "UTF-16BE"),
};

static const char *recognise(struct bytes file, const struct signature *known, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (file.size >= known[i].size && !memcmp(file.data, known[i].start, known[i].size))
			return known[i].meaning;
	return NULL;
}

/* For a file with no byte order mark. NULL if each byte of ASCII seems to stand for itself. */
static const char *guess_wide_encoding(struct bytes file)
{
	unsigned zeros = 0;

	if (file.size < 8)
		return NULL;
	for (unsigned i = 0; i < 8; i++)
		zeros |= (unsigned)!file.data[i] << i;
	return zeros == 0xaa ? "UTF-16LE" : zeros == 0x55 ? "UTF-16BE" : NULL;
}

/* pprof can start with a newline, but its tags and lengths soon give a byte that no text has. */
static bool is_text(struct bytes file)
{
	for (size_t i = 0; i < MIN(file.size, 32); i++)
		if (file.data[i] < '\t')
			return false;
	return true;
}

static struct error *parse_wide(struct bytes file, const char *encoding, struct profile **profile)
{
	AUTO_FREE uint8_t *text = malloc(file.size / 2 * 3 + 1);
	size_t size, used;

	if (!text)
		return error_no_memory();
	used = wide_to_utf8(file, strstr(encoding, "32") ? 4 : 2, strstr(encoding, "BE"), text,
			    &size);
	if (used < file.size)
		return error_new("its %s text is damaged or cut short at offset %zu", encoding,
				 used);
	return folded_parse((struct bytes){ text, size }, profile);
}

struct error *profile_read(FILE *stream, struct profile **profile)
{
	AUTO(gzip_content) content = { 0 };
	const char *stranger, *encoding;
	struct error *error;
	struct bytes file;

	TRY(gzip_content_read(&content, stream, PPROF_SIZE_LIMIT));
	file = (struct bytes){ content.bytes.items, content.bytes.count };
	if (!file.size)
		return error_new("the file is empty");
	stranger = recognise(file, strangers, ARRAY_COUNT(strangers));
	if (stranger)
		return error_new("this is %s", stranger);
	encoding = recognise(file, byte_order_marks, ARRAY_COUNT(byte_order_marks));
	if (encoding)
		return parse_wide(file, encoding, profile);
	if (is_text(file))
		return folded_parse(file, profile);
	/* pprof that begins with empty fields has its zeros where UTF-16 does, so it goes first. */
	error = pprof_parse(file, profile);
	encoding = error ? guess_wide_encoding(file) : NULL;
	if (!encoding)
		return error;
	error_destroy(error);
	return parse_wide(file, encoding, profile);
}

struct error *profile_load(const char *path, struct profile **profile)
{
	struct error *error;
	FILE *stream;

	if (!strcmp(path, "-"))
		return error_prefix(profile_read(stdin, profile), "standard input");
	stream = fopen(path, "re");
	if (!stream)
		return error_errno(errno, "cannot open %s", path);
	error = profile_read(stream, profile);
	fclose(stream);
	return error_prefix(error, "%s", path);
}
