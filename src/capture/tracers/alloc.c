/* -e alloc: joins each stack to the result of its call, and keeps what is still allocated. */
#include "capture/tracers/alloc.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/plural.h"
#include "capture/kernel/objects.h"
#include "capture/tracers/alloc_heap.h"
#include "capture/tracers/alloc_sites.h"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsign-conversion"
#include "capture/alloc_program.skel.h"
#pragma GCC diagnostic pop

/* A thread's call that has not returned. */
struct open_call {
	uint64_t stack_id;
	struct profile_sample stack;
	struct allocation_list lifted;
	bool is_anonymous; /* The mapping that it lifted. */
};

struct alloc_tracer {
	struct tracer tracer;
	struct alloc_picking picking;
	struct uprobe_sites *sites;
	uint32_t allocated_column, in_use_column; /* Each of objects, and the next of bytes. */
	struct map calls;			  /* By thread. */
	struct map heaps;			  /* By address space. */
};

static struct alloc_tracer *own(struct tracer *tracer)
{
	return (struct alloc_tracer *)tracer;
}

static struct error *pick(struct tracer *tracer, const struct uprobe_file *file,
			  struct uprobe_site_list *list)
{
	return alloc_pick_sites(&own(tracer)->picking, file, list);
}

static struct error *add_columns(struct alloc_tracer *self)
{
	struct collector *collector = &tracer_intake(&self->tracer)->collector;
	uint32_t bytes;

	TRY(collector_add_column(collector, "alloc_objects", "count", &self->allocated_column));
	TRY(collector_add_column(collector, "alloc_space", "bytes", &bytes));
	if (self->picking.finds_leaks) {
		TRY(collector_add_column(collector, "inuse_objects", "count",
					 &self->in_use_column));
		TRY(collector_add_column(collector, "inuse_space", "bytes", &bytes));
	}
	collector_show_column(collector, bytes);
	return NULL;
}

static struct error *configure(struct bpf_object *object, const struct event_options *events)
{
	struct alloc_setting setting = { events->alloc_interval, (uint32_t)getpagesize(),
					 (uint32_t)getpid(), events->leaks };
	struct alloc_counters counters = { .sends_every_free = !events->alloc_interval };

	if (events->leaks && events->alloc_interval)
		bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "watched"),
					 ALLOC_MOST_WATCHED);
	TRY(object_set_section(object, ALLOC_SETTING_SECTION, &setting, sizeof setting));
	return object_set_section(object, ALLOC_COUNTERS_SECTION, &counters, sizeof counters);
}

static struct error *set_up(struct tracer *tracer)
{
	const struct event_options *events = &tracer_options(tracer)->events;
	struct alloc_tracer *self = own(tracer);

	TRY(tracer_open(tracer, alloc_program__elf_bytes));
	self->picking = (struct alloc_picking){
		bpf_object__find_program_by_name(tracer->object, "on_call"),
		bpf_object__find_program_by_name(tracer->object, "on_return"),
		bpf_object__find_program_by_name(tracer->object, "on_return_instruction"),
		bpf_object__find_program_by_name(tracer->object, "on_release"),
		.finds_leaks = events->leaks,
	};
	TRY(add_columns(self));
	TRY(configure(tracer->object, events));
	TRY(uprobe_sites_create(tracer, pick, &self->sites));
	TRY(tracer_load(tracer));
	return uprobe_sites_find(self->sites);
}

static struct error *set_switch(struct tracer *tracer, uint64_t is_on)
{
	uint32_t key = 0;

	if (bpf_map__update_elem(bpf_object__find_map_by_name(tracer->object, ALLOC_SWITCH_SECTION),
				 &key, sizeof key, &is_on, sizeof is_on, BPF_ANY))
		return error_errno(errno, "cannot switch the probes %s", is_on ? "on" : "off");
	return NULL;
}

static struct error *start(struct tracer *tracer)
{
	TRY(uprobe_sites_start(own(tracer)->sites));
	return set_switch(tracer, true);
}

static struct error *work(struct tracer *tracer)
{
	return uprobe_sites_work(own(tracer)->sites);
}

static void stop(struct tracer *tracer)
{
	warn_of(tracer_options(tracer)->warnings, set_switch(tracer, false));
	uprobe_sites_stop(own(tracer)->sites);
}

/* Finds what `key` points to, or makes it of `size` zeros. */
static struct error *enter(struct map *map, uint64_t key, size_t size, void **value)
{
	struct error *error;

	*value = map_get(map, key);
	if (*value)
		return NULL;
	*value = calloc(1, size);
	error = *value ? map_put(map, key, *value) : error_no_memory();
	if (error)
		free(*value);
	return error;
}

static void call_destroy(struct open_call *call)
{
	VECTOR_DEINIT(&call->lifted.all);
	free(call);
}

static struct error *take_stack(struct tracer *tracer, const struct sample *sample,
				struct profile_sample stack)
{
	struct open_call *call;

	TRY(enter(&own(tracer)->calls, (uint32_t)sample->tid, sizeof *call, (void **)&call));
	call->stack_id = sample->id;
	call->stack = stack;
	return NULL;
}

static struct error *count(struct tracer *tracer, uint32_t column,
			   const struct allocation *allocation)
{
	int64_t values[] = { (int64_t)allocation->objects, (int64_t)allocation->bytes };

	return collector_count(&tracer_intake(tracer)->collector, allocation->stack, column, values,
			       2);
}

static struct error *put(struct heap *heap, enum alloc_memory memory, struct allocation allocation)
{
	return memory == MEMORY_BLOCK ? heap_add_block(heap, allocation)
				      : heap_add_mapping(heap, allocation);
}

static struct error *take(struct heap *heap, const struct alloc_message *message,
			  struct allocation_list *taken)
{
	return message->memory == MEMORY_BLOCK
		       ? heap_take_block(heap, message->address, taken)
		       : heap_take_range(heap, message->address, message->bytes, taken);
}

static struct error *end_call(struct alloc_tracer *self, struct heap *heap,
			      const struct open_call *call, const struct alloc_message *message)
{
	struct allocation fresh = { message->address, message->objects, message->bytes,
				    call->stack };

	if (message->news == NEWS_FAILED) {
		VECTOR_EACH(allocation, &call->lifted.all)
			TRY(put(heap, message->memory, *allocation));
		return NULL;
	}
	if (!message->stack || message->stack != call->stack_id ||
	    (message->memory == MEMORY_REMAPPING && !call->is_anonymous))
		return NULL;
	TRY(count(&self->tracer, self->allocated_column, &fresh));
	/* Mappings are always kept, to tell which of those that mremap is given are anonymous. */
	if (message->memory == MEMORY_BLOCK && !self->picking.finds_leaks)
		return NULL;
	return put(heap, message->memory, fresh);
}

static struct error *take_message(struct tracer *tracer, struct bytes bytes)
{
	const struct alloc_message *message = (const void *)bytes.data;
	struct alloc_tracer *self = own(tracer);
	struct open_call *call;
	struct error *error;
	struct heap *heap;

	TRY(enter(&self->heaps, message->space, sizeof *heap, (void **)&heap));
	if (message->news == NEWS_RELEASED)
		return take(heap, message, NULL);
	TRY(enter(&self->calls, message->tid, sizeof *call, (void **)&call));
	if (message->news == NEWS_LIFTED) {
		call->lifted.all.count = 0;
		call->is_anonymous = heap_maps(heap, message->address);
		return take(heap, message, &call->lifted);
	}
	error = end_call(self, heap, call, message);
	map_remove(&self->calls, message->tid);
	call_destroy(call);
	return error;
}

static struct error *count_in_use(struct tracer *tracer, const struct allocation_list *list)
{
	VECTOR_EACH(allocation, &list->all)
		TRY(count(tracer, own(tracer)->in_use_column, allocation));
	return NULL;
}

static struct error *warn_of_gaps(struct tracer *tracer)
{
	const struct warnings *warnings = tracer_options(tracer)->warnings;
	struct alloc_counters counters;
	uint32_t key = 0;

	if (bpf_map__lookup_elem(
		    bpf_object__find_map_by_name(tracer->object, ALLOC_COUNTERS_SECTION), &key,
		    sizeof key, &counters, sizeof counters, 0))
		return error_errno(errno, "alloc: cannot read its counters");
	if (!own(tracer)->picking.has_found_malloc)
		warn_of(warnings, error_new("alloc: found no malloc in the target; a static "
					    "program needs its symbols or its debug file"));
	if (counters.missed_calls)
		warn_of(warnings, error_new("alloc: missed %" PRIu64 " call%s, with more than %d "
					    "threads in the allocator at once",
					    counters.missed_calls, plural(counters.missed_calls),
					    ALLOC_MOST_CALLS));
	if (counters.lost_messages)
		warn_of(warnings, error_new("alloc: lost %" PRIu64 " of the allocations and frees, "
					    "so the values are wrong; raise --alloc-interval",
					    counters.lost_messages));
	return NULL;
}

static struct error *finish(struct tracer *tracer, uint64_t time)
{
	struct alloc_tracer *self = own(tracer);

	(void)time;
	TRY(warn_of_gaps(tracer));
	if (!self->picking.finds_leaks)
		return NULL;
	MAP_EACH(entry, &self->heaps) {
		const struct heap *heap = entry->pointer;

		TRY(count_in_use(tracer, &heap->blocks));
		TRY(count_in_use(tracer, &heap->mappings));
	}
	MAP_EACH(entry, &self->calls)
		TRY(count_in_use(tracer, &((const struct open_call *)entry->pointer)->lifted));
	return NULL;
}

static void deinit(struct tracer *tracer)
{
	struct alloc_tracer *self = own(tracer);

	uprobe_sites_destroy(self->sites);
	MAP_EACH(entry, &self->calls)
		call_destroy(entry->pointer);
	map_deinit(&self->calls);
	MAP_EACH(entry, &self->heaps) {
		heap_deinit(entry->pointer);
		free(entry->pointer);
	}
	map_deinit(&self->heaps);
}

static bool recognises(const char *event, struct error **error)
{
	(void)error;
	return !strcmp(event, "alloc");
}

static const struct tracer_methods methods = {
	.set_up = set_up,
	.start = start,
	.work = work,
	.stop = stop,
	.finish = finish,
	.take_stack = take_stack,
	.take_message = take_message,
	.deinit = deinit,
};

const struct tracer_type alloc_tracer = { &methods, sizeof(struct alloc_tracer), recognises };
