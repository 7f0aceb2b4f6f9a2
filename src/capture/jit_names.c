#include "capture/jit_names.h"

#include "base/clock.h"
#include "base/numbers.h"

#define MAPPING_NAME "jit"

/* An address, and the code that each file had put there when a sample came. */
struct site_key {
	uint64_t address;
	uint32_t codes[JIT_FORMAT_COUNT];
};

struct site {
	uint64_t first_time, last_time;
	uint32_t location, nameless;
	struct jit_name shown;
	uint64_t compared_at; /* When its code was last held against the jitdump file's copy. */
	bool is_replaced;
};

struct jit_process {
	struct jit_source *source;
	struct intern keys;
	VECTOR(struct site) sites; /* One for each key. */
};

void jit_names_init(struct jit_names *names, struct profile *profile,
		    const struct warnings *warnings)
{
	*names = (struct jit_names){ .profile = profile };
	jit_setting_init(&names->setting, warnings);
}

static void jit_process_destroy(struct jit_process *process)
{
	if (!process)
		return;
	if (process->source)
		process->source->process = NULL;
	jit_source_release(process->source);
	intern_deinit(&process->keys);
	VECTOR_DEINIT(&process->sites);
	free(process);
}
DEFINE_AUTO_PTR(jit_process)

void jit_names_deinit(struct jit_names *names)
{
	MAP_EACH(entry, &names->processes)
		jit_process_destroy(entry->pointer);
	map_deinit(&names->processes);
}

void jit_names_start_over(struct jit_names *names)
{
	MAP_EACH(entry, &names->processes) {
		struct jit_process *process = entry->pointer;

		intern_deinit(&process->keys);
		process->sites.count = 0;
	}
}

static struct error *enter(struct jit_names *names, struct process *process,
			   struct jit_process **entered)
{
	AUTO_PTR(jit_process) fresh = NULL;

	*entered = map_get(&names->processes, (uint64_t)process->pid);
	if (*entered)
		return NULL;
	fresh = calloc(1, sizeof *fresh);
	if (!fresh)
		return error_no_memory();
	TRY(jit_source_create(&names->setting, process, &fresh->source));
	TRY(map_put(&names->processes, (uint64_t)process->pid, fresh));
	*entered = TAKE(fresh);
	return NULL;
}

/* Also finds the forks that came before the recording. */
static struct error *identify(struct jit_names *names, struct jit_source *source,
			      struct process_view view)
{
	while ((view.task = jit_source_identify(source, &view))) {
		bool is_known = process_find(view.table, view.task);
		struct jit_process *parent;

		TRY(process_enter(view.table, view.task, &view.process));
		if (!is_known) {
			error_destroy(process_discover(view.table, view.task));
			view.process->is_watched = false;
		}
		TRY(enter(names, view.process, &parent));
		jit_source_inherit(source, parent->source, source->owner.started_at);
		source = parent->source;
	}
	return NULL;
}

/* A copy of location `nameless` that nothing else will be given. */
static struct error *add_location(struct jit_names *names, uint32_t nameless, uint32_t *id)
{
	struct profile *profile = names->profile;
	uint32_t mapping = profile->locations.items[nameless].mapping;

	/* No user address has the top bit. */
	TRY(profile_add_location(profile, mapping, ~names->location_count++, id));
	profile->locations.items[*id] = profile->locations.items[nameless];
	return NULL;
}

struct error *jit_names_claim(struct jit_names *names, const struct process_view *view,
			      uint64_t address, uint32_t *location)
{
	struct site fresh = { view->time, view->time, .nameless = *location }, *site;
	struct site_key key = { .address = address };
	struct jit_process *process;
	uint32_t number;

	TRY(enter(names, view->process, &process));
	TRY(identify(names, process->source, *view));
	jit_source_update(process->source, view, false);
	for (int format = 0; format < JIT_FORMAT_COUNT; format++)
		key.codes[format] =
			jit_log_latest(&process->source->files[format].log, address, view->time);
	if (!intern_find(&process->keys, &key, sizeof key, &number)) {
		TRY(add_location(names, *location, &fresh.location));
		TRY(VECTOR_RESERVE(&process->sites, 1));
		TRY(intern_add(&process->keys, &key, sizeof key, &number));
		process->sites.items[process->sites.count++] = fresh;
	}
	site = &process->sites.items[number];
	site->first_time = MIN(site->first_time, view->time);
	site->last_time = MAX(site->last_time, view->time);
	if (key.codes[JIT_DUMP] && !site->is_replaced && site->compared_at < view->time) {
		site->compared_at = clock_now();
		site->is_replaced =
			jit_source_is_replaced(process->source, view, key.codes[JIT_DUMP], address);
	}
	*location = site->location;
	return NULL;
}

static bool may_have_jit_code(const struct process *process)
{
	VECTOR_EACH(mapping, &process->space.mappings)
		if (mapping->start < INT64_MAX && mapping_is_anonymous_code(mapping))
			return true;
	return false;
}

struct error *jit_names_forked(struct jit_names *names, const struct process_view *parent,
			       struct process *child)
{
	struct jit_process *elder, *younger;

	if (!may_have_jit_code(parent->process))
		return NULL;
	TRY(enter(names, parent->process, &elder));
	TRY(identify(names, elder->source, *parent));
	jit_source_update(elder->source, parent, false);
	TRY(enter(names, child, &younger));
	jit_source_inherit(younger->source, elder->source, parent->time);
	return NULL;
}

static struct error *show(struct profile *profile, pid_t pid, const struct site *site,
			  uint64_t address)
{
	struct profile_mapping mapping = { .end = INT64_MAX,
					   .kind = FRAME_MANAGED,
					   .instance = (uint32_t)pid };
	struct profile_location *location = &profile->locations.items[site->location];
	struct profile_line line = { .line = site->shown.line };
	struct profile_function function = { 0 };

	if (!site->shown.name) {
		*location = profile->locations.items[site->nameless];
		return NULL;
	}
	TRY(profile_add_string(profile, site->shown.name, &function.name));
	TRY(profile_add_string(profile, site->shown.file, &function.file));
	TRY(profile_add_function(profile, &function, &line.function));
	TRY(profile_add_string(profile, MAPPING_NAME, &mapping.path));
	TRY(profile_add_mapping(profile, &mapping, &location->mapping));
	location->address = address;
	/* Its lines were shared with the nameless location, and must not be written over. */
	location->line_count = 0;
	return profile_name_location(profile, site->location, &line, 1);
}

static struct jit_name name_of(const struct jit_source *source, const struct site_key *key,
			       const struct site *site)
{
	const struct jit_log *dump = &source->files[JIT_DUMP].log;

	/* The record of the new code is still in the writer's buffer, and with it the time. */
	if (site->is_replaced &&
	    jit_log_latest(dump, key->address, UINT64_MAX) == key->codes[JIT_DUMP])
		return (struct jit_name){ 0 };
	return jit_source_find(source, key->address, site->first_time, site->last_time);
}

static struct error *settle(struct profile *profile, struct process_table *table,
			    struct jit_process *process)
{
	struct jit_source *source = process->source;
	struct process_view view = { table, source->process, source->pid, clock_now() };

	if (!process->sites.count && source->users == 1)
		return NULL;
	jit_source_update(source, &view, true);
	for (uint32_t i = 0; i < process->sites.count; i++) {
		const struct site_key *key = intern_data(&process->keys, i);
		struct site *site = &process->sites.items[i];
		struct jit_name name = name_of(source, key, site);

		if (name.name == site->shown.name && name.line == site->shown.line)
			continue;
		site->shown = name;
		TRY(show(profile, source->pid, site, key->address));
	}
	return NULL;
}

void jit_names_forget(struct jit_names *names, struct process_table *table, struct process *process)
{
	AUTO_PTR(jit_process) ended = map_get(&names->processes, (uint64_t)process->pid);

	if (!ended)
		return;
	warn_of(names->setting.warnings, settle(names->profile, table, ended));
	map_remove(&names->processes, (uint64_t)process->pid);
}

void jit_names_settle(struct jit_names *names, struct process_table *table)
{
	MAP_EACH(entry, &names->processes)
		warn_of(names->setting.warnings, settle(names->profile, table, entry->pointer));
}
