# Each adds its program, NAME_program.skel.h, to `bpf_objects`, and its files to `sources`.

# Off-CPU time.
bpf_objects += {'off_cpu_program': ['tracers/off_cpu.bpf.c', []]}
sources += files('off_cpu.c', 'off_cpu_sleepers.c')


# Allocations.
bpf_objects += {'alloc_program': ['tracers/alloc.bpf.c', []]}
sources += files('alloc.c', 'alloc_heap.c', 'alloc_sites.c')


# Uprobes and USDT.
bpf_objects += {'uprobe_program': ['tracers/uprobe.bpf.c', []]}
sources += files('uprobe.c', 'uprobe_files.c', 'uprobe_functions.c', 'uprobe_links.c',
  'uprobe_names.c', 'uprobe_processes.c', 'uprobe_sites.c', 'usdt_notes.c')


# Tracepoints and perf's events.
bpf_objects += {'occurrences_program': ['tracers/occurrences.bpf.c', []]}
sources += files(
  'occurrences.c',
  'perf_event.c',
  'perf_event_names.c',
  'perf_event_pmu.c',
  'tracepoint.c',
)

