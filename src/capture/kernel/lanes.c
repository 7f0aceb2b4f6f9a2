#include "capture/kernel/lanes.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "capture/bpf/shared.h"

struct error *lane_reader_init(struct lane_reader *reader, int fd, size_t count)
{
	void *lanes =
		mmap(NULL, count * sizeof(struct lane), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (lanes == MAP_FAILED)
		return error_errno(errno, "cannot map the BPF lanes");
	*reader = (struct lane_reader){ lanes, count, .seen = calloc(count, sizeof *reader->seen) };
	return reader->seen ? NULL : error_no_memory();
}

void lane_reader_deinit(struct lane_reader *reader)
{
	if (reader->lanes)
		munmap(reader->lanes, reader->count * sizeof *reader->lanes);
	free(reader->seen);
	VECTOR_DEINIT(&reader->waiting);
	*reader = (struct lane_reader){ 0 };
}

static int compare_newest_first(const void *left, const void *right)
{
	const struct waiting_sample *a = left, *b = right;

	return (a->time < b->time) - (a->time > b->time);
}

struct error *lane_reader_gather(struct lane_reader *reader)
{
	size_t before = reader->waiting.count;

	reader->gathered_at = clock_now();
	for (size_t cpu = 0; cpu < reader->count; cpu++) {
		for (uint64_t *seen = &reader->seen[cpu];;) {
			const uint64_t *word = &reader->lanes[cpu].words[*seen % LANE_WORDS];
			const struct record_header *header = (const void *)(word + 1);
			uint64_t size = __atomic_load_n(word, __ATOMIC_ACQUIRE);

			if (!size)
				break;
			TRY(VECTOR_PUSH(&reader->waiting,
					((struct waiting_sample){ header->time, cpu })));
			*seen += 1 + size;
		}
	}
	if (reader->waiting.count > before)
		VECTOR_SORT(&reader->waiting, compare_newest_first);
	return NULL;
}

struct bytes lane_reader_take(struct lane_reader *reader, uint64_t time)
{
	const uint64_t *word;
	struct lane *lane;
	uint64_t size;

	if (!reader->waiting.count || reader->waiting.items[reader->waiting.count - 1].time >= time)
		return (struct bytes){ 0 };
	lane = &reader->lanes[reader->waiting.items[--reader->waiting.count].cpu];
	word = &lane->words[lane->consumed % LANE_WORDS];
	size = *word;
	memcpy(reader->current, word + 1, size * sizeof *word);
	__atomic_store_n(&lane->consumed, lane->consumed + 1 + size, __ATOMIC_RELEASE);
	return (struct bytes){ (const uint8_t *)reader->current, size * sizeof *word };
}
