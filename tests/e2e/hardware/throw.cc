// An exception cannot pass code that has no CFI, so this one is thrown and caught between such.
using callee = long (*)();

static volatile long count;

__attribute__((noinline)) static long thrower()
{
	if (++count)
		throw 1;
	return 0;
}

static long spin()
{
	for (int i = 0; i < 20; i++)
		count = count + 1;
	return count;
}

extern "C" long throw_and_catch(long (*through)(callee, long))
{
	try {
		return thrower();
	} catch (int) {
		return through(spin, 1) + 1;
	}
}
