#include "capture/cgroup_labels.h"

#include <errno.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "process/containers.h"
#include "process/namespaces.h"

#define MEMBERSHIP_LIFE (100 * MILLISECOND)
#define LONG_MEMBERSHIP_LIFE (5 * SECOND)

enum {
	CACHE_GENERATION = 4096,
	SMALL_CACHE_GENERATION = 512,
	BIRTHS_RING_SIZE = 64 << 10,
	MOST_ANCESTORS = 16,
};

struct entry {
	struct cgroup_membership names;
	bool is_removed; /* A cgroup whose name nothing can tell any more. */
	/* For a process: when it was read, and what tells it from another with its id. */
	uint64_t time, salt;
	pid_t parent;
};

static void entry_destroy(struct entry *entry)
{
	if (entry)
		cgroup_membership_deinit(&entry->names);
	free(entry);
}

static void forget_all(struct map *entries)
{
	MAP_EACH(entry, entries)
		entry_destroy(entry->pointer);
	map_deinit(entries);
	*entries = (struct map){ 0 };
}

/* Finds the entry, or adds one that is all zero; NULL without memory. Good until the next call. */
static struct entry *cache_enter(struct label_cache *cache, uint64_t key)
{
	struct entry *entry = map_get(&cache->recent, key);
	struct error *error;

	if (entry)
		return entry;
	entry = map_get(&cache->older, key) ?: calloc(1, sizeof *entry);
	if (!entry)
		return NULL;
	map_remove(&cache->older, key);
	if (cache->recent.count >= cache->generation) {
		forget_all(&cache->older);
		cache->older = cache->recent;
		cache->recent = (struct map){ 0 };
	}
	error = map_put(&cache->recent, key, entry);
	if (error)
		entry_destroy(TAKE(entry));
	error_destroy(error);
	return entry;
}

static const struct entry *cache_peek(const struct label_cache *cache, uint64_t key)
{
	return map_get(&cache->recent, key) ?: map_get(&cache->older, key);
}

struct error *cgroup_labels_init(struct cgroup_labels *labels)
{
	AUTO(cgroup_membership) ours = { 0 };

	error_destroy(cgroup_membership_init(&ours, getpid()));
	labels->by_id.generation = labels->by_process.generation = CACHE_GENERATION;
	labels->membership_life = MEMBERSHIP_LIFE;
	labels->has_v1 = ours.has_v1;
	labels->has_v1_perf_event = ours.has_v1_perf_event;
	return cgroup_mount_init(&labels->mount);
}

void cgroup_labels_deinit(struct cgroup_labels *labels)
{
	event_group_deinit(&labels->births);
	forget_all(&labels->by_id.recent);
	forget_all(&labels->by_id.older);
	forget_all(&labels->by_process.recent);
	forget_all(&labels->by_process.older);
	cgroup_mount_deinit(&labels->mount);
}

void cgroup_labels_economise(struct cgroup_labels *labels)
{
	labels->by_process.generation = SMALL_CACHE_GENERATION;
	labels->membership_life = LONG_MEMBERSHIP_LIFE;
	labels->trusts_parents = true;
}

void cgroup_labels_watch(struct cgroup_labels *labels, int epoll_fd)
{
	struct perf_event_attr attributes = perf_dummy_event();
	struct error *error;

	/* perf's ids are those of its own hierarchy, and its paths ignore namespaces. */
	if (labels->has_v1_perf_event || in_cgroup_namespace())
		return;
	/* The kernel's is_sb_event() overlooks `cgroup`, so ask for some rare record as well. */
	attributes.cgroup = attributes.ksymbol = 1;
	error = event_group_init(&labels->births, BIRTHS_RING_SIZE, epoll_fd);
	if (!error)
		error = event_group_open(&labels->births, attributes, EVERY_TASK, 0);
	if (error)
		event_group_deinit(&labels->births);
	error_destroy(error);
}

static struct error *set_names(struct entry *entry, const char *path, const char *container)
{
	struct cgroup_membership names = { .path = path ? strdup(path) : NULL,
					   .container = container ? strdup(container) : NULL };

	cgroup_membership_deinit(&entry->names);
	entry->names = names;
	return (path && !names.path) || (container && !names.container) ? error_no_memory() : NULL;
}

static struct error *set_path(struct entry *entry, const char *path)
{
	char container[CONTAINER_ID_SIZE];

	return set_names(entry, path, container_of_cgroup(path, container) ? container : NULL);
}

static struct error *take_birth(struct cgroup_labels *labels,
				const struct perf_event_header *record)
{
	struct reader reader = perf_record_reader(record);
	uint64_t id = reader_u64(&reader);
	const char *path = reader_string(&reader);
	struct entry *entry;

	/* A path that the kernel could not make begins with two slashes. */
	if (record->type != PERF_RECORD_CGROUP || path[0] != '/' || path[1] == '/')
		return NULL;
	entry = cache_enter(&labels->by_id, id);
	return entry ? set_path(entry, path) : error_no_memory();
}

struct error *cgroup_labels_read(struct cgroup_labels *labels)
{
	event_group_follow_cpus(&labels->births);
	VECTOR_EACH(ring, &labels->births.rings)
		for (const struct perf_event_header *record; (record = perf_ring_peek(ring));
		     perf_ring_pop(ring, record))
			TRY(take_birth(labels, record));
	return NULL;
}

/* The task may have moved since the sample, so what /proc says is checked against the id. */
static struct error *look_up(const struct cgroup_mount *mount, const struct sample *sample,
			     struct entry *entry)
{
	AUTO(cgroup_membership) now = { 0 };
	AUTO_FREE char *path = NULL;
	struct error *error;

	error_destroy(cgroup_membership_init(&now, sample->tid));
	if (now.path && cgroup_id_of_path(mount, now.path) == sample->cgroup)
		return set_path(entry, now.path);
	error = cgroup_path_of_id(mount, sample->cgroup, &path);
	entry->is_removed = error && error->code == ESTALE;
	error_destroy(error);
	return path ? set_path(entry, path) : NULL;
}

static struct error *update_cgroup(const struct cgroup_labels *labels, const struct sample *sample,
				   struct entry *entry)
{
	if (entry->names.path || entry->is_removed || sample->time < entry->time + MEMBERSHIP_LIFE)
		return NULL;
	entry->time = sample->time;
	return look_up(&labels->mount, sample, entry);
}

static bool read_membership(struct entry *entry, pid_t task)
{
	AUTO(cgroup_membership) now = { 0 };
	struct error *error = cgroup_membership_init(&now, task);

	error_destroy(error);
	if (error)
		return false;
	cgroup_membership_deinit(&entry->names);
	entry->names.path = TAKE(now.path);
	entry->names.container = TAKE(now.container);
	return true;
}

/* A process that is gone before its first sample is read is taken to have stayed where it began. */
static struct error *inherit(const struct cgroup_labels *labels, const struct process_table *table,
			     const struct process *process, struct entry *entry)
{
	for (int i = 0; i < MOST_ANCESTORS && process && process->parent; i++) {
		const struct entry *known =
			cache_peek(&labels->by_process, (uint64_t)process->parent);

		if (read_membership(entry, process->parent))
			return NULL;
		process = process_find(table, process->parent);
		if (known && process && known->parent == process->parent)
			return set_names(entry, known->names.path, known->names.container);
	}
	return set_names(entry, NULL, NULL);
}

static struct error *update_process(const struct cgroup_labels *labels,
				    const struct process_table *table,
				    const struct process *process, pid_t task, uint64_t time,
				    struct entry *entry)
{
	bool is_known = entry->salt && entry->parent == process->parent;

	if (entry->salt == process->salt && time < entry->time + labels->membership_life)
		return NULL;
	entry->time = time;
	entry->salt = process->salt;
	entry->parent = process->parent;
	if (read_membership(entry, task) ||
	    (task != process->pid && read_membership(entry, process->pid)) || is_known)
		return NULL;
	return inherit(labels, table, process, entry);
}

/* The process itself, or its parent if that will do: there are far fewer of those to look up. */
static const struct process *find_witness(const struct cgroup_labels *labels,
					  const struct process_table *table,
					  const struct process *process,
					  const struct sample *sample)
{
	if (!labels->trusts_parents || !sample->start_time ||
	    sample->time - sample->start_time >= labels->membership_life)
		return process;
	return process_find(table, process->parent) ?: process;
}

struct error *cgroup_labels_find(struct cgroup_labels *labels, const struct process_table *table,
				 const struct process *process, const struct sample *sample,
				 struct cgroup_names *names)
{
	struct entry *entry;

	*names = (struct cgroup_names){ 0 };
	if (sample->cgroup) {
		if (!cache_peek(&labels->by_id, sample->cgroup))
			TRY(cgroup_labels_read(labels));
		entry = cache_enter(&labels->by_id, sample->cgroup);
		if (!entry)
			return error_no_memory();
		TRY(update_cgroup(labels, sample, entry));
		*names = (struct cgroup_names){ entry->names.path, entry->names.container };
		/* Beside v1, a runtime may leave its containers out of the v2 hierarchy. */
		if (names->path ? names->container || !labels->has_v1 : entry->is_removed)
			return NULL;
	}
	if (names->path)
		process = find_witness(labels, table, process, sample);
	entry = cache_enter(&labels->by_process, (uint64_t)process->pid);
	if (!entry)
		return error_no_memory();
	TRY(update_process(labels, table, process,
			   process->pid == sample->pid ? sample->tid : process->pid, sample->time,
			   entry));
	names->path = names->path ?: entry->names.path;
	names->container = entry->names.container;
	return NULL;
}
