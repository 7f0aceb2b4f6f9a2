#include "runtime/hotspot/structs.h"

#include <errno.h>
#include <stdio.h>

#include "base/numbers.h"
#include "elf/exports.h"
#include "runtime/memory.h"

enum {
	MOST_ENTRIES = 1 << 14,
	LARGEST_ENTRY = 256,
	LONGEST_NAME = 128
};

enum part {
	ARRAY,
	STRIDE,
	NAME,
	VALUE,
	FIELD,
	IS_STATIC,
	ADDRESS,
	PART_COUNT
};
enum table {
	FIELDS,
	TYPES,
	CONSTANTS,
	TABLE_COUNT
};

static const char *const exported[TABLE_COUNT][PART_COUNT] = {
	{ "gHotSpotVMStructs", "gHotSpotVMStructEntryArrayStride",
	  "gHotSpotVMStructEntryTypeNameOffset", "gHotSpotVMStructEntryOffsetOffset",
	  "gHotSpotVMStructEntryFieldNameOffset", "gHotSpotVMStructEntryIsStaticOffset",
	  "gHotSpotVMStructEntryAddressOffset" },
	{ "gHotSpotVMTypes", "gHotSpotVMTypeEntryArrayStride", "gHotSpotVMTypeEntryTypeNameOffset",
	  "gHotSpotVMTypeEntrySizeOffset" },
	{ "gHotSpotVMIntConstants", "gHotSpotVMIntConstantEntryArrayStride",
	  "gHotSpotVMIntConstantEntryNameOffset", "gHotSpotVMIntConstantEntryValueOffset" },
};

struct vm_symbols {
	uint64_t addresses[TABLE_COUNT][PART_COUNT];
};

struct error *vm_symbols_find(const struct elf_file *elf, struct vm_symbols **symbols)
{
	struct vm_symbols found = { 0 };
	struct elf_export symbol;

	for (int table = 0; table < TABLE_COUNT; table++) {
		for (int part = 0; part < PART_COUNT && exported[table][part]; part++) {
			if (elf_find_export(elf, exported[table][part], &symbol))
				found.addresses[table][part] = symbol.address;
			else
				return table || part
					       ? error_new("it lacks %s", exported[table][part])
					       : NULL;
		}
	}
	*symbols = malloc(sizeof found);
	if (!*symbols)
		return error_no_memory();
	**symbols = found;
	return NULL;
}

void vm_structs_deinit(struct vm_structs *structs)
{
	intern_deinit(&structs->names);
	VECTOR_DEINIT(&structs->values);
}

static uint64_t part_of(const uint8_t *entry, const uint64_t *parts, enum part part, size_t size)
{
	struct reader reader = reader_of((struct bytes){ entry, parts[STRIDE] }, "entry");

	reader_seek(&reader, parts[part]);
	return reader_unsigned(&reader, size);
}

static struct error *add_entry(struct vm_structs *structs, struct memory *memory, enum table table,
			       const uint64_t *parts, const uint8_t *entry)
{
	uint64_t value = part_of(entry, parts, VALUE, table == CONSTANTS ? 4 : 8);
	char name[2 * LONGEST_NAME + 2];
	uint32_t id;

	memory_string(memory, part_of(entry, parts, NAME, 8), name, LONGEST_NAME);
	if (table == FIELDS) {
		char *end = mempcpy(name + strlen(name), "::", 2);

		memory_string(memory, part_of(entry, parts, FIELD, 8), end, LONGEST_NAME);
		if (part_of(entry, parts, IS_STATIC, 4))
			value = part_of(entry, parts, ADDRESS, 8);
	}
	TRY(VECTOR_RESERVE(&structs->values, 1));
	TRY(intern_add(&structs->names, name, strlen(name), &id));
	if (id == structs->values.count)
		structs->values.items[structs->values.count++] = value;
	return NULL;
}

struct error *vm_structs_init(struct vm_structs *structs, const struct vm_symbols *symbols,
			      const struct runtime_process *process)
{
	AUTO(memory) memory = { .process = process };

	for (enum table table = 0; table < TABLE_COUNT; table++) {
		uint64_t parts[PART_COUNT] = { 0 }, count = 0;
		uint8_t entry[LARGEST_ENTRY];

		for (int part = 0; part < PART_COUNT && exported[table][part]; part++)
			parts[part] = memory_number(
				&memory, process->bias + symbols->addresses[table][part], 8);
		while (count < MOST_ENTRIES && !memory.failed && parts[STRIDE] &&
		       parts[STRIDE] <= sizeof entry &&
		       memory_read(&memory, parts[ARRAY] + count * parts[STRIDE], entry,
				   parts[STRIDE]) &&
		       part_of(entry, parts, NAME, 8)) {
			TRY(add_entry(structs, &memory, table, parts, entry));
			count++;
		}
		if (!count || memory.failed)
			return error_with_code(EAGAIN, "its tables cannot be read");
	}
	return NULL;
}

bool vm_has(const struct vm_structs *structs, const char *name)
{
	uint32_t id;

	return intern_find(&structs->names, name, strlen(name), &id);
}

uint64_t vm_need(struct vm_structs *structs, const char *name)
{
	uint32_t id;

	if (intern_find(&structs->names, name, strlen(name), &id))
		return structs->values.items[id];
	structs->lacking = structs->lacking ?: name;
	return 0;
}

uint64_t vm_need_either(struct vm_structs *structs, const char *name, const char *other)
{
	return vm_need(structs, vm_has(structs, other) ? other : name);
}
