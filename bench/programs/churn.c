/*
 * churn PROCESSES THREADS: keeps that many threads alive, and for each line of its input has each
 * work once, and runs that many processes of a millisecond. Before each line it prints the CPU
 * seconds used so far.
 */
#include <err.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double seconds_on(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void work_until(double end)
{
	while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < end)
		for (volatile int i = 0; i < 10000; i++)
			;
}

static void *run_thread(void *barrier)
{
	for (;;) {
		pthread_barrier_wait(barrier);
		work_until(seconds_on(CLOCK_THREAD_CPUTIME_ID) + 0.0002);
		pthread_barrier_wait(barrier);
	}
	return NULL;
}

static void reap(pid_t child)
{
	int status;

	if (child && (waitpid(child, &status, 0) < 0 || status))
		errx(1, "a child failed");
}

/* A child that is reaped at once may still be running, and its exit is then not counted. */
static void run_processes(char *program, long count)
{
	pid_t zombie = 0, child;

	for (; count > 0; count--, zombie = child) {
		if (posix_spawn(&child, program, NULL, NULL, (char *[]){ program, NULL },
				environ) ||
		    waitid(P_PID, (id_t)child, &(siginfo_t){ 0 }, WEXITED | WNOWAIT))
			errx(1, "cannot run %s", program);
		reap(zombie);
	}
	reap(zombie);
}

static void print_cpu_seconds(void)
{
	struct rusage children;

	getrusage(RUSAGE_CHILDREN, &children);
	printf("%f\n",
	       seconds_on(CLOCK_PROCESS_CPUTIME_ID) +
		       (double)(children.ru_utime.tv_sec + children.ru_stime.tv_sec) +
		       (double)(children.ru_utime.tv_usec + children.ru_stime.tv_usec) * 1e-6);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	static pthread_barrier_t barrier;
	unsigned long threads;

	if (argc != 3) {
		work_until(0.001);
		return 0;
	}
	threads = strtoul(argv[2], NULL, 10);
	pthread_barrier_init(&barrier, NULL, (unsigned)threads + 1);
	for (unsigned long i = 0; i < threads; i++)
		if (pthread_create(&(pthread_t){ 0 }, NULL, run_thread, &barrier))
			errx(1, "cannot start thread %lu", i);
	for (print_cpu_seconds(); getchar() != EOF; print_cpu_seconds()) {
		pthread_barrier_wait(&barrier);
		run_processes(argv[0], strtol(argv[1], NULL, 10));
		pthread_barrier_wait(&barrier);
	}
	return 0;
}
