#include "views/view.h"

#include <errno.h>
#include <string.h>

#include "base/numbers.h"
#include "profile/pprof.h"
#include "views/folded.h"
#include "views/html.h"
#include "views/speedscope.h"
#include "views/svg.h"
#include "views/top.h"
#include "views/tree.h"

static struct error *write_as_pprof(const struct profile *profile,
				    const struct view_options *options, FILE *stream)
{
	(void)options;
	return pprof_write(profile, stream);
}

static const struct view {
	const char *name, *ending;
	struct error *(*write)(const struct profile *profile, const struct view_options *options,
			       FILE *stream);
} views[] = {
	[VIEW_TOP] = { "top", NULL, top_write },
	[VIEW_FOLDED] = { "folded", ".folded", folded_write },
	[VIEW_HTML] = { "html", ".html", html_write },
	[VIEW_PPROF] = { "pprof", ".pb.gz", write_as_pprof },
	[VIEW_SVG] = { "svg", ".svg", svg_write },
	[VIEW_TREE] = { "tree", NULL, tree_write },
	[VIEW_SPEEDSCOPE] = { "speedscope", ".speedscope.json", speedscope_write },
};

bool view_format_of_name(const char *name, enum view_format *format)
{
	for (size_t i = 0; i < ARRAY_COUNT(views); i++) {
		if (!strcmp(name, views[i].name)) {
			*format = (enum view_format)i;
			return true;
		}
	}
	return false;
}

static bool ends_with(const char *text, const char *ending)
{
	size_t size = strlen(text), ending_size = strlen(ending);

	return size >= ending_size && !strcmp(text + size - ending_size, ending);
}

bool view_format_of_path(const char *path, enum view_format *format)
{
	for (size_t i = 0; i < ARRAY_COUNT(views); i++) {
		if (views[i].ending && ends_with(path, views[i].ending)) {
			*format = (enum view_format)i;
			return true;
		}
	}
	return false;
}

struct error *view_write(const struct profile *profile, enum view_format format,
			 const struct view_options *options, FILE *stream)
{
	TRY(views[format].write(profile, options, stream));
	if (fflush(stream) || ferror(stream))
		return error_errno(errno ? errno : EIO, "cannot write");
	return NULL;
}
