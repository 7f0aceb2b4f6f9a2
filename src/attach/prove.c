#include "attach/prove.h"

#include <inttypes.h>

#include "attach/layout.h"
#include "attach/movable.h"
#include "base/numbers.h"
#include "rows/sframe/format.h"

struct range {
	uint64_t start, end;
};

struct proof {
	const struct elf_file *original, *converted;
	const struct headers *old;
	struct headers new;
	VECTOR(struct range) excused; /* Addresses whose bytes are proved another way. */
};

static void proof_deinit(struct proof *proof)
{
	headers_deinit(&proof->new);
	VECTOR_DEINIT(&proof->excused);
}

static struct error *excuse(struct proof *proof, uint64_t address, uint64_t size)
{
	return VECTOR_PUSH(&proof->excused, (struct range){ address, address + size });
}

static struct error *same_bytes(const struct proof *proof, uint64_t was, uint64_t now,
				uint64_t size)
{
	uint8_t before[32 << 10], after[sizeof before];

	for (uint64_t done = 0; done < size; done += sizeof before) {
		size_t part = MIN(size - done, sizeof before);

		TRY(elf_read(proof->original, was + done, before, part));
		TRY(elf_read(proof->converted, now + done, after, part));
		if (memcmp(before, after, part) != 0)
			return error_new("bytes after offset 0x%" PRIx64 " changed", was + done);
	}
	return NULL;
}

static bool is_ours(const struct headers *headers, const Elf64_Shdr *section)
{
	const char *name = headers_name(headers, section);

	return !strcmp(name, SFRAME_SECTION_NAME) || !strcmp(name, PADDING_SECTION);
}

static struct error *prove_section(struct proof *proof, size_t index)
{
	const Elf64_Shdr *was = &proof->old->sections.items[index];
	const Elf64_Shdr *now = &proof->new.sections.items[index];

	if (is_ours(proof->old, was))
		return was->sh_flags & SHF_ALLOC ? excuse(proof, was->sh_addr, was->sh_size) : NULL;
	if (index == proof->old->file.e_shstrndx)
		return same_bytes(proof, was->sh_offset, now->sh_offset, was->sh_size);
	if (was->sh_size != now->sh_size || was->sh_flags != now->sh_flags ||
	    (now->sh_addr - was->sh_addr) % MAX(was->sh_addralign, 1))
		return error_new("its size, flags or alignment changed");
	if (was->sh_addr != now->sh_addr) {
		if (!movable_kind(proof->old, was))
			return error_new("it moved");
		TRY(excuse(proof, was->sh_addr, was->sh_size));
		TRY(excuse(proof, now->sh_addr, now->sh_size));
	} else if ((was->sh_flags & SHF_ALLOC) || was->sh_type == SHT_SYMTAB) {
		return NULL;
	}
	return same_bytes(proof, was->sh_offset, now->sh_offset, section_file_size(was));
}

/* Where the section that began at `address` begins now. */
static uint64_t new_address(const struct proof *proof, uint64_t address)
{
	for (size_t i = 0; i < proof->old->sections.count; i++) {
		const Elf64_Shdr *was = &proof->old->sections.items[i];

		if (was->sh_addr == address && movable_kind(proof->old, was))
			return proof->new.sections.items[i].sh_addr;
	}
	return address;
}

static bool holds_address(int64_t tag)
{
	static const int64_t tags[] = { DT_HASH,   DT_GNU_HASH, DT_SYMTAB, DT_STRTAB,
					DT_VERSYM, DT_VERDEF,	DT_VERNEED };

	for (size_t i = 0; i < ARRAY_COUNT(tags); i++)
		if (tag == tags[i])
			return true;
	return false;
}

static struct error *prove_tags(struct proof *proof, const Elf64_Phdr *was, const Elf64_Phdr *now)
{
	AUTO(elf_data) before = { 0 };
	AUTO(elf_data) after = { 0 };
	Elf64_Dyn *tags;

	TRY(elf_read_range(proof->original, was->p_offset, was->p_filesz, &before));
	TRY(elf_read_range(proof->converted, now->p_offset, was->p_filesz, &after));
	tags = (Elf64_Dyn *)before.data;
	for (size_t i = 0; i < before.size / sizeof *tags && tags[i].d_tag != DT_NULL; i++)
		if (holds_address(tags[i].d_tag))
			tags[i].d_un.d_ptr = new_address(proof, tags[i].d_un.d_ptr);
	if (memcmp(before.data, after.data, before.size) != 0)
		return error_new("a dynamic tag is wrong");
	return excuse(proof, was->p_vaddr, was->p_filesz);
}

static bool is_kept(const Elf64_Phdr *segment)
{
	return segment->p_type != PT_LOAD && segment->p_type != PT_PHDR &&
	       segment->p_type != PT_GNU_SFRAME;
}

static struct error *prove_segment(struct proof *proof, const Elf64_Phdr *was,
				   const Elf64_Phdr *now)
{
	const Elf64_Phdr *load = headers_load_of(&proof->new, now->p_offset, now->p_filesz);

	if (was->p_type != now->p_type || was->p_flags != now->p_flags ||
	    was->p_filesz != now->p_filesz || was->p_memsz != now->p_memsz)
		return error_new("a program header changed");
	if (was->p_type == PT_DYNAMIC)
		TRY(prove_tags(proof, was, now));
	if (was->p_vaddr == now->p_vaddr)
		return NULL;
	if (!load || load->p_vaddr - load->p_offset != now->p_vaddr - now->p_offset)
		return error_new("a moved segment is not loaded");
	TRY(excuse(proof, was->p_vaddr, was->p_filesz));
	TRY(excuse(proof, now->p_vaddr, now->p_filesz));
	return same_bytes(proof, was->p_offset, now->p_offset, was->p_filesz);
}

static struct error *prove_segments(struct proof *proof)
{
	const Elf64_Phdr *now = proof->new.segments.items, *end = now + proof->new.segments.count;

	VECTOR_EACH(was, &proof->old->segments) {
		if (!is_kept(was))
			continue;
		while (now < end && !is_kept(now))
			now++;
		if (now == end)
			return error_new("a program header is missing");
		TRY(prove_segment(proof, was, now++));
	}
	return NULL;
}

/* The new headers may cover only what has moved away, or was in no section. */
static struct error *excuse_headers(struct proof *proof)
{
	const struct headers *new = &proof->new;
	uint64_t start = new->file.e_phoff, end = headers_table_end(new);
	const Elf64_Phdr *load = headers_load_of(new, start, end - start);
	const Elf64_Phdr *first = headers_load_of(new, 0, sizeof(Elf64_Ehdr));
	const Elf64_Phdr *table = headers_segment(new, PT_PHDR);

	if (table && (table->p_offset != start || segment_end(table) != end ||
		      table->p_vaddr - start != load->p_vaddr - load->p_offset))
		return error_new("PT_PHDR is wrong");
	VECTOR_EACH(section, &new->sections) {
		if (!section_file_size(section))
			continue;
		if (section->sh_offset < end && section_end(section) > start)
			return error_new("the program headers overlap %s",
					 headers_name(new, section));
		if (section - new->sections.items >= (ptrdiff_t)proof->old->sections.count ||
		    section->sh_addr ==
			    proof->old->sections.items[section - new->sections.items].sh_addr)
			continue;
		VECTOR_EACH(other, &new->sections)
			if (other != section && section_file_size(other) &&
			    other->sh_offset < section_end(section) &&
			    section_end(other) > section->sh_offset)
				return error_new("%s overlaps %s", headers_name(new, section),
						 headers_name(new, other));
	}
	if (first)
		TRY(excuse(proof, first->p_vaddr, sizeof(Elf64_Ehdr)));
	return excuse(proof, load->p_vaddr + start - load->p_offset, end - start);
}

static int by_start(const void *left, const void *right)
{
	return COMPARE(((const struct range *)left)->start, ((const struct range *)right)->start);
}

static struct error *prove_load(const struct proof *proof, const Elf64_Phdr *was,
				const Elf64_Phdr *now)
{
	uint64_t address = was->p_vaddr, end = was->p_vaddr + was->p_filesz;

	if (now->p_flags != was->p_flags || now->p_vaddr > was->p_vaddr ||
	    (was->p_memsz > was->p_filesz &&
	     now->p_vaddr + now->p_memsz != was->p_vaddr + was->p_memsz))
		return error_new("a loaded segment changed");
	for (size_t i = 0; address < end; i++) {
		struct range next = i < proof->excused.count ? proof->excused.items[i]
							     : (struct range){ end, end };
		uint64_t stop = MIN(next.start, end);

		if (stop > address && stop > now->p_vaddr + now->p_filesz)
			return error_new("a loaded segment is shorter");
		if (stop > address)
			TRY(same_bytes(proof, was->p_offset + address - was->p_vaddr,
				       now->p_offset + address - now->p_vaddr, stop - address));
		address = MAX(address, next.end);
	}
	return NULL;
}

static struct error *prove_loads(struct proof *proof)
{
	const Elf64_Phdr *now = proof->new.segments.items, *end = now + proof->new.segments.count;

	VECTOR_SORT(&proof->excused, by_start);
	VECTOR_EACH(was, &proof->old->segments) {
		if (was->p_type != PT_LOAD)
			continue;
		while (now < end && now->p_type != PT_LOAD)
			now++;
		if (now == end)
			return error_new("a loaded segment is missing");
		TRY(prove_load(proof, was, now++));
	}
	return NULL;
}

struct error *prove_same_program(const struct elf_file *original, const struct headers *old,
				 const struct elf_file *converted)
{
	AUTO(proof) proof = { .original = original, .converted = converted, .old = old };
	uint64_t appended = original->size - headers_end(old, false);

	TRY(headers_read(converted, &proof.new));
	if (proof.new.sections.count < old->sections.count || converted->entry != original->entry ||
	    converted->size - headers_end(&proof.new, false) != appended)
		return error_new("its sections, entry point or length are wrong");
	for (size_t i = 0; i < old->sections.count; i++)
		TRY(error_prefix(prove_section(&proof, i), "section %s",
				 headers_name(old, &old->sections.items[i])));
	TRY(prove_segments(&proof));
	TRY(excuse_headers(&proof));
	TRY(prove_loads(&proof));
	return same_bytes(&proof, original->size - appended, converted->size - appended, appended);
}
