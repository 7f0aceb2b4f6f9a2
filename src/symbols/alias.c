#include "symbols/alias.h"

#include <elf.h>

#include "base/numbers.h"

static bool starts_with(const char *name, const char *prefix)
{
	return !strncmp(name, prefix, strlen(prefix));
}

static size_t leading_underscores(const char *name)
{
	/* These are the vdso's documented names, and tell its functions from libc's wrappers. */
	return starts_with(name, "__vdso_") ? 0 : strspn(name, "_");
}

/* glibc's names for calls that stay inside the library. */
static bool is_internal(const char *name)
{
	return starts_with(name, "__GI_") || starts_with(name, "__EI_");
}

bool alias_is_better(const struct elf_symbol *symbol, const struct elf_symbol *rival)
{
	/* Faults, the worst first. */
	const size_t faults[][2] = {
		{ symbol->type == STT_NOTYPE, rival->type == STT_NOTYPE },
		{ symbol->binding == STB_LOCAL, rival->binding == STB_LOCAL },
		{ is_internal(symbol->name), is_internal(rival->name) },
		{ leading_underscores(symbol->name), leading_underscores(rival->name) },
		{ symbol->is_old_version, rival->is_old_version },
		{ symbol->binding == STB_WEAK, rival->binding == STB_WEAK },
		{ symbol->type != STT_GNU_IFUNC, rival->type != STT_GNU_IFUNC },
		{ strlen(symbol->name), strlen(rival->name) },
	};

	for (size_t i = 0; i < ARRAY_COUNT(faults); i++)
		if (faults[i][0] != faults[i][1])
			return faults[i][0] < faults[i][1];
	return strcmp(symbol->name, rival->name) < 0;
}
