#include "symbols/dwarf/source.h"

#include <dwarf.h>
#include <limits.h>
#include <stdio.h>

#include "symbols/dwarf/function_names.h"
#include "symbols/dwarf/scopes.h"

struct unit {
	Dwarf_Die root;
	bool is_read;
	const char *directory;
	struct scopes scopes;
	struct split_unit *split;
};

struct source_index {
	const struct elf_file *elf;
	struct debug_search search;
	struct warnings warnings;
	bool has_warned;
	struct dwarf_copy copy, shared; /* The second is what dwz moved out of the first. */
	VECTOR(struct unit) units;
	/* Numbered down from UINT32_MAX: of a function's copies, linkers keep the first. */
	struct spans spans;
	struct function_names names;
	struct intern paths;
};

void source_index_destroy(struct source_index *index)
{
	if (!index)
		return;
	VECTOR_EACH(unit, &index->units) {
		scopes_deinit(&unit->scopes);
		if (unit->split)
			dwarf_copy_deinit(&unit->split->copy);
		free(unit->split);
	}
	VECTOR_DEINIT(&index->units);
	VECTOR_DEINIT(&index->spans.list);
	function_names_deinit(&index->names);
	intern_deinit(&index->paths);
	dwarf_copy_deinit(&index->copy);
	dwarf_copy_deinit(&index->shared);
	free(index);
}

/* What is wrong with one unit is usually wrong with thousands. */
static void warn_once(struct source_index *index, struct error *error)
{
	if (!error)
		return;
	warn_of(index->has_warned ? NULL : &index->warnings,
		error_prefix(error, "%s: some inlined calls or lines are missing",
			     index->elf->name));
	index->has_warned = true;
}

static struct error *open_shared(struct source_index *index, const struct elf_file *holder)
{
	AUTO_PTR(elf_file) shared = NULL;

	TRY(debug_file_find_shared(holder, &index->search, &shared));
	if (!shared)
		return NULL;
	TRY(dwarf_copy_open(&index->shared, shared, false));
	dwarf_setalt(index->copy.dwarf, index->shared.dwarf);
	return NULL;
}

/* By the units' own ranges, because clang writes no .debug_aranges. */
static struct error *list_units(struct source_index *index)
{
	Dwarf_CU *next = NULL;
	Dwarf_Die root;
	int status;

	while (!(status = dwarf_get_units(index->copy.dwarf, next, &next, NULL, NULL, &root,
					  NULL))) {
		size_t before = index->spans.list.count;

		if (!root.addr)
			continue;
		TRY(VECTOR_PUSH(&index->units, (struct unit){ .root = root }));
		TRY(scopes_add_spans(&root, UINT32_MAX - (uint32_t)(index->units.count - 1),
				     &index->spans));
		index->units.count -= index->spans.list.count == before;
	}
	return status < 0 ? error_new("%s", dwarf_errmsg(-1)) : NULL;
}

struct error *source_index_create(const struct elf_file *elf, const struct elf_file *debug,
				  const struct debug_search *search,
				  const struct warnings *warnings, struct source_index **result)
{
	const struct elf_file *holder = debug_file_has_dwarf(elf) ? elf : debug;
	AUTO_PTR(source_index) index = NULL;

	*result = NULL;
	if (!holder || !debug_file_has_dwarf(holder))
		return NULL;
	index = calloc(1, sizeof *index);
	if (!index)
		return error_no_memory();
	index->elf = elf;
	index->search = search ? *search : (struct debug_search){ .root_fd = -1 };
	if (warnings)
		index->warnings = *warnings;
	TRY(dwarf_copy_open(&index->copy, holder, false));
	warn_once(index, open_shared(index, holder));
	warn_once(index, list_units(index));
	spans_sort(&index->spans);
	*result = TAKE(index);
	return NULL;
}

static struct error *read_unit(struct source_index *index, struct unit *unit)
{
	Dwarf_Attribute attribute;

	unit->is_read = true;
	unit->directory = dwarf_formstring(dwarf_attr(&unit->root, DW_AT_comp_dir, &attribute));
	if (!split_is_skeleton(&unit->root))
		return scopes_read(&unit->scopes, &unit->root, NULL);
	unit->split = calloc(1, sizeof *unit->split);
	if (!unit->split)
		return error_no_memory();
	TRY(split_unit_open(unit->split, &unit->root, &index->copy, index->elf, &index->search));
	return scopes_read(&unit->scopes, &unit->split->root, unit->split);
}

/* NULL if no unit holds `address`. */
static struct unit *find_unit(const struct source_index *index, uint64_t address)
{
	uint32_t number = 0;

	if (!spans_find(&index->spans, address, &number))
		return NULL;
	return &index->units.items[UINT32_MAX - number];
}

uint64_t source_index_prepare(struct source_index *index, uint64_t address)
{
	const uint64_t libdw_line_size = 48;
	struct unit *unit = find_unit(index, address);
	Dwarf_Lines *lines;
	size_t line_count;

	if (!unit || unit->is_read)
		return 0;
	warn_once(index, read_unit(index, unit));
	if (dwarf_getsrclines(&unit->root, &lines, &line_count))
		line_count = 0;
	return line_count * libdw_line_size + unit->scopes.list.count * sizeof(struct scope) +
	       unit->scopes.spans.list.count * sizeof(struct span) +
	       (unit->split ? unit->split->copy.size : 0);
}

static struct error *set_file(struct source_index *index, const struct unit *unit, const char *file,
			      struct named_frame *frame)
{
	char path[PATH_MAX];
	uint32_t id;

	frame->file = file;
	/* Distributions make the directory relative, and libdw has then put it in already. */
	if (!file || file[0] == '/' || !unit->directory || unit->directory[0] != '/')
		return NULL;
	(void)snprintf(path, sizeof path, "%s/%s", unit->directory, file);
	TRY(intern_add(&index->paths, path, strlen(path), &id));
	frame->file = intern_data(&index->paths, id);
	return NULL;
}

static uint32_t number_of(Dwarf_Attribute *attribute)
{
	Dwarf_Word number;

	return dwarf_formudata(attribute, &number) ? 0 : (uint32_t)number;
}

static struct error *set_call_site(struct source_index *index, struct unit *unit, Dwarf_Die *call,
				   struct named_frame *frame)
{
	Dwarf_Attribute attribute;
	const char *file = NULL;
	Dwarf_Files *files;

	frame->line = number_of(dwarf_attr(call, DW_AT_call_line, &attribute));
	if (dwarf_attr(call, DW_AT_call_file, &attribute) &&
	    !dwarf_getsrcfiles(&unit->root, &files, NULL))
		file = dwarf_filesrc(files, number_of(&attribute), NULL, NULL);
	return set_file(index, unit, file, frame);
}

static struct error *set_line(struct source_index *index, struct unit *unit, uint64_t address,
			      struct named_frame *frame)
{
	Dwarf_Line *row = dwarf_getsrc_die(&unit->root, address);
	int line;

	if (!row || dwarf_lineno(row, &line))
		return NULL;
	frame->line = (uint32_t)line;
	return set_file(index, unit, dwarf_linesrc(row, NULL, NULL), frame);
}

struct error *source_index_find(struct source_index *index, uint64_t address,
				struct frame_list *frames)
{
	struct named_frame frame = { .name = "" };
	struct unit *unit = find_unit(index, address);
	uint32_t number = 0;

	if (!unit)
		return NULL;
	if (!unit->is_read)
		warn_once(index, read_unit(index, unit));
	TRY(set_line(index, unit, address, &frame));
	if (!spans_find(&unit->scopes.spans, address, &number))
		return VECTOR_PUSH(&frames->list, frame);
	for (;;) {
		struct scope *scope = &unit->scopes.list.items[number];
		Dwarf_Attribute attribute;

		TRY(function_names_get(&index->names, &scope->die, &frame.name,
				       &frame.linkage_name));
		frame.start_line =
			number_of(dwarf_attr_integrate(&scope->die, DW_AT_decl_line, &attribute));
		if (scope->caller == NO_CALLER)
			return VECTOR_PUSH(&frames->list, frame);
		if (frame.name[0])
			TRY(VECTOR_PUSH(&frames->list, frame));
		TRY(set_call_site(index, unit, &scope->die, &frame));
		number = scope->caller;
	}
}
