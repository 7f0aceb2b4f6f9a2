#include "capture/collector.h"

#include "capture/managed.h"
#include "profile/timeline.h"

enum {
	/* Timed samples are not summed, and a profile of many more could be too large to save. */
	MOST_TIMED_SAMPLES = 1 << 21
};

struct error *collector_init(struct collector *collector, const struct warnings *warnings)
{
	struct profile *profile;

	TRY(profile_create(&collector->profile));
	profile = collector->profile;
	locations_init(&collector->locations, profile, warnings);
	jit_names_init(&collector->jit, profile, warnings);
	TRY(profile_add_string(profile, LABEL_PROCESS, &collector->keys.process));
	TRY(profile_add_string(profile, LABEL_THREAD, &collector->keys.thread));
	TRY(profile_add_string(profile, LABEL_PID, &collector->keys.pid));
	TRY(profile_add_string(profile, LABEL_TID, &collector->keys.tid));
	TRY(profile_add_string(profile, LABEL_CGROUP, &collector->keys.cgroup));
	TRY(profile_add_string(profile, LABEL_CONTAINER, &collector->keys.container));
	TRY(profile_add_string(profile, LABEL_TRUNCATED, &collector->keys.truncated));
	return cgroup_labels_init(&collector->cgroups);
}

void collector_deinit(struct collector *collector)
{
	VECTOR_DEINIT(&collector->stack.ids);
	cgroup_labels_deinit(&collector->cgroups);
	jit_names_deinit(&collector->jit);
	locations_deinit(&collector->locations);
	profile_destroy(TAKE(collector->profile));
}

struct error *collector_keep_times(struct collector *collector, uint64_t origin)
{
	collector->time_origin = origin;
	collector->most_timed = MOST_TIMED_SAMPLES;
	return timeline_begin(collector->profile, &collector->keys.time);
}

struct error *collector_add_column(struct collector *collector, const char *name, const char *unit,
				   uint32_t *column)
{
	*column = (uint32_t)collector->profile->value_types.count;
	if (*column == MOST_COLUMNS)
		return error_new("too many events: a profile has at most %d values", MOST_COLUMNS);
	return profile_add_value_type(collector->profile, name, unit);
}

void collector_show_column(struct collector *collector, uint32_t column)
{
	struct profile *profile = collector->profile;

	if (!profile->default_value_type)
		profile->default_value_type = profile->value_types.items[column].name;
}

struct error *collector_add_clock(struct collector *collector, uint64_t period,
				  uint32_t *first_column)
{
	struct profile *profile = collector->profile;
	uint32_t time;

	TRY(collector_add_column(collector, "samples", "count", first_column));
	TRY(collector_add_column(collector, "cpu", "nanoseconds", &time));
	profile->period_type = profile->value_types.items[time];
	profile->period = collector->tick[time] = (int64_t)period;
	collector->tick[*first_column] = 1;
	return NULL;
}

static void cut(struct walk_result *walk, size_t count, enum outcome outcome)
{
	walk->count = count;
	walk->outcome = outcome;
}

static struct error *add_user_frames(struct collector *collector, const struct process_view *view,
				     const struct sample *sample, struct walk_result *walk)
{
	struct code_place place = { 0 };

	for (size_t i = 0; i < walk->count; i++) {
		uint64_t address = frame_address(walk->frames[i]);
		bool is_last = i + 1 == walk->count;
		uint32_t id;

		if (walk->frames[i] & FRAME_IS_MANAGED) {
			collector->may_change = true;
			if (managed_words(walk->frames[i]) <= walk->count - i)
				TRY(managed_add_frame(collector->profile, view, &walk->frames[i],
						      &collector->stack,
						      &collector->lacks_managed));
			i += managed_words(walk->frames[i]) - 1;
			continue;
		}
		if (!(place.image && address >= place.part.start && address < place.part.end) &&
		    !code_find(view, address, &place) && i) {
			cut(walk, i, OUTCOME_NO_MAPPING);
			break;
		}
		collector->may_change |= !place.image;
		TRY(locations_add_user(&collector->locations, view->process, &place, address, &id));
		if (!place.image && place.mapping && mapping_is_anonymous_code(place.mapping))
			TRY(jit_names_claim(&collector->jit, view, address, &id));
		/* Wrong unwind data and made-up stacks both give addresses that no call pushed. */
		if (place.image && !(walk->frames[i] & FRAME_EXACT) &&
		    !(is_last && walk->outcome == OUTCOME_WHOLE) &&
		    !locations_ends_call(&collector->locations, place.image, id)) {
			cut(walk, i, OUTCOME_BAD_FRAME);
			break;
		}
		TRY(VECTOR_PUSH(&collector->stack.ids, id));
		/* This frame's address is right, but the kernel left it by the old code's rule. */
		if (i < sample->count && walk->outcome != OUTCOME_COMPAT) {
			if (!place.mapping)
				cut(walk, i + 1, OUTCOME_NO_MAPPING);
			else if (place.mapping->serial > sample->serial)
				cut(walk, i + 1, OUTCOME_STALE);
		}
	}
	return NULL;
}

struct label_set {
	struct profile_label labels[12];
	size_t count;
};

static struct error *add_text(struct profile *profile, struct label_set *set, uint32_t key,
			      const char *text)
{
	if (!text || !*text)
		return NULL;
	set->labels[set->count].key = key;
	return profile_add_string(profile, text, &set->labels[set->count++].text);
}

static struct error *add_labels(struct collector *collector, const struct process_view *view,
				const struct sample *sample, enum outcome outcome, uint32_t *id)
{
	struct profile *profile = collector->profile;
	struct process *process = view->process;
	struct label_set set = { 0 };
	struct cgroup_names cgroup;

	if (process && sample->thread_name && (sample->tid == sample->pid || !process->comm[0]))
		snprintf(process->comm, sizeof process->comm, "%s", sample->thread_name);
	TRY(add_text(profile, &set, collector->keys.process,
		     process ? process->comm : sample->thread_name));
	TRY(add_text(profile, &set, collector->keys.thread, sample->thread_name));
	if (process) {
		set.labels[set.count++] =
			(struct profile_label){ collector->keys.pid, 0, sample->pid };
		set.labels[set.count++] =
			(struct profile_label){ collector->keys.tid, 0, sample->tid };
		TRY(cgroup_labels_find(&collector->cgroups, view->table, process, sample, &cgroup));
		TRY(add_text(profile, &set, collector->keys.cgroup, cgroup.path));
		TRY(add_text(profile, &set, collector->keys.container, cgroup.container));
	}
	if (outcome != OUTCOME_WHOLE)
		TRY(add_text(profile, &set, collector->keys.truncated, outcome_name(outcome)));
	if (collector->keys.time && profile->samples.count >= collector->most_timed) {
		collector->keys.time = 0;
		warn_of(collector->locations.warnings,
			error_new(
				"the timeline has reached its limit of %zu samples; later ones are "
				"counted, but have no time",
				collector->most_timed));
	}
	if (collector->keys.time) {
		int64_t since = (int64_t)(sample->time - collector->time_origin);

		set.labels[set.count++] =
			(struct profile_label){ collector->keys.time, 0,
						since > 0 ? since / TIMELINE_TICK : 0 };
	}
	return profile_add_labels(profile, set.labels, set.count, id);
}

static struct error *add_stack(struct collector *collector, const struct process_view *view,
			       const struct sample *sample, struct walk_result *walk,
			       uint32_t *stack)
{
	struct profile *profile = collector->profile;
	uint32_t id;

	collector->stack.ids.count = 0;
	for (size_t i = 0; i < sample->kernel_count; i++) {
		TRY(locations_add_kernel(&collector->locations, sample->kernel_frames[i] - (i > 0),
					 &id));
		TRY(VECTOR_PUSH(&collector->stack.ids, id));
	}
	if (view->process)
		TRY(add_user_frames(collector, view, sample, walk));
	if (walk->outcome != OUTCOME_WHOLE) {
		TRY(profile_add_truncation(profile, &id));
		TRY(VECTOR_PUSH(&collector->stack.ids, id));
	}
	*stack = 0;
	for (size_t i = collector->stack.ids.count; i-- > 0;)
		TRY(profile_add_stack(profile, *stack, collector->stack.ids.items[i], stack));
	return NULL;
}

struct error *collector_add(struct collector *collector, const struct process_view *view,
			    const struct sample *sample, struct walk_result *walk,
			    struct profile_sample *stack)
{
	struct cached_stack *cached = NULL;

	collector->lacks_managed = collector->may_change = false;
	if (sample->tracer && view->process && walk->outcome == OUTCOME_WHOLE)
		cached = stack_cache_find(&collector->recent, view->process, sample, walk);
	if (cached && cached->stack) {
		stack->stack = cached->stack;
	} else {
		TRY(add_stack(collector, view, sample, walk, &stack->stack));
		if (cached && !collector->may_change && walk->outcome == OUTCOME_WHOLE)
			cached->stack = stack->stack;
	}
	return add_labels(collector, view, sample, walk->outcome, &stack->labels);
}

struct error *collector_count(struct collector *collector, struct profile_sample stack,
			      uint32_t column, const int64_t *values, size_t count)
{
	int64_t row[MOST_COLUMNS];

	memset(row, 0, collector->profile->value_types.count * sizeof *row);
	memcpy(&row[column], values, count * sizeof *row);
	return profile_add_sample(collector->profile, stack.stack, stack.labels, row);
}

struct error *collector_count_tick(struct collector *collector, struct profile_sample stack)
{
	return profile_add_sample(collector->profile, stack.stack, stack.labels, collector->tick);
}
