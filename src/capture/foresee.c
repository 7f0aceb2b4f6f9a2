#include "capture/foresee.h"

#include "base/numbers.h"
#include "capture/command_files.h"
#include "runtime/instances.h"

/* The image keeps its user, and so stays until the command has come to it. */
static struct image *open_image(struct image_set *images, const char *path)
{
	struct image *image = NULL;
	struct elf_file *elf = NULL;

	if (path)
		error_destroy(elf_file_open(path, &elf) ?: image_set_add(images, elf, -1, &image));
	return image;
}

/* To build it again when a stack meets a gap would take longer than a burst of probes lasts. */
static void build_table(struct image_set *images, struct image *image, bool is_urgent)
{
	if (image)
		image_table(images, image, is_urgent ? IMAGE_EVERY_ADDRESS : IMAGE_ANY_ADDRESS);
}

static unsigned try_image(struct image_set *images, struct image *image)
{
	unsigned runtimes = image ? runtimes_in_image(image, images->warnings) : 0;

	if (runtimes)
		build_table(images, image, false);
	else if (image)
		image->users--;
	return runtimes;
}

unsigned foresee_command(struct image_set *images, const char *command, bool is_urgent)
{
	static const char *const in_every_stack[] = { LIBC, NATIVE_LOADER };
	AUTO_FREE char *path = command_program(command);
	struct image *program = open_image(images, path);
	unsigned runtimes = try_image(images, program);

	if (is_urgent)
		build_table(images, open_image(images, path), true);
	if (program && !runtimes) {
		AUTO_FREE char *library = command_launched_library(program->elf);

		runtimes = try_image(images, open_image(images, library));
	}
	for (size_t i = 0; (runtimes || is_urgent) && i < ARRAY_COUNT(in_every_stack); i++) {
		AUTO_FREE char *library = command_own_library(in_every_stack[i]);

		build_table(images, open_image(images, library), is_urgent);
	}
	return runtimes;
}

unsigned foresee_process(const struct process_view *view, bool is_urgent)
{
	struct image_set *images = &view->table->files.images;
	unsigned runtimes;

	runtimes_update(view, true);
	runtimes = runtimes_in_process(view->process);
	VECTOR_EACH(mapping, &view->process->space.mappings) {
		struct image *image = mapping->file ? mapping->file->image : NULL;
		bool is_libc = image && !strcmp(basename(mapping->file->path), LIBC);

		/* The program itself is mapped lowest. */
		if (is_urgent && (is_libc || mapping == view->process->space.mappings.items))
			build_table(images, image, true);
		else if (image && runtimes &&
			 (is_libc || runtimes_in_image(image, images->warnings)))
			build_table(images, image, false);
	}
	return runtimes;
}
