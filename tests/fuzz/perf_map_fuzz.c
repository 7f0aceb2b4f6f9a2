/* Perf maps, read in two pieces as a growing file is, and then searched. */
#include "fuzz.h"
#include "jit/perf_map.h"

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

		FUZZ_REQUIRE(!found || code->start - found->start < found->size);
		FUZZ_REQUIRE(strlen(jit_log_string(&log, code->name)) <= JIT_LONGEST_NAME);
	}
	return 0;
}
