#include "views/filter.h"

#include <fnmatch.h>
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "profile/timeline.h"
#include "views/frames.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

enum {
	LONGEST_COMM = 15
};

/* The lists of patterns that a frame, or any frame of a stack, matches. */
enum mark {
	MARK_FOCUS = 1,
	MARK_IGNORE = 2,
	MARK_HIDE = 4,
};

struct sieved_stack {
	uint32_t shown; /* The stack without its hidden frames. */
	unsigned marks;
};

struct sieve {
	const struct filter *filter;
	struct profile *profile;
	struct frame_table table;
	VECTOR(unsigned) frame_marks; /* By frame id. */
	VECTOR(struct sieved_stack) stacks;
	VECTOR(struct profile_line) lines;
	uint32_t time_key;
};

static void sieve_deinit(struct sieve *sieve)
{
	frame_table_deinit(&sieve->table);
	VECTOR_DEINIT(&sieve->frame_marks);
	VECTOR_DEINIT(&sieve->stacks);
	VECTOR_DEINIT(&sieve->lines);
}

static void pattern_list_deinit(struct pattern_list *list)
{
	VECTOR_EACH(pattern, &list->patterns) {
		regfree(pattern->expression);
		free(pattern->expression);
	}
	VECTOR_DEINIT(&list->patterns);
}

void filter_deinit(struct filter *filter)
{
	VECTOR_DEINIT(&filter->processes.names);
	VECTOR_DEINIT(&filter->threads.names);
	VECTOR_DEINIT(&filter->cgroups.names);
	VECTOR_DEINIT(&filter->containers.names);
	VECTOR_DEINIT(&filter->labels.names);
	VECTOR_DEINIT(&filter->pids.ids);
	VECTOR_DEINIT(&filter->tids.ids);
	pattern_list_deinit(&filter->focus);
	pattern_list_deinit(&filter->ignore);
	pattern_list_deinit(&filter->hide);
}

struct error *pattern_list_add(struct pattern_list *list, const char *text)
{
	AUTO_FREE regex_t *expression = malloc(sizeof *expression);
	char reason[100];
	int code;

	if (!expression)
		return error_no_memory();
	TRY(VECTOR_RESERVE(&list->patterns, 1));
	code = regcomp(expression, text, REG_EXTENDED | REG_NOSUB);
	if (code) {
		regerror(code, expression, reason, sizeof reason);
		return error_new("'%s' is no regular expression (%s)", text, reason);
	}
	list->patterns.items[list->patterns.count++] = (struct pattern){ text, TAKE(expression) };
	return NULL;
}

/* A whole name, pasted from a view, matches whatever it would mean as an expression. */
static bool matches(const struct pattern_list *list, const char *name)
{
	VECTOR_EACH(pattern, &list->patterns)
		if (!strcmp(pattern->text, name) || !regexec(pattern->expression, name, 0, NULL, 0))
			return true;
	return false;
}

static unsigned marks_of(const struct filter *filter, const char *name)
{
	return (matches(&filter->focus, name) ? MARK_FOCUS : 0U) |
	       (matches(&filter->ignore, name) ? MARK_IGNORE : 0U) |
	       (matches(&filter->hide, name) ? MARK_HIDE : 0U);
}

static struct error *mark_frame(struct sieve *sieve, const struct frame *frame)
{
	AUTO_FREE char *suffixed = NULL;
	unsigned marks = marks_of(sieve->filter, frame->name);

	if (*frame_suffix(frame->kind)) {
		if (asprintf(&suffixed, "%s%s", frame->name, frame_suffix(frame->kind)) < 0)
			return error_no_memory();
		marks |= marks_of(sieve->filter, suffixed);
	}
	/* Without it, a stack that was cut would pass for whole. */
	if (frame->kind == FRAME_TRUNCATED)
		marks &= ~(unsigned)MARK_HIDE;
	return VECTOR_PUSH(&sieve->frame_marks, marks);
}

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

static bool is_in_runtime(const struct profile *profile, const struct profile_location *location)
{
	const char *path =
		profile_string(profile, profile_mapping(profile, location->mapping)->path);

	VECTOR_EACH(id, &profile->comments) {
		const char *comment = profile_string(profile, *id);

		if (starts_with(comment, COMMENT_RUNTIME) &&
		    !strcmp(comment + strlen(COMMENT_RUNTIME), path))
			return true;
	}
	return false;
}

/* Adds the frames of one location to `stack`. */
static struct error *sieve_location(struct sieve *sieve, uint32_t id, struct sieved_stack *stack)
{
	struct profile *profile = sieve->profile;
	struct profile_location location = profile->locations.items[id];
	size_t count, hidden = 0;
	const struct frame *frames = frames_of_location(&sieve->table, id, &count);

	sieve->lines.count = 0;
	for (size_t i = 0; i < count; i++) {
		unsigned marks = sieve->frame_marks.items[frames[count - 1 - i].id];

		stack->marks |= marks;
		if (marks & MARK_HIDE)
			hidden++;
		else if (location.line_count)
			TRY(VECTOR_PUSH(&sieve->lines,
					profile->lines.items[location.first_line + i]));
	}
	if (hidden == count || (sieve->filter->hides_runtime && is_in_runtime(profile, &location)))
		return NULL;
	if (hidden)
		TRY(profile_add_named_location(profile, location.mapping, location.address,
					       sieve->lines.items, sieve->lines.count, &id));
	return profile_add_stack(profile, stack->shown, id, &stack->shown);
}

/* A stack comes after that of its callers. */
static struct error *sieve_stacks(struct sieve *sieve)
{
	size_t count = sieve->profile->stacks.count;

	TRY(frame_table_init(&sieve->table, sieve->profile, &(struct view_options){ 0 }));
	VECTOR_EACH(frame, &sieve->table.distinct)
		TRY(mark_frame(sieve, frame));
	TRY(VECTOR_PUSH(&sieve->stacks, (struct sieved_stack){ 0 }));
	for (size_t i = 1; i < count; i++) {
		struct profile_stack source = sieve->profile->stacks.items[i];
		struct sieved_stack stack = sieve->stacks.items[source.callers];

		TRY(sieve_location(sieve, source.location, &stack));
		TRY(VECTOR_PUSH(&sieve->stacks, stack));
	}
	return NULL;
}

/* The kernel keeps only the start of a long name, and the user knows the whole. */
static bool is_task(const char *name, const char *wanted)
{
	return !strcmp(name, wanted) || !fnmatch(wanted, name, 0) ||
	       (strlen(name) == LONGEST_COMM && starts_with(wanted, name));
}

static bool is_in_cgroup(const char *path, const char *wanted)
{
	size_t size;

	if (starts_with(wanted, CGROUP_MOUNT))
		wanted += strlen(CGROUP_MOUNT);
	wanted += strspn(wanted, "/");
	path += strspn(path, "/");
	for (size = strlen(wanted); size && wanted[size - 1] == '/';)
		size--;
	return !size || (!strncmp(path, wanted, size) && (!path[size] || path[size] == '/'));
}

static bool has_name(const struct profile *profile, uint32_t labels, const char *key,
		     const struct name_list *list, bool (*fits)(const char *, const char *))
{
	VECTOR_EACH(wanted, &list->names) {
		struct profile_label label = profile_find_label(profile, labels, key);

		if (label.key && fits(profile_string(profile, label.text), *wanted))
			return true;
	}
	return !list->names.count;
}

static bool has_id(const struct profile *profile, uint32_t labels, const char *key,
		   const struct id_list *list)
{
	VECTOR_EACH(id, &list->ids)
		if (profile_find_label(profile, labels, key).number == *id)
			return true;
	return !list->ids.count;
}

/* The text of the label whose key is what `wanted` has before its '='; or NULL. */
static const char *label_text(const struct profile *profile, uint32_t labels, const char *wanted)
{
	struct reader set = profile_labels(profile, labels);
	struct profile_label label;

	while (profile_next_label(&set, &label)) {
		const char *key = profile_string(profile, label.key);

		if (label.text && starts_with(wanted, key) && wanted[strlen(key)] == '=')
			return profile_string(profile, label.text);
	}
	return NULL;
}

static bool has_labels(const struct profile *profile, uint32_t labels, const struct name_list *list)
{
	VECTOR_EACH(wanted, &list->names) {
		const char *text = label_text(profile, labels, *wanted);
		size_t size = strcspn(*wanted, "=") + 1;
		bool fits = false;

		VECTOR_EACH(other, &list->names)
			fits |= text && !strncmp(*other, *wanted, size) &&
				(!strcmp(*other + size, text) || !fnmatch(*other + size, text, 0));
		if (!fits)
			return false;
	}
	return true;
}

static bool passes(const struct sieve *sieve, const struct profile_sample *sample)
{
	const struct filter *filter = sieve->filter;
	const struct profile *profile = sieve->profile;
	uint32_t labels = sample->labels;
	unsigned marks = sieve->stacks.items[sample->stack].marks;
	int64_t time = timeline_time(profile, sieve->time_key, labels);

	return !(marks & MARK_IGNORE) && (marks & MARK_FOCUS || !filter->focus.patterns.count) &&
	       (!filter->has_range || (time >= filter->from && time < filter->to)) &&
	       has_name(profile, labels, LABEL_PROCESS, &filter->processes, is_task) &&
	       has_name(profile, labels, LABEL_THREAD, &filter->threads, is_task) &&
	       has_name(profile, labels, LABEL_CGROUP, &filter->cgroups, is_in_cgroup) &&
	       has_name(profile, labels, LABEL_CONTAINER, &filter->containers, starts_with) &&
	       has_labels(profile, labels, &filter->labels) &&
	       has_id(profile, labels, LABEL_PID, &filter->pids) &&
	       has_id(profile, labels, LABEL_TID, &filter->tids);
}

static struct error *require_label(const struct profile *profile, const char *key, size_t uses)
{
	if (!uses || !profile->samples.count)
		return NULL;
	VECTOR_EACH(sample, &profile->samples)
		if (profile_find_label(profile, sample->labels, key).key)
			return NULL;
	return error_new("cannot filter by %s: no sample of the profile has that label", key);
}

static struct error *check_labels(const struct filter *filter, const struct profile *profile)
{
	if (filter->has_range && profile->samples.count && !timeline_key(profile))
		return error_new("the profile's samples have no times; record it with --timeline");
	if (filter->has_range && profile->duration > 0 && filter->from >= profile->duration)
		return error_new("the range starts at %.3f s, and the profile ends at %.3f s",
				 (double)filter->from / SECOND, (double)profile->duration / SECOND);
	TRY(require_label(profile, LABEL_PROCESS, filter->processes.names.count));
	TRY(require_label(profile, LABEL_THREAD, filter->threads.names.count));
	TRY(require_label(profile, LABEL_CGROUP, filter->cgroups.names.count));
	TRY(require_label(profile, LABEL_CONTAINER, filter->containers.names.count));
	TRY(require_label(profile, LABEL_PID, filter->pids.ids.count));
	return require_label(profile, LABEL_TID, filter->tids.ids.count);
}

static struct error *sieve_sample(void *context, struct profile_sample *sample, bool *keep)
{
	const struct sieve *sieve = context;

	*keep = passes(sieve, sample);
	sample->stack = sieve->stacks.items[sample->stack].shown;
	if (!*keep)
		return NULL;
	return timeline_shift(sieve->profile, sieve->time_key, -sieve->filter->from,
			      &sample->labels);
}

static bool is_empty(const struct filter *filter)
{
	return !filter->processes.names.count && !filter->threads.names.count &&
	       !filter->cgroups.names.count && !filter->containers.names.count &&
	       !filter->labels.names.count && !filter->pids.ids.count && !filter->tids.ids.count &&
	       !filter->focus.patterns.count && !filter->ignore.patterns.count &&
	       !filter->hide.patterns.count && !filter->hides_runtime && !filter->has_range;
}

struct error *filter_apply(const struct filter *filter, struct profile *profile)
{
	AUTO(sieve) sieve = { .filter = filter,
			      .profile = profile,
			      .time_key = timeline_key(profile) };

	if (is_empty(filter))
		return NULL;
	TRY(check_labels(filter, profile));
	TRY(sieve_stacks(&sieve));
	TRY(profile_rewrite_samples(profile, sieve_sample, &sieve));
	if (filter->has_range && profile->duration > 0)
		profile->duration = MIN(filter->to, profile->duration) - filter->from;
	if (profile->start_time)
		profile->start_time = profile_sum(profile->start_time, filter->from);
	return NULL;
}
