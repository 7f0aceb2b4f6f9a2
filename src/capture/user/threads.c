#include "capture/user/threads.h"

#include "base/clock.h"

/* A thread goes on running in the kernel after the record of its exit. */
#define KEPT_AFTER_EXIT SECOND
/* The record of an exit can be lost, and /proc still knows a thread that was only asleep. */
#define KEPT_UNSEEN (60 * SECOND)

void user_threads_deinit(struct user_threads *threads)
{
	MAP_EACH(entry, &threads->by_id)
		free(entry->pointer);
	map_deinit(&threads->by_id);
}

/* Takes the place of any thread that had the id before. */
static struct user_thread *add(struct user_threads *threads, pid_t tid, const char name[COMM_SIZE],
			       uint64_t time)
{
	struct user_thread *earlier = map_get(&threads->by_id, (uint64_t)tid);
	struct user_thread *thread = calloc(1, sizeof *thread + threads->cpus * sizeof(uint64_t));
	struct error *error = thread ? map_put(&threads->by_id, (uint64_t)tid, thread) : NULL;

	if (!thread || error) {
		error_destroy(error);
		free(thread);
		return NULL;
	}
	memcpy(thread->name, name, COMM_SIZE);
	thread->last_seen = time;
	free(earlier);
	return thread;
}

struct user_thread *user_threads_enter(struct user_threads *threads, pid_t tid, uint64_t time)
{
	struct user_thread *thread = map_get(&threads->by_id, (uint64_t)tid);
	struct proc_status status = { 0 };

	if (thread) {
		thread->last_seen = time;
		return thread;
	}
	error_destroy(proc_read_status(tid, &status));
	return add(threads, tid, status.comm, time);
}

static struct error *sweep(struct user_threads *threads, uint64_t time)
{
	AUTO_VECTOR VECTOR(uint64_t) over = { 0 };

	threads->swept_at = time;
	MAP_EACH(entry, &threads->by_id) {
		const struct user_thread *thread = entry->pointer;

		if (thread->last_seen + (thread->has_exited ? KEPT_AFTER_EXIT : KEPT_UNSEEN) < time)
			TRY(VECTOR_PUSH(&over, entry->key));
	}
	VECTOR_EACH(tid, &over) {
		free(map_get(&threads->by_id, *tid));
		map_remove(&threads->by_id, *tid);
	}
	return NULL;
}

static struct user_thread *thread_of(struct user_threads *threads, const struct user_record *record)
{
	if (record->type == PERF_RECORD_FORK) {
		const struct user_thread *parent =
			user_threads_enter(threads, record->parent_tid, record->time);

		return parent ? add(threads, record->tid, parent->name, record->time) : NULL;
	}
	/* A thread that calls exec takes over the id of the main thread. */
	if (record->type == PERF_RECORD_COMM && record->is_exec)
		return add(threads, record->tid, record->name, record->time);
	return user_threads_enter(threads, record->tid, record->time);
}

struct error *user_threads_apply(struct user_threads *threads, const struct user_record *record)
{
	struct user_thread *thread;

	if (record->time > threads->swept_at + KEPT_AFTER_EXIT)
		TRY(sweep(threads, record->time));
	if (record->tid <= 0)
		return NULL;
	thread = thread_of(threads, record);
	if (!thread)
		return error_no_memory();
	if (record->type == PERF_RECORD_COMM) {
		memcpy(thread->name, record->name, COMM_SIZE);
		thread->may_be_in_exec = record->is_exec;
	}
	thread->has_exited = record->type == PERF_RECORD_EXIT;
	return NULL;
}
