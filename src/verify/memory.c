#include "verify/memory.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/numbers.h"

enum {
	PAGE = 4096
};

void code_memory_deinit(struct code_memory *memory)
{
	MAP_EACH(page, &memory->pages)
		free(page->pointer);
	map_deinit(&memory->pages);
	memory->pages = (struct map){ 0 };
}

struct error *code_memory_refresh(struct code_memory *memory)
{
	struct process_view *view = &memory->view;
	AUTO(proc_maps) maps = { 0 };

	code_memory_deinit(memory);
	TRY(process_read_maps(view->process, view->task, &maps));
	process_prune(view->table, view->process, &maps, false);
	TRY(process_take_snapshot(view->table, view->process, &maps));
	process_invalidate(view->table, view->process);
	view->time = clock_now();
	return NULL;
}

static bool holds_code(const struct code_memory *memory, uint64_t start, uint64_t size)
{
	VECTOR_EACH(mapping, &memory->view.process->space.mappings)
		if (mapping->start < start + size && start < mapping->end)
			return true;
	return false;
}

bool code_memory_is_changed_by(const struct code_memory *memory, const struct system_call *call)
{
	switch (call->number) {
	case SYS_mmap:
	case SYS_mprotect:
	case SYS_pkey_mprotect:
		return call->arguments[2] & PROT_EXEC ||
		       (call->arguments[0] &&
			holds_code(memory, call->arguments[0], call->arguments[1]));
	case SYS_munmap:
	case SYS_mremap:
		return holds_code(memory, call->arguments[0], call->arguments[1]);
	case SYS_shmat:
	case SYS_shmdt:
		return true;
	default:
		return false;
	}
}

static const uint8_t *kept_page(struct code_memory *memory, uint64_t address)
{
	const uint8_t *kept = map_get(&memory->pages, address);
	AUTO_FREE uint8_t *page = NULL;
	struct code_place place;
	struct error *error;

	if (kept || !code_find(&memory->view, address, &place) ||
	    mapping_is_anonymous_code(place.mapping))
		return kept;
	page = malloc(PAGE);
	if (!page || proc_read_memory(memory->view.task, address, page, PAGE) != PAGE)
		return NULL;
	error = map_put(&memory->pages, address, page);
	error_destroy(error);
	return error ? NULL : TAKE(page);
}

size_t code_memory_read(struct code_memory *memory, uint64_t address, void *into, size_t size)
{
	size_t done = 0;

	while (done < size) {
		uint64_t at = address + done, offset = at % PAGE;
		size_t part = MIN(size - done, PAGE - offset);
		const uint8_t *page = kept_page(memory, at - offset);

		if (page)
			memcpy((char *)into + done, page + offset, part);
		else if (!space_find(&memory->view.process->space, at) ||
			 proc_read_memory(memory->view.task, at, (char *)into + done, part) != part)
			break;
		done += part;
	}
	return done;
}

struct instruction decoder_read(struct decoder *decoder, struct code_memory *memory,
				uint64_t address)
{
	struct decoded *known = &decoder->recent[address % DECODED_INSTRUCTIONS];
	uint8_t bytes[LONGEST_INSTRUCTION] = { 0 };
	size_t size = code_memory_read(memory, address, bytes, sizeof bytes);

	/* Another thread may have mapped this, and not yet have been heard from. */
	if (!size)
		size = proc_read_memory(memory->view.task, address, bytes, sizeof bytes);
	if (known->instruction.address == address && !memcmp(known->bytes, bytes, sizeof bytes))
		return known->instruction;
	memcpy(known->bytes, bytes, sizeof bytes);
	if (!instruction_decode(arch_of_host(), (struct bytes){ bytes, size }, address,
				&known->instruction))
		known->instruction = (struct instruction){ .address = address };
	return known->instruction;
}

void stack_memory_begin(struct stack_memory *memory, pid_t task, uint64_t top)
{
	memory->task = task;
	memory->top = top;
	memory->size = 0;
}

size_t stack_memory_read(struct stack_memory *memory, uint64_t address, void *into, size_t size)
{
	uint64_t offset = address - memory->start;

	if (offset >= memory->size || size > memory->size - offset) {
		uint64_t end = address + size;

		if (address < memory->top)
			end = MAX(end, align_up(memory->top, PAGE));
		/* A leaf's saved registers may lie just below what is asked for first. */
		offset = MIN(address % PAGE, NATIVE_RED_ZONE);
		memory->start = address - offset;
		memory->size = proc_read_memory(memory->task, memory->start, memory->bytes,
						MIN(end - memory->start, STACK_WINDOW));
		if (offset >= memory->size)
			return 0;
	}
	size = MIN(size, memory->size - offset);
	memcpy(into, memory->bytes + offset, size);
	return size;
}
