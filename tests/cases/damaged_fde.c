/*
 * build: $CC -fno-toplevel-reorder -o $OUT $SRC
 * expect: burn
 * root: any
 * why: one FDE holds an instruction that DWARF does not define; its neighbours are sound.
 * The linker objects too, and leaves .eh_frame_hdr without its table
 */
#include "case.h"

FRAME void sound_before(double seconds)
{
	burn(seconds);
}

FRAME void damaged(double seconds)
{
	__asm__ volatile(".cfi_escape 0x17");
	burn(seconds);
}

FRAME void sound_after(double seconds)
{
	burn(seconds);
}

int main(int argc, char **argv)
{
	double third = seconds_asked(argc, argv) / 3;

	sound_before(third);
	damaged(third);
	sound_after(third);
	return 0;
}
