/* unspool record: samples a command, processes or threads, and saves the profile. */
#include "base/capabilities.h"
#include "cli/cli.h"
#include "cli/record/checkpoints.h"
#include "cli/record/outputs.h"
#include "cli/record/session.h"
#include "cli/record/summary.h"

/* Returns whether everything was saved. */
static bool save(struct session *session, struct record_outputs *outputs,
		 struct recorder_stats *stats, const struct profile **saved)
{
	AUTO_FREE char *title = record_options_title(session->options);
	struct profile *profile = NULL;
	struct error *error = recorder_profile(session->recorder, &profile);

	if (cli_error(error_prefix(error, "cannot make the profile")))
		profile = NULL;
	/* Directories on the command line are read with the user's own rights. */
	if (profile)
		cli_error(capabilities_suspend()
				  ?: name_options_apply(&session->options->names, profile));
	*saved = profile;
	recorder_read_stats(session->recorder, stats);
	return record_outputs_save(outputs, profile, title, stats);
}

static struct error *begin(struct session *session, struct checkpoints *checkpoints)
{
	TRY(session_prepare(session, checkpoints->outputs->use_stdout));
	if (record_outputs_have_file(checkpoints->outputs)) {
		TRY(checkpoints_begin(checkpoints, session));
		session->attend = checkpoints_attend;
		session->attend_context = checkpoints;
	}
	return session_let_go(session);
}

static int record(const struct record_options *options)
{
	AUTO(record_outputs) outputs = { 0 };
	AUTO(session) session = SESSION_OF(options);
	struct checkpoints checkpoints = { .outputs = &outputs };
	struct recorder_stats stats;
	const struct profile *profile;
	bool recorded, saved;
	int status;

	if (cli_error(record_outputs_open(&outputs, options)))
		return EXIT_OWN_FAILURE;
	if (cli_error(begin(&session, &checkpoints)))
		return session.command.ended ? session.command.status : EXIT_OWN_FAILURE;
	recorded = !cli_error(session_record(&session));
	checkpoints_end(&checkpoints);
	saved = save(&session, &outputs, &stats, &profile);
	cli_finish_warnings();
	if (!options->quiet)
		summary_print(&stats, &options->events, profile, session_elapsed(&session),
			      &outputs);
	status = session_finish(&session);
	return recorded && saved ? status : EXIT_OWN_FAILURE;
}

int record_main(int argc, char **argv)
{
	AUTO(record_options) options = { 0 };
	struct error *error = record_options_parse(&options, argc, argv);

	if (error) {
		cli_usage_error("record", error);
		return EXIT_OWN_FAILURE;
	}
	if (options.help) {
		record_options_print_help(stdout);
		return EXIT_SUCCESS;
	}
	return record(&options);
}
