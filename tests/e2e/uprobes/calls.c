/*
 * calls MODE [LIBRARY]: calls hit() a known number of times. It exits with 1 if a probe has changed
 * a result.
 */
#define _SDT_HAS_SEMAPHORES 1
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

enum {
	THREADS = 4,
	CALLS = 500,
	PATIENCE_MS = 60000
};

__attribute__((section(".probes"))) volatile unsigned short shop_sale_semaphore;
static volatile long sink;

KEEP long hit(long value)
{
	return value + 1;
}

/* Its first instruction is one that the kernel would take for a jump. It is never called. */
__asm__(".text; .type clear, @function; clear: vzeroupper; ret; .size clear, .-clear");

KEEP void sell(void)
{
	if (shop_sale_semaphore)
		STAP_PROBE(shop, sale);
	sink++;
}

KEEP void sell_again(void)
{
	if (shop_sale_semaphore)
		STAP_PROBE(shop, sale);
	sink--;
}

KEEP void repeat(long (*function)(long), long count)
{
	long value = 0;

	for (long i = 0; i < count; i++)
		value = function(value);
	if (value != count)
		exit(1);
}

/* A uprobe's breakpoint is visible in the process's own code. */
static int is_probed(long (*function)(long))
{
	return *(volatile unsigned char *)function == 0xcc;
}

static void await_probe(long (*function)(long))
{
	for (int i = 0; i < PATIENCE_MS && !is_probed(function); i++)
		usleep(1000);
	usleep(100000);
}

__attribute__((constructor)) KEEP void early(void)
{
	repeat(hit, 1);
	sink++;
}

KEEP void *worker(void *unused)
{
	repeat(hit, CALLS);
	sell();
	sell_again();
	return unused;
}

static void run_threads(void)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, worker, NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void *outlive_main(void *unused)
{
	usleep(100000);
	puts("ready");
	fflush(stdout);
	await_probe(hit);
	run_threads();
	exit(0);
	return unused;
}

KEEP void spin(void)
{
	for (int i = 0; i < 20000; i++)
		sink++;
}

KEEP void mix(void)
{
	for (int i = 0; i < 10 * CALLS; i++) {
		repeat(hit, 1);
		spin();
	}
	sink++;
}

static int run_child(void)
{
	int status;

	if (!fork()) {
		usleep((useconds_t)strtol(getenv("GAP_MS") ?: "0", NULL, 10) * 1000);
		worker(NULL);
		_exit(0);
	}
	return wait(&status) < 0 || status;
}

int main(int count, char **arguments)
{
	const char *mode = count > 1 ? arguments[1] : "threads";
	pthread_t thread;

	if (!strcmp(mode, "wait")) {
		outlive_main(NULL);
	} else if (!strcmp(mode, "leaderless")) {
		pthread_create(&thread, NULL, outlive_main, NULL);
		pthread_exit(NULL);
	} else if (!strcmp(mode, "look")) {
		return is_probed(hit) || shop_sale_semaphore;
	} else if (!strcmp(mode, "look-later")) {
		await_probe(hit);
		puts("probed");
		fflush(stdout);
		for (int i = 0; i < PATIENCE_MS && (is_probed(hit) || shop_sale_semaphore); i++)
			usleep(1000);
		return is_probed(hit) || shop_sale_semaphore;
	} else if (!strcmp(mode, "fork")) {
		return run_child();
	} else if (!strcmp(mode, "dlopen")) {
		long (*function)(long) = dlsym(dlopen(arguments[2], RTLD_NOW), "in_library");

		if (count > 3)
			await_probe(function);
		repeat(function, CALLS);
	} else if (!strcmp(mode, "mix")) {
		mix();
	} else {
		run_threads();
	}
	return 0;
}
