/* Frames of each size and kind that a compiler makes. It needs no headers, so builds for any
 * target. */
void use(void *pointer);
void use_too(void *pointer);

int leaf(int value)
{
	return value * 3;
}

#define FRAME(name, size)            \
	int name(int index)          \
	{                            \
		char bytes[size];    \
		use(bytes);          \
		return bytes[index]; \
	}

FRAME(small_frame, 24)
FRAME(medium_frame, 3000)
FRAME(large_frame, 100000)

int variable_frame(int size)
{
	char bytes[size];

	use(bytes);
	return bytes[0];
}

int realigned_frame(int size)
{
	_Alignas(64) char aligned[64];
	char bytes[size];

	use(aligned);
	use_too(bytes);
	return bytes[0];
}

int long_function(int early)
{
	if (early)
		return 1;
	use(0);
	__asm__ volatile(".fill 70000, 1, 0");
	use_too(0);
	return 2;
}

int medium_function(void)
{
	use(0);
	__asm__ volatile(".fill 400, 1, 0");
	use(0);
	return 2;
}
