#include "symbols/go_names.h"

#include "base/numbers.h"
#include "rows/go/module.h"

enum {
	MOST_INLINED = 256
};

struct go_names {
	struct go_module module;
	struct elf_data function_data;
	bool gives_source;
};

struct inlined_call {
	const char *name;
	uint32_t start_line;
	uint64_t site; /* An address that has the position of the call. */
};

struct error *go_names_create(const struct elf_file *elf, struct go_names **result)
{
	AUTO_PTR(go_names) names = calloc(1, sizeof *names);

	*result = NULL;
	if (!names)
		return error_no_memory();
	TRY(go_module_read(elf, &names->module));
	if (names->module.table.count)
		*result = TAKE(names);
	return NULL;
}

void go_names_destroy(struct go_names *names)
{
	if (!names)
		return;
	go_module_deinit(&names->module);
	elf_data_deinit(&names->function_data);
	free(names);
}

struct error *go_names_read_source(struct go_names *names, const struct elf_file *elf)
{
	const struct go_module *module = &names->module;

	if (names->gives_source)
		return NULL;
	names->gives_source = true;
	/* Its size is not recorded. It ends with its segment, or where the table begins. */
	return elf_read_address(elf, module->function_data,
				MIN(module->contents.address - module->function_data, ELF_DATA_MAX),
				&names->function_data);
}

static bool read_call(const struct go_names *names, const struct go_function *function,
		      int32_t index, struct inlined_call *call)
{
	const struct go_table *table = &names->module.table;
	struct reader reader = reader_of(elf_data_bytes(&names->function_data), "");
	uint64_t size = table->is_before_1_20 ? 20 : 16;

	reader_seek(&reader, function->inline_tree + size * (uint64_t)index);
	reader_take(&reader, table->is_before_1_20 ? 12 : 4);
	call->name = go_table_name(table, reader_u32(&reader));
	call->site = function->start + reader_u32(&reader);
	call->start_line = table->is_before_1_20 ? 0 : reader_u32(&reader);
	return !reader.failed && call->name && call->site < function->end;
}

static struct named_frame frame_at(const struct go_table *table, const struct go_function *function,
				   uint64_t address, const char *name, uint32_t start_line)
{
	int32_t file = go_table_value(table, function, function->files, address);
	int32_t line = go_table_value(table, function, function->lines, address);

	return (struct named_frame){ .name = name,
				     .file = go_table_file(table, function, file),
				     .line = (uint32_t)MAX(line, 0),
				     .start_line = start_line };
}

struct error *go_names_find(const struct go_names *names, uint64_t address,
			    struct frame_list *frames)
{
	const struct go_table *table = &names->module.table;
	size_t first = frames->list.count;
	struct go_function function;
	struct inlined_call call;

	if (!go_table_find(table, address, &function) || !function.heights)
		return NULL;
	for (int depth = 0; names->gives_source && depth < MOST_INLINED; depth++) {
		int32_t index = go_table_value(table, &function, function.inlined, address);

		if (index < 0)
			return VECTOR_PUSH(&frames->list,
					   frame_at(table, &function, address, function.name,
						    function.start_line));
		if (!read_call(names, &function, index, &call))
			break;
		TRY(VECTOR_PUSH(&frames->list,
				frame_at(table, &function, address, call.name, call.start_line)));
		address = call.site;
	}
	/* Without the whole chain of calls, a line could be another function's. */
	frames->list.count = first;
	return VECTOR_PUSH(&frames->list, (struct named_frame){ .name = function.name });
}
