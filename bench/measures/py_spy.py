"""The time that profiling adds to a Python job, against py-spy with native frames."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from comparison import Comparison
from harness import Bench, CannotMeasure, Command, built, run

HERTZ = 499
# It times itself, so that neither profiler's start and end are counted.
JOB = """import json, sys, time
def walk(n): return sum(walk(n - 1) for _ in range(2)) if n else len(json.dumps({"a": [1, 2, 3]}))
start = time.perf_counter()
for _ in range(5): walk(16)
open(sys.argv[1], "w").write(str(time.perf_counter() - start))"""


def find_py_spy(bench: Bench) -> Path:
    found = os.environ.get("PY_SPY") or shutil.which("py-spy")
    if found:
        return Path(found)
    if not shutil.which("micromamba"):
        raise CannotMeasure("py-spy is not installed, and there is no micromamba to get it")
    run(["micromamba", "create", "--yes", "--quiet", "--prefix", bench.scratch / "py-spy",
         "--override-channels", "--channel", "conda-forge", "py-spy"])
    return bench.scratch / "py-spy/bin/py-spy"


def measure(bench: Bench) -> Iterator[Comparison]:
    built("unspool")
    py_spy = find_py_spy(bench)

    def milliseconds(profiler: Command) -> float:
        took = bench.fresh("took")
        try:
            run([*profiler, "/usr/bin/python3", "-c", JOB, took])
        except CannotMeasure:
            if not took.exists():  # py-spy can fail to reap a job that has finished.
                raise
        return float(took.read_text()) * 1000

    alone, ours, theirs = bench.in_turn(
        lambda: milliseconds([]),
        lambda: milliseconds([*bench.unspool_record("-F", HERTZ), "--"]),
        lambda: milliseconds([py_spy, "record", "--native", "--rate", HERTZ, "--format", "raw",
                              "--output", bench.fresh("py-spy.txt"), "--"]), warm_up=True)
    yield Comparison(
        f"Time added to a Python job, {HERTZ} Hz", "ms",
        [max(b - a, 0.1) for a, b in zip(alone, ours)], "`py-spy record --native`",
        [b - a for a, b in zip(alone, theirs)], target=1 / 3,
        note=f"the job alone takes {min(alone):.0f}–{max(alone):.0f} ms")
