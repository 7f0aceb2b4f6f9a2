/*
 * build: $CC -static -Wl,--no-eh-frame-hdr -Wl,--build-id=none -o $OUT $SRC
 * expect: main;outer;inner;burn
 * why: a static file at a fixed address with no .eh_frame_hdr, no PT_GNU_EH_FRAME, no dynamic
 * section and no build id
 */
#include "chain.h"

int main(int argc, char **argv)
{
	outer(seconds_asked(argc, argv));
	return 0;
}
