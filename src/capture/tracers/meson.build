# Each adds its program, NAME_program.skel.h, to `bpf_objects`, and its files to `sources`.

# Off-CPU time.


# Allocations.


# Uprobes and USDT.


# Tracepoints and perf's events.

