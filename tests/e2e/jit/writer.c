/*
 * A JIT that follows a script, one word of it in each argument. It has two slots for code, and runs
 * each under a thread name that says what the code should be called.
 */
#define _GNU_SOURCE
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../cases/case.h"

enum {
	SLOT_SIZE = 256,
	LOOP_OFFSET = 4
};

/* push %rbp; mov %rsp,%rbp; 1: dec %edi; jnz 1b; pop %rbp; ret */
static const uint8_t loop[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xcf, 0x75, 0xfc, 0x5d, 0xc3 };
/* The same, with two bytes of padding in front. */
static const uint8_t other[] = { 0x90, 0x90, 0x55, 0x48, 0x89, 0xe5,
				 0xff, 0xcf, 0x75, 0xfc, 0x5d, 0xc3 };

static struct {
	uint8_t *slots, *code;
	FILE *map, *dump;
	uint64_t index, uses_ticks, is_buffered;
} jit;

static void put(const uint64_t *words, size_t count)
{
	fwrite(words, sizeof *words, count, jit.dump);
}
#define PUT(...) put((uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }) / 8)

static void begin_record(uint64_t type, uint64_t size)
{
	PUT(type | (16 + size) << 32, jit.uses_ticks
					      ? __builtin_ia32_rdtsc()
					      : (uint64_t)(seconds_on(CLOCK_MONOTONIC) * 1e9));
}

static FILE *create(const char *start, const char *ending)
{
	char path[64];
	FILE *file;

	snprintf(path, sizeof path, "%s%d%s", start, getpid(), ending);
	file = fopen(path, "w+");
	if (!file)
		exit(1);
	return file;
}

static void open_dump(uint64_t uses_ticks)
{
	jit.uses_ticks = uses_ticks;
	jit.dump = create("jit-", ".dump");
	PUT(0x14a695444, 40 | 62UL << 32, (uint64_t)getpid() << 32, 0, uses_ticks);
	if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(jit.dump), 0) == MAP_FAILED)
		exit(1);
}

static void load(const char *name)
{
	uint64_t start = (uint64_t)jit.code;

	memcpy(jit.code, loop, sizeof loop);
	if (jit.map)
		fprintf(jit.map, "%" PRIx64 " %zx %s\n", start, sizeof loop, name);
	if (!jit.dump)
		return;
	begin_record(2, 16 + 2 * 24);
	PUT(start, 2, start, 10);
	fwrite("toy.src", 8, 1, jit.dump);
	PUT(start + LOOP_OFFSET, 11);
	fwrite("toy.src", 8, 1, jit.dump);
	begin_record(0, 40 + strlen(name) + 1 + sizeof loop);
	jit.index++;
	PUT((uint64_t)getpid(), start, start, sizeof loop, jit.index);
	fwrite(name, strlen(name) + 1, 1, jit.dump);
	fwrite(loop, sizeof loop, 1, jit.dump);
}

static void move(void)
{
	uint8_t *from = jit.code;

	jit.code = memcpy(jit.slots + SLOT_SIZE, loop, sizeof loop);
	begin_record(1, 48);
	PUT((uint64_t)getpid(), (uint64_t)jit.code, (uint64_t)from, (uint64_t)jit.code, sizeof loop,
	    jit.index);
}

static FRAME void run(const char *name, double seconds)
{
	prctl(PR_SET_NAME, name);
	FOR_CPU_SECONDS(seconds)
		((void (*)(int))jit.code)(1000000);
}

/* The child goes on with the script, while its parent puts other code in the same place. */
static void split(void)
{
	if (!fork()) {
		jit.map = jit.dump = NULL;
		return;
	}
	usleep(200000);
	if (jit.dump)
		load("only_in_parent");
	fflush(NULL);
	wait(NULL);
	exit(0);
}

static void obey(const char *word)
{
	const char *argument = strchrnul(word, '=') + !!strchr(word, '=');

	if (!strcmp(word, "map"))
		jit.map = create("/tmp/perf-", ".map");
	else if (!strcmp(word, "dump") || !strcmp(word, "ticks"))
		open_dump(!strcmp(word, "ticks"));
	else if (!strcmp(word, "buffer"))
		jit.is_buffered = 1;
	else if (!strncmp(word, "slot=", 5))
		jit.code = jit.slots + SLOT_SIZE * strtol(argument, NULL, 10);
	else if (!strncmp(word, "load=", 5))
		load(argument);
	else if (!strcmp(word, "replace"))
		memcpy(jit.code, other, sizeof other);
	else if (!strcmp(word, "patch"))
		memcpy(jit.code + 1, "\x48\x8b\xec", 3); /* The same mov, spelt another way. */
	else if (!strcmp(word, "move"))
		move();
	else if (!strcmp(word, "fork"))
		split();
	else if (!strcmp(word, "damage"))
		PUT(3UL << 32, 0);
	else if (!strncmp(word, "run=", 4))
		run(argument, 0.2);
	else if (!strncmp(word, "stay=", 5))
		run(argument, 600);
	/* NOLINTNEXTLINE(cert-env33-c) */
	else if (strncmp(word, "sh=", 3) != 0 || system(argument))
		exit(2);
}

int main(int argc, char **argv)
{
	char address[32];

	jit.code = jit.slots = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	snprintf(address, sizeof address, "%p", (void *)jit.code);
	setenv("CODE", address, 1);
	printf("%d\n", getpid());
	fflush(stdout);
	for (int i = 1; i < argc; i++) {
		obey(argv[i]);
		if (!jit.is_buffered)
			fflush(NULL);
	}
	return 0;
}
