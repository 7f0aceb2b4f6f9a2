#include "profile/pprof_kind.h"

#include <string.h>

#include "base/numbers.h"

static const char *const prefixes[] = {
	[FRAME_NATIVE] = "[native] ",
	[FRAME_KERNEL] = "[kernel] ",
	[FRAME_MANAGED] = "[managed] ",
};

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

enum frame_kind pprof_kind_of_name(const char *name, const char **path)
{
	for (size_t kind = 0; kind < ARRAY_COUNT(prefixes); kind++) {
		if (prefixes[kind] && starts_with(name, prefixes[kind])) {
			*path = name + strlen(prefixes[kind]);
			return (enum frame_kind)kind;
		}
	}
	*path = name;
	/* perf's converters add the name of a symbol: "[kernel.kallsyms]_text". */
	if (starts_with(name, "[kernel.kallsyms]"))
		return FRAME_KERNEL;
	return strcmp(name, PROFILE_TRUNCATED) ? FRAME_NATIVE : FRAME_TRUNCATED;
}

const char *pprof_kind_prefix(enum frame_kind kind, const char *path)
{
	const char *as_read;

	if (pprof_kind_of_name(path, &as_read) == kind && as_read == path)
		return "";
	return kind < ARRAY_COUNT(prefixes) && prefixes[kind] ? prefixes[kind] : "";
}
