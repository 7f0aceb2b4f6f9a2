#include "symbols/dwarf/scopes.h"

#include <dwarf.h>

enum {
	DEPTH_MAX = 1024,
	/* Entries can share a list of ranges, so a small file could stand for any number. */
	SPANS_MAX = 1 << 24,
};

void scopes_deinit(struct scopes *scopes)
{
	VECTOR_DEINIT(&scopes->list);
	VECTOR_DEINIT(&scopes->spans.list);
}

struct error *scopes_add_spans(Dwarf_Die *die, uint32_t number, struct spans *spans)
{
	Dwarf_Addr base = 0, start, end;

	for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;)
		TRY(spans_add(spans, start, end, number));
	return spans->list.count > SPANS_MAX ? error_new("there are too many ranges of code")
					     : NULL;
}

/* Adds `die` if it has code, and then makes it the `caller` of what it holds. */
static struct error *add_scope(struct scopes *scopes, Dwarf_Die *die,
			       const struct split_unit *split, uint32_t *caller)
{
	uint32_t number = (uint32_t)scopes->list.count;
	size_t before = scopes->spans.list.count;

	if (before > SPANS_MAX)
		return error_new("there are too many ranges of code");
	if (!dwarf_hasattr(die, DW_AT_low_pc) && !dwarf_hasattr(die, DW_AT_ranges))
		return NULL;
	TRY(split ? split_unit_add_spans(split, die, number, &scopes->spans)
		  : scopes_add_spans(die, number, &scopes->spans));
	/* A call with no code of its own can still hold one that has some. */
	if (scopes->spans.list.count == before && *caller == NO_CALLER)
		return NULL;
	TRY(VECTOR_PUSH(&scopes->list, (struct scope){ *die, *caller }));
	*caller = number;
	return NULL;
}

static struct error *add_children(struct scopes *scopes, Dwarf_Die *parent,
				  const struct split_unit *split, uint32_t outer, unsigned depth)
{
	Dwarf_Die die;
	int status;

	if (depth > DEPTH_MAX)
		return error_new("entries are nested too deeply");
	for (status = dwarf_child(parent, &die); !status; status = dwarf_siblingof(&die, &die)) {
		uint32_t caller = outer;

		switch (dwarf_tag(&die)) {
		case DW_TAG_subprogram:
			caller = NO_CALLER;
			TRY(add_scope(scopes, &die, split, &caller));
			break;
		case DW_TAG_inlined_subroutine:
			if (outer != NO_CALLER)
				TRY(add_scope(scopes, &die, split, &caller));
			break;
		case DW_TAG_lexical_block:
		case DW_TAG_try_block:
		case DW_TAG_catch_block:
		case DW_TAG_namespace:
		case DW_TAG_module:
		case DW_TAG_class_type:
		case DW_TAG_structure_type:
		case DW_TAG_union_type:
		case DW_TAG_enumeration_type: /* Rust's have methods. */
			break;
		default:
			continue;
		}
		TRY(add_children(scopes, &die, split, caller, depth + 1));
	}
	return status < 0 ? error_new("%s", dwarf_errmsg(-1)) : NULL;
}

struct error *scopes_read(struct scopes *scopes, Dwarf_Die *root, const struct split_unit *split)
{
	struct error *error = add_children(scopes, root, split, NO_CALLER, 0);

	if (error)
		scopes_deinit(scopes);
	spans_sort(&scopes->spans);
	return error;
}
