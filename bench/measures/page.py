"""How long the flame graph page takes to answer, with 200,000 nodes."""

import sys
from collections.abc import Iterator
from pathlib import Path

from comparison import Comparison
from harness import ROOT, Bench, built, run

LARGE, SMALL = 200_000, 2_000


def write_page(bench: Bench, nodes: int) -> Path:
    """Stacks of 22 frames, which part ways at their third."""
    stacks, page = bench.scratch / "stacks.folded", bench.scratch / f"{nodes}.html"
    with stacks.open("w") as file:
        for number in range(nodes // 20):
            tail = ";".join(f"f{(number + depth) % 500}" for depth in range(19))
            print(f"main;group{number // 100};item{number % 100};{tail} 1", file=file)
    run([built("unspool"), "report", stacks, "-o", page])
    return page


def timings(page: Path) -> dict[str, float]:
    lines = run([sys.executable, ROOT / "tests/e2e/page_timing.py", page]).splitlines()
    return {name: float(time) for name, time in (line.rsplit(" ", 1) for line in lines)}


def measure(bench: Bench) -> Iterator[Comparison]:
    large, small = write_page(bench, LARGE), write_page(bench, SMALL)
    ours, theirs = bench.in_turn(lambda: timings(large), lambda: timings(small))
    for action in ours[0]:
        yield Comparison(f"The page with {LARGE:,} nodes: {action}", "ms of CPU",
                         [each[action] for each in ours], f"with {SMALL:,} nodes",
                         [each[action] for each in theirs])
