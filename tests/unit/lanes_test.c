#include "capture/kernel/lanes.h"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "capture/kernel/records.h"
#include "checks.h"

enum {
	CPUS = 3,
	HEADER_WORDS = sizeof(struct record_header) / 8,
	RACED_RECORDS = 20000,
};

struct road {
	struct lane_reader reader;
	struct lane_writer writers[CPUS];
};

static int road_create(void **state)
{
	struct road *road = calloc(1, sizeof *road);
	AUTO_FD fd = memfd_create("lanes", MFD_CLOEXEC);

	require(road && !ftruncate(fd, CPUS * sizeof(struct lane)));
	*state = road;
	assert_succeeds(lane_reader_init(&road->reader, fd, CPUS));
	return 0;
}

static int road_destroy(void **state)
{
	lane_reader_deinit(&((struct road *)*state)->reader);
	free(*state);
	return 0;
}

/* Any size from a bare header to the longest. */
static size_t words_at(uint64_t time)
{
	return HEADER_WORDS + time * 37 % (LANE_LONGEST_RECORD - HEADER_WORDS + 1);
}

static bool put_words(struct road *road, size_t cpu, uint64_t time, size_t words)
{
	uint64_t record[2 * LANE_LONGEST_RECORD];

	for (size_t i = 0; i < ARRAY_COUNT(record); i++)
		record[i] = time << 16 | i;
	memcpy(record, &(struct record_header){ .time = time }, sizeof(struct record_header));
	return lane_put(&road->reader.lanes[cpu], &road->writers[cpu], record, words);
}

static bool put(struct road *road, size_t cpu, uint64_t time)
{
	return put_words(road, cpu, time, words_at(time));
}

static void assert_record(struct bytes record, uint64_t time)
{
	const uint64_t *words = (const void *)record.data;

	require(record.size == words_at(time) * 8);
	assert_int_equal(((const struct record_header *)words)->time, time);
	for (size_t i = HEADER_WORDS; i < words_at(time); i++)
		assert_int_equal(words[i], time << 16 | i);
}

static void samples_come_in_order_of_time_and_only_up_to_a_time(void **state)
{
	struct road *road = *state;

	assert_true(put(road, 2, 1) && put(road, 0, 2) && put(road, 2, 4) && put(road, 0, 5));
	assert_succeeds(lane_reader_gather(&road->reader));
	assert_record(lane_reader_take(&road->reader, 2), 1);
	assert_int_equal(lane_reader_take(&road->reader, 2).size, 0);
	assert_true(put(road, 1, 3));
	assert_succeeds(lane_reader_gather(&road->reader));
	for (uint64_t time = 2; time <= 5; time++)
		assert_record(lane_reader_take(&road->reader, UINT64_MAX), time);
	assert_int_equal(lane_reader_take(&road->reader, UINT64_MAX).size, 0);
}

static void a_full_lane_refuses_and_keeps_what_it_holds(void **state)
{
	struct road *road = *state;
	uint64_t written = 0, taken = 0;

	assert_false(put_words(road, 1, 0, LANE_LONGEST_RECORD + 1));
	for (int round = 0; round < 2000; round++) {
		while (put(road, 1, written))
			require(++written - taken < LANE_WORDS);
		assert_succeeds(lane_reader_gather(&road->reader));
		for (int left = 1 + round % 3; left; left--)
			assert_record(lane_reader_take(&road->reader, UINT64_MAX), taken++);
	}
}

static void *write_records(void *context)
{
	for (uint64_t time = 0; time < RACED_RECORDS; time++)
		while (!put(context, 0, time))
			sched_yield();
	return NULL;
}

static void records_arrive_whole_while_more_are_written(void **state)
{
	struct road *road = *state;
	pthread_t writer;

	require(!pthread_create(&writer, NULL, write_records, road));
	for (uint64_t time = 0; time < RACED_RECORDS; sched_yield()) {
		struct bytes record;

		assert_succeeds(lane_reader_gather(&road->reader));
		while ((record = lane_reader_take(&road->reader, UINT64_MAX)).size)
			assert_record(record, time++);
	}
	pthread_join(writer, NULL);
}

static struct sample assemble(struct record_assembler *assembler,
			      const struct record_header *record, size_t size)
{
	struct sample sample = { 0 };
	bool is_complete;

	assert_succeeds(record_assembler_add(assembler, record, size, &sample, &is_complete));
	return sample;
}

TEST(a_deferred_sample_survives_being_overtaken_by_its_lane)
{
	const struct page_record page = { { RECORD_PAGE, .time = 1 }, .address = 0x7000 };
	const struct position_record position = { .header = { RECORD_POSITION, .time = 1 } };
	const struct sample_record deferred = { .header = { RECORD_SAMPLE, .time = 1 } };
	const struct sample_record whole = { .header = { RECORD_SAMPLE, .time = 2 } };
	AUTO(record_assembler) assembler = { 0 };
	struct sample sample;

	assemble(&assembler, &page.header, sizeof page);
	assemble(&assembler, &position.header, sizeof position);
	assert_null(assemble(&assembler, &whole.header, sizeof whole).position);
	sample = assemble(&assembler, &deferred.header, sizeof deferred);
	assert_non_null(sample.position);
	require(sample.piece_count == 1);
	assert_int_equal(sample.pieces[0].address, page.address);
}

#define ROAD_TEST(name) cmocka_unit_test_setup_teardown(name, road_create, road_destroy)

int main(void)
{
	const struct CMUnitTest tests[] = {
		ROAD_TEST(samples_come_in_order_of_time_and_only_up_to_a_time),
		ROAD_TEST(a_full_lane_refuses_and_keeps_what_it_holds),
		ROAD_TEST(records_arrive_whole_while_more_are_written),
		cmocka_unit_test(a_deferred_sample_survives_being_overtaken_by_its_lane),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
