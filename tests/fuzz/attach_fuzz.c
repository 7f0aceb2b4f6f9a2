/* A whole ELF file: all that is read from one, and then its rewriting by `sframe attach`. */
#include <fcntl.h>

#include "attach/convert.h"
#include "capture/tracers/uprobe_names.h"
#include "elf/exports.h"
#include "elf/symbols.h"
#include "fuzz_rows.h"
#include "rows/gather.h"
#include "symbols/mini_debug.h"
#include "symbols/plt.h"

static void read_symbols(const struct elf_file *elf)
{
	AUTO(elf_symbols) symbols = { 0 };
	struct elf_export export;
	uint64_t last = 0;

	fuzz_succeeds(elf_symbols_add_symtab(&symbols, elf));
	fuzz_succeeds(elf_symbols_add_dynsym(&symbols, elf));
	fuzz_succeeds(mini_debug_add_symbols(&symbols, elf));
	VECTOR_EACH(symbol, &symbols.list) {
		FUZZ_REQUIRE(symbol->address >= last && strlen(symbol->name) > 0);
		FUZZ_REQUIRE(symbol->address + symbol->size >= symbol->address);
		last = symbol->address;
	}
	elf_find_export(elf, "exported", &export);
}

static void read_sections(const struct elf_file *elf)
{
	struct elf_dynamic dynamic = { 0 };
	AUTO(plt) plt = { .elf = elf, .dynamic = &dynamic };
	struct uprobe_site_list probes = { 0 };

	fuzz_succeeds(elf_dynamic_read(elf, &dynamic));
	VECTOR_EACH(section, &elf->sections) {
		AUTO(elf_data) data = { 0 };
		struct plt_target target = { 0 };

		if ((section->flags & SHF_COMPRESSED || !strncmp(section->name, ".z", 2)) &&
		    fuzz_succeeds(elf_read_section(elf, section, &data)))
			FUZZ_REQUIRE(data.size == elf_inflated_size(elf, section));
		if (elf->arch && plt_holds(&plt, section->address) &&
		    fuzz_succeeds(plt_find(&plt, section->address + section->size - 16, &target)))
			FUZZ_REQUIRE(!target.name || strlen(target.name) < elf->size);
	}
	if (fuzz_succeeds(usdt_find_probe(&(struct uprobe_file){ .elf = elf }, "app:*", &probes)))
		FUZZ_REQUIRE(probes.sites.count);
	VECTOR_DEINIT(&probes.sites);
}

static void read_rows(const struct elf_file *elf)
{
	AUTO(row_set) rows = { 0 };
	AUTO(function_ranges) functions = { 0 };

	fuzz_succeeds(cfi_read_functions(elf, &functions));
	if (elf->arch && fuzz_succeeds(rows_gather(elf, NULL, NULL, &rows)))
		fuzz_check_rows(&rows);
}

/* The new file, which has passed the converter's own proof; or NULL if it was refused. */
static struct elf_file *convert(const struct elf_file *elf, struct sframe_options options,
				bool is_in_place)
{
	AUTO(conversion) conversion = { elf, options, .is_in_place = is_in_place };
	AUTO_FD fd = memfd_create("output", MFD_CLOEXEC);
	struct elf_file *result = NULL;
	uint64_t size;

	FUZZ_REQUIRE(fd >= 0);
	if (!fuzz_succeeds(conversion_prepare(&conversion)) || conversion.is_needless ||
	    !fuzz_succeeds(conversion_write(&conversion, fd, &size)))
		return NULL;
	FUZZ_REQUIRE(fuzz_succeeds(elf_file_create(take_fd(&fd), "output", &result)));
	FUZZ_REQUIRE(result->size == size && result->entry == elf->entry);
	return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* No reader looks at this byte of the header's padding. */
	uint8_t way = size > EI_PAD ? data[EI_PAD] : 0;
	struct sframe_options options = { .version = way & 1 ? 2 : 3, .derive = way & 2 };
	AUTO_PTR(elf_file) elf = NULL;
	AUTO_PTR(elf_file) once = NULL;

	if (!fuzz_succeeds(elf_file_of_bytes((struct bytes){ data, size }, "input", &elf)))
		return 0;
	read_symbols(elf);
	read_sections(elf);
	read_rows(elf);
	once = convert(elf, options, way & 4);
	if (once && way & 8) { /* Another version takes the place of the first. */
		options.version = options.version == 2 ? 3 : 2;
		elf_file_destroy(convert(once, options, way & 4));
	}
	return 0;
}
