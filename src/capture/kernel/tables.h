/* The tables that the kernel holds. */
#pragma once

#include "capture/bpf/shared.h"
#include "process/image.h"

/* All zero but `outer_fd` is ready for use. */
struct kernel_tables {
	int outer_fd;
	uint64_t bytes, most_bytes;
	struct kernel_table *slots[MAX_TABLES];
};

void kernel_tables_deinit(struct kernel_tables *tables);

/* Moves the image's table into a BPF map. User space goes on reading it there. */
MUST_CHECK struct error *kernel_tables_add(struct kernel_tables *tables, struct image *image);

/* No space in the kernel may still name it. */
void kernel_tables_remove(struct kernel_tables *tables, struct image *image);

uint32_t kernel_table_slot(const struct kernel_table *table);
