#include "capture/kernel/tables.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>

#include "base/numbers.h"
#include "base/thread.h"

/*
 * A change to a map of maps takes effect at once, but the call then waits out an RCU grace period
 * of some tens of milliseconds. So each change has a short-lived thread.
 */
struct kernel_table {
	uint32_t slot;
	int outer_fd, fd;
	uint64_t bytes;
	pthread_t thread, inserter;
	bool has_thread, has_inserter, is_removed;
};

static void *insert(void *argument)
{
	struct kernel_table *table = argument;

	/* If this fails the kernel misses the table, and user space finishes those walks. */
	bpf_map_update_elem(table->outer_fd, &table->slot, &table->fd, BPF_ANY);
	close(table->fd);
	return NULL;
}

static void *withdraw(void *argument)
{
	struct kernel_table *table = argument;

	if (table->has_inserter)
		pthread_join(table->inserter, NULL);
	bpf_map_delete_elem(table->outer_fd, &table->slot);
	return NULL;
}

static void join(struct kernel_table *table)
{
	if (table->has_thread)
		pthread_join(table->thread, NULL);
	table->has_thread = false;
}

static void in_background(struct kernel_table *table, void *(*change)(void *))
{
	struct error *error = thread_start(&table->thread, change, table);

	table->has_thread = !error;
	error_destroy(error);
	if (!table->has_thread)
		change(table);
}

void kernel_tables_deinit(struct kernel_tables *tables)
{
	for (size_t slot = 0; slot < MAX_TABLES; slot++) {
		if (tables->slots[slot])
			join(tables->slots[slot]);
		free(TAKE(tables->slots[slot]));
	}
}

/* Frees the threads that have ended, and the slots that no program can still be reading. */
static void reap(struct kernel_tables *tables)
{
	for (size_t slot = 0; slot < MAX_TABLES; slot++) {
		struct kernel_table *table = tables->slots[slot];

		if (table && table->has_thread && !pthread_tryjoin_np(table->thread, NULL))
			table->has_thread = false;
		if (table && table->is_removed && !table->has_thread)
			free(TAKE(tables->slots[slot]));
	}
}

static struct error *move_to_map(struct table *table, int *fd)
{
	struct bpf_map_create_opts options = { .sz = sizeof options,
					       .map_flags = BPF_F_INNER_MAP | BPF_F_MMAPABLE };
	AUTO_FD map = bpf_map_create(BPF_MAP_TYPE_ARRAY, "unspool_table", sizeof(uint32_t),
				     TABLE_PAGE_BYTES, (uint32_t)(table->size / TABLE_PAGE_BYTES),
				     &options);
	void *words;

	if (map < 0)
		return error_errno(errno, "cannot make a BPF map of %zu bytes", table->size);
	words = mmap(NULL, table->size, PROT_READ | PROT_WRITE, MAP_SHARED, map, 0);
	if (words == MAP_FAILED)
		return error_errno(errno, "cannot map a BPF map");
	memcpy(words, table->words, table->size);
	munmap(table->words, table->size);
	table->words = words;
	*fd = take_fd(&map);
	return NULL;
}

struct error *kernel_tables_add(struct kernel_tables *tables, struct image *image)
{
	AUTO_FREE struct kernel_table *table = calloc(1, sizeof *table);

	if (!table)
		return error_no_memory();
	reap(tables);
	while (table->slot < MAX_TABLES && tables->slots[table->slot])
		table->slot++;
	if (table->slot == MAX_TABLES)
		return error_with_code(ENOSPC, "the kernel holds %d tables already", MAX_TABLES);
	TRY(move_to_map(&image->table, &table->fd));
	table->outer_fd = tables->outer_fd;
	table->bytes = table_footprint(&image->table);
	tables->bytes += table->bytes;
	tables->most_bytes = MAX(tables->most_bytes, tables->bytes);
	image->in_kernel = TAKE(table);
	tables->slots[image->in_kernel->slot] = image->in_kernel;
	in_background(image->in_kernel, insert);
	return NULL;
}

void kernel_tables_remove(struct kernel_tables *tables, struct image *image)
{
	struct kernel_table *table = TAKE(image->in_kernel);

	tables->bytes -= table->bytes;
	table->is_removed = true;
	/* The insertion may still be waiting, and samples must not. */
	table->inserter = table->thread;
	table->has_inserter = table->has_thread;
	in_background(table, withdraw);
}

uint32_t kernel_table_slot(const struct kernel_table *table)
{
	return table->slot;
}
