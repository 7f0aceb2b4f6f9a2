/* maze SECONDS: hardly ever has the same stack twice. */
#include "case.h"

enum {
	DEPTH = 200
};

static void step(int depth);

static FRAME void east(int depth)
{
	step(depth);
	HOLD(depth);
}

static FRAME void west(int depth)
{
	step(depth);
	HOLD(depth);
}

static FRAME void goal(void)
{
	spin(50000);
}

static FRAME void step(int depth)
{
	if (!depth)
		goal();
	else if (random() & 1)
		east(depth - 1);
	else
		west(depth - 1);
	HOLD(depth);
}

int main(int argc, char **argv)
{
	FOR_CPU_SECONDS(seconds_asked(argc, argv))
		step(DEPTH);
	return 0;
}
