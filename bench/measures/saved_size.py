"""The bytes saved for one compilation with clang."""

from collections.abc import Iterator

from comparison import Comparison
from harness import ROOT, Bench, Command, built, run

WORKLOAD = ("sh", ROOT / "tests/workloads/clang.sh")
DEFAULT_HERTZ = 499


def measure(bench: Bench) -> Iterator[Comparison]:
    def kilobytes(recorder: Command, name: str) -> float:
        run([*recorder, "--", *WORKLOAD])
        return (bench.scratch / name).stat().st_size / 1000

    built("unspool")
    ours, perf, perf_at_our_rate = bench.in_turn(
        lambda: kilobytes(bench.unspool_record(), "unspool.pb.gz"),
        lambda: kilobytes(bench.perf_record(), "perf.data"),
        lambda: kilobytes(bench.perf_record("-F", DEFAULT_HERTZ), "perf.data"))
    yield Comparison("Saved for the clang workload", "kB", ours,
                     "`perf record --call-graph dwarf`, at its default rate", perf, target=1 / 50)
    yield Comparison("Saved for the clang workload", "kB", ours,
                     f"the same at unspool's rate, `-F {DEFAULT_HERTZ}`", perf_at_our_rate,
                     target=1 / 50)
