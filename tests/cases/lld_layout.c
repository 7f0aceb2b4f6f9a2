/*
 * build: clang -O2 -D_GNU_SOURCE -fomit-frame-pointer -fno-optimize-sibling-calls -fuse-ld=lld -Wl,--section-start=.far_text=0x800000 -o $OUT $SRC
 * expect: main;outer;inner;burn
 * why: the code is in two executable segments that start inside shared file pages and differ in
 * address minus file offset
 */
#define INNER_PLACE __attribute__((section(".far_text")))
#include "chain.h"

int main(int argc, char **argv)
{
	outer(seconds_asked(argc, argv));
	return 0;
}
