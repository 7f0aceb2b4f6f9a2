#include "cli/moment.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"

#define DIGITS "0123456789"
#define DAY (86400 * SECOND)

static bool take(const char **text, const char *format, struct tm *time)
{
	struct tm tried = *time;
	const char *rest = strptime(*text, format, &tried);

	if (rest) {
		*text = rest;
		*time = tried;
	}
	return rest;
}

static double take_fraction(const char **text)
{
	double fraction = 0, scale = 1;

	if (**text == '.')
		for (++*text; **text >= '0' && **text <= '9'; ++*text)
			fraction += (**text - '0') * (scale /= 10);
	return fraction;
}

static bool from_seconds(time_t seconds, double fraction, int64_t *time)
{
	*time = 0;
	if (seconds < -(time_t)UINT32_MAX || seconds > 2 * (time_t)UINT32_MAX)
		return false;
	*time = seconds * (int64_t)SECOND + (int64_t)(fraction * (double)SECOND + 0.5);
	return true;
}

/* strptime() lets the 31st of any month pass. */
static bool is_real_day(struct tm date)
{
	int day = date.tm_mday;

	date.tm_hour = date.tm_min = date.tm_sec = 0;
	timegm(&date);
	return date.tm_mday == day;
}

static bool parse_calendar(const char *text, int64_t now, int64_t *time)
{
	time_t seconds = now / (int64_t)SECOND;
	bool is_yesterday = !strncmp(text, "yesterday", strlen("yesterday")), has_day;
	struct tm date, zone = { 0 };
	double fraction = 0;

	localtime_r(&seconds, &date);
	date.tm_hour = date.tm_min = date.tm_sec = 0;
	date.tm_isdst = -1;
	has_day = take(&text, "%Y-%m-%d", &date) || take(&text, "today", &date) ||
		  take(&text, "yesterday", &date);
	if (take(&text, "T%H:%M", &date) || take(&text, " %H:%M", &date)) {
		if (take(&text, ":%S", &date))
			fraction = take_fraction(&text);
	} else if (!has_day) {
		return false;
	}
	if (!is_real_day(date))
		return false;
	date.tm_mday -= is_yesterday;
	if (!*text)
		return from_seconds(mktime(&date), fraction, time);
	return (take(&text, " UTC", &zone) || take(&text, " %z", &zone)) && !*text &&
	       from_seconds(timegm(&date) - zone.tm_gmtoff, fraction, time);
}

static bool parse_epoch(const char *text, int64_t *time)
{
	const char *rest = text + strspn(text, DIGITS);
	double fraction = take_fraction(&rest);

	return strspn(text, DIGITS) && !*rest &&
	       from_seconds(strtoll(text, NULL, 10), fraction, time);
}

/* "90s", "1h30m", "-2d" or "5m ago". A bare number could be a year or a time from 1970. */
static bool parse_ago(const char *text, int64_t now, int64_t *time)
{
	static const struct {
		const char *name;
		uint64_t length;
	} units[] = {
		{ "ms", MILLISECOND }, { "s", SECOND },	       { "min", 60 * SECOND },
		{ "m", 60 * SECOND },  { "h", 3600 * SECOND }, { "d", DAY },
		{ "w", 7 * DAY },
	};
	double ago = 0;

	text += *text == '-';
	do {
		const char *end = text + strspn(text, DIGITS);
		double count = strtod(text, NULL);
		size_t i = 0;

		take_fraction(&end);
		while (i < ARRAY_COUNT(units) &&
		       strncmp(end, units[i].name, strlen(units[i].name)) != 0)
			i++;
		if (end == text || i == ARRAY_COUNT(units))
			return false;
		ago += count * (double)units[i].length;
		text = end + strlen(units[i].name);
	} while (*text && strcmp(text, " ago") != 0);
	*time = ago < (double)now ? now - (int64_t)ago : 0;
	return true;
}

struct error *moment_parse(const char *option, const char *text, int64_t now, int64_t *time)
{
	*time = now;
	if (!strcmp(text, "now") || (*text == '@' && parse_epoch(text + 1, time)) ||
	    parse_ago(text, now, time) || parse_calendar(text, now, time))
		return NULL;
	return error_new("%s takes a time such as 90m, 2d, 14:30, '2026-03-01 14:30', "
			 "2026-03-01T14:30:00Z or @1772375400, not '%s'",
			 option, text);
}
