"""Rows from machine code, with .eh_frame hidden, beside the compiler's own; and their cost."""

from collections.abc import Iterator
from pathlib import Path

from comparison import Comparison
from harness import Bench, built, counters, milliseconds, run

FILES = [Path("/usr/lib/x86_64-linux-gnu/libc.so.6"),
         Path("/usr/lib/x86_64-linux-gnu/libsqlite3.so.0"), Path("/usr/bin/python3")]


def measure_file(bench: Bench, file: Path) -> Iterator[Comparison]:
    def derive() -> dict[str, float]:
        return dict(counters(run([built("bench/derived_rows"), file])))

    counts = derive()
    hundreds = (counts["agree"] + counts["silent"] + counts["contradict"]) / 100
    for what, count, target in [("do not agree with", counts["silent"] + counts["contradict"], 2),
                                ("contradict", counts["contradict"], 0.05)]:
        yield Comparison(f"Derived rows that {what} {file.name}'s", "instructions", [count],
                         "`.eh_frame`", [hundreds], target=target, ratio_unit="%",
                         peer_unit="hundred instructions")
    ours, theirs = bench.in_turn(lambda: derive()["nanoseconds"] / 1e6,
                                 lambda: milliseconds(["objdump", "-d", file]))
    yield Comparison(f"Deriving all the rows of {file.name}", "ms", ours, "`objdump -d`", theirs)


def measure(bench: Bench) -> Iterator[Comparison]:
    for file in FILES:
        yield from measure_file(bench, file)
