/*
 * build: set -- -fno-toplevel-reorder $SRC; for twin in a b; do $CC -no-pie -fno-pie -o $OUT.$twin "$@" && $CC -shared -fPIC -Wl,-Bsymbolic -o $OUT.$twin.so "$@" && set -- -DTWIN_B "$@" || exit; done
 * forbid: decoy decoy_caller
 * why: while the profiler is stopped, its ring fills, and then twin b takes the place of twin a
 */
#include <dlfcn.h>
#include <sched.h>
#include <sys/mman.h>

#include "family.h"
#include "twins.h"

#ifdef TWIN_B
#define OUTER b_outer
#else
#define OUTER a_outer
#endif

typedef void (*twin)(int rounds);

/* Each CPU has a ring of its own. */
static void flood(void)
{
	cpu_set_t here;

	CPU_ZERO(&here);
	CPU_SET(sched_getcpu(), &here);
	REQUIRE(!sched_setaffinity(0, sizeof here, &here));
	for (int i = 0; i < 20000; i++)
		munmap(mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
}

static twin load(const char *path, const char *name)
{
	static void *library;

	if (library)
		dlclose(library);
	library = dlopen(path, RTLD_NOW);
	REQUIRE(library);
	return (twin)dlsym(library, name);
}

#define STAGE(name)                        \
	FRAME void name(twin function)     \
	{                                  \
		FOR_CPU_SECONDS(0.15)      \
			function(1000000); \
	}

STAGE(before_loss)
STAGE(a_during_loss)
STAGE(b_during_loss)
STAGE(after_loss)

/* flood.a dlopen|exec PATH_OF_FLOOD. The test stops the profiler from the second pause to the
 * third. */
int main(int argc, char **argv)
{
	twin function = OUTER;

	if (argc == 3) {
		int by_exec = !strcmp(argv[1], "exec");

		pause_for_test();
		if (!by_exec)
			function = load(beside(argv[2], ".a.so"), "a_outer");
		before_loss(function);
		pause_for_test();
		flood();
		a_during_loss(function);
		if (by_exec)
			REQUIRE(!execl(beside(argv[2], ".b"), "flood.b", NULL));
		function = load(beside(argv[2], ".b.so"), "b_outer");
	}
	b_during_loss(function);
	pause_for_test();
	after_loss(function);
	return 0;
}
