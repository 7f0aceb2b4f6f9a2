/* A library with a function that its own constructor calls once. */
__attribute__((noipa)) long in_library(long value)
{
	return value + 1;
}

static volatile long sink;

__attribute__((constructor)) static void on_load(void)
{
	sink = in_library(0);
}
