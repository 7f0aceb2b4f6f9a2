#include "cli/annotate.h"

#include "cli/cli.h"

struct error *annotate_report(const struct profile *profile, const struct view_options *view,
			      struct annotate_options options, const struct name_options *names,
			      FILE *stream)
{
	AUTO(debug_store) store = { 0 };

	TRY(name_options_open_store(names, &store));
	options.store = &store;
	return annotate_write(profile, view, &options, stream);
}

int annotate_error(struct error *error)
{
	AUTO_FREE char *text = error && !error->code ? strdup(error->message) : NULL;
	char *rest = text;

	if (!text)
		return cli_error(error);
	cli_note("%s", strsep(&rest, "\n"));
	while (rest)
		cli_detail("%s", strsep(&rest, "\n"));
	error_destroy(error);
	return EXIT_FAILURE;
}
