#include "attach/convert.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "attach/attributes.h"
#include "attach/prove.h"
#include "attach/write.h"
#include "base/numbers.h"
#include "rows/sframe/check.h"
#include "rows/sframe/format.h"

void conversion_deinit(struct conversion *conversion)
{
	headers_deinit(&conversion->headers);
	row_set_deinit(&conversion->eh_frame);
	sframe_plan_deinit(&conversion->plan);
}

/* A separate debug file has its program's headers, but no bytes behind them. */
static bool has_code(const struct elf_file *elf)
{
	VECTOR_EACH(section, &elf->sections)
		if ((section->flags & SHF_EXECINSTR) && section->type != SHT_NOBITS &&
		    section->size)
			return true;
	return !elf->sections.count;
}

static struct error *check_kind(const struct elf_file *elf)
{
	if (!elf->arch)
		return error_with_code(ENOEXEC, "it is not for x86-64 or aarch64");
	if (elf->type != ET_EXEC && elf->type != ET_DYN)
		return error_with_code(ENOEXEC, "it is not an executable or a shared library");
	return has_code(elf) ? NULL : error_with_code(ENOEXEC, "it holds no code");
}

static struct error *encode(const struct sframe_plan *plan, uint64_t address, uint8_t **bytes)
{
	*bytes = malloc(sframe_plan_size(plan));
	return *bytes ? sframe_plan_encode(plan, address, *bytes) : error_no_memory();
}

static struct error *compare_with_present(struct conversion *conversion)
{
	const Elf64_Phdr *segment = headers_segment(&conversion->headers, PT_GNU_SFRAME);
	const Elf64_Shdr *section = headers_section(&conversion->headers, SFRAME_SECTION_NAME);
	size_t size = sframe_plan_size(&conversion->plan);
	AUTO(elf_data) present = { 0 };
	AUTO_FREE uint8_t *wanted = NULL;

	conversion->had_sframe = segment || section;
	if (!segment || !section || !(section->sh_flags & SHF_ALLOC) ||
	    section_file_size(section) != size || segment->p_memsz != size ||
	    segment->p_vaddr != section->sh_addr)
		return NULL;
	TRY(elf_read_range(conversion->elf, section->sh_offset, size, &present));
	TRY(encode(&conversion->plan, section->sh_addr, &wanted));
	conversion->is_needless = !memcmp(present.data, wanted, size);
	return NULL;
}

/* Linux's appended signature ends with its length, big-endian, and a fixed line. */
static struct error *measure_signature(const struct elf_file *elf, uint64_t appended,
				       uint64_t *size)
{
	static const char line[] = "~Module signature appended~\n";
	struct {
		uint8_t kind[8];
		uint32_t size;
		char line[sizeof line - 1];
	} trailer;

	*size = 0;
	if (appended < sizeof trailer)
		return NULL;
	TRY(elf_read(elf, elf->size - sizeof trailer, &trailer, sizeof trailer));
	if (!memcmp(trailer.line, line, sizeof trailer.line))
		*size = MIN(appended, sizeof trailer + be32toh(trailer.size));
	return NULL;
}

static struct error *is_all_zero(const struct elf_file *elf, uint64_t start, uint64_t end,
				 bool *is_zero)
{
	static const uint8_t zeros[4096];
	uint8_t bytes[sizeof zeros];

	for (*is_zero = true; *is_zero && start < end; start += sizeof bytes) {
		size_t size = MIN(end - start, sizeof bytes);

		TRY(elf_read(elf, start, bytes, size));
		*is_zero = !memcmp(bytes, zeros, size);
	}
	return NULL;
}

static struct error *look_beyond_elf(const struct conversion *conversion)
{
	const struct elf_file *elf = conversion->elf;
	const char *signature = attributes_signature(elf->fd);
	uint64_t end = headers_end(&conversion->headers, false), signature_size;
	bool is_padding;

	TRY(measure_signature(elf, elf->size - end, &signature_size));
	TRY(is_all_zero(elf, end, elf->size - signature_size, &is_padding));
	if (!is_padding && conversion->is_in_place)
		return error_new("%" PRIu64 " bytes are appended to it, which it may find by their "
				 "offset; convert a copy with -o, and try that",
				 elf->size - end);
	if (!is_padding)
		warn_of(conversion->warnings,
			error_new("%s: warning: the %" PRIu64 " bytes appended to it stay last, at "
				  "a new offset; check that the program still finds them",
				  elf->name, elf->size - end));
	if (signature || signature_size)
		warn_of(conversion->warnings,
			error_new("%s: warning: it has %s, which will not match; sign it again",
				  elf->name, signature ?: "an appended signature"));
	return NULL;
}

struct error *conversion_prepare(struct conversion *conversion)
{
	const struct elf_file *elf = conversion->elf;

	TRY(check_kind(elf));
	TRY(headers_read(elf, &conversion->headers));
	TRY(sframe_plan_keeping_rows(elf, &conversion->options, conversion->warnings,
				     &conversion->plan, &conversion->eh_frame));
	TRY(compare_with_present(conversion));
	return conversion->is_needless ? NULL : look_beyond_elf(conversion);
}

static struct error *check_result(const struct conversion *conversion, int fd, uint64_t *size)
{
	AUTO_PTR(elf_file) result = NULL;
	AUTO(sframe_verdict) verdict = { 0 };
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	if (copy < 0)
		return error_errno(errno, "cannot read it");
	TRY(elf_file_create(copy, conversion->elf->name, &result));
	*size = result->size;
	TRY(prove_same_program(conversion->elf, &conversion->headers, result));
	/* That has shown its .eh_frame to be the original's, at the same address. */
	TRY(sframe_check_against(result, &conversion->eh_frame, &verdict));
	TRY(sframe_verdict_fault(&verdict));
	return sframe_verdict_refusal(
		&verdict, conversion->options.version >= 3 ? SFRAME_FOR_LINUX : SFRAME_FOR_GLIBC);
}

struct error *conversion_write(const struct conversion *conversion, int fd, uint64_t *size)
{
	const struct elf_file *elf = conversion->elf;
	AUTO(layout) layout = { 0 };
	AUTO_FREE uint8_t *sframe = NULL;

	TRY(layout_make(elf, &conversion->headers, sframe_plan_size(&conversion->plan), &layout));
	TRY(encode(&conversion->plan, layout.sframe.sh_addr, &sframe));
	TRY(write_layout(elf, &conversion->headers, &layout, sframe, fd));
	return error_prefix(check_result(conversion, fd, size), "the new file failed its check");
}

struct attach_result conversion_result(const struct conversion *conversion)
{
	const struct sframe_report *report = &conversion->plan.report;
	struct attach_result result = {
		.path = conversion->elf->name,
		.outcome = conversion->had_sframe ? ATTACH_REPLACED : ATTACH_ADDED,
		.old_size = conversion->elf->size,
		.new_size = conversion->elf->size,
		.cfi_bytes = report->cfi_bytes,
		.cfi_bytes_covered = report->cfi_bytes_covered,
		.derived_bytes_covered = report->derived_bytes_covered,
	};

	if (conversion->is_needless)
		result.outcome = ATTACH_UNCHANGED;
	return result;
}
