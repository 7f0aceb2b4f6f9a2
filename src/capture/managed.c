#include "capture/managed.h"

#include <limits.h>

#include "base/numbers.h"
#include "runtime/instances.h"

/* A JIT makes new frames without end, so what is remembered is dropped now and then. */
enum {
	MOST_REMEMBERED = 1 << 16
};

static struct error *add_location(struct profile *profile, const struct runtime *runtime,
				  const struct managed_name *names, size_t count,
				  struct location_list *stack)
{
	struct profile_mapping mapping = { .kind = FRAME_MANAGED };
	struct profile_line lines[MAX_INLINED];
	uint32_t id;

	for (size_t i = 0; i < count; i++) {
		struct profile_function function = { .start_line = names[i].start_line };

		lines[i].line = names[i].line;
		TRY(profile_add_string(profile, names[i].name, &function.name));
		TRY(profile_add_string(profile, names[i].file ?: "", &function.file));
		TRY(profile_add_function(profile, &function, &lines[i].function));
	}
	TRY(profile_add_string(profile, runtime->name, &mapping.path));
	TRY(profile_add_mapping(profile, &mapping, &id));
	TRY(profile_add_named_location(profile, id, 0, lines, count, &id));
	return VECTOR_PUSH(&stack->ids, id);
}

static struct error *add_missing(struct profile *profile, const struct runtime *runtime,
				 struct location_list *stack)
{
	char text[64];

	snprintf(text, sizeof text, "[missing %s frames]", runtime->name);
	TRY(add_location(profile, runtime, &(struct managed_name){ .name = text }, 1, stack));
	if (stack->ids.count > 1 &&
	    stack->ids.items[stack->ids.count - 1] == stack->ids.items[stack->ids.count - 2])
		stack->ids.count--;
	return NULL;
}

static struct error *note_file(struct profile *profile, const struct attached_runtime *attached)
{
	char comment[sizeof COMMENT_RUNTIME + PATH_MAX];

	snprintf(comment, sizeof comment, COMMENT_RUNTIME "%s", attached->image->elf->name);
	return profile_add_comment(profile, comment);
}

static struct error *recall(const struct attached_runtime *attached, uint32_t number,
			    struct location_list *stack)
{
	size_t end = number + 1 < attached->first_location.count
			     ? attached->first_location.items[number + 1]
			     : attached->locations.count;

	for (size_t i = attached->first_location.items[number]; i < end; i++)
		TRY(VECTOR_PUSH(&stack->ids, attached->locations.items[i]));
	return NULL;
}

static struct error *remember(struct attached_runtime *attached, const uint64_t *words, size_t size,
			      const struct location_list *stack, size_t first)
{
	uint32_t number;

	if (intern_count(&attached->named) == MOST_REMEMBERED) {
		intern_deinit(&attached->named);
		attached->first_location.count = attached->locations.count = 0;
	}
	TRY(VECTOR_RESERVE(&attached->first_location, 1));
	TRY(VECTOR_RESERVE(&attached->locations, stack->ids.count - first));
	TRY(intern_add(&attached->named, words, size, &number));
	attached->first_location.items[attached->first_location.count++] =
		(uint32_t)attached->locations.count;
	for (size_t i = first; i < stack->ids.count; i++)
		attached->locations.items[attached->locations.count++] = stack->ids.items[i];
	return NULL;
}

struct error *managed_add_frame(struct profile *profile, const struct process_view *view,
				const uint64_t *words, struct location_list *stack,
				bool *is_missing)
{
	const struct runtime *runtime = runtime_of(managed_runtime(words[0]));
	struct attached_runtime *attached = runtimes_find(view->process, managed_runtime(words[0]));
	size_t count = managed_words(words[0]), size = count * sizeof *words,
	       first = stack->ids.count;
	uint64_t own_words[MANAGED_MAX_WORDS];
	struct managed_names names;
	uint32_t number;

	if (!runtime)
		return NULL;
	if (attached && intern_find(&attached->named, words, size, &number))
		return recall(attached, number, stack);
	if (attached && !intern_count(&attached->named))
		TRY(note_file(profile, attached));
	memcpy(own_words, words, size);
	own_words[0] = frame_address(words[0]);
	names.count = 0;
	names.are_separate = names.is_volatile = false;
	if (!attached || words[0] & MANAGED_MISSING ||
	    !runtimes_name_frame(view, managed_runtime(words[0]), own_words, count, &names)) {
		*is_missing = true;
		return add_missing(profile, runtime, stack);
	}
	for (size_t i = 0, step = names.are_separate ? 1 : names.count; i < names.count; i += step)
		TRY(add_location(profile, runtime, &names.frames[i], step, stack));
	return names.is_volatile ? NULL : remember(attached, words, size, stack, first);
}

struct error *managed_take_notes(const struct process *process, struct bytes notes)
{
	for (struct reader reader = reader_of(notes, "notes"); !reader_done(&reader);) {
		uint32_t id = reader_u32(&reader), size = reader_u32(&reader);
		struct bytes note = { reader_take(&reader, align_up(size, 8)), size };
		const struct attached_runtime *attached = runtimes_find(process, id);

		if (note.data && attached && runtime_of(id)->take_note)
			TRY(runtime_of(id)->take_note(attached->instance.state, note));
	}
	return NULL;
}
