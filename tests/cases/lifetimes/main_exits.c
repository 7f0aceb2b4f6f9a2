/*
 * build: $CC -pthread -o $OUT $SRC
 * expect: survivor;...;work
 * why: the main thread is gone, and /proc/PID/maps empty, before another works and forks
 */
#include "family.h"

static pthread_t main_thread;
static double seconds;

FRAME void *survivor(void *unused)
{
	REQUIRE(!pthread_join(main_thread, NULL));
	pause_for_test();
	while (family_seconds() < seconds / 2) {
		pid_t child = fork();

		if (!child) {
			work(0.003);
			_exit(0);
		}
		await(child);
	}
	work(seconds / 2);
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	seconds = seconds_asked(argc, argv);
	main_thread = pthread_self();
	REQUIRE(!pthread_create(&thread, NULL, survivor, NULL));
	pthread_exit(NULL);
}
