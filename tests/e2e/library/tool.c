/*
 * tool OBJECT PROGRAM[,PROGRAM] KEPT COMMAND...
 * Prints a line for each stack by callback and by id, then what it has found out about the library.
 */
#include <bpf/libbpf.h>
#include <err.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unspool/unspool.h>

#define UNUSED __attribute__((unused))
#define CHECK(condition) ((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, #condition))

static struct unspool *unspool;
static uint64_t first_id;
static int libbpf_lines;

static void print(const char *how, const struct unspool_stack *stack)
{
	static const char *const marks[] = { "", "_[k]", "_[j]" };

	printf("%s%s", how, stack->truncated ? ";[truncated]" : "");
	for (size_t i = stack->frame_count; i-- > 0;)
		printf(";%s%s", stack->frames[i]->function,
		       stack->frames[i]->is_inlined ? "_[i]" : marks[stack->frames[i]->kind]);
	printf(" 1\n");
}

static void on_stack(void *child, const struct unspool_stack *stack)
{
	CHECK(stack->pid == *(pid_t *)child && stack->value == 7);
	CHECK(unspool_work(unspool) == -EBUSY);
	first_id = first_id ?: stack->id;
	print("callback", stack);
}

static int on_id(UNUSED void *context, void *id, UNUSED size_t size)
{
	const struct unspool_stack *stack;
	int result = unspool_find(unspool, *(uint64_t *)id, &stack);

	CHECK(result == -ENOENT || (!result && stack->id == *(uint64_t *)id));
	if (!result)
		print("id", stack);
	return 0;
}

static void on_message(UNUSED void *context, enum unspool_level level, const char *text)
{
	fprintf(stderr, "%s: %s\n", level == UNSPOOL_ERROR ? "error" : "warning", text);
}

static int count_line(UNUSED enum libbpf_print_level level, UNUSED const char *format,
		      UNUSED va_list arguments)
{
	return ++libbpf_lines;
}

static void try_bad_options(void)
{
	struct {
		struct unspool_options known;
		long unknown;
	} newer = { { sizeof newer }, 1 };
	struct unspool_options options = { sizeof options };
	pid_t absent = INT32_MAX;

	CHECK(unspool_create(&newer.known, &unspool) == -E2BIG);
	CHECK(unspool_create(&(struct unspool_options){ 0 }, &unspool) == -EINVAL);
	CHECK(unspool_create(&options, &unspool) == -EINVAL);
	options.pids = &absent;
	options.pid_count = 1;
	CHECK(unspool_create(&options, &unspool) == -ESRCH && !unspool);
}

static struct bpf_object *load(const char *path, char *names)
{
	struct bpf_object *object = bpf_object__open(path);
	struct bpf_program *program;

	CHECK(object);
	bpf_object__for_each_program(program, object)
	{
		bpf_program__set_autoload(program, false);
	}
	for (const char *name; (name = strsep(&names, ","));) {
		program = bpf_object__find_program_by_name(object, name);
		CHECK(program && !bpf_program__set_autoload(program, true));
		if (!strcmp(name, "on_aimed"))
			CHECK(!bpf_program__set_attach_target(program, 0, "sys_enter"));
	}
	CHECK(!bpf_object__load(object));
	return object;
}

static struct bpf_link *attach(struct bpf_program *program, pid_t child, const char *file)
{
	struct bpf_uprobe_opts function = { sizeof function, .func_name = "ask" };
	struct perf_event_attr faults = { PERF_TYPE_SOFTWARE, sizeof faults,
					  PERF_COUNT_SW_PAGE_FAULTS, .sample_period = 1,
					  .exclude_kernel = 1 };

	if (!strcmp(bpf_program__name(program), "on_uprobe"))
		return bpf_program__attach_uprobe_opts(program, child, file, 0, &function);
	if (!strcmp(bpf_program__name(program), "on_perf_event"))
		return bpf_program__attach_perf_event(
			program, (int)syscall(SYS_perf_event_open, &faults, child, -1, -1, 0));
	return bpf_program__attach(program);
}

int main(UNUSED int argc, char **argv)
{
	pid_t child = fork();
	struct unspool_counters counters = { sizeof counters };
	const struct unspool_stack *stack;
	struct bpf_program *program;
	struct bpf_object *object;
	struct ring_buffer *ring;
	struct rlimit limit;
	size_t kept;

	if (!child) {
		dup2(STDERR_FILENO, STDOUT_FILENO);
		raise(SIGSTOP);
		execvp(argv[4], argv + 4);
		_exit(127);
	}
	CHECK(waitpid(child, NULL, WUNTRACED) == child);
	kept = strtoul(argv[3], NULL, 10);
	object = load(argv[1], argv[2]);
	CHECK(!getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = limit.rlim_max - 1;
	CHECK(!setrlimit(RLIMIT_NOFILE, &limit));
	libbpf_set_print(count_line);
	if (kept)
		try_bad_options();
	CHECK(!unspool_create(
		&(struct unspool_options){ sizeof(struct unspool_options), UNSPOOL_TARGET_CHILD,
					   kept ? 0 : UNSPOOL_KEEP_PROFILE, &child, 1, argv[4],
					   .on_stack = on_stack, .on_message = on_message,
					   .context = &child, .kept_stacks = kept,
					   .value_name = "sevens" },
		&unspool));
	CHECK(!unspool_serve(unspool, object));
	CHECK(libbpf_set_print(NULL) == count_line && !libbpf_lines);
	CHECK(!getrlimit(RLIMIT_NOFILE, &limit) && limit.rlim_cur == limit.rlim_max - 1);

	bpf_object__for_each_program(program, object)
	{
		CHECK(!bpf_program__autoload(program) || attach(program, child, argv[4]));
	}
	ring = ring_buffer__new(bpf_object__find_map_fd_by_name(object, "ids"), on_id, NULL, NULL);
	CHECK(ring && !kill(child, SIGCONT));
	while (!waitpid(child, NULL, WNOHANG)) {
		CHECK(poll(&(struct pollfd){ unspool_fd(unspool), POLLIN }, 1, -1) == 1);
		CHECK(ring_buffer__consume(ring) >= 0 && !unspool_work(unspool));
	}
	CHECK(ring_buffer__consume(ring) >= 0 && !unspool_flush(unspool));
	CHECK(unspool_find(unspool, first_id, &stack) == (kept ? -ENOENT : 0));
	CHECK(unspool_save(unspool, "saved.folded") == (kept ? -EINVAL : 0));
	CHECK(!unspool_read_counters(unspool, &counters) && !counters.lost);
	printf("counted %llu\ndeferred %llu\n", (unsigned long long)counters.stacks,
	       (unsigned long long)counters.deferred);
	unspool_destroy(unspool);
	return 0;
}
