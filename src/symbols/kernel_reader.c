#include "symbols/kernel_reader.h"

/* The real sink belongs to the other thread. */
static void keep_warning(void *context, const char *message)
{
	struct kernel_reader *reader = context;

	error_destroy(reader->warning);
	reader->warning = error_new("%s", message);
}

static void *read_symbols(void *context)
{
	struct kernel_reader *reader = context;
	const struct warnings keeper = { keep_warning, reader };

	reader->error = namer_create_kernel("/proc/kallsyms", &keeper, &reader->namer);
	return NULL;
}

void kernel_reader_start(struct kernel_reader *reader)
{
	struct error *error =
		reader->is_running ? NULL : thread_start(&reader->thread, read_symbols, reader);

	reader->is_running = !error;
	error_destroy(error);
}

struct error *kernel_reader_finish(struct kernel_reader *reader, const struct warnings *warnings,
				   struct namer **namer)
{
	if (reader->is_running)
		pthread_join(reader->thread, NULL);
	else
		read_symbols(reader);
	reader->is_running = false;
	warn_of(warnings, TAKE(reader->warning));
	*namer = TAKE(reader->namer);
	return TAKE(reader->error);
}
