"""Rows from machine code, with .eh_frame hidden, beside the compiler's own; and their cost."""

from collections.abc import Iterator
from pathlib import Path

from comparison import Comparison
from harness import ROOT, Bench, built, counters, milliseconds, run

FILES = [Path("/usr/lib/x86_64-linux-gnu/libc.so.6"),
         Path("/usr/lib/x86_64-linux-gnu/libsqlite3.so.0"), Path("/usr/bin/python3")]
ARM64_FILES = ["usr/lib/aarch64-linux-gnu/libc.so.6", "usr/lib/aarch64-linux-gnu/libsqlite3.so.0",
               "usr/bin/python3.11"]


def measure_file(bench: Bench, file: Path, name: str, objdump: str) -> Iterator[Comparison]:
    def derive() -> dict[str, float]:
        return dict(counters(run([built("bench/derived_rows"), file])))

    counts = derive()
    hundreds = (counts["agree"] + counts["silent"] + counts["contradict"]) / 100
    for what, count, target in [("do not agree with", counts["silent"] + counts["contradict"], 2),
                                ("contradict", counts["contradict"], 0.05)]:
        yield Comparison(f"Derived rows that {what} {name}'s", "instructions", [count],
                         "`.eh_frame`", [hundreds], target=target, ratio_unit="%",
                         peer_unit="hundred instructions")
    ours, theirs = bench.in_turn(lambda: derive()["nanoseconds"] / 1e6,
                                 lambda: milliseconds([objdump, "-d", file]))
    yield Comparison(f"Deriving all the rows of {name}", "ms", ours, "`objdump -d`", theirs)


def measure(bench: Bench) -> Iterator[Comparison]:
    for file in FILES:
        yield from measure_file(bench, file, file.name, "objdump")
    root = Path(run([ROOT / "scripts/guest-run", "--arch", "arm64", "--root"]).strip())
    for file in (root / path for path in ARM64_FILES):
        yield from measure_file(bench, file, f"arm64 {file.name}", "aarch64-linux-gnu-objdump")
