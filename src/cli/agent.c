/* unspool agent: profiles without end, and saves a file for each interval. */
#include <errno.h>
#include <malloc.h>

#include "agent/ground.h"
#include "agent/metrics.h"
#include "base/capabilities.h"
#include "base/clock.h"
#include "base/numbers.h"
#include "base/output.h"
#include "cli/agent/options.h"
#include "cli/record/session.h"

/* The limit on warnings suits a recording that ends. This is how often it starts afresh. */
#define WARNING_PERIOD (3600 * SECOND)
#define GROUND_CHECK_INTERVAL (5 * SECOND)
#define LAST_PUSH_TIME (5 * SECOND)
#define METRICS_ARE_BACK "the metrics are being written again"

struct agent {
	const struct agent_options *options;
	struct store store;
	struct push *push; /* NULL without --push. */
	struct recorder_stats stats;
	uint64_t started_at;	/* On the wall clock. */
	uint64_t interval_from; /* On the monotonic clock, as are the next. */
	uint64_t warnings_from, ground_checked_at;
	struct ground ground;
	int cannot_renew, cannot_save, cannot_write_metrics; /* The code of the fault, or 0. */
};

static void agent_deinit(struct agent *agent)
{
	push_destroy(agent->push);
	store_deinit(&agent->store);
}

/* Takes `error`. A fault that lasts is told once, and so is its end. */
static void tell_change(int *fault, struct error *error, const char *recovery)
{
	int now = error ? error->code ?: -1 : 0;

	if (now != *fault && error)
		cli_note("%s; the agent goes on", error->message);
	else if (now != *fault)
		cli_note("%s", recovery);
	*fault = now;
	error_destroy(error);
}

static struct error *write_metrics(const struct agent *agent)
{
	AUTO(output) output = { 0 };

	if (!agent->options->metrics_path)
		return NULL;
	TRY(output_open(&output, agent->options->metrics_path));
	metrics_write_one(output.stream, "start_time_seconds", "When the agent started.",
			  (double)agent->started_at / (double)SECOND);
	metrics_write_recorder(output.stream, &agent->stats);
	metrics_write_store(output.stream, &agent->store);
	push_write_metrics(agent->push, output.stream);
	metrics_write_process(output.stream);
	return output_commit(&output);
}

/* A wrong path is best told now, but a full disk may be one that the cap is about to mend. */
static struct error *write_first_metrics(struct agent *agent)
{
	struct error *error = write_metrics(agent);

	if (error && error->code != ENOSPC && error->code != EDQUOT)
		return error;
	tell_change(&agent->cannot_write_metrics, error, METRICS_ARE_BACK);
	return NULL;
}

/* Intervals end at multiples of their length on the wall clock, so a fleet's files line up. */
static uint64_t end_of_interval(const struct agent *agent)
{
	uint64_t length = agent->options->interval, now = clock_now();
	uint64_t end = now + length - clock_read(CLOCK_REALTIME) % length;

	/* The clocks drift, so the last one may have ended just short of its multiple. */
	return end - agent->interval_from < length / 10 ? end + length : end;
}

static struct error *save_interval(struct agent *agent, struct session *session)
{
	uint64_t now = clock_now(), wall = clock_read(CLOCK_REALTIME);
	struct profile *profile;

	TRY(recorder_profile(session->recorder, &profile));
	recorder_read_stats(session->recorder, &agent->stats);
	profile->duration = (int64_t)(now - agent->interval_from);
	profile->start_time = (int64_t)wall - profile->duration;
	agent->interval_from = now;
	TRY(labels_add_to_samples(profile, &agent->options->labels));
	/* Paths on the command line are written with the user's own rights. */
	TRY(capabilities_suspend());
	tell_change(&agent->cannot_save, store_save(&agent->store, profile),
		    "profiles are being saved again");
	tell_change(&agent->cannot_write_metrics, write_metrics(agent), METRICS_ARE_BACK);
	TRY(capabilities_resume());
	return recorder_forget_samples(session->recorder);
}

/* Until a new recorder can be made, the old one stays. */
static struct error *follow_ground(struct agent *agent, struct session *session)
{
	struct ground now = ground_read(agent->options->record.cgroup);
	const char *change = ground_change(agent->ground, now);
	AUTO_PTR(recorder) fresh = NULL;

	agent->ground_checked_at = clock_now();
	if (!change)
		return NULL;
	tell_change(&agent->cannot_renew,
		    error_prefix(session_make_recorder(session, &fresh), "%s", change),
		    "recording is possible again");
	if (!fresh)
		return NULL;
	cli_note("%s; starting afresh", change);
	TRY(recorder_stop(session->recorder));
	TRY(save_interval(agent, session));
	recorder_destroy(session->recorder);
	session->recorder = TAKE(fresh);
	session->attend_due = end_of_interval(agent);
	agent->ground = now;
	return recorder_start(session->recorder);
}

static struct error *attend(struct session *session, void *context)
{
	struct agent *agent = context;

	push_report(agent->push);
	if (clock_now() - agent->ground_checked_at >=
	    MIN(GROUND_CHECK_INTERVAL, agent->options->interval))
		TRY(follow_ground(agent, session));
	if (clock_now() < session->attend_due)
		return NULL;
	TRY(save_interval(agent, session));
	malloc_trim(0);
	session->attend_due = end_of_interval(agent);
	if (agent->interval_from - agent->warnings_from >= WARNING_PERIOD) {
		agent->warnings_from = agent->interval_from;
		cli_renew_warnings();
	}
	return NULL;
}

static void tell(void *context, const char *message)
{
	(void)context;
	cli_note("%s", message);
}

/* A server that is away twice is news both times. */
static const struct warnings push_warnings = { .report = tell };

static void note_reopened(void *context)
{
	push_reopen(((struct agent *)context)->push);
}

static void note_added(void *context, const char *name)
{
	push_add(((struct agent *)context)->push, name);
}

static void note_deleted(void *context, const char *name)
{
	push_forget(((struct agent *)context)->push, name);
}

static struct error *begin(struct agent *agent, struct session *session)
{
	agent->started_at = clock_read(CLOCK_REALTIME);
	TRY(store_open(&agent->store));
	/* The capabilities that are lent for profiling are still off, so its thread has none. */
	TRY(push_create(&agent->options->push, agent->store.path, &push_warnings, &agent->push));
	agent->store.reopened = note_reopened;
	agent->store.added = note_added;
	agent->store.deleted = note_deleted;
	agent->store.context = agent;
	TRY(write_first_metrics(agent));
	session->attend = attend;
	session->attend_context = agent;
	session->is_continuous = true;
	session->written[0] = agent->store.path;
	session->written[1] = agent->options->metrics_path;
	agent->ground = ground_read(agent->options->record.cgroup);
	TRY(session_begin(session, false));
	agent->interval_from = agent->warnings_from = session->started;
	session->attend_due = end_of_interval(agent);
	return NULL;
}

static int run(const struct agent_options *options)
{
	AUTO_FREE char *title = record_options_title(&options->record);
	AUTO(agent) agent = { options, .store = STORE_AT(options->directory, options->max_size) };
	AUTO(session) session = SESSION_OF(&options->record);
	int status;

	if (cli_error(begin(&agent, &session)))
		return EXIT_FAILURE;
	cli_note("profiling %s at %u Hz into %s", title ?: "", options->record.frequency,
		 options->directory);
	status = cli_error(session_record(&session));
	status |= cli_error(save_interval(&agent, &session));
	session_finish(&session);
	if (agent.push) {
		push_flush(agent.push, LAST_PUSH_TIME);
		status |= cli_error(capabilities_suspend());
		tell_change(&agent.cannot_write_metrics, write_metrics(&agent), METRICS_ARE_BACK);
	}
	if (agent.store.waiting.count)
		return cli_error(error_new("profiles that could not be saved in %s: %zu",
					   options->directory, agent.store.waiting.count));
	return status;
}

int agent_main(int argc, char **argv)
{
	AUTO(agent_options) options = { 0 };
	struct error *error = agent_options_parse(&options, argc, argv);

	if (error)
		return cli_usage_error("agent", error);
	if (options.help) {
		fputs(agent_help, stdout);
		return EXIT_SUCCESS;
	}
	/* Each thread that builds or hands over a table would leave an arena behind. */
	mallopt(M_ARENA_MAX, 1);
	return run(&options);
}
