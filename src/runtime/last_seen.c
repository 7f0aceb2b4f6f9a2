#include "runtime/last_seen.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "process/code.h"

/* Code is freed and its place reused, so a page soon stops being evidence. */
#define OLDEST_PAGE (500 * MILLISECOND)

enum {
	PAGE_BYTES = 4096,
	PAGES_A_GENERATION = 256
};

struct seen_page {
	pid_t pid;
	uint64_t start, time;
	uint8_t bytes[PAGE_BYTES];
};

static void forget(struct map *pages)
{
	MAP_EACH(entry, pages)
		free(entry->pointer);
	map_deinit(pages);
	*pages = (struct map){ 0 };
}

void last_seen_deinit(struct last_seen *seen)
{
	forget(&seen->newer);
	forget(&seen->older);
}

static uint64_t key_of(pid_t pid, uint64_t start)
{
	return hash_mix(hash_mix(0, (uint64_t)pid), start);
}

/* Without memory, the page is not kept. */
static void keep(struct last_seen *seen, const struct seen_page *page)
{
	uint64_t key = key_of(page->pid, page->start);
	struct map_entry *entry;
	struct error *error;

	if (seen->newer.count == PAGES_A_GENERATION && !map_find(&seen->newer, key)) {
		forget(&seen->older);
		seen->older = seen->newer;
		seen->newer = (struct map){ 0 };
	}
	error = map_enter(&seen->newer, key, &entry);
	if (!error && (entry->pointer || (entry->pointer = malloc(sizeof *page))))
		memcpy(entry->pointer, page, sizeof *page);
	error_destroy(error);
}

bool last_seen_read(struct last_seen *seen, const struct runtime_process *process, uint64_t address,
		    void *into, size_t size)
{
	struct seen_page page;

	page.pid = process->view->process->pid;
	page.time = clock_now();
	for (size_t done = 0, count; done < size; done += count) {
		size_t offset = (address + done) % PAGE_BYTES;

		page.start = address + done - offset;
		if (!runtime_read(process, page.start, page.bytes, PAGE_BYTES))
			return false;
		keep(seen, &page);
		count = MIN(size - done, PAGE_BYTES - offset);
		memcpy((char *)into + done, page.bytes + offset, count);
	}
	return true;
}

bool last_seen_recall(const struct last_seen *seen, pid_t pid, uint64_t time, uint64_t address,
		      void *into, size_t size)
{
	for (size_t done = 0, count; done < size; done += count) {
		size_t offset = (address + done) % PAGE_BYTES;
		uint64_t start = address + done - offset, key = key_of(pid, start);
		const struct seen_page *page =
			map_get(&seen->newer, key) ?: map_get(&seen->older, key);

		if (!page || page->pid != pid || page->start != start ||
		    page->time + OLDEST_PAGE < time)
			return false;
		count = MIN(size - done, PAGE_BYTES - offset);
		memcpy((char *)into + done, page->bytes + offset, count);
	}
	return true;
}
