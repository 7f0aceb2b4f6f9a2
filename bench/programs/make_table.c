/* make_table FILE: makes a table of FILE's .eh_frame as a recording does, and prints its size. */
#include <inttypes.h>

#include "base/numbers.h"
#include "rows/cfi/cfi.h"
#include "table/table.h"

static struct error *make_table(const char *path)
{
	AUTO_PTR(elf_file) elf = NULL;
	AUTO(row_set) rows = { 0 };
	AUTO(table) table = { 0 };
	uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);

	TRY(elf_file_open(path, &elf));
	rows.arch = elf->arch;
	TRY(cfi_read_eh_frame(elf, &rows, NULL));
	TRY(table_build(&rows, &table));
	/* The map that holds a table has a page of its own before the table's. */
	printf("{\"bytes\": %zu, \"kernel_bytes\": %" PRIu64 "}\n", table.size,
	       align_up(table.size, page) + page);
	return NULL;
}

int main(int argc, char **argv)
{
	struct error *error = argc == 2 ? make_table(argv[1]) : error_new("usage: make_table FILE");

	if (!error)
		return EXIT_SUCCESS;
	fprintf(stderr, "make_table: %s\n", error->message);
	error_destroy(error);
	return EXIT_FAILURE;
}
