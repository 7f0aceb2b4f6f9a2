/* What the cases share. They count CPU time, so a busy machine does not cost them samples. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

/* A function that keeps its name and its own frame. */
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif

#define INLINE static inline __attribute__((always_inline))

/* Keeps an otherwise unused array, or value, alive. */
#define HOLD(value) __asm__ volatile("" : : "r"(value) : "memory")

INLINE double seconds_on(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

INLINE double cpu_seconds(void)
{
	return seconds_on(CLOCK_THREAD_CPUTIME_ID);
}

INLINE double seconds_asked(int argc, char **argv)
{
	return argc > 1 ? strtod(argv[1], NULL) : 1;
}

/* Repeats the statement that follows until this thread has used `seconds` more of CPU time. */
#define FOR_CPU_SECONDS(seconds) \
	for (const double end_ = cpu_seconds() + (seconds); cpu_seconds() < end_;)

/* Computes for about a nanosecond a round, and calls nothing. */
INLINE void spin(int rounds)
{
	unsigned long x = 1;

	for (int i = 0; i < rounds; i++) {
		x = x * 31 + 7;
		__asm__ volatile("" : "+r"(x));
	}
}

static FRAME __attribute__((unused)) void burn(double seconds)
{
	FOR_CPU_SECONDS(seconds)
		spin(200000);
}

/* The CPU time of this thread, and of the children that have been waited for. */
INLINE double family_seconds(void)
{
	struct rusage children;

	getrusage(RUSAGE_CHILDREN, &children);
	return cpu_seconds() + (double)(children.ru_utime.tv_sec + children.ru_stime.tv_sec) +
	       (double)(children.ru_utime.tv_usec + children.ru_stime.tv_usec) * 1e-6;
}

/* The file that the case's build line puts beside the program, as $OUT and `suffix`. */
INLINE const char *beside(const char *program, const char *suffix)
{
	static char path[4096];

	snprintf(path, sizeof path, "%s%s", program, suffix);
	return path;
}

/* Mostly a spin that ends before a profiler can react; now and then, one that outlasts that. */
INLINE int varied_rounds(void)
{
	return (long)(cpu_seconds() * 1e6) % 16 ? 1000000 : 40000000;
}
