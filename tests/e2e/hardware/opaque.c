/*
 * Runs through code that no rule describes, in the way that its argument names. Each such function
 * has no CFI, uses the frame pointer as data, and has a frame whose size is known only as it runs.
 */
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define FRAME __attribute__((noinline, used)) static
/* long NAME(callee function, long depth): calls itself `depth` times, and then the function. */
#define OPAQUE(name)                                                                        \
	long name(callee function, long depth);                                             \
	extern const char name##_end[];                                                     \
	__asm__(".text; .p2align 4; .type " #name ", @function\n" #name ":\n"               \
		"push %rbp; mov $1, %ebp; lea 3(%rsi), %rax; and $7, %eax; shl $4, %eax\n"  \
		"sub %rax, %rsp; push %rax; push %rax; call 3f; 3: pop %rax\n"              \
		"test %rsi, %rsi; jz 1f; dec %rsi; call " #name "; jmp 2f; 1: call *%rdi\n" \
		"2: pop %rcx; pop %rcx; add %rcx, %rsp; pop %rbp; ret\n" #name "_end:\n"    \
		".size " #name ", . - " #name)

typedef long (*callee)(void);
typedef long (*opaque_function)(callee function, long depth);

OPAQUE(opaque);
OPAQUE(other);

long throw_and_catch(opaque_function through);

static volatile long count;
static sigjmp_buf back;

FRAME long leaf(void)
{
	for (int i = 0; i < 20; i++)
		count++;
	return count;
}

FRAME long nested(void)
{
	return other(leaf, 1) + 1;
}

FRAME long by_tail_call(void)
{
	return opaque(leaf, 0);
}

FRAME long descend(long depth, callee function) /* NOLINT(misc-no-recursion) */
{
	long result = depth ? descend(depth - 1, function) : function();

	count++;
	return result;
}

FRAME long far_inside(void)
{
	return descend(20, leaf) + 1;
}

FRAME long jump(void)
{
	siglongjmp(back, 1);
}

FRAME long jump_from_other(void)
{
	return other(jump, 2) + 1;
}

FRAME long jump_and_land(void)
{
	if (!sigsetjmp(back, 0))
		opaque(jump_from_other, 2);
	return leaf() + 1;
}

FRAME void on_signal(int number)
{
	/* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c) */
	count += other(leaf, 1) + number;
}

FRAME long be_signalled(void)
{
	raise(SIGUSR1);
	return leaf() + 1;
}

/* Its indirect jump could lead anywhere. */
FRAME long jump_by_pointer(void)
{
	static volatile callee next = jump;

	return next();
}

FRAME long abandon(void)
{
	return jump_by_pointer() + 1;
}

/* Each signal drops a record, until those of the abandoned calls are on top. */
FRAME long be_signalled_often(void)
{
	for (int i = 0; i < 12; i++)
		count += be_signalled();
	return count;
}

FRAME long cover_old_frames(void)
{
	if (!sigsetjmp(back, 0))
		count += abandon();
	return opaque(be_signalled_often, 0) + 1;
}

FRAME long catch_inside(void)
{
	return throw_and_catch(other) + leaf();
}

/* Calls, jumps out and signals at random, so that old return addresses lie all over the stack. */
static unsigned seed = 5, depth, landings;
static sigjmp_buf landing[32];

static unsigned draw(unsigned limit)
{
	seed = seed * 1103515245 + 12345;
	return (seed >> 16) % limit;
}

FRAME long wander(void);

FRAME long land(void) /* NOLINT(misc-no-recursion) */
{
	unsigned old_depth = depth, old_landings = landings;

	if (!sigsetjmp(landing[landings++], 0))
		count += wander();
	depth = old_depth;
	landings = old_landings;
	return count + 1;
}

FRAME long wander(void) /* NOLINT(misc-no-recursion) */
{
	for (unsigned rounds = ++depth > 9 ? 0 : draw(3) + (depth < 3); rounds--;) {
		unsigned choice = draw(12);

		if (choice < 5)
			count += (choice % 2 ? other : opaque)(choice < 3 ? wander : land, draw(3));
		else if (choice == 5)
			count += land();
		else if (choice == 6)
			count += descend(draw(3), wander);
		else if (choice == 7)
			raise(SIGUSR1);
		else if (choice < 10 && landings)
			siglongjmp(landing[draw(landings)], 1);
	}
	depth--;
	return count;
}

static opaque_function anonymous_copy(void)
{
	void *copy = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return memcpy(copy, opaque, (size_t)(opaque_end - (const char *)opaque));
}

FRAME void run(const char *way)
{
	switch (*way) {
	case 'p': /* plain */
		count += opaque(nested, 2) + by_tail_call() + anonymous_copy()(leaf, 1);
		break;
	case 'd': /* deep */
		count += opaque(far_inside, 0) + opaque(leaf, 40) + descend(40, nested);
		break;
	case 'j': /* jumps */
		for (int i = 0; i < 4; i++)
			count += opaque(jump_and_land, i) + descend(i, jump_and_land) + nested();
		break;
	case 's': /* signals */
		for (int i = 0; i < 4; i++)
			count += opaque(be_signalled, i) + nested();
		break;
	case 'o': /* old */
		count += cover_old_frames();
		break;
	case 'r': /* random */
		for (int i = 0; i < 12; i++)
			wander();
		break;
	case 'e': /* exceptions */
		count += opaque(catch_inside, 2) + nested();
		break;
	default:
		while (clock() < CLOCKS_PER_SEC / 4)
			for (int i = 0; i < 10000; i++)
				count += opaque(nested, 2);
	}
	_Exit(0);
}

int main(int argc, char **argv)
{
	signal(SIGUSR1, on_signal);
	/* The first exception takes far longer than the rest. */
	throw_and_catch(other);
	run(argv[argc - 1]);
	return 1;
}
