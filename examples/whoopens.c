/* Who opens which file: each openat() of a command or a process, with its stack. */
#include <err.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unspool/unspool.h>

#include "whoopens.skel.h"

#include "whoopens.h"

#define SAFE(text) unspool_escape((char[1024]){ 0 }, 1024, text)

static void complain(void *context, enum unspool_level level, const char *text)
{
	warnx("%s", text);
}

static int print(void *unspool, void *data, size_t size)
{
	const struct opening *opening = data;
	const struct unspool_stack *stack;

	if (unspool_find(unspool, opening->stack, &stack))
		return 0;
	printf("%s %d: %s = %ld\n", SAFE(stack->thread), stack->tid, SAFE(opening->path),
	       opening->result);
	for (size_t i = 0; i < stack->frame_count; i++)
		printf("\t%s%s\n", SAFE(stack->frames[i]->function),
		       stack->frames[i]->is_inlined ? " (inlined)" : "");
	if (stack->truncated)
		printf("\t[truncated: %s]\n", stack->truncated);
	return 0;
}

int main(int argc, char **argv)
{
	pid_t pid = argc == 2 ? (pid_t)strtol(argv[1], NULL, 10) : 0;
	struct unspool_options options = { sizeof options, .pids = &pid, .pid_count = 1,
					   .on_message = complain };
	struct pollfd ready[3] = { [0 ... 2].events = POLLIN };
	struct ring_buffer *ring;
	struct unspool *unspool;
	struct whoopens *bpf;
	int gate[2];

	if ((pid <= 0 && (argc < 3 || strcmp(argv[1], "--") != 0)) || pipe(gate))
		errx(2, "usage: whoopens (PID | -- COMMAND...)");
	if (!pid) {
		options.target = UNSPOOL_TARGET_CHILD;
		options.command = argv[2];
		pid = fork();
	}
	if (!pid) { /* The child waits until the probe is attached. */
		if (!close(gate[1]) && read(gate[0], &pid, 1) == 1 && !close(gate[0]))
			execvp(argv[2], argv + 2);
		err(127, "%s did not start", argv[2]);
	}
	bpf = whoopens__open_and_load();
	if (!bpf || unspool_create(&options, &unspool) || unspool_serve(unspool, bpf->obj))
		return 1;
	ring = ring_buffer__new(bpf_map__fd(bpf->maps.openings), print, unspool, NULL);
	ready[0].fd = (int)syscall(SYS_pidfd_open, pid, 0);
	if (!ring || ready[0].fd < 0 || whoopens__attach(bpf) || write(gate[1], "", 1) != 1)
		err(1, "cannot start");
	ready[1].fd = ring_buffer__epoll_fd(ring);
	ready[2].fd = unspool_fd(unspool);
	while (!ready[0].revents && poll(ready, 3, -1) >= 0)
		if (ring_buffer__consume(ring) < 0 || unspool_work(unspool) || fflush(stdout))
			return 1;
	ring_buffer__free(ring);
	whoopens__destroy(bpf);
	unspool_destroy(unspool);
	return 0;
}
