#include "rows/sframe/generate.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>

#include "rows/cfi/cfi.h"
#include "rows/code/derive.h"
#include "rows/gather.h"
#include "rows/sframe/format.h"
#include "rows/sframe/mend.h"

const char *sframe_omission_text(enum sframe_omission reason)
{
	static const char *const texts[SFRAME_OMIT_COUNT] = {
		[SFRAME_OMIT_NONE] = "nothing is left out",
		[SFRAME_OMIT_NEEDS_VERSION_3] = "only version 3 can express the frame",
		[SFRAME_OMIT_CFA] = "the CFA needs an expression",
		[SFRAME_OMIT_RETURN_ADDRESS] = "the return address is out of SFrame's reach",
		[SFRAME_OMIT_FRAME_POINTER] = "the frame pointer is lost or out of SFrame's reach",
		[SFRAME_OMIT_STACK_POINTER] = "the caller's stack pointer is not the CFA",
		[SFRAME_OMIT_NEW_THREAD] = "the frame differs between a new thread and its parent",
		[SFRAME_OMIT_UNKNOWN] = "the CFA is not known",
	};

	return texts[reason];
}

void sframe_plan_deinit(struct sframe_plan *plan)
{
	VECTOR_DEINIT(&plan->functions);
	VECTOR_DEINIT(&plan->row_area);
	VECTOR_DEINIT(&plan->report.gaps);
}

/* No separate debug file is used, so that the result depends on the file alone. */
static struct error *complete_rows(const struct elf_file *elf, bool derive,
				   const struct warnings *warnings, struct row_set *rows)
{
	AUTO(row_set) debug = { .arch = elf->arch };

	warn_of(warnings, rows_add_go(elf, warnings, rows));
	warn_of(warnings, cfi_read_debug_frame(elf, &debug, warnings));
	TRY(row_set_fill_gaps(rows, &debug));
	TRY(code_add_entry_stub(elf, rows));
	if (derive)
		TRY(rows_add_derived(elf, rows));
	return sframe_mend_rows(elf, rows);
}

struct error *sframe_plan_keeping_rows(const struct elf_file *elf,
				       const struct sframe_options *options,
				       const struct warnings *warnings, struct sframe_plan *plan,
				       struct row_set *eh_frame)
{
	AUTO(row_set) rows = { .arch = elf->arch };

	if (!elf->arch)
		return error_with_code(ENOTSUP, "SFrame is written only for x86-64 and aarch64");
	if (elf->type != ET_EXEC && elf->type != ET_DYN)
		return error_with_code(ENOTSUP, "not an executable or a shared library");
	eh_frame->arch = elf->arch;
	TRY(cfi_read_eh_frame(elf, eh_frame, warnings));
	TRY(row_set_fill_gaps(&rows, eh_frame));
	TRY(complete_rows(elf, options->derive, warnings, &rows));
	TRY(sframe_plan_rows(&rows, options->version, plan));
	if (plan->functions.count)
		return NULL;
	if (plan->report.gaps.count)
		return error_with_code(ENODATA, "none of its code can be described: %s",
				       sframe_omission_text(plan->report.gaps.items[0].reason));
	if (options->derive)
		return error_with_code(ENODATA, "no unwind data, and no code to derive it from");
	return error_with_code(ENODATA, "no unwind data in .eh_frame or .debug_frame; "
					"--derive makes it from the machine code");
}

struct error *sframe_plan_file(const struct elf_file *elf, const struct sframe_options *options,
			       const struct warnings *warnings, struct sframe_plan *plan)
{
	AUTO(row_set) eh_frame = { 0 };

	return sframe_plan_keeping_rows(elf, options, warnings, plan, &eh_frame);
}

static size_t function_table_size(const struct sframe_plan *plan)
{
	return plan->functions.count *
	       (plan->version >= 3 ? SFRAME_V3_FDE_SIZE : SFRAME_V2_FDE_SIZE);
}

size_t sframe_plan_size(const struct sframe_plan *plan)
{
	return SFRAME_HEADER_SIZE + function_table_size(plan) + plan->row_area.count;
}

static void put(uint8_t **at, uint64_t value, size_t size)
{
	memcpy(*at, &value, size);
	*at += size;
}

static void put_header(const struct sframe_plan *plan, uint8_t **at)
{
	bool is_x86_64 = plan->arch == &arch_x86_64;

	put(at, SFRAME_MAGIC, 2);
	put(at, plan->version, 1);
	/* The kernel demands the second flag. Binutils before 2.45 refuses it. */
	put(at, SFRAME_SORTED | (plan->version >= 3 ? SFRAME_PCREL : 0), 1);
	put(at, is_x86_64 ? SFRAME_ABI_X86_64 : SFRAME_ABI_AARCH64, 1);
	put(at, 0, 1); /* No fixed place for the frame pointer. */
	put(at, is_x86_64 ? (uint8_t)SFRAME_X86_64_RA_OFFSET : 0, 1);
	put(at, 0, 1); /* No auxiliary header. */
	put(at, plan->functions.count, 4);
	put(at, plan->row_count, 4);
	put(at, plan->row_area.count, 4);
	put(at, 0, 4); /* The FDEs come first. */
	put(at, function_table_size(plan), 4);
}

struct error *sframe_plan_encode(const struct sframe_plan *plan, uint64_t address, uint8_t *section)
{
	uint8_t *at = section;

	put_header(plan, &at);
	VECTOR_EACH(function, &plan->functions) {
		int64_t start = (int64_t)(function->start - address);

		if (plan->version >= 3)
			put(&at, (uint64_t)start - (uint64_t)(at - section), 8);
		else if (start == (int32_t)start)
			put(&at, (uint64_t)start, 4);
		else
			return error_new("the function at %#" PRIx64
					 " is over 2 GiB from a section "
					 "at %#" PRIx64 ", which only SFrame version 3 allows",
					 function->start, address);
		put(&at, function->size, 4);
		put(&at, function->offset, 4);
		if (plan->version >= 3)
			continue;
		put(&at, function->row_count, 4);
		put(&at, function->info, 1);
		put(&at, function->repeat_size, 1);
		put(&at, 0, 2);
	}
	if (plan->row_area.count)
		memcpy(at, plan->row_area.items, plan->row_area.count);
	return NULL;
}
