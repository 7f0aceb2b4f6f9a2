/* The values that options take. */
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/numbers.h"
#include "cli/cli.h"

#define DIGITS "0123456789"

struct unit {
	const char *name;
	uint64_t scale;
};

struct error *cli_option_error(int result, char **argv)
{
	const char *word = argv[optind - 1];
	bool is_long = strncmp(word, "--", 2) == 0;

	if (result == ':')
		return error_new("%s needs a value", word);
	if (is_long && optopt && strchr(word, '='))
		return error_new("%.*s takes no value", (int)strcspn(word, "="), word);
	if (optopt)
		return error_new("unknown option -%c", optopt);
	return error_new("unknown option %s", word);
}

struct error *cli_parse_number(const char *option, const char *text, uint64_t least, uint64_t most,
			       uint64_t *number)
{
	errno = 0;
	*number = strtoull(text, NULL, 10);
	if (!*text || text[strspn(text, DIGITS)] || errno || *number < least || *number > most)
		return error_new("%s takes a whole number from %" PRIu64 " to %" PRIu64
				 ", not '%s'",
				 option, least, most, text);
	return NULL;
}

struct error *cli_parse_address(const char *option, const char *text, uint64_t *address)
{
	char *end;

	errno = 0;
	*address = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
	if (!strspn(text, DIGITS) || *end || errno)
		return error_new("%s needs a number such as 0x25000, not '%s'", option, text);
	return NULL;
}

/* A decimal number and one of `units`. The limit leaves room to add a few such values. */
static bool parse_scaled(const char *text, const struct unit *units, size_t count, uint64_t *value)
{
	size_t length = strspn(text, DIGITS ".");
	char *end;
	double number = strtod(text, &end);

	if (!length || end != text + length)
		return false;
	for (size_t i = 0; i < count; i++) {
		double scaled = number * (double)units[i].scale + 0.5;

		if (strcasecmp(end, units[i].name) == 0 && scaled < 0x1p61) {
			*value = (uint64_t)scaled;
			return true;
		}
	}
	return false;
}

struct error *cli_parse_duration(const char *option, const char *text, uint64_t *nanoseconds)
{
	static const struct unit units[] = {
		{ "", SECOND },	      { "ms", MILLISECOND },  { "s", SECOND },
		{ "m", 60 * SECOND }, { "h", 3600 * SECOND }, { "us", MILLISECOND / 1000 },
	};

	if (!parse_scaled(text, units, ARRAY_COUNT(units), nanoseconds))
		return error_new("%s takes a time such as 30, 0.5, 200ms or 5m, not '%s'", option,
				 text);
	return NULL;
}

struct error *cli_parse_size(const char *option, const char *text, uint64_t *bytes)
{
	static const struct unit units[] = {
		{ "", 1 },	     { "K", 1ULL << 10 }, { "M", 1ULL << 20 },
		{ "G", 1ULL << 30 }, { "T", 1ULL << 40 },
	};

	if (!parse_scaled(text, units, ARRAY_COUNT(units), bytes))
		return error_new("%s takes a size such as 4096, 64K or 1.5G, not '%s'", option,
				 text);
	return NULL;
}

static bool has_id(const struct id_list *list, pid_t id)
{
	VECTOR_EACH(known, &list->ids)
		if (*known == id)
			return true;
	return false;
}

struct error *cli_parse_ids(const char *option, const char *text, struct id_list *list)
{
	AUTO_FREE char *copy = strdup(text);
	char *rest = copy;

	if (!copy)
		return error_no_memory();
	while (rest) {
		uint64_t id;
		struct error *error =
			cli_parse_number(option, strsep(&rest, ","), 1, INT32_MAX, &id);

		if (error) {
			error_destroy(error);
			return error_new("%s takes ids separated by commas, not '%s'", option,
					 text);
		}
		if (!has_id(list, (pid_t)id))
			TRY(VECTOR_PUSH(&list->ids, (pid_t)id));
	}
	return NULL;
}
