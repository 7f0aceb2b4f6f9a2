#include "runtime/luajit/interpreter.h"

#include <string.h>

#include "elf/exports.h"
#include "rows/cfi/locate.h"
#include "runtime/luajit/port.h"

enum {
	SMALLEST_INTERPRETER = 8 << 10,
	LARGEST_INTERPRETER = 60 << 10,
	LARGEST_FFI_CALL = 512,
	/* BC_FUNCF, without and with the bytecodes of the bit operators. */
	FIRST_HEADER = 89,
	LATER_FIRST_HEADER = 96,
};

#ifdef __aarch64__
static const struct luajit_port *const port = &luajit_arm64;
#else
static const struct luajit_port *const port = &luajit_x86_64;
#endif

/* One FDE covers the whole interpreter. It saves its registers at once, as no compiler would. */
static void find_interpreter(const struct elf_file *elf, uint64_t *start, uint64_t *size)
{
	AUTO(located_cfi) cfi = { 0 };
	struct error *error = cfi_locate_eh_frame(elf, &cfi);
	struct bytes bytes = cfi.section.bytes;
	const uint8_t *found;

	/* Damage is reported when the file's table is built. */
	if (error) {
		error_destroy(error);
		return;
	}
	for (size_t offset = 8; offset < bytes.size; offset++) {
		int32_t range[2];

		found = memmem(bytes.data + offset, bytes.size - offset, port->rule,
			       sizeof port->rule);
		if (!found)
			return;
		offset = (size_t)(found - bytes.data);
		memcpy(range, found - sizeof range, sizeof range);
		if (range[1] >= SMALLEST_INTERPRETER && range[1] <= LARGEST_INTERPRETER) {
			*start = cfi.section.address + offset - sizeof range +
				 (uint64_t)(int64_t)range[0];
			*size = (uint64_t)range[1];
			return;
		}
	}
}

struct error *luajit_read_layout(const struct elf_file *elf, struct luajit_layout *layout)
{
	AUTO(elf_data) code = { 0 };
	struct elf_export symbol;

	if (elf->arch && elf->arch->elf_machine == port->elf_machine)
		find_interpreter(elf, &layout->start, &layout->size);
	if (!layout->size)
		return elf_find_export(elf, "luaJIT_setmode", &symbol)
			       ? error_new("this LuaJIT is for another architecture, or its "
					   "interpreter has no unwind data")
			       : NULL;
	TRY(elf_read_address(elf, layout->start, layout->size + LARGEST_FFI_CALL, &code));
	if (!port->scan(elf->arch, elf_data_bytes(&code), layout) ||
	    (layout->first_header != FIRST_HEADER && layout->first_header != LATER_FIRST_HEADER))
		return error_new(
			"this build of LuaJIT cannot be read; it must be 2.1, from March 2021 "
			"or later, with GC64 and the JIT compiler");
	return NULL;
}
