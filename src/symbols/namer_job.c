#include "symbols/namer_job.h"

#include <sched.h>
#include <sys/resource.h>

#include "base/numbers.h"

void namer_job_reset(struct namer_job *job)
{
	namer_destroy(TAKE(job->namer));
	error_destroy(TAKE(job->error));
	VECTOR_EACH(warning, &job->held_warnings)
		error_destroy(*warning);
	VECTOR_DEINIT(&job->held_warnings);
	VECTOR_DEINIT(&job->addresses);
	job->is_tried = job->is_delivered = false;
	job->size = 0;
}

/* The real sink belongs to the thread that finishes the job. Lookups warn through this too. */
static void relay_warning(void *context, const char *message)
{
	struct namer_job *job = context;
	struct error *no_room = job->is_delivered ? NULL : VECTOR_RESERVE(&job->held_warnings, 1);

	if (job->is_delivered)
		warn_of(job->warnings, error_new("%s", message));
	else if (!no_room)
		job->held_warnings.items[job->held_warnings.count++] = error_new("%s", message);
	error_destroy(no_room);
}

static void make_namer(struct namer_job *job)
{
	const struct warnings relay = { relay_warning, job };

	if (job->kallsyms_path) {
		job->error = namer_create_kernel(job->kallsyms_path, &relay, &job->namer);
		return;
	}
	job->error = namer_create(job->elf, job->search, &relay, &job->namer);
	if (!job->error && job->reads_source)
		namer_read_source(job->namer, job->search, &relay);
}

struct error *namer_job_finish(struct namer_job *job, struct namer **namer)
{
	if (!job->namer && !job->error)
		make_namer(job);
	job->is_delivered = true;
	VECTOR_EACH(warning, &job->held_warnings)
		warn_of(job->warnings, *warning);
	VECTOR_DEINIT(&job->held_warnings);
	*namer = job->namer;
	return TAKE(job->error);
}

static void try_job(struct namer_worker *worker, struct namer_job *job)
{
	uint64_t size = job->elf ? namer_size(job->elf, job->search, job->reads_source) : 0;

	job->is_tried = true;
	if (size > worker->room)
		return;
	make_namer(job);
	VECTOR_EACH(address, &job->addresses)
		if (job->namer && size < worker->room && !worker->should_stop)
			size += namer_prepare(job->namer, *address);
	job->size = MIN(size, worker->room);
	worker->room -= job->size;
}

static void *work(void *context)
{
	struct namer_worker *worker = context;

	/*
	 * A batch thread preempts nobody when it wakes. A lower weight would let a busy machine
	 * starve it while its owner waits, for a job or for a lock in malloc().
	 */
	(void)sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });
	/* Nor is the work urgent enough for a priority that the owner has taken. */
	if (getpriority(PRIO_PROCESS, 0) < 0)
		(void)setpriority(PRIO_PROCESS, 0, 0);
	VECTOR_EACH(job, &worker->jobs) {
		try_job(worker, *job);
		VECTOR_DEINIT(&(*job)->addresses);
		if (worker->should_stop)
			break;
	}
	worker->is_done = true;
	return NULL;
}

void namer_worker_start(struct namer_worker *worker)
{
	struct error *error;

	if (!worker->jobs.count)
		return;
	worker->is_done = worker->should_stop = false;
	error = thread_start(&worker->thread, work, worker);
	worker->has_thread = !error;
	if (error)
		worker->jobs.count = 0;
	error_destroy(error);
}

void namer_worker_collect(struct namer_worker *worker)
{
	if (worker->is_done)
		namer_worker_stop(worker);
}

bool namer_worker_is_busy(struct namer_worker *worker)
{
	namer_worker_collect(worker);
	return worker->has_thread;
}

void namer_worker_stop(struct namer_worker *worker)
{
	if (!worker->has_thread)
		return;
	worker->should_stop = true;
	pthread_join(worker->thread, NULL);
	worker->has_thread = false;
	worker->jobs.count = 0;
}

void namer_worker_deinit(struct namer_worker *worker)
{
	namer_worker_stop(worker);
	VECTOR_DEINIT(&worker->jobs);
}
