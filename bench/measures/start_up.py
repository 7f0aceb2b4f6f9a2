"""The wall time of recording a command that does nothing."""

from collections.abc import Iterator

from comparison import Comparison
from harness import Bench, built, milliseconds


def measure(bench: Bench) -> Iterator[Comparison]:
    built("unspool")
    ours, perf, quick_perf = bench.in_turn(
        lambda: milliseconds([*bench.unspool_record(), "--", "true"]),
        lambda: milliseconds([*bench.perf_record(), "--", "true"]),
        lambda: milliseconds([*bench.perf_record("-B", "--no-bpf-event"), "--", "true"]),
        warm_up=True)
    yield Comparison("`record -- true`", "ms", ours,
                     "`perf record -N -e cpu-clock --call-graph dwarf`", perf, target=0.25)
    yield Comparison("`record -- true`", "ms", ours, "the same with `-B --no-bpf-event`",
                     quick_perf)
