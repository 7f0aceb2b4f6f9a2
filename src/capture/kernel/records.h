/* Putting samples together from the records in the BPF ring. */
#pragma once

#include "capture/bpf/shared.h"
#include "capture/sample.h"

/* What has arrived of the deferred sample in one scratch. */
struct partial_sample {
	uint64_t time;
	struct position_record stopped;
	bool has_position;
	struct branches_record branches;
	VECTOR(uint8_t) notes;
	size_t page_count;
	struct stack_piece pieces[DEFER_MAX_PAGES];
	uint8_t pages[DEFER_MAX_PAGES][WALK_WINDOW];
};

struct record_assembler {
	VECTOR(struct partial_sample *) by_scratch;
	char thread_name[COMM_SIZE + 1];
};

void record_assembler_deinit(struct record_assembler *assembler);

/*
 * Takes one record. If that completes a sample, sets `*is_complete` and fills `sample`, which is
 * good for as long as the record is and until the next call.
 */
MUST_CHECK struct error *record_assembler_add(struct record_assembler *assembler,
					      const struct record_header *record, size_t size,
					      struct sample *sample, bool *is_complete);
