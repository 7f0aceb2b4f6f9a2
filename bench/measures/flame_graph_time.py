"""The wait for stacks with inlined frames, once a C++ program has ended."""

import time
from collections.abc import Iterator

from comparison import Comparison
from harness import ROOT, Bench, CannotMeasure, Command, built, run

SOURCE = ROOT / "tests/e2e/names/catalogue.cc"
HERTZ = 499


def measure(bench: Bench) -> Iterator[Comparison]:
    program, ended, page = (bench.scratch / name for name in ("catalogue", "ended", "flame.svg"))
    workload: Command = ["--", "sh", "-c", f"{program} {bench.seconds}; date +%s.%N > {ended}"]

    def ours() -> float:
        run([*bench.unspool_record("-F", HERTZ, "-o", page), *workload])
        waited = time.time() - float(ended.read_text())
        if "shop::scramble" not in page.read_text():
            raise CannotMeasure("unspool's flame graph has no inlined frames")
        return waited * 1000

    def perfs() -> float:
        run([*bench.perf_record("-F", HERTZ), *workload])
        start = time.perf_counter()
        stacks = run(["perf", "script", "--inline", "-i", bench.scratch / "perf.data"])
        waited = time.perf_counter() - start
        if "(inlined)" not in stacks:
            raise CannotMeasure("perf's stacks have no inlined frames")
        return waited * 1000

    built("unspool")
    run(["g++", "-O2", "-g", "-o", program, SOURCE])
    unspool, perf = bench.in_turn(ours, perfs)
    yield Comparison("From the program's end to a flame graph with inlined frames", "ms", unspool,
                     "`perf script --inline` alone", perf, target=1 / 10)
