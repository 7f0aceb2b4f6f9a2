# Each adds its program, NAME_program.skel.h, to `bpf_objects`, and its files to `sources`.

# Off-CPU time.


# Allocations.


# Uprobes and USDT.
sources += files('uprobe_files.c', 'uprobe_links.c', 'uprobe_sites.c')


# Tracepoints and perf's events.

