#include "capture/tracers/perf_event_names.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/cleanup.h"
#include "base/numbers.h"
#include "capture/tracers/perf_event_pmu.h"

/* All of perf's, so that one that we lack is refused by name. */
#define PERF_MODIFIERS "ukhIGHpPSDWebR"
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name

enum {
	MOST_ALIASES = 5
};

static const struct generic {
	uint32_t type, config;
	const char *names[2];
} generics[] = {
	{ SOFTWARE(CPU_CLOCK), { "cpu-clock" } },
	/* On a CPU's event that is filtered to the target, the two clocks are the same. */
	{ SOFTWARE(CPU_CLOCK), { "task-clock" } },
	{ SOFTWARE(PAGE_FAULTS), { "page-faults", "faults" } },
	{ SOFTWARE(PAGE_FAULTS_MIN), { "minor-faults" } },
	{ SOFTWARE(PAGE_FAULTS_MAJ), { "major-faults" } },
	{ SOFTWARE(CONTEXT_SWITCHES), { "context-switches", "cs" } },
	{ SOFTWARE(CPU_MIGRATIONS), { "cpu-migrations", "migrations" } },
	{ SOFTWARE(ALIGNMENT_FAULTS), { "alignment-faults" } },
	{ SOFTWARE(EMULATION_FAULTS), { "emulation-faults" } },
	{ SOFTWARE(CGROUP_SWITCHES), { "cgroup-switches" } },
	{ HARDWARE(CPU_CYCLES), { "cycles", "cpu-cycles" } },
	{ HARDWARE(INSTRUCTIONS), { "instructions" } },
	{ HARDWARE(CACHE_REFERENCES), { "cache-references" } },
	{ HARDWARE(CACHE_MISSES), { "cache-misses" } },
	{ HARDWARE(BRANCH_INSTRUCTIONS), { "branches", "branch-instructions" } },
	{ HARDWARE(BRANCH_MISSES), { "branch-misses" } },
	{ HARDWARE(BUS_CYCLES), { "bus-cycles" } },
	{ HARDWARE(STALLED_CYCLES_FRONTEND),
	  { "stalled-cycles-frontend", "idle-cycles-frontend" } },
	{ HARDWARE(STALLED_CYCLES_BACKEND), { "stalled-cycles-backend", "idle-cycles-backend" } },
	{ HARDWARE(REF_CPU_CYCLES), { "ref-cycles" } },
};

typedef const char *const aliases[MOST_ALIASES];

static aliases caches[] = {
	[PERF_COUNT_HW_CACHE_L1D] = { "L1-dcache", "l1-d", "l1d", "L1-data" },
	[PERF_COUNT_HW_CACHE_L1I] = { "L1-icache", "l1-i", "l1i", "L1-instruction" },
	[PERF_COUNT_HW_CACHE_LL] = { "LLC", "L2" },
	[PERF_COUNT_HW_CACHE_DTLB] = { "dTLB", "d-tlb", "Data-TLB" },
	[PERF_COUNT_HW_CACHE_ITLB] = { "iTLB", "i-tlb", "Instruction-TLB" },
	[PERF_COUNT_HW_CACHE_BPU] = { "branch", "bpu", "btb", "bpc" },
	[PERF_COUNT_HW_CACHE_NODE] = { "node" },
};

static aliases operations[] = {
	[PERF_COUNT_HW_CACHE_OP_READ] = { "loads", "load", "read" },
	[PERF_COUNT_HW_CACHE_OP_WRITE] = { "stores", "store", "write" },
	[PERF_COUNT_HW_CACHE_OP_PREFETCH] = { "prefetches", "prefetch", "speculative-read",
					      "speculative-load" },
};

static aliases results[] = {
	[PERF_COUNT_HW_CACHE_RESULT_ACCESS] = { "refs", "Reference", "ops", "access" },
	[PERF_COUNT_HW_CACHE_RESULT_MISS] = { "misses", "miss" },
};

static bool parse_generic(const char *name, struct perf_event_attr *attributes)
{
	for (const struct generic *event = generics; event < generics + ARRAY_COUNT(generics);
	     event++) {
		if (!strcmp(name, event->names[0]) ||
		    (event->names[1] && !strcmp(name, event->names[1]))) {
			attributes->type = event->type;
			attributes->config = event->config;
			return true;
		}
	}
	return false;
}

/* Steps over one of the words and the dash after it, and gives its row. */
static bool take_word(const char **text, aliases *rows, size_t count, uint64_t *row)
{
	for (size_t i = 0; i < count * MOST_ALIASES; i++) {
		const char *word = rows[i / MOST_ALIASES][i % MOST_ALIASES], *end;

		if (!word || strncasecmp(*text, word, strlen(word)) != 0)
			continue;
		end = *text + strlen(word);
		if (!*end || (*end == '-' && end[1])) {
			*text = end + (*end == '-');
			*row = i / MOST_ALIASES;
			return true;
		}
	}
	return false;
}

static bool parse_cache(const char *name, struct perf_event_attr *attributes)
{
	uint64_t cache, operation = PERF_COUNT_HW_CACHE_OP_READ;
	uint64_t result = PERF_COUNT_HW_CACHE_RESULT_ACCESS;

	if (!take_word(&name, caches, ARRAY_COUNT(caches), &cache))
		return false;
	take_word(&name, operations, ARRAY_COUNT(operations), &operation);
	take_word(&name, results, ARRAY_COUNT(results), &result);
	if (*name)
		return false;
	attributes->type = PERF_TYPE_HW_CACHE;
	attributes->config = cache | operation << 8 | result << 16;
	return true;
}

static bool parse_raw(const char *name, struct perf_event_attr *attributes)
{
	size_t digits = *name == 'r' ? strspn(name + 1, "0123456789abcdefABCDEF") : 0;

	if (!digits || digits > 16 || name[1 + digits])
		return false;
	attributes->type = PERF_TYPE_RAW;
	attributes->config = strtoull(name + 1, NULL, 16);
	return true;
}

static bool parse_built_in(const char *name, struct perf_event_attr *attributes)
{
	return parse_generic(name, attributes) || parse_cache(name, attributes) ||
	       parse_raw(name, attributes);
}

static void consider_built_in(struct spelling *spelling)
{
	static const char *const ours[] = { "off-cpu", "wall", "alloc" };
	char name[LONGEST_SPELLING];

	for (size_t i = 0; i < ARRAY_COUNT(ours); i++)
		spelling_consider(spelling, ours[i]);
	for (size_t i = 0; i < 2 * ARRAY_COUNT(generics); i++)
		if (generics[i / 2].names[i % 2])
			spelling_consider(spelling, generics[i / 2].names[i % 2]);
	for (size_t cache = 0; cache < ARRAY_COUNT(caches); cache++) {
		for (size_t i = 0; i < ARRAY_COUNT(operations); i++) {
			snprintf(name, sizeof name, "%s-%s", caches[cache][0], operations[i][0]);
			spelling_consider(spelling, name);
			snprintf(name, sizeof name, "%s-%s-misses", caches[cache][0],
				 operations[i][1]);
			spelling_consider(spelling, name);
		}
	}
}

static struct error *parse_name(const char *event, const char *name,
				struct perf_event_attr *attributes)
{
	struct spelling spelling = { .wanted = name };
	bool is_found;

	if (parse_built_in(name, attributes))
		return NULL;
	consider_built_in(&spelling);
	TRY(error_prefix(pmu_find_event(&spelling, attributes, &is_found), "%s", event));
	if (is_found)
		return NULL;
	if (*spelling.nearest)
		return error_new("unknown event '%s'; did you mean %s?", event, spelling.nearest);
	return error_new("unknown event '%s'", event);
}

static struct error *parse_modifiers(const char *modifiers, struct perf_event_attr *attributes)
{
	const char *other = modifiers + strspn(modifiers, "uk");

	if (*other)
		return error_new("the modifier '%s' is not supported, only u and k", other);
	attributes->exclude_user = *modifiers && !strchr(modifiers, 'u');
	attributes->exclude_kernel = *modifiers && !strchr(modifiers, 'k');
	attributes->exclude_hv = *modifiers != '\0';
	return NULL;
}

struct error *perf_event_parse(const char *event, struct perf_event_attr *attributes)
{
	AUTO_FREE char *copy = strdup(event);
	char *rest = copy;

	if (!copy)
		return error_no_memory();
	if (event[strcspn(event, ":/")] == '/') {
		const char *pmu = strsep(&rest, "/");
		char *terms = strsep(&rest, "/");

		if (!rest || !*pmu || !*terms)
			return error_new("'%s' is not of the form PMU/EVENT/", event);
		TRY(error_prefix(pmu_parse(pmu, terms, attributes), "%s", event));
		rest += *rest == ':';
	} else {
		TRY(parse_name(event, strsep(&rest, ":"), attributes));
	}
	return error_prefix(parse_modifiers(rest ?: "", attributes), "%s", event);
}

bool perf_event_has_modifiers(const char *event)
{
	const char *colon = strchr(event, ':');
	struct perf_event_attr ignored;
	char name[LONGEST_SPELLING];

	if (!colon)
		return false;
	snprintf(name, sizeof name, "%.*s", (int)(colon - event), event);
	return !colon[1 + strspn(colon + 1, PERF_MODIFIERS)] || parse_generic(name, &ignored);
}
