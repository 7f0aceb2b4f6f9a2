// build: $CC -pthread -o $OUT $SRC
// why: it prints how many microseconds each function spent off the CPU, by its own clocks
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "case.h"

enum {
	ROUNDS = 10
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int go[2], data[2];

static double seconds_away(void)
{
	return seconds_on(CLOCK_MONOTONIC) - cpu_seconds();
}

#define TIMED(total, call)                           \
	do {                                         \
		double before_ = seconds_away();     \
		call;                                \
		(total) += seconds_away() - before_; \
	} while (0)

static FRAME void nap(void)
{
	usleep(20000);
}

static FRAME void blink(void)
{
	usleep(100);
}

static FRAME void take_lock(void)
{
	pthread_mutex_lock(&lock);
	pthread_mutex_unlock(&lock);
}

static FRAME void read_pipe(int fd)
{
	char byte;

	if (read(fd, &byte, 1) != 1)
		abort();
}

static void write_pipe(int fd)
{
	if (write(fd, "", 1) != 1)
		abort();
}

static void *partner(void *unused)
{
	for (int i = 0; i < ROUNDS; i++) {
		read_pipe(go[0]);
		pthread_mutex_lock(&lock);
		usleep(10000);
		write_pipe(data[1]);
		usleep(15000);
		pthread_mutex_unlock(&lock);
	}
	return unused;
}

static FRAME void *rival(void *unused)
{
	burn(0.15);
	return unused;
}

static FRAME void compete(void)
{
	burn(0.15);
}

static void stay_on_this_cpu(void)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(sched_getcpu(), &set);
	sched_setaffinity(0, sizeof set, &set);
}

static FRAME void *stuck(void *unused)
{
	pthread_setname_np(pthread_self(), "stuck");
	take_lock();
	return unused;
}

/* One thread waits for input, and holds a lock that another wants. */
static FRAME void hang(void)
{
	pthread_t thread;

	pthread_mutex_lock(&lock);
	pthread_create(&thread, NULL, stuck, NULL);
	read_pipe(STDIN_FILENO);
	pause();
}

int main(int argc, char **argv)
{
	double napped = 0, read = 0, locked = 0, competed = 0;
	double start = seconds_on(CLOCK_MONOTONIC);
	pthread_t thread;

	if (argc > 1 && !strcmp(argv[1], "hang"))
		hang();
	if (pipe(go) || pipe(data))
		abort();
	pthread_create(&thread, NULL, partner, NULL);
	pthread_setname_np(thread, "partner");
	for (int i = 0; i < ROUNDS; i++) {
		blink();
		TIMED(napped, nap());
		write_pipe(go[1]);
		TIMED(read, read_pipe(data[0]));
		TIMED(locked, take_lock());
	}
	stay_on_this_cpu();
	pthread_create(&thread, NULL, rival, NULL);
	TIMED(competed, compete());
	printf("nap %.0f\nread_pipe %.0f\ntake_lock %.0f\ncompete %.0f\nmain %.0f\n", napped * 1e6,
	       read * 1e6, locked * 1e6, competed * 1e6,
	       (seconds_on(CLOCK_MONOTONIC) - start) * 1e6);
	return 0;
}
