/* Spends much of its time in a realigning epilogue, where gcc 12 leaves a stale rule for rbp. */
#define HOLD(array) __asm__ volatile("" : : "r"(array) : "memory")

__attribute__((noinline)) static void leaf(int size)
{
	_Alignas(64) char aligned[64];
	char variable[size];

	HOLD(aligned);
	HOLD(variable);
}

__attribute__((noinline)) static void caller(int size)
{
	char variable[size];

	for (int i = 0; i < 100000000; i++)
		leaf(size);
	HOLD(variable);
}

static volatile int asked = 100;

int main(void)
{
	caller(asked);
	return 0;
}
