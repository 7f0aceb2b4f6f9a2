/* Finds what attaching moves or adds, as a running program would, and prints what it finds. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <link.h>
#include <stdio.h>
#include <string.h>

enum {
	SEGMENT_SFRAME = 0x6474e554
};

static __thread volatile int local = 7;
static volatile char bss[1 << 16];

static const unsigned char *loaded(const struct dl_phdr_info *file, const Elf64_Phdr *segment)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	return (const unsigned char *)(file->dlpi_addr + segment->p_vaddr);
}

static void show_build_id(const unsigned char *at, size_t size)
{
	for (const unsigned char *end = at + size; at < end;) {
		const Elf64_Nhdr *note = (const Elf64_Nhdr *)at;
		const unsigned char *contents = at + sizeof *note + ((note->n_namesz + 3) & ~3U);

		for (size_t i = 0; note->n_type == NT_GNU_BUILD_ID && i < note->n_descsz; i++)
			printf("%02x", contents[i]);
		at = contents + ((note->n_descsz + 3) & ~3U);
	}
}

int main(void);

static int show(struct dl_phdr_info *file, size_t size, void *version)
{
	const Elf64_Phdr *end = file->dlpi_phdr + file->dlpi_phnum;
	int is_ours = 0;

	(void)size;
	for (const Elf64_Phdr *segment = file->dlpi_phdr; segment < end; segment++)
		is_ours |= segment->p_type == PT_LOAD &&
			   (size_t)main - (size_t)loaded(file, segment) < segment->p_memsz;
	for (const Elf64_Phdr *segment = file->dlpi_phdr; is_ours && segment < end; segment++) {
		if (segment->p_type == PT_NOTE)
			show_build_id(loaded(file, segment), segment->p_memsz);
		if (segment->p_type == SEGMENT_SFRAME &&
		    !memcmp(loaded(file, segment), "\xe2\xde", 2))
			*(int *)version = loaded(file, segment)[2];
	}
	return is_ours;
}

int main(void)
{
	int version = 0, sum = local;

	for (size_t i = 0; i < sizeof bss; i++)
		sum += bss[i];
	dl_iterate_phdr(show, &version);
	printf(" sum %d, SFrame %d\n", sum, version);
	return 0;
}
