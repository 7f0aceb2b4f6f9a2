#include "capture/kernel/records.h"

#include <string.h>

#include "base/numbers.h"

void record_assembler_deinit(struct record_assembler *assembler)
{
	VECTOR_EACH(partial, &assembler->by_scratch) {
		if (*partial)
			VECTOR_DEINIT(&(*partial)->notes);
		free(*partial);
	}
	VECTOR_DEINIT(&assembler->by_scratch);
}

static struct error *make_room_for(struct record_assembler *assembler, uint32_t scratch)
{
	struct partial_sample **slot;

	while (assembler->by_scratch.count <= scratch)
		TRY(VECTOR_PUSH(&assembler->by_scratch, NULL));
	slot = &assembler->by_scratch.items[scratch];
	if (!*slot)
		*slot = calloc(1, sizeof **slot);
	return *slot ? NULL : error_no_memory();
}

/* What a sample that was lost had sent before it is dropped here. */
static struct partial_sample *partial_for(const struct record_assembler *assembler,
					  const struct record_header *record)
{
	struct partial_sample *partial = assembler->by_scratch.items[record->scratch];

	if (partial->time != record->time) {
		partial->time = record->time;
		partial->page_count = partial->notes.count = partial->branches.count = 0;
		partial->has_position = false;
	}
	return partial;
}

static void add_page(struct partial_sample *partial, const struct page_record *record)
{
	size_t index = partial->page_count;

	if (index == DEFER_MAX_PAGES)
		return;
	memcpy(partial->pages[index], record->bytes, WALK_WINDOW);
	partial->pieces[index] =
		(struct stack_piece){ record->address, partial->pages[index], WALK_WINDOW };
	partial->page_count++;
}

static struct error *add_note(struct partial_sample *partial, const struct note_record *record)
{
	size_t size = 2 * sizeof(uint32_t) + record->size;

	TRY(VECTOR_RESERVE(&partial->notes, align_up(size, 8)));
	memcpy(partial->notes.items + partial->notes.count,
	       (const char *)record + sizeof record->header, size);
	partial->notes.count += align_up(size, 8);
	return NULL;
}

static struct sample sample_of(struct record_assembler *assembler,
			       const struct sample_record *record, size_t size)
{
	const struct partial_sample *partial = assembler->by_scratch.items[record->header.scratch];
	const uint64_t *frames = (const uint64_t *)(record + 1);
	struct sample sample = {
		.time = record->header.time,
		.tracer = record->header.tracer,
		.id = record->id,
		.value = record->value,
		.pid = (pid_t)record->pid,
		.tid = (pid_t)record->tid,
		.cgroup = record->cgroup,
		.start_time = record->identity.start_time,
		.exec_id = record->identity.exec_id,
		.kernel_frames = frames,
		.kernel_count = record->kernel_frames,
		.frames = frames + record->kernel_frames,
		.count = (size - sizeof *record) / sizeof *frames - record->kernel_frames,
		.sources = record->sources,
		.serial = record->serial,
		.status = record->status,
		.thread_name = memcpy(assembler->thread_name, record->comm, COMM_SIZE),
	};

	/*
	 * Those parts may yet be needed. While a record that is still being written holds up the
	 * ring, a lane's samples overtake the rest of an earlier one.
	 */
	if (partial->time != record->header.time)
		return sample;
	sample.notes = (struct bytes){ partial->notes.items, partial->notes.count };
	if (partial->has_position) {
		sample.position = &partial->stopped.position;
		sample.managed = &partial->stopped.managed;
		sample.hijacked = &partial->stopped.hijacked;
		sample.hardware =
			(struct hardware_stacks){ partial->branches.branches,
						  partial->branches.count,
						  .shadow_top = partial->stopped.shadow_top };
		sample.pieces = partial->pieces;
		sample.piece_count = partial->page_count;
	}
	return sample;
}

struct error *record_assembler_add(struct record_assembler *assembler,
				   const struct record_header *record, size_t size,
				   struct sample *sample, bool *is_complete)
{
	struct partial_sample *partial;

	*is_complete = record->kind == RECORD_SAMPLE;
	TRY(make_room_for(assembler, record->scratch));
	if (*is_complete) {
		*sample = sample_of(assembler, (const struct sample_record *)record, size);
		return NULL;
	}
	partial = partial_for(assembler, record);
	if (record->kind == RECORD_PAGE) {
		add_page(partial, (const struct page_record *)record);
	} else if (record->kind == RECORD_POSITION) {
		partial->stopped = *(const struct position_record *)record;
		partial->has_position = true;
	} else if (record->kind == RECORD_BRANCHES) {
		partial->branches = *(const struct branches_record *)record;
	} else if (record->kind == RECORD_NOTE) {
		return add_note(partial, (const struct note_record *)record);
	}
	return NULL;
}
