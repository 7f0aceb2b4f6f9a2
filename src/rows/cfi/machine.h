/* Running call frame instructions. */
#pragma once

#include "rows/cfi/entry.h"
#include "rows/rows.h"

struct cfi_machine;

/* The machine keeps both pointers. */
MUST_CHECK struct error *cfi_machine_create(const struct cfi_parser *parser, struct row_set *rows,
					    struct cfi_machine **machine);
void cfi_machine_destroy(struct cfi_machine *machine);
DEFINE_AUTO_PTR(cfi_machine)

/* Appends the rows of one FDE; or, if it is damaged, appends none and sets `problem`. */
MUST_CHECK struct error *cfi_machine_run(struct cfi_machine *machine, const struct cfi_entry *fde,
					 const char **problem);
