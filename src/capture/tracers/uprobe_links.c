#include "capture/tracers/uprobe_links.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/syscall.h>

#define UPROBE_PMU_TYPE "/sys/bus/event_source/devices/uprobe/type"

/* From Linux 6.6, which is newer than the oldest headers and libbpf that we build with. */
#define ATTACH_UPROBE_MULTI ((enum bpf_attach_type)48)

struct multi_link_request {
	uint32_t program_fd, target_fd, attach_type, flags;
	uint64_t path, offsets, semaphores, cookies;
	uint32_t count, is_return, pid, padding;
};

enum {
	KERNEL_ENOTSUPP = 524,
	PERF_SEMAPHORE_SHIFT = 32,
};

static int create_multi_link(struct multi_link_request request)
{
	request.attach_type = ATTACH_UPROBE_MULTI;
	return (int)syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof request);
}

/*
 * At first a link served only the main thread. "bpf: fix multi-uprobe PID filtering logic" mended
 * that, and also began to refuse a negative id before looking at the path.
 */
bool uprobe_multi_links_work(void)
{
	static const struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
						   { .code = BPF_JMP | BPF_EXIT } };
	struct bpf_prog_load_opts options = { sizeof options,
					      .expected_attach_type = ATTACH_UPROBE_MULTI };
	AUTO_FD program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", nothing, 2, &options);
	uint64_t offset = 0;
	struct multi_link_request request = { (uint32_t)program, .path = (uintptr_t) "/",
					      .offsets = (uintptr_t)&offset, .count = 1 };

	if (program < 0 || create_multi_link(request) >= 0 || errno != EBADF)
		return false;
	request.pid = UINT32_MAX;
	return create_multi_link(request) < 0 && errno == EINVAL;
}

void uprobe_prepare_for_multi_links(struct bpf_object *object)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, object)
	{
		const char *section = bpf_program__section_name(program);

		if (!strcmp(section, "uprobe") || !strcmp(section, "uretprobe"))
			bpf_program__set_expected_attach_type(program, ATTACH_UPROBE_MULTI);
	}
}

static struct error *refusal(int code)
{
	if (code == KERNEL_ENOTSUPP || code == EOPNOTSUPP || code == ENOEXEC)
		return error_with_code(ENOEXEC, "the kernel cannot probe that instruction");
	if (code == EACCES || code == EPERM)
		return error_with_code(code, "cannot place a uprobe (not permitted); run as root");
	return error_errno(code, "cannot place a uprobe");
}

static struct error *link_many(const char *path, pid_t pid, const struct uprobe_site *sites,
			       size_t count, int *link)
{
	AUTO_FREE uint64_t *columns = calloc(3 * count, sizeof *columns);

	if (!columns)
		return error_no_memory();
	for (size_t i = 0; i < count; i++) {
		columns[i] = sites[i].offset;
		columns[count + i] = sites[i].semaphore;
		columns[2 * count + i] = sites[i].cookie;
	}
	*link = create_multi_link((struct multi_link_request){
		.program_fd = (uint32_t)bpf_program__fd(sites->program),
		.path = (uintptr_t)path,
		.offsets = (uintptr_t)columns,
		.semaphores = (uintptr_t)(columns + count),
		.cookies = (uintptr_t)(columns + 2 * count),
		.count = (uint32_t)count,
		.is_return = sites->is_return,
		.pid = (uint32_t)pid });
	return *link < 0 ? refusal(errno) : NULL;
}

/* The program runs wherever the breakpoint is hit, whichever thread or CPU the event has. */
static struct error *link_one(const char *path, pid_t task, const struct uprobe_site *site,
			      int *link)
{
	long type = proc_read_number(UPROBE_PMU_TYPE, -1);
	struct perf_event_attr attributes = {
		.type = (uint32_t)type,
		.config = site->semaphore << PERF_SEMAPHORE_SHIFT | site->is_return,
		.uprobe_path = (uintptr_t)path,
		.probe_offset = site->offset,
	};
	struct bpf_link_create_opts options = { sizeof options,
						.perf_event.bpf_cookie = site->cookie };
	AUTO_FD event = -1;

	if (type < 0)
		return error_with_code(ENODEV, "this kernel has no uprobes: %s is missing",
				       UPROBE_PMU_TYPE);
	event = task == EVERY_PROCESS ? perf_open(&attributes, -1, 0, 0)
				      : perf_open(&attributes, task, -1, 0);
	if (event < 0)
		return refusal(errno);
	*link = bpf_link_create(bpf_program__fd(site->program), event, BPF_PERF_EVENT, &options);
	return *link < 0 ? refusal(errno) : NULL;
}

struct error *uprobe_link(int file_fd, pid_t task, const struct uprobe_site *sites, size_t count,
			  struct link_list *links)
{
	char path[32];
	int link = -1;

	/* This leads to the file even if it is deleted, or in another mount namespace. */
	snprintf(path, sizeof path, "/proc/self/fd/%d", file_fd);
	TRY(VECTOR_RESERVE(&links->fds, count));
	if (bpf_program__expected_attach_type(sites->program) == ATTACH_UPROBE_MULTI) {
		TRY(link_many(path, task, sites, count, &link));
		return VECTOR_PUSH(&links->fds, link);
	}
	for (size_t i = 0; i < count; i++) {
		TRY(link_one(path, task, &sites[i], &link));
		TRY(VECTOR_PUSH(&links->fds, link));
	}
	return NULL;
}

/*
 * The kernel chooses how to run a probed instruction by its opcode byte, also after a VEX or EVEX
 * prefix. So it takes vzeroupper and vpbroadcastb, for example, for jumps, and skips them.
 */
bool uprobe_is_unsafe_at(const struct elf_file *elf, uint64_t offset)
{
	static const uint8_t special[] = { 0x0f, 0x90, 0x9a, 0x9d, 0xc2, 0xc3, 0xca,
					   0xcb, 0xe8, 0xe9, 0xea, 0xeb, 0xff };
	/* Prefixes for locks and old segments, and traps. To be refused costs grace periods. */
	static const uint8_t refused[] = { 0xf0, 0x26, 0x2e, 0x36, 0x3e, 0xcc, 0xf4 };
	uint8_t code[5] = { 0 };
	size_t prefix;

	if (elf->arch != &arch_x86_64)
		return offset % 4;
	error_destroy(elf_read(elf, offset, code, sizeof code));
	if (memchr(refused, code[0], sizeof refused))
		return true;
	prefix = code[0] == 0xc5 ? 2 : code[0] == 0xc4 ? 3 : code[0] == 0x62 ? 4 : 0;
	return prefix && (code[prefix] >> 4 == 7 || memchr(special, code[prefix], sizeof special));
}

static void *close_links(void *context)
{
	struct link_closer *closer = context;

	pthread_mutex_lock(&closer->lock);
	while (closer->waiting.fds.count || !closer->is_ending) {
		if (closer->waiting.fds.count) {
			int fd = closer->waiting.fds.items[--closer->waiting.fds.count];

			closer->idle_count--;
			pthread_mutex_unlock(&closer->lock);
			close(fd);
			pthread_mutex_lock(&closer->lock);
			closer->idle_count++;
		} else {
			pthread_cond_wait(&closer->has_work, &closer->lock);
		}
	}
	pthread_mutex_unlock(&closer->lock);
	return NULL;
}

static struct error *hand_over(struct link_closer *closer, int fd)
{
	if (closer->idle_count <= closer->waiting.fds.count &&
	    closer->thread_count < MOST_CLOSERS) {
		TRY(thread_start(&closer->threads[closer->thread_count], close_links, closer));
		closer->thread_count++;
		closer->idle_count++;
	}
	pthread_cond_signal(&closer->has_work);
	return VECTOR_PUSH(&closer->waiting.fds, fd);
}

void link_closer_take(struct link_closer *closer, struct link_list *links)
{
	pthread_mutex_lock(&closer->lock);
	VECTOR_EACH(fd, &links->fds) {
		struct error *error = hand_over(closer, *fd);

		if (error)
			close(*fd);
		error_destroy(error);
	}
	pthread_mutex_unlock(&closer->lock);
	VECTOR_DEINIT(&links->fds);
}

void link_closer_finish(struct link_closer *closer)
{
	pthread_mutex_lock(&closer->lock);
	closer->is_ending = true;
	pthread_cond_broadcast(&closer->has_work);
	pthread_mutex_unlock(&closer->lock);
	for (size_t i = 0; i < closer->thread_count; i++)
		pthread_join(closer->threads[i], NULL);
	VECTOR_DEINIT(&closer->waiting.fds);
	closer->thread_count = closer->idle_count = 0;
	closer->is_ending = false;
}
