/* Perf maps, read in two pieces as a growing file is, and then searched. */
#include "fuzz.h"
#include "jit/perf_map.h"

/* What the buckets must agree with. */
static uint32_t latest_by_scan(const struct jit_log *log, uint64_t address)
{
	uint32_t number = (uint32_t)log->codes.count;

	for (; number; number--)
		if (address - log->codes.items[number - 1].start <
		    log->codes.items[number - 1].size)
			break;
	return number;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(jit_log) log = { 0 };
	struct perf_map map = { 0 };
	size_t first = 0, second = 0;

	if (!fuzz_succeeds(
		    perf_map_parse(&map, (struct bytes){ data, size / 2 }, false, 1, &log, &first)))
		return 0;
	FUZZ_REQUIRE(first <= size / 2);
	fuzz_succeeds(perf_map_parse(&map, (struct bytes){ data + first, size - first }, true, 2,
				     &log, &second));
	FUZZ_REQUIRE(second <= size - first);
	VECTOR_EACH(code, &log.codes) {
		bool is_listed;
		const struct jit_code *found = jit_log_find(&log, code->start, 0, 3, &is_listed);
		uint64_t end = code->start + code->size;

		for (uint64_t address = end - 1; address != end + 1; address++)
			FUZZ_REQUIRE(jit_log_latest(&log, address, 3) ==
				     latest_by_scan(&log, address));
		FUZZ_REQUIRE(!found || code->start - found->start < found->size);
		FUZZ_REQUIRE(strlen(jit_log_string(&log, code->name)) <= JIT_LONGEST_NAME);
	}
	return 0;
}
