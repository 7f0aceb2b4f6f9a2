#include "names/forms.h"

#include <stdio.h>

#include "symbols/demangle.h"

static struct error *add_full_name(struct profile *profile, struct profile_function *function)
{
	const char *linkage_name = profile_string(profile, function->linkage_name);
	const char *suffix = strstr(linkage_name, "@plt") ?: "";
	AUTO_FREE char *symbol = strndup(linkage_name, strlen(linkage_name) - strlen(suffix));
	AUTO_FREE char *demangled = NULL;
	AUTO_FREE char *name = NULL;

	if (!symbol)
		return error_no_memory();
	TRY(demangle(symbol, DEMANGLE_FULL, &demangled));
	if (!demangled) {
		/* What the compiler did not mangle is saved spelled out. */
		if (strchr(symbol, '<'))
			function->name = function->linkage_name;
		return NULL;
	}
	if (asprintf(&name, "%s%s", demangled, suffix) < 0) {
		name = NULL;
		return error_no_memory();
	}
	return profile_add_string(profile, name, &function->name);
}

struct error *names_make_full(struct profile *profile)
{
	AUTO_FREE uint32_t *full = calloc(intern_count(&profile->functions), sizeof *full);

	if (!full)
		return error_no_memory();
	VECTOR_EACH(line, &profile->lines) {
		struct profile_function function = *profile_function(profile, line->function);

		if (!function.linkage_name)
			continue;
		if (!full[line->function]) {
			TRY(add_full_name(profile, &function));
			TRY(profile_add_function(profile, &function, &full[line->function]));
		}
		line->function = full[line->function];
	}
	return NULL;
}

void names_drop_inlined(struct profile *profile)
{
	VECTOR_EACH(location, &profile->locations) {
		if (location->line_count > 1) {
			location->first_line += location->line_count - 1;
			location->line_count = 1;
		}
	}
}
