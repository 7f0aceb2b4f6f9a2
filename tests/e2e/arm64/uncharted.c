/* uncharted MILLISECONDS: runs in the vdso, in the PLT and in a signal handler, in turn. */
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define FUNCTION __attribute__((noipa))

static long span;
static volatile long sink;

static FUNCTION long now(void)
{
	struct timespec time;

	/* The vdso reads the clock again if it has ticked, and so for ever when it is stepped. */
	if (span)
		clock_gettime(CLOCK_MONOTONIC, &time);
	else
		clock_getres(CLOCK_MONOTONIC, &time); /* NOLINT(*-signal-handler,cert-sig30-c) */
	return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static FUNCTION void in_vdso(void)
{
	for (long end = now() + span; now() < end;)
		sink++;
}

static FUNCTION void in_plt(const char *text)
{
	long end = now() + span;

	do
		for (long i = 0; i <= 10 * span; i++) {
			__asm__ volatile("" : "+r"(text));
			sink += (long)strlen(text);
		}
	while (now() < end);
}

static FUNCTION void leaf(void)
{
	for (long i = 0; i <= 1000 * span; i++)
		sink++;
}

static FUNCTION void handler(int number)
{
	long end = now() + span;

	do
		leaf();
	while (now() < end);
	sink += number;
}

static FUNCTION void with_large_frame(void)
{
	volatile char room[300000];

	room[0] = 0;
	raise(SIGUSR1);
	sink += room[0];
}

static FUNCTION void with_alloca(size_t size)
{
	char *text = alloca(size);

	text[0] = 0;
	in_vdso();
	in_plt(text);
	with_large_frame();
	sink++;
}

int main(int argc, char **argv)
{
	span = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
	signal(SIGUSR1, handler);
	with_alloca(100 * (size_t)argc);
	return 0;
}
