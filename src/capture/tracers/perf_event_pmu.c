#include "capture/tracers/perf_event_pmu.h"

#include <errno.h>
#include <glob.h>
#include <string.h>

#include "base/cleanup.h"
#include "process/procfs.h"

#define DEVICES "/sys/bus/event_source/devices"

/* The first line of a file of the PMU's, or NULL. */
static char *read_line(const char *pmu, const char *folder, const char *name)
{
	char *text = NULL;

	error_destroy(proc_read(&text, DEVICES "/%s/%s%s", pmu, folder, name));
	if (text)
		text[strcspn(text, "\n")] = '\0';
	return text;
}

static __u64 *config_of(struct perf_event_attr *attributes, const char *name)
{
	if (!strcmp(name, "config"))
		return &attributes->config;
	if (!strcmp(name, "config1"))
		return &attributes->config1;
	return strcmp(name, "config2") ? NULL : &attributes->config2;
}

/* A format such as "config:0-7,32-35" takes the value's bits from the lowest up. */
static struct error *place_bits(char *format, const char *field, uint64_t value,
				struct perf_event_attr *attributes)
{
	__u64 *config = config_of(attributes, strsep(&format, ":"));

	if (!config)
		return error_new("the field '%s' is in a config word that unspool lacks", field);
	for (char *range; (range = strsep(&format, ","));) {
		unsigned long bit = strtoul(range, &range, 10);
		unsigned long last = *range == '-' ? strtoul(range + 1, NULL, 10) : bit;

		for (; bit <= last && bit < 64; bit++, value >>= 1)
			*config = (*config & ~(1ULL << bit)) | (value & 1) << bit;
	}
	return value ? error_new("the value of '%s' is too large", field) : NULL;
}

static struct error *set_field(const char *pmu, char *term, struct perf_event_attr *attributes)
{
	const char *field = strsep(&term, "=");
	AUTO_FREE char *format = read_line(pmu, "format/", field);
	__u64 *whole = config_of(attributes, field);
	uint64_t value = 1;

	if (term) {
		char *end;

		errno = 0;
		value = strtoull(term, &end, 0);
		if (errno || *end || *term < '0' || *term > '9')
			return error_new("'%s' needs a number, not '%s'", field, term);
	}
	if (format)
		return place_bits(format, field, value, attributes);
	if (!whole)
		return error_new("the PMU '%s' has no event or field '%s'", pmu, field);
	*whole = value;
	return NULL;
}

struct error *pmu_parse(const char *pmu, char *terms, struct perf_event_attr *attributes)
{
	AUTO_FREE char *type = read_line(pmu, "", "type");

	if (!type)
		return error_new("this machine has no PMU '%s'; " DEVICES " lists them", pmu);
	attributes->type = (uint32_t)strtoul(type, NULL, 10);
	for (char *term; (term = strsep(&terms, ","));) {
		AUTO_FREE char *listed = read_line(pmu, "events/", term);
		char *fields = listed ?: term;

		for (char *field; (field = strsep(&fields, ","));)
			TRY(set_field(pmu, field, attributes));
	}
	return NULL;
}

struct error *pmu_find_event(struct spelling *spelling, struct perf_event_attr *attributes,
			     bool *is_found)
{
	__attribute__((cleanup(globfree))) glob_t paths = { 0 };

	*is_found = false;
	if (glob(DEVICES "/*/events/*", 0, NULL, &paths))
		return NULL;
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		char *pmu = paths.gl_pathv[i] + sizeof DEVICES, *name = basename(pmu);

		/* NAME.scale and NAME.unit describe an event. */
		if (strchr(name, '.'))
			continue;
		if (!strcmp(name, spelling->wanted)) {
			*is_found = true;
			return pmu_parse(strsep(&pmu, "/"), name, attributes);
		}
		spelling_consider(spelling, name);
	}
	return NULL;
}
