#include "views/annotate/annotate.h"

#include <errno.h>

#include "base/text.h"
#include "views/annotate/subject.h"

struct error *annotate_write(const struct profile *profile, const struct view_options *view,
			     const struct annotate_options *options, FILE *stream)
{
	AUTO(subject) subject = { 0 };
	struct weight_text self, total;

	TRY(subject_init(&subject, profile, view, options));
	text_write_terminal(stream, subject.frame->name);
	fputs(*subject.frame->binary ? " in " : "", stream);
	text_write_terminal(stream, subject.frame->binary);
	fprintf(stream, "\nself %s (%.2f%% of the profile), total %s (%.2f%%)",
		weight_format(&subject.table, subject.whole.self, &self),
		weight_share(subject.whole.self, subject.profile_weight),
		weight_format(&subject.table, subject.whole.total, &total),
		weight_share(subject.whole.total, subject.profile_weight));
	fputs("; the shares below are of that total\n", stream);
	TRY(annotate_lines(&subject, stream));
	TRY(annotate_instructions(&subject, stream));
	return fflush(stream) || ferror(stream) ? error_errno(errno, "cannot write") : NULL;
}
