#include "capture/user/record.h"

#include <stdio.h>

#include "base/numbers.h"

enum {
	/* Every record but a sample ends in the thread's ids, the time and the event's id. */
	TIME_FROM_END = 16
};

static struct bytes read_bytes(struct reader *reader, uint64_t size)
{
	const uint8_t *data = reader_take(reader, size);

	return (struct bytes){ data, data ? size : 0 };
}

static void read_position(struct reader *reader, struct walk_position *position)
{
	static const uint8_t order[] = NATIVE_PERF_ORDER;

	for (size_t i = 0; i < ARRAY_COUNT(order); i++) {
		uint64_t value = reader_u64(reader);

		if (order[i] == NATIVE_REGISTERS)
			position->frame = frame_address(value) | FRAME_EXACT;
		else
			position->registers[order[i]] = value;
	}
	position->known = (uint32_t)((UINT64_C(1) << NATIVE_REGISTERS) - 1);
	position->exact = true;
}

/* Leaves the stack in the ring, and gives the call chain. */
static struct bytes read_sample(struct reader *reader, uint64_t sample_type,
				struct user_record *record)
{
	struct bytes chain, stack;

	record->time = reader_u64(reader);
	record->event = reader_u64(reader);
	if (sample_type & PERF_SAMPLE_READ)
		reader_take(reader, 2 * sizeof(uint64_t));
	chain = read_bytes(reader, reader_u64(reader) * sizeof(uint64_t));
	record->abi = reader_u64(reader);
	if (record->abi != PERF_SAMPLE_REGS_ABI_NONE)
		read_position(reader, &record->position);
	stack = read_bytes(reader, reader_u64(reader));
	if (stack.size) {
		uint64_t filled = reader_u64(reader);

		record->stack = (struct stack_piece){ record->position.registers[NATIVE_SP],
						      stack.data, MIN(filled, stack.size) };
	}
	if (sample_type & PERF_SAMPLE_CGROUP)
		record->cgroup = reader_u64(reader);
	return chain;
}

static void read_other(struct reader *reader, const struct perf_event_header *raw,
		       struct user_record *record)
{
	switch (raw->type) {
	case PERF_RECORD_COMM:
		snprintf(record->name, sizeof record->name, "%s", reader_string(reader));
		record->is_exec = raw->misc & PERF_RECORD_MISC_COMM_EXEC;
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		record->tid = (pid_t)reader_u32(reader);
		record->parent_tid = (pid_t)reader_u32(reader);
		break;
	case PERF_RECORD_LOST:
		record->lost = reader_u64(reader);
		break;
	default:
		break;
	}
	reader_seek(reader, reader->end - TIME_FROM_END);
	record->time = reader_u64(reader);
}

static void copy_stacks(struct user_record *record, struct bytes chain)
{
	for (struct reader frames = reader_of(chain, "call chain"); !reader_done(&frames);) {
		uint64_t frame = reader_u64(&frames);

		if (frame < (uint64_t)PERF_CONTEXT_MAX)
			record->kernel_frames[record->kernel_count++] = frame;
	}
	if (record->stack.size)
		record->stack.bytes = memcpy(record->kernel_frames + record->kernel_count,
					     record->stack.bytes, record->stack.size);
}

struct error *user_record_create(const struct perf_event_header *raw, uint64_t sample_type,
				 uint32_t cpu, struct user_record **record)
{
	struct user_record head = { .type = raw->type, .cpu = cpu, .size = sizeof head };
	struct reader reader = perf_record_reader(raw);
	struct bytes chain = { 0 };

	head.pid = (pid_t)reader_u32(&reader);
	head.tid = (pid_t)reader_u32(&reader);
	if (raw->type == PERF_RECORD_SAMPLE) {
		head.in_kernel =
			(raw->misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;
		chain = read_sample(&reader, sample_type, &head);
		head.size += chain.size + head.stack.size;
	} else {
		read_other(&reader, raw, &head);
	}
	if (reader.failed)
		head.type = 0;
	*record = malloc(head.size);
	if (!*record)
		return error_no_memory();
	**record = head;
	if (head.type == PERF_RECORD_SAMPLE)
		copy_stacks(*record, chain);
	return NULL;
}
