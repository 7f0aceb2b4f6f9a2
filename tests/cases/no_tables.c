/*
 * build: $CC -fno-asynchronous-unwind-tables -fstack-clash-protection -o $OUT $SRC
 * why: there is no unwind data and no frame pointer, and each function has another kind of frame
 */
#include <alloca.h>

#include "case.h"

static FRAME void leaf(void)
{
	spin(20);
}

static FRAME void with_alloca(unsigned size)
{
	char *bytes = alloca(size);

	HOLD(bytes);
	leaf();
}

static FRAME void realigned(unsigned size)
{
	_Alignas(64) char aligned[64];
	char *bytes = alloca(size);

	HOLD(aligned);
	HOLD(bytes);
	leaf();
}

static FRAME void probed(void)
{
	char bytes[100000];

	HOLD(bytes);
	leaf();
}

static FRAME void by_pointer(void)
{
	leaf();
	leaf();
}

static FRAME void choose(unsigned round)
{
	void (*volatile pointer)(void) = by_pointer;

	switch (round % 8) {
	case 0:
		with_alloca(round % 512 + 1);
		break;
	case 1:
		realigned(round % 256 + 1);
		break;
	case 2:
		probed();
		break;
	case 3:
		pointer();
		break;
	case 4:
		with_alloca(9000);
		break;
	case 5:
		realigned(9000);
		break;
	default:
		leaf();
	}
	HOLD(round);
}

int main(int argc, char **argv)
{
	FOR_CPU_SECONDS(seconds_asked(argc, argv))
		for (unsigned round = 0; round < 10000; round++)
			choose(round);
	return 0;
}
