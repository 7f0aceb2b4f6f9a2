#include "capture/changes.h"

#include <limits.h>

#include "base/clock.h"
#include "base/numbers.h"

enum {
	LONGEST_RECORD = PATH_MAX + 128,
	MOST_SHARED_TEXTS = 4096,
	LONGEST_SHARED_TEXT = 200,
};

void changes_deinit(struct changes *changes)
{
	VECTOR_EACH(change, &changes->list)
		free(change->text);
	VECTOR_DEINIT(&changes->list);
	VECTOR_DEINIT(&changes->spare);
	intern_deinit(&changes->texts);
}

static struct error *keep_text(struct intern *texts, const char *text, struct change *change)
{
	size_t size = strlen(text);
	uint32_t id;

	if (!intern_find(texts, text, size, &id)) {
		if (size > LONGEST_SHARED_TEXT || intern_count(texts) == MOST_SHARED_TEXTS) {
			change->map.path = change->text = strdup(text);
			return change->text ? NULL : error_no_memory();
		}
		TRY(intern_add(texts, text, size, &id));
	}
	change->map.path = intern_data(texts, id);
	return NULL;
}

static struct error *enqueue(struct changes *changes, struct change change, const char *text)
{
	TRY(VECTOR_RESERVE(&changes->list, 1));
	if (text)
		TRY(keep_text(&changes->texts, text, &change));
	changes->list.items[changes->list.count++] = change;
	return NULL;
}

struct error *changes_add_loss(struct changes *changes, uint64_t since)
{
	return enqueue(changes,
		       (struct change){ .time = since, .kind = LOST, .map.end = clock_now() },
		       NULL);
}

static struct error *take_record(struct changes *changes, const struct perf_event_header *record,
				 uint64_t *time)
{
	struct reader reader = perf_record_reader(record), ending = reader;
	struct change change = { .pid = (pid_t)reader_u32(&reader) };

	change.other = (pid_t)reader_u32(&reader);
	reader_seek(&ending, ending.end - 8);
	change.time = reader_u64(&ending);
	if (record->type == PERF_RECORD_THROTTLE)
		changes->throttles++;
	if (record->type == PERF_RECORD_LOST)
		changes->lost_records += reader_u64(&reader);
	/* A task outside our PID namespace has the id 0. */
	if (change.pid <= 0)
		return NULL;
	switch (record->type) {
	case PERF_RECORD_MMAP2:
		change.kind = MAPPED;
		change.map = map_report_of_record(&reader);
		*time = change.time;
		return enqueue(changes, change, change.map.path);
	case PERF_RECORD_COMM:
		change.kind = record->misc & PERF_RECORD_MISC_COMM_EXEC ? CALLED_EXEC : RENAMED;
		*time = change.time;
		return change.pid == change.other ? enqueue(changes, change, reader_string(&reader))
						  : NULL;
	case PERF_RECORD_FORK:
		change.kind = FORKED;
		*time = change.time;
		return (pid_t)reader_u32(&reader) == change.pid ? enqueue(changes, change, NULL)
								: NULL;
	case PERF_RECORD_EXIT:
		change.kind = EXITED;
		change.other = (pid_t)reader_u32(&reader);
		*time = change.time;
		return enqueue(changes, change, NULL);
	default:
		return NULL;
	}
}

/*
 * The kernel reports a loss only with the next record that fits, and samples can come before that.
 * So a ring that was nearly full counts as having lost records, from its last one until now.
 */
struct error *changes_read_ring(struct changes *changes, struct perf_ring *ring, uint64_t read_at)
{
	uint64_t last = read_at;
	bool was_full = false;

	for (const struct perf_event_header *record; (record = perf_ring_peek(ring));
	     perf_ring_pop(ring, record)) {
		was_full |= perf_ring_used(ring) + LONGEST_RECORD > ring->size;
		TRY(take_record(changes, record, &last));
	}
	return was_full ? changes_add_loss(changes, last) : NULL;
}

static size_t end_of_run(const struct change *changes, size_t count, size_t start)
{
	size_t end = MIN(start + 1, count);

	while (end < count && changes[end - 1].time <= changes[end].time)
		end++;
	return end;
}

/* Each ring is in order, or nearly, so merging runs beats qsort(). Equal times keep their order. */
struct error *changes_sort(struct changes *changes)
{
	size_t count = changes->list.count;

	while (end_of_run(changes->list.items, count, 0) < count) {
		__auto_type from = changes->list;
		struct change *to;

		changes->spare.count = 0;
		TRY(VECTOR_RESERVE(&changes->spare, count));
		to = changes->spare.items;
		for (size_t left = 0, end; left < count; left = end) {
			size_t middle = end_of_run(from.items, count, left), right = middle;

			end = end_of_run(from.items, count, middle);
			while (left < middle && right < end)
				*to++ = from.items[from.items[right].time < from.items[left].time
							   ? right++
							   : left++];
			to = mempcpy(to, from.items + left, (middle - left) * sizeof *to);
			to = mempcpy(to, from.items + right, (end - right) * sizeof *to);
		}
		changes->list = changes->spare;
		changes->list.count = count;
		changes->spare = from;
	}
	return NULL;
}

bool changes_take(struct changes *changes, uint64_t time, struct change *change)
{
	if (changes->taken == changes->list.count ||
	    changes->list.items[changes->taken].time > time)
		return false;
	*change = changes->list.items[changes->taken];
	changes->list.items[changes->taken++].text = NULL;
	return true;
}

size_t changes_drop_taken(struct changes *changes)
{
	if (changes->taken) {
		changes->list.count -= changes->taken;
		memmove(changes->list.items, changes->list.items + changes->taken,
			changes->list.count * sizeof(struct change));
		changes->taken = 0;
	}
	return changes->list.count;
}
