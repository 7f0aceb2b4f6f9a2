/* jitdump files. One that grows piece by piece must give the log that it gives when read whole. */
#include "base/numbers.h"
#include "fuzz.h"
#include "jit/jitdump.h"

static bool read_in_pieces(struct bytes file, size_t piece, struct jit_log *log)
{
	const struct jit_clock clock = { 1000000, 3000000, file.size % 2 ? 0.4 : 0, 10, 900000 };
	AUTO(jitdump) dump = { 0 };

	for (size_t end = 0; end < file.size;) {
		struct bytes news;

		end = MIN(end + piece, file.size);
		news = (struct bytes){ file.data + dump.offset, end - dump.offset };
		if (!fuzz_succeeds(jitdump_parse(&dump, news, &clock, log)))
			return false;
		FUZZ_REQUIRE(dump.offset <= end);
	}
	return true;
}

static void look_up(const struct jit_log *log, uint64_t address, uint64_t time)
{
	bool is_listed;
	const struct jit_code *found = jit_log_find(log, address, time, time + 5, &is_listed);

	FUZZ_REQUIRE(jit_log_latest(log, address, time) <= log->codes.count);
	if (!found)
		return;
	FUZZ_REQUIRE(is_listed && address - found->start < found->size);
	FUZZ_REQUIRE(strlen(jit_log_string(log, jit_log_line(log, found, address).file)) <=
		     JIT_LONGEST_NAME);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct bytes file = { data, size };
	AUTO(jit_log) whole = { 0 };
	AUTO(jit_log) grown = { 0 };

	FUZZ_REQUIRE(read_in_pieces(file, size, &whole) ==
		     read_in_pieces(file, size % 61 + 1, &grown));
	FUZZ_REQUIRE(whole.codes.count == grown.codes.count);
	for (size_t i = 0; i < whole.codes.count; i++) {
		const struct jit_code *code = &whole.codes.items[i], *same = &grown.codes.items[i];

		FUZZ_REQUIRE(code->start == same->start && code->size == same->size &&
			     code->time == same->time && code->copy == same->copy &&
			     code->line_count == same->line_count);
		FUZZ_REQUIRE(!strcmp(jit_log_string(&whole, code->name),
				     jit_log_string(&grown, same->name)));
		FUZZ_REQUIRE(code->copy <= size);
		FUZZ_REQUIRE(!code->size || jit_log_latest(&whole, code->start, UINT64_MAX) > i);
		look_up(&whole, code->start, code->time);
		look_up(&whole, code->start + code->size - 1, code->time);
	}
	return 0;
}
