#include "symbols/dwarf/split.h"

#include <dwarf.h>
#include <limits.h>
#include <stdio.h>

#include "base/numbers.h"

static Dwarf_Attribute *either(Dwarf_Die *die, unsigned standard, unsigned gnu,
			       Dwarf_Attribute *attribute)
{
	return dwarf_attr(die, standard, attribute) ?: dwarf_attr(die, gnu, attribute);
}

static const char *file_name_of(Dwarf_Die *skeleton)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(either(skeleton, DW_AT_dwo_name, DW_AT_GNU_dwo_name, &attribute));
}

bool split_is_skeleton(Dwarf_Die *root)
{
	return file_name_of(root);
}

/* A number, an offset or an index as it stands: libdw would look for the section that it is in. */
static uint64_t raw_value(const struct split_unit *split, const Dwarf_Attribute *attribute)
{
	struct reader value;

	if (!attribute)
		return 0;
	/* The copy's sections are padded, so this much is always there. */
	value = reader_of((struct bytes){ attribute->valp, 10 }, "attribute");
	switch (attribute->form) {
	case DW_FORM_sec_offset:
		return reader_unsigned(&value, split->offset_size);
	case DW_FORM_addrx1:
	case DW_FORM_addrx2:
	case DW_FORM_addrx3:
	case DW_FORM_addrx4:
		return reader_unsigned(&value, attribute->form - DW_FORM_addrx1 + 1);
	default:
		return reader_uleb(&value);
	}
}

static struct bytes from_offset(struct bytes bytes, uint64_t offset)
{
	return offset < bytes.size ? (struct bytes){ bytes.data + offset, bytes.size - offset }
				   : (struct bytes){ 0 };
}

/* Asking for a unit's second DIE is what makes libdw open files, so that is never done. */
static uint64_t id_of(Dwarf_Die *root)
{
	Dwarf_Attribute attribute;
	Dwarf_Word id = 0;

	if (dwarf_formudata(dwarf_attr(root, DW_AT_GNU_dwo_id, &attribute), &id))
		dwarf_cu_info(root->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL);
	return id;
}

static bool open_matching(struct split_unit *split, struct elf_file *taken, uint64_t id)
{
	AUTO_PTR(elf_file) file = taken;
	Dwarf_CU *unit = NULL;

	if (!file)
		return false;
	error_destroy(dwarf_copy_open(&split->copy, file, true));
	while (split->copy.dwarf &&
	       !dwarf_get_units(split->copy.dwarf, unit, &unit, NULL, NULL, &split->root, NULL))
		if (split->root.addr && id_of(&split->root) == id)
			return true;
	dwarf_copy_deinit(&split->copy);
	return false;
}

static struct error *find_file(struct split_unit *split, Dwarf_Die *skeleton,
			       const struct elf_file *elf, const struct debug_search *search)
{
	Dwarf_Attribute attribute;
	const char *name = file_name_of(skeleton);
	const char *built_in = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute));
	int beside = (int)(basename(elf->name) - elf->name);
	uint64_t id = id_of(skeleton);
	char paths[3][PATH_MAX];

	if (name[0] == '/' || !built_in)
		(void)snprintf(paths[0], PATH_MAX, "%s", name);
	else
		(void)snprintf(paths[0], PATH_MAX, "%s/%s", built_in, name);
	(void)snprintf(paths[1], PATH_MAX, "%.*s%s", beside, elf->name, name);
	(void)snprintf(paths[2], PATH_MAX, "%.*s%s", beside, elf->name, basename(name));
	for (size_t i = 0; i < ARRAY_COUNT(paths); i++)
		if (open_matching(split, debug_file_open_named(search, elf->author, paths[i]), id))
			return NULL;
	if (open_matching(split, debug_file_find_elsewhere(search, "", paths[0]), id))
		return NULL;
	return error_new("%s is missing, or is of another build", paths[0]);
}

struct error *split_unit_open(struct split_unit *split, Dwarf_Die *skeleton,
			      const struct dwarf_copy *program, const struct elf_file *elf,
			      const struct debug_search *search)
{
	Dwarf_Attribute attribute;

	if (dwarf_cu_info(skeleton->cu, &split->version, NULL, NULL, NULL, NULL,
			  &split->address_size, &split->offset_size) ||
	    !split->address_size || split->address_size > 8)
		return error_new("a skeleton unit is damaged");
	TRY(find_file(split, skeleton, elf, search));
	dwarf_lowpc(skeleton, &split->base_address);
	split->addresses = from_offset(dwarf_copy_section(program, ".debug_addr"),
				       raw_value(split, either(skeleton, DW_AT_addr_base,
							       DW_AT_GNU_addr_base, &attribute)));
	if (split->version >= 5)
		split->ranges = dwarf_copy_section(&split->copy, ".debug_rnglists.dwo");
	else
		split->ranges = from_offset(
			dwarf_copy_section(program, ".debug_ranges"),
			raw_value(split, dwarf_attr(skeleton, DW_AT_GNU_ranges_base, &attribute)));
	return NULL;
}

/* 0, which is no code's address, if there is no such entry. */
static uint64_t address_at(const struct split_unit *split, uint64_t index)
{
	struct reader table = reader_of(split->addresses, ".debug_addr");

	reader_seek(&table, MIN(index, UINT32_MAX) * split->address_size);
	return reader_unsigned(&table, split->address_size);
}

static struct error *add_old_list(const struct split_unit *split, struct reader *list,
				  uint32_t number, struct spans *spans)
{
	uint64_t base = split->base_address;

	for (;;) {
		uint64_t start = reader_unsigned(list, split->address_size);
		uint64_t end = reader_unsigned(list, split->address_size);

		if (!start && !end)
			return NULL;
		if (start == UINT64_MAX >> (64 - 8 * split->address_size))
			base = end;
		else
			TRY(spans_add(spans, base + start, base + end, number));
	}
}

static struct error *add_list(const struct split_unit *split, struct reader *list, uint32_t number,
			      struct spans *spans)
{
	uint64_t base = split->base_address;

	for (;;) {
		uint64_t start = 0, end = 0;

		switch (reader_u8(list)) {
		case DW_RLE_base_addressx:
			base = address_at(split, reader_uleb(list));
			break;
		case DW_RLE_startx_endx:
			start = address_at(split, reader_uleb(list));
			end = address_at(split, reader_uleb(list));
			break;
		case DW_RLE_startx_length:
			start = address_at(split, reader_uleb(list));
			end = start + reader_uleb(list);
			break;
		case DW_RLE_offset_pair:
			start = base + reader_uleb(list);
			end = base + reader_uleb(list);
			break;
		default: /* The end. The other kinds need relocations, which a .dwo cannot have. */
			return NULL;
		}
		if (base || !split->base_address)
			TRY(spans_add(spans, start, end, number));
	}
}

struct error *split_unit_add_spans(const struct split_unit *split, Dwarf_Die *die, uint32_t number,
				   struct spans *spans)
{
	struct reader list = reader_of(split->ranges, "ranges");
	Dwarf_Attribute attribute;
	uint64_t value;

	if (dwarf_attr(die, DW_AT_low_pc, &attribute)) {
		uint64_t start = address_at(split, raw_value(split, &attribute));
		Dwarf_Word size;

		if (dwarf_formudata(dwarf_attr(die, DW_AT_high_pc, &attribute), &size))
			return NULL;
		return spans_add(spans, start, start + size, number);
	}
	if (!dwarf_attr(die, DW_AT_ranges, &attribute))
		return NULL;
	value = raw_value(split, &attribute);
	if (attribute.form == DW_FORM_rnglistx) {
		uint64_t header_size = split->offset_size == 8 ? 20 : 12;

		reader_seek(&list, header_size + MIN(value, UINT32_MAX) * split->offset_size);
		value = header_size + reader_unsigned(&list, split->offset_size);
	}
	reader_seek(&list, value);
	return split->version >= 5 ? add_list(split, &list, number, spans)
				   : add_old_list(split, &list, number, spans);
}
