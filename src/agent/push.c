#include "agent/push.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/random.h>

#include "agent/archive.h"
#include "agent/metrics.h"
#include "agent/push/client.h"
#include "agent/push/ledger.h"
#include "agent/push/requests.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "base/thread.h"

#define FIRST_DELAY (250 * MILLISECOND)
#define LONGEST_DELAY (60 * SECOND)

enum {
	MOST_NEWS = 16,
};

struct counters {
	uint64_t sent, refused, unreadable, dropped; /* Profiles. */
	uint64_t requests, failures, bytes;
	uint64_t last_success; /* Seconds from 1970. */
};

struct news {
	struct error *items[MOST_NEWS];
	size_t count;
};

struct push {
	const struct warnings *warnings;
	const char *directory;
	struct push_client *client; /* Only the thread uses it. */
	pthread_t thread;
	bool has_thread;
	atomic_bool stop;

	/* The rest is under the lock, which nobody holds while encoding or sending. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct push_ledger ledger;
	struct push_names unsent; /* Sorted, so the next to go is the last. */
	struct counters counters;
	struct news news;
	uint64_t delay;		/* The back-off; 0 while requests succeed. */
	uint64_t retry_at;	/* On the monotonic clock, as is the next. */
	uint64_t asked_to_wait; /* Until when, by Retry-After. */
	long cause;		/* Of the failure that was reported last. */
	long refusal;		/* The same for refusals; 0 once a whole profile is taken. */
	bool is_dropping, cannot_mark;
	bool is_stale; /* The ledger is that of a directory which has been replaced. */
};

/* The profile at hand. It stays encoded between attempts, and goes on where it stopped. */
struct delivery {
	char name[ARCHIVE_NAME_SIZE];
	struct push_requests requests;
	size_t done;
	bool is_refused;
};

static void delivery_deinit(struct delivery *delivery)
{
	push_requests_deinit(&delivery->requests);
	*delivery = (struct delivery){ 0 };
}

static void unlock(struct push **push)
{
	pthread_mutex_unlock(&(*push)->lock);
}

/* Holds the lock to the end of the scope. */
#define HOLD(push)                                                    \
	__attribute__((cleanup(unlock), unused)) struct push *held_ = \
		(pthread_mutex_lock(&(push)->lock), push)

static void wait_until(struct push *push, uint64_t time)
{
	struct timespec until = { (time_t)(time / SECOND), (long)(time % SECOND) };

	pthread_cond_timedwait(&push->changed, &push->lock, &until);
}

static void tell(struct push *push, struct error *message)
{
	if (message && push->news.count < MOST_NEWS)
		push->news.items[push->news.count++] = message;
	else
		error_destroy(message);
}

static void drop(struct push *push, const char *name)
{
	if (!push_names_has(&push->unsent, name))
		return;
	push->counters.dropped++;
	if (!push->is_dropping)
		tell(push, error_new("push: %s was deleted before it could be sent; any more are "
				     "only counted until the server is back",
				     name));
	push->is_dropping = true;
	push_names_remove(&push->unsent, name); /* This may free `name`. */
}

/* The jitter keeps a fleet from coming back to its server all at once. */
static void back_off(struct push *push, const struct push_answer *answer)
{
	uint64_t now = clock_now(), random;

	if (getrandom(&random, sizeof random, GRND_NONBLOCK) < 0)
		random = hash_mix(now, (uint64_t)getpid());
	if (!push->delay || push->cause != answer->cause)
		tell(push, error_new("push: %s; profiles wait on disk, and will be tried again",
				     answer->reason));
	push->cause = answer->cause;
	push->counters.failures++;
	push->delay = MIN(push->delay * 2 ?: FIRST_DELAY, LONGEST_DELAY);
	push->asked_to_wait = now + answer->retry_after;
	push->retry_at = now + MAX(answer->retry_after, push->delay / 2) +
			 random % (push->delay / 2 + answer->retry_after / 8);
}

static struct error *encode(int directory, struct delivery *delivery)
{
	AUTO_PTR(profile) profile = NULL;

	TRY(archive_read(directory, delivery->name, &profile));
	return push_requests_init(&delivery->requests, profile);
}

static void finish(struct push *push, const struct delivery *delivery)
{
	struct error *error = push_ledger_mark(&push->ledger, delivery->name);
	bool is_news = !push->cannot_mark;

	++*(delivery->is_refused ? &push->counters.refused : &push->counters.sent);
	if (!delivery->is_refused)
		push->refusal = 0;
	push->cannot_mark = error;
	if (is_news)
		tell(push, error);
	else
		error_destroy(error);
}

/* This and the next are called with the lock, and let go of it while they work. */
static void begin(struct push *push, struct delivery *delivery)
{
	struct push_answer shortage = { .verdict = PUSH_FAILED };
	/* The ledger can be replaced meanwhile. */
	AUTO_FD directory = fcntl(push->ledger.directory, F_DUPFD_CLOEXEC, 0);
	struct error *error = directory < 0 ? error_errno(errno, "%s", push->directory) : NULL;

	snprintf(delivery->name, sizeof delivery->name, "%s",
		 push->unsent.list.items[push->unsent.list.count - 1]);
	pthread_mutex_unlock(&push->lock);
	error = error ?: encode(directory, delivery);
	pthread_mutex_lock(&push->lock);
	if (!error)
		return;
	if (error->code == ENOENT) {
		drop(push, delivery->name);
	} else if (error->code == ENOMEM || error->code == EMFILE || error->code == ENFILE) {
		snprintf(shortage.reason, sizeof shortage.reason, "%s", error->message);
		back_off(push, &shortage);
	} else if (push_names_remove(&push->unsent, delivery->name)) {
		/* It gets no mark, so the next start tries it again. */
		push->counters.unreadable++;
		tell(push, error_new("push: skipped %s: %s", delivery->name, error->message));
	}
	error_destroy(error);
	delivery_deinit(delivery);
}

static void send_next(struct push *push, struct delivery *delivery)
{
	struct bytes body = delivery->requests.bodies.items[delivery->done];
	struct push_answer answer;

	pthread_mutex_unlock(&push->lock);
	push_client_send(push->client, body, &answer);
	pthread_mutex_lock(&push->lock);
	push->counters.requests++;
	if (answer.verdict == PUSH_FAILED) {
		if (!push->stop)
			back_off(push, &answer);
		return;
	}
	if (push->delay)
		tell(push, error_new("push: the server answers again; profiles waiting: %zu",
				     push->unsent.list.count));
	push->delay = 0;
	push->is_dropping = false;
	if (answer.verdict == PUSH_TAKEN) {
		push->counters.bytes += body.size;
		push->counters.last_success = clock_read(CLOCK_REALTIME) / SECOND;
	} else if (!delivery->is_refused) {
		delivery->is_refused = true;
		/* After a long outage, thousands can be too old. */
		if (push->refusal != answer.cause)
			tell(push,
			     error_new("push: the server refused %s, which stays on disk: %s; "
				       "more like it in a row are only counted",
				       delivery->name, answer.reason));
		push->refusal = answer.cause;
	}
	if (++delivery->done < delivery->requests.bodies.count)
		return;
	if (push_names_remove(&push->unsent, delivery->name))
		finish(push, delivery);
	delivery_deinit(delivery);
}

static void *run(void *context)
{
	AUTO(delivery) delivery = { 0 };
	struct push *push = context;
	HOLD(push);

	while (!push->stop) {
		if (delivery.name[0] && !push_names_has(&push->unsent, delivery.name))
			delivery_deinit(&delivery);
		if (!push->unsent.list.count)
			pthread_cond_wait(&push->changed, &push->lock);
		else if (clock_now() < push->retry_at)
			wait_until(push, push->retry_at);
		else if (!delivery.name[0])
			begin(push, &delivery);
		else
			send_next(push, &delivery);
		pthread_cond_broadcast(&push->changed);
	}
	return NULL;
}

static struct error *read_ledger(struct push *push)
{
	AUTO(push_ledger) ledger = { -1 };
	AUTO(push_names) unsent = { 0 };

	TRY(push_ledger_init(&ledger, push->directory, &unsent));
	push_names_sort(&unsent);
	for (size_t i = push->unsent.list.count; i--;)
		if (faccessat(ledger.directory, push->unsent.list.items[i], F_OK, 0))
			drop(push, push->unsent.list.items[i]);
	push_ledger_deinit(&push->ledger);
	push_names_deinit(&push->unsent);
	push->ledger.directory = take_fd(&ledger.directory);
	push->unsent = unsent;
	unsent = (struct push_names){ 0 };
	return NULL;
}

/* If this fails, the next profile tries again, and no profile is missed. */
static void follow_directory(struct push *push)
{
	struct error *error = read_ledger(push);

	if (error && !push->is_stale)
		tell(push, error_new("push: %s; profiles wait on disk", error->message));
	push->is_stale = error;
	error_destroy(error);
	pthread_cond_broadcast(&push->changed);
}

struct error *push_create(const struct push_options *options, const char *directory,
			  const struct warnings *warnings, struct push **push)
{
	AUTO_PTR(push) made = NULL;
	pthread_condattr_t monotonic;

	*push = NULL;
	if (!options->url)
		return NULL;
	made = malloc(sizeof *made);
	if (!made)
		return error_no_memory();
	*made = (struct push){ warnings, directory, .lock = PTHREAD_MUTEX_INITIALIZER,
			       .ledger = { -1 } };
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&made->changed, &monotonic);
	pthread_condattr_destroy(&monotonic);

	TRY(push_client_create(options, &made->stop, &made->client));
	TRY(read_ledger(made));
	if ((options->token_file || options->basic_auth_file) &&
	    !strncasecmp(options->url, "http:", 5))
		warn_of(warnings,
			error_new("push: over http://, the credentials travel unencrypted"));
	TRY(thread_start(&made->thread, run, made));
	made->has_thread = true;
	*push = TAKE(made);
	return NULL;
}

void push_destroy(struct push *push)
{
	if (!push)
		return;
	if (push->has_thread) {
		pthread_mutex_lock(&push->lock);
		push->stop = true;
		pthread_cond_broadcast(&push->changed);
		pthread_mutex_unlock(&push->lock);
		pthread_join(push->thread, NULL);
	}
	push_report(push);
	push_client_destroy(push->client);
	push_ledger_deinit(&push->ledger);
	push_names_deinit(&push->unsent);
	pthread_cond_destroy(&push->changed);
	free(push);
}

void push_add(struct push *push, const char *name)
{
	if (push) {
		HOLD(push);

		if (push->is_stale) {
			follow_directory(push);
			return;
		}
		push_ledger_unmark(&push->ledger, name);
		tell(push, error_prefix(push_names_insert(&push->unsent, name),
					"push: %s waits for a restart", name));
		pthread_cond_broadcast(&push->changed);
	}
}

void push_reopen(struct push *push)
{
	if (push) {
		HOLD(push);

		follow_directory(push);
	}
}

void push_forget(struct push *push, const char *name)
{
	if (push) {
		HOLD(push);

		drop(push, name);
		push_ledger_unmark(&push->ledger, name);
	}
}

void push_report(struct push *push)
{
	struct news news = { 0 };

	if (push) {
		HOLD(push);

		news = push->news;
		push->news.count = 0;
	}
	for (size_t i = 0; i < news.count; i++)
		warn_of(push->warnings, news.items[i]);
}

static void wait_for_rest(struct push *push, uint64_t deadline)
{
	HOLD(push);
	uint64_t failures = push->counters.failures;

	push->retry_at = push->asked_to_wait;
	pthread_cond_broadcast(&push->changed);
	while (push->unsent.list.count && push->counters.failures == failures &&
	       MAX(clock_now(), push->retry_at) < deadline)
		wait_until(push, deadline);
	if (push->unsent.list.count)
		tell(push, error_new("push: profiles left to send at the next start: %zu",
				     push->unsent.list.count));
}

void push_flush(struct push *push, uint64_t timeout)
{
	push_report(push);
	if (push)
		wait_for_rest(push, clock_now() + timeout);
	push_report(push);
}

void push_write_metrics(struct push *push, FILE *stream)
{
	struct counters counters;
	size_t waiting;

	if (!push)
		return;
	pthread_mutex_lock(&push->lock);
	counters = push->counters;
	waiting = push->unsent.list.count;
	pthread_mutex_unlock(&push->lock);
	metrics_write_one(stream, "push_waiting_profiles", "Profiles still to be sent.",
			  (double)waiting);
	metrics_write_one(stream, "push_sent_profiles_total", "Profiles that the server took.",
			  (double)counters.sent);
	metrics_write_one(stream, "push_refused_profiles_total",
			  "Profiles that the server refused for good, in whole or in part.",
			  (double)counters.refused);
	metrics_write_one(stream, "push_unreadable_profiles_total",
			  "Files skipped as damaged or unreadable.", (double)counters.unreadable);
	metrics_write_one(stream, "push_dropped_profiles_total",
			  "Profiles deleted before they were sent.", (double)counters.dropped);
	metrics_write_one(stream, "push_requests_total", "Requests attempted.",
			  (double)counters.requests);
	metrics_write_one(stream, "push_failures_total",
			  "Attempts that failed and are to be repeated.",
			  (double)counters.failures);
	metrics_write_one(stream, "push_sent_bytes_total",
			  "Bytes in the requests that the server took.", (double)counters.bytes);
	metrics_write_one(stream, "push_last_success_timestamp_seconds",
			  "When the server last took a request, or 0.",
			  (double)counters.last_success);
}
