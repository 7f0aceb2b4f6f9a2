/* -e uprobe:FILE:FUNCTION and -e usdt:FILE:PROVIDER:NAME. */
#include "capture/tracers/uprobe.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/inode.h"
#include "base/open.h"
#include "capture/command_files.h"
#include "capture/kernel/objects.h"
#include "capture/tracers/uprobe_names.h"
#include "elf/dynamic.h"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsign-conversion"
#include "capture/uprobe_program.skel.h"
#pragma GCC diagnostic pop

#define UPROBE_PREFIX "uprobe:"
#define USDT_PREFIX "usdt:"
#define DELETED " (deleted)"

enum {
	/* A glob can name more than the kernel places, or takes away, in reasonable time. */
	MOST_SITES = 20000
};

struct uprobe_tracer {
	struct tracer tracer;
	struct uprobe_sites *sites;
	char *file;
	char *own_path; /* What `file` is in our own view, as a path or a command; or NULL. */
	const char *wanted;
	int64_t period;
	uint32_t column;
	struct error *miss; /* Why a file of that name has no sites. */
	bool has_sites;
};

static bool has_prefix(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static bool recognises(const char *event, const char *form, struct error **error)
{
	size_t prefix = strcspn(form, ":");

	if (strcspn(event, ":") != prefix || strncmp(event, form, prefix) != 0)
		return false;
	for (const char *part = event, *rest = form; (rest = strchr(rest + 1, ':')) && !*error;) {
		part = strchr(part + 1, ':');
		if (!part || !part[1] || part[1] == ':')
			*error = error_new("the event '%s' is not of the form %s", event, form);
	}
	return true;
}

static bool recognises_uprobe(const char *event, struct error **error)
{
	return recognises(event, UPROBE_PREFIX "FILE:FUNCTION", error);
}

static bool recognises_usdt(const char *event, struct error **error)
{
	return recognises(event, USDT_PREFIX "FILE:PROVIDER:NAME", error);
}

static bool leads_to(int root_fd, const char *path, const struct elf_file *elf)
{
	struct stat found, wanted;
	AUTO_FD fd = -1;

	if (path)
		error_destroy(open_path(root_fd, path, &fd));
	return fd >= 0 && !fstat(fd, &found) && !fstat(elf->fd, &wanted) &&
	       same_inode(&found, &wanted);
}

static bool has_library_name(const struct elf_file *elf, const char *wanted)
{
	struct elf_dynamic dynamic = { 0 };
	AUTO(elf_data) soname = { 0 };

	error_destroy(elf_dynamic_read(elf, &dynamic));
	if (dynamic.soname)
		error_destroy(elf_dynamic_name(elf, &dynamic, dynamic.soname, &soname));
	return soname.data && library_name_matches((const char *)soname.data, wanted);
}

static bool is_named_file(const struct uprobe_tracer *self, const struct uprobe_file *file)
{
	const char *name = file->elf->name, *deleted = strstr(name, DELETED);
	AUTO_FREE char *path = strndup(name, deleted ? (size_t)(deleted - name) : strlen(name));

	if (!path)
		return false;
	if (leads_to(-1, self->own_path, file->elf) || !strcmp(path, self->file) ||
	    (self->own_path && !strcmp(path, self->own_path)))
		return true;
	if (strchr(self->file, '/'))
		return leads_to(file->search->root_fd, self->file, file->elf);
	return library_name_matches(basename(path), self->file) ||
	       has_library_name(file->elf, self->file);
}

static struct error *pick(struct tracer *tracer, const struct uprobe_file *file,
			  struct uprobe_site_list *list)
{
	struct uprobe_tracer *self = (struct uprobe_tracer *)tracer;
	struct error *error;

	if (!is_named_file(self, file))
		return NULL;
	error = has_prefix(tracer->event, USDT_PREFIX)
			? usdt_find_probe(file, self->wanted, list)
			: uprobe_find_function(file, self->wanted, list);
	if (!error && list->sites.count > MOST_SITES)
		error = error_new("%s names more than %d places", self->wanted, MOST_SITES);
	if (error) {
		list->sites.count = 0;
		if (self->miss)
			error_destroy(error);
		else
			self->miss = error_prefix(error, "%s", file->elf->name);
		return NULL;
	}
	VECTOR_EACH(site, &list->sites)
		site->program = bpf_object__next_program(tracer->object, NULL);
	self->has_sites = true;
	return NULL;
}

/* Looks under one root for a file that may yet be mapped. */
static struct error *expect_under(struct uprobe_tracer *self, int root_fd)
{
	AUTO(path_list) libraries = { 0 };

	if (strchr(self->file, '/')) {
		error_destroy(uprobe_sites_expect(self->sites, root_fd, self->file));
		return NULL;
	}
	TRY(libraries_named(root_fd, self->file, &libraries));
	VECTOR_EACH(path, &libraries.paths)
		error_destroy(uprobe_sites_expect(self->sites, root_fd, *path));
	return NULL;
}

static struct error *expect_file(struct uprobe_tracer *self)
{
	const struct recorder_options *options = tracer_options(&self->tracer);
	bool has_own_root = !options->id_count;

	for (size_t i = 0; i < options->id_count; i++) {
		AUTO_FD root =
			locate_foreign_root(&(struct locate_request){ .task = options->ids[i] });

		if (root >= 0)
			TRY(expect_under(self, root));
		has_own_root |= root < 0;
	}
	if (self->own_path && (has_own_root || !(self->has_sites || self->miss)))
		error_destroy(uprobe_sites_expect(self->sites, -1, self->own_path));
	return has_own_root ? expect_under(self, -1) : NULL;
}

static struct error *explain_absence(const struct uprobe_tracer *self)
{
	AUTO_PTR(elf_file) elf = NULL;

	if (!self->own_path && !strchr(self->file, '/'))
		return error_with_code(ENOENT,
				       "%s is not a file of the target, a command or an installed "
				       "library; give its path",
				       self->file);
	TRY(elf_file_open(self->own_path ?: self->file, &elf));
	return error_new("%s is not for this machine: only 64-bit code can be probed", elf->name);
}

static struct error *set_up(struct tracer *tracer)
{
	struct uprobe_tracer *self = (struct uprobe_tracer *)tracer;
	struct collector *collector = &tracer_intake(tracer)->collector;
	struct uprobe_setting setting = { tracer_options(tracer)->events.period ?: 1,
					  (uint64_t)getpid() };
	const char *file = strchr(tracer->event, ':') + 1;

	self->period = (int64_t)setting.period;
	self->wanted = strchr(file, ':') + 1;
	self->file = strndup(file, strcspn(file, ":"));
	if (!self->file)
		return error_no_memory();
	self->own_path = command_path_of(self->file);
	TRY(collector_add_column(collector, tracer->event, "count", &self->column));
	collector_show_column(collector, self->column);
	TRY(tracer_open(tracer, uprobe_program__elf_bytes));
	TRY(object_set_section(tracer->object, ".rodata.own", &setting, sizeof setting));
	TRY(uprobe_sites_create(tracer, pick, &self->sites));
	TRY(tracer_load(tracer));
	TRY(uprobe_sites_find(self->sites));
	TRY(expect_file(self));
	return self->has_sites ? NULL : TAKE(self->miss) ?: explain_absence(self);
}

static struct error *start(struct tracer *tracer)
{
	return uprobe_sites_start(((struct uprobe_tracer *)tracer)->sites);
}

static struct error *work(struct tracer *tracer)
{
	return uprobe_sites_work(((struct uprobe_tracer *)tracer)->sites);
}

static void stop(struct tracer *tracer)
{
	uprobe_sites_stop(((struct uprobe_tracer *)tracer)->sites);
}

static struct error *take_stack(struct tracer *tracer, const struct sample *sample,
				struct profile_sample stack)
{
	const struct uprobe_tracer *self = (struct uprobe_tracer *)tracer;

	(void)sample;
	return collector_count(&tracer_intake(tracer)->collector, stack, self->column,
			       &self->period, 1);
}

static void deinit(struct tracer *tracer)
{
	struct uprobe_tracer *self = (struct uprobe_tracer *)tracer;

	uprobe_sites_destroy(self->sites);
	error_destroy(self->miss);
	free(self->own_path);
	free(self->file);
}

static const struct tracer_methods methods = {
	.set_up = set_up,
	.start = start,
	.work = work,
	.stop = stop,
	.take_stack = take_stack,
	.deinit = deinit,
};

const struct tracer_type uprobe_tracer = { &methods, sizeof(struct uprobe_tracer),
					   recognises_uprobe };
const struct tracer_type usdt_tracer = { &methods, sizeof(struct uprobe_tracer), recognises_usdt };
