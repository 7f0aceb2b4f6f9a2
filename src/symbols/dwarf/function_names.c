#include "symbols/dwarf/function_names.h"

#include <dwarf.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "symbols/demangle.h"

enum {
	REFERENCES_MAX = 16,
	NESTING_MAX = 32,
	NAME_SIZE = 4096,
};

struct spelling {
	char brief[NAME_SIZE], full[NAME_SIZE];
};

void function_names_deinit(struct function_names *names)
{
	map_deinit(&names->by_origin);
	intern_deinit(&names->texts);
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static bool follow(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Die target;

	if (!dwarf_formref_die(dwarf_attr(die, name, &attribute), &target))
		return false;
	*die = target;
	return true;
}

static void append(char *name, const char *part, size_t size, const char *suffix)
{
	size_t used = strlen(name);

	(void)snprintf(name + used, NAME_SIZE - used, "%s%.*s%s", used ? "::" : "",
		       (int)strnlen(part, size), part, suffix);
}

/* Where the template arguments of "find<int>" or "operator< <int>" start; else the end. */
static size_t arguments_of(const char *part)
{
	size_t start = 0;

	if (!strncmp(part, "operator", strlen("operator")))
		start = strlen("operator") + strspn(part + strlen("operator"), "<=>");
	return start + strcspn(part + start, "<");
}

static void add_part(struct spelling *spelling, const char *part)
{
	size_t size = arguments_of(part);

	append(spelling->full, part, NAME_SIZE, "");
	if (!strncmp(part, "<lambda", strlen("<lambda")))
		append(spelling->brief, "{lambda}", NAME_SIZE, "");
	else if (!strncmp(part, "~<lambda", strlen("~<lambda")))
		append(spelling->brief, "~{lambda}", NAME_SIZE, "");
	else
		append(spelling->brief, part, size, part[size] ? "<>" : "");
}

/* Makes `die` its own child that is or holds `target`. DWARF has no links to parents. */
static bool step_towards(Dwarf_Die *die, const Dwarf_Die *target)
{
	Dwarf_Die next;

	if (dwarf_child(die, die) || die->addr > target->addr)
		return false;
	while (die->addr != target->addr && !dwarf_siblingof(die, &next) &&
	       next.addr <= target->addr)
		*die = next;
	return true;
}

/* GCC gives no mangled name to what has internal linkage, like a lambda and all that takes it. */
static void spell_out(struct spelling *spelling, Dwarf_Die declaration, const char *name,
		      unsigned depth)
{
	Dwarf_Die outer;

	for (unsigned i = 0; i < REFERENCES_MAX; i++)
		if (!follow(&declaration, DW_AT_abstract_origin) &&
		    !follow(&declaration, DW_AT_specification))
			break;
	if (!dwarf_diecu(&declaration, &outer, NULL, NULL))
		depth = NESTING_MAX;
	while (depth++ < NESTING_MAX && step_towards(&outer, &declaration) &&
	       outer.addr != declaration.addr) {
		const char *part = text_of(&outer, DW_AT_name);
		int tag = dwarf_tag(&outer);

		if (tag == DW_TAG_subprogram && part) {
			spelling->brief[0] = spelling->full[0] = '\0';
			spell_out(spelling, outer, part, depth + NESTING_MAX / 8);
		} else if (tag == DW_TAG_namespace) {
			add_part(spelling, part ?: "(anonymous namespace)");
		} else if (tag != DW_TAG_lexical_block) {
			add_part(spelling, part					? part
					   : strstr(name, "operator()") == name ? "{lambda}"
										: "{unnamed type}");
		}
	}
	add_part(spelling, name);
}

static bool is_c(Dwarf_Die *die)
{
	Dwarf_Die unit;
	int language = dwarf_diecu(die, &unit, NULL, NULL) ? dwarf_srclang(&unit) : -1;

	return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
	       language == DW_LANG_C11 || language == DW_LANG_Go;
}

static struct error *remember(struct function_names *names, const char *name,
			      const char *linkage_name, uint64_t *numbers)
{
	uint32_t first, second;

	TRY(intern_add(&names->texts, name, strlen(name), &first));
	TRY(intern_add(&names->texts, linkage_name, strlen(linkage_name), &second));
	*numbers = (uint64_t)first << 32 | second;
	return NULL;
}

static struct error *work_out(struct function_names *names, Dwarf_Die *die, bool is_plain,
			      uint64_t *numbers)
{
	const char *symbol =
		text_of(die, DW_AT_linkage_name) ?: text_of(die, DW_AT_MIPS_linkage_name);
	const char *name = text_of(die, DW_AT_name) ?: symbol ?: "";
	AUTO_FREE char *demangled = NULL;
	struct spelling spelling;

	if (symbol)
		TRY(demangle(symbol, DEMANGLE_SHORT, &demangled));
	if (demangled)
		return remember(names, demangled, symbol, numbers);
	/* In C a linkage name is an alias, such as glibc's __GI_strlen. */
	if (is_plain || !name[0])
		return remember(names, name, name, numbers);
	spelling.brief[0] = spelling.full[0] = '\0';
	spell_out(&spelling, *die, name, 0);
	return remember(names, spelling.brief, spelling.full, numbers);
}

struct error *function_names_get(struct function_names *names, Dwarf_Die *die, const char **name,
				 const char **linkage_name)
{
	Dwarf_Die origin = *die;
	struct map_entry *entry;
	uint64_t numbers = 0;

	if (dwarf_tag(die) == DW_TAG_inlined_subroutine)
		follow(&origin, DW_AT_abstract_origin);
	entry = map_find(&names->by_origin, (uintptr_t)origin.addr);
	if (!entry) {
		TRY(work_out(names, &origin, is_c(die), &numbers));
		TRY(map_enter(&names->by_origin, (uintptr_t)origin.addr, &entry));
		entry->number = numbers;
	}
	*name = intern_data(&names->texts, (uint32_t)(entry->number >> 32));
	*linkage_name = intern_data(&names->texts, (uint32_t)entry->number);
	if (*linkage_name == *name)
		*linkage_name = NULL;
	return NULL;
}
