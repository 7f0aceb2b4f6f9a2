#include "library/shelf.h"

#include "capture/probe_frames.h"

struct shelved {
	uint64_t value, time;
	const struct unspool_stack *shared;
};

struct frame_list {
	VECTOR(const struct unspool_frame *) frames;
};

void shelf_deinit(struct shelf *shelf)
{
	intern_deinit(&shelf->parts);
	map_deinit(&shelf->by_location);
	map_deinit(&shelf->by_sample);
	map_deinit(&shelf->by_id);
	VECTOR_DEINIT(&shelf->stacks);
	*shelf = (struct shelf){ 0 };
}

/* `copy` is the address of a pointer to any type. */
static struct error *keep(struct shelf *shelf, const void *data, size_t size, void *copy)
{
	const void *kept;
	uint32_t id;

	TRY(intern_add(&shelf->parts, size ? data : "", size, &id));
	kept = intern_data(&shelf->parts, id);
	memcpy(copy, &kept, sizeof kept);
	return NULL;
}

static struct error *keep_string(struct shelf *shelf, const struct profile *profile, uint32_t id,
				 const char **copy)
{
	const char *text = profile_string(profile, id);

	return keep(shelf, text, strlen(text), copy);
}

/* A location that could not be named still makes one frame. */
static size_t frame_count_of(const struct profile_location *location)
{
	return location->line_count ?: 1;
}

static struct error *make_frame(struct shelf *shelf, const struct profile *profile,
				const struct profile_location *location, size_t index,
				struct unspool_frame *frame)
{
	const struct profile_mapping *mapping = profile_mapping(profile, location->mapping);
	struct profile_line line = { 0 };
	const struct profile_function *function;

	if (location->line_count)
		line = profile->lines.items[location->first_line + index];
	function = profile_function(profile, line.function);
	*frame = (struct unspool_frame){
		.address = location->address,
		.line = line.line,
		.kind = mapping->kind == FRAME_KERNEL	 ? UNSPOOL_FRAME_KERNEL
			: mapping->kind == FRAME_MANAGED ? UNSPOOL_FRAME_MANAGED
							 : UNSPOOL_FRAME_NATIVE,
		.is_inlined = index + 1 < location->line_count,
	};
	TRY(keep_string(shelf, profile, function->name, &frame->function));
	TRY(keep_string(shelf, profile, function->file, &frame->source));
	return keep_string(shelf, profile, mapping->path, &frame->object);
}

static struct error *add_frames(struct shelf *shelf, const struct profile *profile, uint32_t id,
				struct frame_list *list)
{
	const struct profile_location *location = &profile->locations.items[id];
	struct unspool_frame *frames = map_get(&shelf->by_location, id);
	size_t count = frame_count_of(location);

	if (profile_mapping(profile, location->mapping)->kind == FRAME_TRUNCATED)
		return NULL;
	if (!frames) {
		AUTO_FREE struct unspool_frame *made = calloc(count, sizeof *made);

		if (!made)
			return error_no_memory();
		for (size_t i = 0; i < count; i++)
			TRY(make_frame(shelf, profile, location, i, &made[i]));
		TRY(keep(shelf, made, count * sizeof *made, &frames));
		TRY(map_put(&shelf->by_location, id, frames));
	}
	for (size_t i = 0; i < count; i++)
		TRY(VECTOR_PUSH(&list->frames, &frames[i]));
	return NULL;
}

static struct error *make_stack(struct shelf *shelf, const struct profile *profile,
				struct profile_sample sample, struct unspool_stack **made)
{
	uint32_t truncated = profile_find_label(profile, sample.labels, LABEL_TRUNCATED).text;
	AUTO_VECTOR struct frame_list list = { 0 };
	struct unspool_stack stack = {
		.pid = (pid_t)profile_find_label(profile, sample.labels, LABEL_PID).number,
		.tid = (pid_t)profile_find_label(profile, sample.labels, LABEL_TID).number,
	};

	for (uint32_t at = probe_frames_skip(profile, sample.stack); at;
	     at = profile->stacks.items[at].callers)
		TRY(add_frames(shelf, profile, profile->stacks.items[at].location, &list));
	stack.frame_count = list.frames.count;
	TRY(keep(shelf, list.frames.items, list.frames.count * sizeof(void *), &stack.frames));
	TRY(keep_string(shelf, profile,
			profile_find_label(profile, sample.labels, LABEL_PROCESS).text,
			&stack.process));
	TRY(keep_string(shelf, profile,
			profile_find_label(profile, sample.labels, LABEL_THREAD).text,
			&stack.thread));
	if (truncated)
		TRY(keep_string(shelf, profile, truncated, &stack.truncated));
	return keep(shelf, &stack, sizeof stack, made);
}

struct error *shelf_add(struct shelf *shelf, const struct profile *profile,
			const struct arrival *arrival)
{
	uint64_t key = (uint64_t)arrival->stack.stack << 32 | arrival->stack.labels;
	struct unspool_stack *shared = map_get(&shelf->by_sample, key);
	struct map_entry *entry;

	if (!shared) {
		TRY(make_stack(shelf, profile, arrival->stack, &shared));
		TRY(map_put(&shelf->by_sample, key, shared));
	}
	TRY(VECTOR_PUSH(&shelf->stacks, (struct shelved){ arrival->value, arrival->time, shared }));
	TRY(map_enter(&shelf->by_id, arrival->id, &entry));
	entry->number = shelf->stacks.count - 1;
	return NULL;
}

bool shelf_find(const struct shelf *shelf, uint64_t id, struct unspool_stack *stack)
{
	const struct map_entry *entry = map_find(&shelf->by_id, id);
	const struct shelved *shelved = entry ? &shelf->stacks.items[entry->number] : NULL;

	if (!shelved)
		return false;
	*stack = *shelved->shared;
	stack->id = id;
	stack->value = shelved->value;
	stack->time = shelved->time;
	return true;
}
