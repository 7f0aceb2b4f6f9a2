/*
 * build: $CC -o $OUT $SRC
 * expect: main;outer;inner;burn
 * why: mremap, which no record reports, moves an anonymous copy over the whole text segment
 */
#include <link.h>
#include <string.h>
#include <sys/mman.h>

#include "chain.h"

#define PAGE 4096UL

/* The program is the first object, and a result other than zero ends the search. */
static int move_text(struct dl_phdr_info *program, size_t info_size, void *unused)
{
	(void)info_size, (void)unused;
	for (int i = 0; i < program->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &program->dlpi_phdr[i];
		size_t size = (segment->p_vaddr % PAGE + segment->p_memsz + PAGE - 1) & -PAGE;
		void *text = (void *)((program->dlpi_addr + segment->p_vaddr) & -PAGE), *copy;

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (copy == MAP_FAILED)
			return -1;
		madvise(copy, size, MADV_HUGEPAGE);
		memcpy(copy, text, size);
		if (mprotect(copy, size, PROT_READ | PROT_EXEC) ||
		    mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, text) != text)
			return -1;
#ifdef REPORTED
		/* Changing its protection makes the kernel report the anonymous memory. */
		if (mprotect(text, size, PROT_READ | PROT_WRITE | PROT_EXEC) ||
		    mprotect(text, size, PROT_READ | PROT_EXEC))
			return -1;
#endif
	}
	return 1;
}

int main(int argc, char **argv)
{
	if (dl_iterate_phdr(move_text, NULL) < 0)
		return 1;
	outer(seconds_asked(argc, argv));
	return 0;
}
