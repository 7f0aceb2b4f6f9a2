/* Does one thing that a stepper must follow, chosen by its argument. Exits 0 if that worked. */
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used)) static

static volatile int count;
static sigjmp_buf back;
static int ends[2];
static char spare_stack[1 << 16];
static ucontext_t home, away;

FRAME void tick(void)
{
	count++;
}

FRAME void *in_thread(void *unused)
{
	tick();
	return unused;
}

FRAME int threads(void)
{
	pthread_t thread;

	for (int i = 0; i < 2; i++)
		if (pthread_create(&thread, NULL, in_thread, NULL) || pthread_join(thread, NULL))
			return 0;
	return count == 2;
}

FRAME int children(void)
{
	int first = 0, second = 0;

	if (!fork())
		_exit(3);
	wait(&first);
	if (!vfork()) { /* NOLINT: vfork is what is tested. */
		execl("/proc/self/exe", "events", "nothing", NULL);
		_exit(1);
	}
	wait(&second);
	return WEXITSTATUS(first) == 3 && !second;
}

FRAME void on_signal(int signal)
{
	tick();
	if (signal == SIGALRM)
		count += write(ends[1], "", 1) != 1;
	if (signal == SIGUSR2)
		siglongjmp(back, 1);
}

static void handle(int signal, int flags)
{
	sigaltstack(&(stack_t){ .ss_sp = spare_stack, .ss_size = sizeof spare_stack }, NULL);
	sigaction(signal, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = flags }, NULL);
}

FRAME int signals(void)
{
	handle(SIGUSR1, SA_ONSTACK);
	handle(SIGTRAP, 0);
	raise(SIGUSR1);
	raise(SIGCHLD);
	raise(SIGTRAP);
#ifdef __x86_64__
	__asm__ volatile("int3");
#else
	raise(SIGTRAP);
#endif
	return count == 3;
}

FRAME int restart(void)
{
	char byte;

	handle(SIGALRM, SA_RESTART);
	if (pipe(ends))
		return 0;
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 200000 }, NULL);
	return read(ends[0], &byte, 1) == 1 && count == 1;
}

FRAME int jumps(void)
{
	handle(SIGUSR2, SA_ONSTACK);
	if (!sigsetjmp(back, 1))
		raise(SIGUSR2);
	if (!sigsetjmp(back, 0))
		siglongjmp(back, 1);
	return count == 1;
}

FRAME void coroutine(void)
{
	tick();
	swapcontext(&away, &home);
	tick();
}

FRAME int contexts(void)
{
	getcontext(&away);
	away.uc_stack = (stack_t){ .ss_sp = spare_stack, .ss_size = sizeof spare_stack };
	away.uc_link = &home;
	makecontext(&away, coroutine, 0);
	swapcontext(&home, &away);
	swapcontext(&home, &away);
	return count == 2;
}

FRAME int library(void)
{
	void *handle = dlopen("libm.so.6", RTLD_LAZY);
	double (*root)(double) = handle ? dlsym(handle, "cbrt") : NULL;

	return root && root(8) > 1.9 && !dlclose(handle);
}

FRAME int anonymous(void)
{
#ifdef __x86_64__
	/* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
	static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
#else
	/* stp x29, x30, [sp, #-48]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #48; ret */
	static const unsigned code[] = { 0xa9bd7bfd, 0x910003fd, 0xd63f0000, 0xa8c37bfd,
					 0xd65f03c0 };
#endif
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(page, code, sizeof code);
	__builtin___clear_cache(page, (char *)page + sizeof code);
	((void (*)(void (*)(void)))page)(tick);
	return count == 1;
}

FRAME int repeats(void)
{
	char *to = spare_stack;
	size_t size = sizeof spare_stack;

#ifdef __x86_64__
	__asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(7) : "memory");
#else /* Built for ARMv8.0, this is a loop of an exclusive load and store. */
	__atomic_fetch_add(to + size - 1, 7, __ATOMIC_SEQ_CST);
#endif
	return spare_stack[sizeof spare_stack - 1] == 7;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		int (*run)(void);
	} events[] = {
		{ "threads", threads }, { "children", children },   { "signals", signals },
		{ "restart", restart }, { "jumps", jumps },	    { "contexts", contexts },
		{ "library", library }, { "anonymous", anonymous }, { "repeats", repeats },
	};

	for (size_t i = 0; argc > 1 && i < sizeof events / sizeof *events; i++)
		if (!strcmp(argv[1], events[i].name))
			return !events[i].run();
	return 0;
}
