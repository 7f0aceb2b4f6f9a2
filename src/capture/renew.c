#include "capture/renew.h"

#include "capture/tracer.h"
#include "runtime/instances.h"

/* Below this it is cheaper to keep the locations than to name them again. */
enum {
	MOST_PARTS_KEPT = 1 << 16,
	MOST_PARTS_KEPT_FOR_LONG = 1 << 15,
};

struct error *profile_create_like(const struct profile *model, uint32_t lasting_strings,
				  struct profile **profile)
{
	AUTO_PTR(profile) fresh = NULL;
	uint32_t id;

	TRY(profile_create(&fresh));
	for (uint32_t i = 0; i < lasting_strings; i++)
		TRY(profile_add_string(fresh, profile_string(model, i), &id));
	VECTOR_EACH(type, &model->value_types)
		TRY(VECTOR_PUSH(&fresh->value_types, *type));
	fresh->default_value_type = model->default_value_type;
	fresh->period_type = model->period_type;
	fresh->period = model->period;
	fresh->start_time = model->start_time;
	*profile = TAKE(fresh);
	return NULL;
}

static struct error *renew_profile(struct profile *profile, uint32_t lasting_strings)
{
	AUTO_PTR(profile) fresh = NULL;
	struct profile old = *profile;

	TRY(profile_create_like(profile, lasting_strings, &fresh));
	*profile = *fresh;
	*fresh = old;
	return NULL;
}

static void forget_managed_locations(const struct process *process)
{
	for (unsigned id = 0; process->runtimes && runtime_of(id); id++) {
		struct attached_runtime *attached = &process->runtimes->all[id];

		intern_deinit(&attached->named);
		attached->first_location.count = attached->locations.count = 0;
	}
}

static bool has_held_stacks(const struct intake *intake)
{
	VECTOR_EACH(tracer, &intake->tracers)
		if (!(*tracer)->lets_stacks_go)
			return true;
	return false;
}

struct error *intake_forget_samples(struct intake *intake, uint32_t lasting_strings)
{
	struct profile *profile = intake->collector.profile;
	size_t most = intake->is_continuous ? MOST_PARTS_KEPT_FOR_LONG : MOST_PARTS_KEPT;

	VECTOR_EACH(value, &profile->values)
		*value = 0;
	if (intake->is_continuous)
		TRY(profile_clear_samples(profile));
	if (has_held_stacks(intake) || profile->locations.count + profile->stacks.count +
						       profile->samples.count +
						       intern_count(&profile->label_sets) <=
					       most)
		return NULL;
	TRY(renew_profile(profile, lasting_strings));
	memset(&intake->collector.recent, 0, sizeof intake->collector.recent);
	locations_start_over(&intake->collector.locations);
	jit_names_start_over(&intake->collector.jit);
	VECTOR_EACH(image, &intake->processes.files.images.images)
		locations_start_image_over(*image);
	MAP_EACH(entry, &intake->processes.processes)
		forget_managed_locations(entry->pointer);
	return NULL;
}
