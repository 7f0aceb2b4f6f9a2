#include "audit/audit.h"

#include "base/numbers.h"

void audit_deinit(struct audit *audit)
{
	VECTOR_EACH(file, &audit->files)
		file_audit_deinit(file);
	VECTOR_EACH(failure, &audit->failures) {
		free(failure->path);
		error_destroy(failure->error);
	}
	VECTOR_EACH(code, &audit->anonymous)
		free(code->name);
	VECTOR_DEINIT(&audit->files);
	VECTOR_DEINIT(&audit->failures);
	VECTOR_DEINIT(&audit->anonymous);
	VECTOR_DEINIT(&audit->processes);
	elf_tree_deinit(&audit->tree);
	intern_deinit(&audit->mapped);
}

struct error *audit_add_file(struct audit *audit, const struct elf_file *elf,
			     const struct debug_search *search)
{
	const struct audit_options *options = &audit->options;
	bool is_listed = !options->lists_first_file_only || !audit->audited_count;
	AUTO(file_audit) file = { 0 };

	if (options->progress)
		options->progress(audit->files.count);
	TRY(file_audit_init(&file, elf, search, is_listed ? options->most_listed : 0,
			    options->warnings));
	TRY(VECTOR_PUSH(&audit->files, file));
	tally_add(&audit->total, &file.tally);
	audit->audited_count += !file.exclusion;
	file = (struct file_audit){ 0 };
	return NULL;
}

void audit_note_failure(struct audit *audit, const char *path, struct error *error)
{
	struct error *full;
	char *copy;

	if (!error)
		return;
	audit->has_failed = true;
	full = VECTOR_RESERVE(&audit->failures, 1);
	copy = full ? NULL : strdup(path);
	error_destroy(full);
	if (copy)
		audit->failures.items[audit->failures.count++] =
			(struct audit_failure){ copy, error };
	else
		warn_of(audit->options.warnings, error);
}

static struct error *visit(void *audit, const struct tree_file *file)
{
	return audit_add_file(audit, file->elf, NULL);
}

static void fail(void *audit, const char *path, struct error *error)
{
	audit_note_failure(audit, path, error);
}

void audit_add_path(struct audit *audit, const char *path)
{
	audit->tree.visit = visit;
	audit->tree.fail = fail;
	audit->tree.context = audit;
	elf_tree_walk(&audit->tree, path);
}

enum verdict audit_count_verdicts(const struct audit *audit,
				  enum verdict (*judge)(const struct tally *tally),
				  size_t counts[VERDICT_COUNT])
{
	enum verdict worst = VERDICT_NO;

	memset(counts, 0, VERDICT_COUNT * sizeof *counts);
	VECTOR_EACH(file, &audit->files) {
		enum verdict verdict = judge(&file->tally);

		counts[verdict] += !file->exclusion;
		worst = MAX(worst, verdict);
	}
	return worst;
}
