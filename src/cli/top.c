/* unspool top: the hottest functions of a running target. */
#include "base/clock.h"
#include "base/numbers.h"
#include "cli/record/session.h"
#include "cli/top/draw.h"
#include "cli/top/options.h"
#include "cli/top/terminal.h"
#include "cli/top/transcript.h"

/* So that the screen is not empty for a whole interval. */
#define FIRST_REFRESH (250 * MILLISECOND)

enum {
	ROWS_LEFT_BEHIND = 15
};

struct top {
	const struct top_options *options;
	struct live live;
	struct transcript transcript;
	char output[TRANSCRIPT_KEPT + 1];
	uint64_t taken_until; /* In the session's elapsed time, as is the next. */
	uint64_t refresh_due;
};

static void top_deinit(struct top *top)
{
	live_deinit(&top->live);
	output_deinit(&top->transcript.log);
}

static struct error *take_samples(struct top *top, struct session *session)
{
	uint64_t now = session_elapsed(session);
	struct recorder_stats stats;
	struct profile *profile;

	TRY(recorder_profile(session->recorder, &profile));
	TRY(live_add(&top->live, profile, now - top->taken_until));
	recorder_read_stats(session->recorder, &stats);
	top->live.lost = stats.lost;
	top->taken_until = now;
	top->refresh_due = now + top->options->interval;
	return recorder_forget_samples(session->recorder);
}

static void draw(struct top *top)
{
	top->live.output_lines = transcript_read(&top->transcript, top->output);
	top->live.output = top->output;
	live_draw(&top->live);
}

static struct error *attend(struct session *session, void *context)
{
	struct top *top = context;
	bool has_changed = false;

	TRY(live_read_keys(&top->live, &has_changed));
	/* Like the end of -d, quitting is no failure of the command. */
	if (top->live.wants_to_quit || terminal_is_gone()) {
		session->end = END_DURATION;
		return NULL;
	}
	if (top->live.was_reset || session_elapsed(session) >= top->refresh_due) {
		TRY(take_samples(top, session));
		has_changed = true;
	}
	if (has_changed)
		draw(top);
	return NULL;
}

static struct error *begin(struct top *top, struct session *session)
{
	if (top->options->log_path)
		TRY(output_open(&top->transcript.log, top->options->log_path));
	TRY(terminal_open());
	TRY(transcript_begin(&top->transcript));
	session->written[0] = top->options->log_path;
	return session_begin(session, false);
}

static struct error *watch(struct top *top, struct session *session)
{
	TRY(transcript_listen(&top->transcript));
	draw(top);
	TRY(session_record(session));
	TRY(take_samples(top, session));
	return live_go_home(&top->live);
}

static int run(const struct top_options *options)
{
	AUTO_FREE char *title = record_options_title(&options->record);
	AUTO(session) session = SESSION_OF(&options->record);
	AUTO(top) top = { .options = options,
			  .refresh_due = MIN(FIRST_REFRESH, options->interval) };
	struct error *error;
	bool has_begun;
	int status;

	live_init(&top.live, title ?: "", options->window);
	session.attend = attend;
	session.attend_context = &top;
	error = begin(&top, &session);
	has_begun = !error;
	if (has_begun)
		error = watch(&top, &session);
	terminal_close();
	if (has_begun)
		status = session_finish(&session);
	else
		status = session.command.ended ? session.command.status : EXIT_OWN_FAILURE;
	if (cli_error(transcript_end(&top.transcript)))
		status = EXIT_OWN_FAILURE;
	if (cli_error(error))
		return has_begun ? EXIT_OWN_FAILURE : status;
	live_write(&top.live, ROWS_LEFT_BEHIND, stdout);
	return status;
}

int top_main(int argc, char **argv)
{
	AUTO(top_options) options = { 0 };
	struct error *error = top_options_parse(&options, argc, argv);

	if (error) {
		cli_usage_error("top", error);
		return EXIT_OWN_FAILURE;
	}
	if (options.help) {
		fputs(top_help, stdout);
		return EXIT_SUCCESS;
	}
	return run(&options);
}
