"""All that a recording costs, from its start to a profile with names: CPU time, and memory."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from statistics import median

from comparison import Comparison
from harness import (BUILD, FIXED_ADDRESSES, ROOT, Bench, CannotMeasure, Command, built,
                     cpu_milliseconds)
from memory import memory_of

HERTZ = 999
MEMORY_BUDGET_MIB = 48


def workload(name: str) -> Command:
    return ["sh", ROOT / f"tests/workloads/{name}.sh"]


def compare_cpu(bench: Bench, name: str) -> Comparison:
    def with_perf() -> float:
        record = bench.perf_record("-F", HERTZ, call_graph="dwarf,65528")
        # Looking for inlined calls, as it does by default, perf takes minutes over clang.
        report: Command = ["perf", "report", "--stdio", "--no-inline", "-i",
                           bench.scratch / "perf.data"]
        return cpu_milliseconds([*record, "--", *workload(name)]) + cpu_milliseconds(report)

    bare, ours, theirs = bench.in_turn(
        lambda: cpu_milliseconds([*FIXED_ADDRESSES, *workload(name)]),
        lambda: (cpu_milliseconds([*bench.unspool_record("-F", HERTZ), "--", *workload(name)]) +
                 cpu_milliseconds([BUILD / "unspool", "report", bench.scratch / "unspool.pb.gz"])),
        with_perf, warm_up=True)
    return Comparison(
        f"CPU time added to the {name} workload, up to a report", "ms",
        [total - alone for total, alone in zip(ours, bare)],
        "`perf record --call-graph dwarf,65528` and `perf report --no-inline`",
        [total - alone for total, alone in zip(theirs, bare)], target=0.5,
        note=f"each run less the one before it with no profiler, which took {median(bare):,.0f} ms "
             f"({min(bare):,.0f}–{max(bare):,.0f})")


def measure_cpu(bench: Bench) -> Iterator[Comparison]:
    built("unspool")
    for name in "clang", "python":
        yield compare_cpu(bench, name)


def peak_mebibytes(command: Command) -> float:
    peak = 0.0
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL) as recorder:
        while recorder.poll() is None:
            with suppress(OSError):
                peak = max(peak, memory_of(recorder.pid).peak)
            time.sleep(0.002)
    if recorder.returncode:
        raise CannotMeasure(f"unspool exited with {recorder.returncode}")
    return peak


def measure_memory(bench: Bench) -> Iterator[Comparison]:
    built("unspool")
    [peaks] = bench.in_turn(lambda: peak_mebibytes(
        [*bench.unspool_record("-q", "-F", HERTZ), "--", *workload("clang")]))
    yield Comparison("Peak memory on the clang workload, with BPF maps", "MiB", peaks, "its budget",
                     [MEMORY_BUDGET_MIB], target=1,
                     unmet_condition="in some runs" if max(peaks) > MEMORY_BUDGET_MIB else "")
