#include "capture/kernel/ring.h"

#include <linux/bpf.h>

#include "capture/bpf/shared.h"
#include "checks.h"

enum {
	SAMPLES = 20,
	PAGES = 4, /* Of each sample. Only the first differs between samples. */
	ENTRY_BYTES = BPF_RINGBUF_HDR_SZ + sizeof(struct page_record),
};

static struct page_record page_number(unsigned number)
{
	unsigned sample = number / PAGES, page = number % PAGES;
	struct page_record record = { { RECORD_PAGE, .time = sample },
				      .address = (uint64_t)page * WALK_WINDOW };

	record.bytes[WALK_WINDOW - 1] = (uint8_t)(page ? 0 : sample);
	return record;
}

static void take_pages(struct bpf_ring *ring, unsigned from, unsigned to)
{
	for (; from < to; from++) {
		struct page_record expected = page_number(from);
		struct bytes record;

		assert_succeeds(bpf_ring_take(ring, &record));
		assert_int_equal(record.size, sizeof expected);
		assert_memory_equal(record.data, &expected, sizeof expected);
	}
}

TEST(spilled_pages_are_kept_once_and_come_back_in_order)
{
	static uint64_t data[(1 << 20) / 8];
	const unsigned all = SAMPLES * PAGES, half = all / 2;
	uint64_t consumed = 0, produced = (uint64_t)half * ENTRY_BYTES;
	struct bpf_ring ring = { &consumed, &produced, (const uint8_t *)data, .size = sizeof data };

	for (unsigned number = 0; number < all; number++) {
		uint64_t *entry = &data[number * ENTRY_BYTES / 8];
		struct page_record record = page_number(number);

		entry[0] = sizeof record;
		memcpy(entry + 1, &record, sizeof record);
	}
	bpf_ring_spill(&ring);
	assert_int_equal(consumed, produced);
	assert_in_range(ring.spilled_bytes, 1, (SAMPLES / 2 + PAGES + 1) * WALK_WINDOW);
	take_pages(&ring, 0, half);
	assert_int_equal(ring.spilled_bytes, 0);

	produced = (uint64_t)(all - PAGES) * ENTRY_BYTES;
	bpf_ring_spill(&ring);
	produced = (uint64_t)all * ENTRY_BYTES;
	take_pages(&ring, half, all);
	VECTOR_DEINIT(&ring.current);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(spilled_pages_are_kept_once_and_come_back_in_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
