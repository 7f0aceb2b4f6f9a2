/* For --annotate. The tests find lines by the comments on them. */
#include "../../cases/case.h"

INLINE unsigned long mix(unsigned long x, unsigned long by)
{
	return x / (by | 1) + ~x; /* divides */
}

static FRAME unsigned long callee(unsigned long x)
{
	spin(100000);
	return x + 1;
}

static FRAME unsigned long hot(unsigned long x)
{
	for (unsigned long i = 0; i < 30000; i++)
		x = mix(x, i); /* mixes */
	return callee(x) * 3;  /* calls */
}

int main(int argc, char **argv)
{
	FOR_CPU_SECONDS(seconds_asked(argc, argv))
		HOLD(hot((unsigned long)argc));
	return 0;
}
