#include "views/html_tables.h"

#include <string.h>

#include "profile/limits.h"

#define ADD_ROW(table, row, id) intern_add(table, &(row), sizeof(row), id)

struct builder {
	struct html_tables *tables;
	const struct profile *profile;
	/* Our row for each of the source's frames, or 0 until a sample needs it. */
	uint32_t *frame_rows;
	/* From a process's stack and one of the profile's stacks, to our stack. */
	struct map stack_rows;
	VECTOR(uint32_t) unvisited;
};

static void builder_deinit(struct builder *builder)
{
	free(builder->frame_rows);
	map_deinit(&builder->stack_rows);
	VECTOR_DEINIT(&builder->unvisited);
}

static struct error *add_string(struct html_tables *tables, const char *text, uint32_t *id)
{
	return intern_add(&tables->strings, text, strlen(text), id);
}

static struct error *add_empty_rows(struct html_tables *tables)
{
	uint32_t id;

	TRY(add_string(tables, "", &id));
	TRY(ADD_ROW(&tables->functions, (struct html_function){ 0 }, &id));
	TRY(ADD_ROW(&tables->frames, (struct html_frame){ 0 }, &id));
	TRY(ADD_ROW(&tables->stacks, (struct html_stack){ 0 }, &id));
	return ADD_ROW(&tables->threads, (struct html_thread){ 0 }, &id);
}

/* `kind` is that of the function that holds the frame's code. */
static struct error *add_frame(struct html_tables *tables, const struct frame *source,
			       enum frame_kind kind, uint32_t *id)
{
	struct html_function function = { .kind = kind };
	struct html_frame frame = { .inlined = source->kind == FRAME_INLINED,
				    .line = source->line };

	TRY(add_string(tables, source->name, &function.name));
	TRY(add_string(tables, source->binary, &function.module));
	TRY(ADD_ROW(&tables->functions, function, &frame.function));
	TRY(add_string(tables, source->file, &frame.file));
	return ADD_ROW(&tables->frames, frame, id);
}

static struct error *push_frame(struct html_tables *tables, uint32_t frame, uint32_t *stack)
{
	struct html_stack row = { .parent = *stack, .frame = frame };

	return ADD_ROW(&tables->stacks, row, stack);
}

static struct error *push_location(struct builder *builder, uint32_t location, uint32_t *stack)
{
	struct html_tables *tables = builder->tables;
	size_t count;
	const struct frame *frames = frames_of_location(&tables->source, location, &count);
	uint32_t *rows = &builder->frame_rows[frames - tables->source.frames.items];

	for (size_t i = 0; i < count; i++) {
		if (!rows[i])
			TRY(add_frame(tables, &frames[i], frames[0].kind, &rows[i]));
		TRY(push_frame(tables, rows[i], stack));
	}
	return NULL;
}

static struct error *push_process(struct html_tables *tables, uint32_t name, uint32_t *stack)
{
	struct html_function function = { .name = name, .kind = HTML_KIND_PROCESS };
	struct html_frame frame = { 0 };
	uint32_t id;

	TRY(ADD_ROW(&tables->functions, function, &frame.function));
	TRY(ADD_ROW(&tables->frames, frame, &id));
	return push_frame(tables, id, stack);
}

/* Visits only the inner frames that no earlier stack on the same root has shared. */
static struct error *push_stack(struct builder *builder, uint32_t source, uint32_t *stack)
{
	const struct profile_stack *sources = builder->profile->stacks.items;
	uint64_t root = (uint64_t)*stack << 32;
	struct map_entry *entry;

	for (; source; source = sources[source].callers) {
		entry = map_find(&builder->stack_rows, root | source);
		if (entry) {
			*stack = (uint32_t)entry->number;
			break;
		}
		TRY(VECTOR_PUSH(&builder->unvisited, source));
	}
	while (builder->unvisited.count) {
		source = builder->unvisited.items[--builder->unvisited.count];
		TRY(push_location(builder, sources[source].location, stack));
		TRY(map_enter(&builder->stack_rows, root | source, &entry));
		entry->number = *stack;
	}
	return NULL;
}

static struct error *add_sample(struct builder *builder, const struct profile_sample *source)
{
	const struct profile *profile = builder->profile;
	struct html_tables *tables = builder->tables;
	uint32_t reason = profile_find_label(profile, source->labels, LABEL_TRUNCATED).text;
	uint32_t cgroup = profile_find_label(profile, source->labels, LABEL_CGROUP).text;
	const char *comm = sample_comm(profile, source);
	struct html_thread thread = {
		.pid = (uint32_t)profile_find_label(profile, source->labels, LABEL_PID).number,
		.tid = (uint32_t)profile_find_label(profile, source->labels, LABEL_TID).number,
	};
	struct html_sample sample = { 0 };

	TRY(add_string(tables, sample_process(profile, source), &thread.process));
	TRY(add_string(tables, comm, &thread.name));
	TRY(add_string(tables, profile_string(profile, reason), &thread.truncated));
	TRY(add_string(tables, profile_string(profile, cgroup), &thread.cgroup));
	TRY(ADD_ROW(&tables->threads, thread, &sample.thread));
	if (thread.process)
		TRY(push_process(tables, thread.process, &sample.stack));
	TRY(push_stack(builder, source->stack, &sample.stack));
	return VECTOR_PUSH(&tables->samples, sample);
}

struct error *html_tables_init(struct html_tables *tables, const struct profile *profile,
			       const struct view_options *options)
{
	AUTO(builder) builder = { .tables = tables, .profile = profile };

	TRY(frame_table_init(&tables->source, profile, options));
	TRY(profile_check_tree(profile, sample_process));
	TRY(add_empty_rows(tables));
	builder.frame_rows = calloc(tables->source.frames.count + 1, sizeof *builder.frame_rows);
	if (!builder.frame_rows)
		return error_no_memory();
	VECTOR_EACH(sample, &profile->samples)
		TRY(add_sample(&builder, sample));
	return NULL;
}

void html_tables_deinit(struct html_tables *tables)
{
	frame_table_deinit(&tables->source);
	intern_deinit(&tables->strings);
	intern_deinit(&tables->functions);
	intern_deinit(&tables->frames);
	intern_deinit(&tables->stacks);
	intern_deinit(&tables->threads);
	VECTOR_DEINIT(&tables->samples);
}
