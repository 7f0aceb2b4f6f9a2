#include "cli/filters.h"

#include <string.h>

#include "cli/cli.h"

static struct error *parse_range(struct filter *filter, const char *text)
{
	const char *comma = strchr(text, ',');
	AUTO_FREE char *start = NULL;
	uint64_t from = 0, to = INT64_MAX;

	if (filter->has_range)
		return error_new("--time can be given only once");
	if (!comma)
		return error_new("--time takes FROM,TO, such as 1.5,2 or 200ms, or ,1m, not '%s'",
				 text);
	start = strndup(text, (size_t)(comma - text));
	if (!start)
		return error_no_memory();
	if (*start)
		TRY(cli_parse_duration("--time", start, &from));
	if (comma[1])
		TRY(cli_parse_duration("--time", comma + 1, &to));
	if (to <= from)
		return error_new("--time %s does not end after it starts", text);
	filter->has_range = true;
	filter->from = (int64_t)from;
	filter->to = (int64_t)to;
	return NULL;
}

struct error *filter_take_option(struct filter *filter, int option, const char *value)
{
	switch ((enum filter_option)option) {
	case FILTER_PROCESS:
		return VECTOR_PUSH(&filter->processes.names, value);
	case FILTER_THREAD:
		return VECTOR_PUSH(&filter->threads.names, value);
	case FILTER_CGROUP:
		return VECTOR_PUSH(&filter->cgroups.names, value);
	case FILTER_CONTAINER:
		return VECTOR_PUSH(&filter->containers.names, value);
	case FILTER_LABEL:
		if (*value == '=' || !strchr(value, '='))
			return error_new(
				"--label takes KEY=TEXT, such as unit=nginx.service, not '%s'",
				value);
		return VECTOR_PUSH(&filter->labels.names, value);
	case FILTER_PID:
		return cli_parse_ids("--pid", value, &filter->pids);
	case FILTER_TID:
		return cli_parse_ids("--tid", value, &filter->tids);
	case FILTER_FOCUS:
		return error_prefix(pattern_list_add(&filter->focus, value), "--focus");
	case FILTER_IGNORE:
		return error_prefix(pattern_list_add(&filter->ignore, value), "--ignore");
	case FILTER_HIDE:
		return error_prefix(pattern_list_add(&filter->hide, value), "--hide");
	case FILTER_HIDE_RUNTIME:
		filter->hides_runtime = true;
		return NULL;
	case FILTER_TIME:
		break;
	}
	return parse_range(filter, value);
}

struct error *filter_and_note(const struct filter *filter, struct profile *profile)
{
	bool had_samples = profile->samples.count > 0;

	TRY(filter_apply(filter, profile));
	if (had_samples && !profile->samples.count)
		cli_note("no sample passes the filters");
	return NULL;
}
