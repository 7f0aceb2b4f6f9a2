"""The time that libLLVM's table takes to make, and the kernel memory that it takes to hold."""

import re
from collections.abc import Iterator
from pathlib import Path

from comparison import Comparison
from harness import Bench, CannotMeasure, Command, built, counters, milliseconds, run


def find_library() -> Path:
    """The libLLVM that clang runs with."""
    for line in run(["sh", "-c", 'ldd "$(command -v clang)"']).splitlines():
        if found := re.search(r"=> (\S*/libLLVM\S*)", line):
            return Path(found[1]).resolve()
    raise CannotMeasure("this clang does not use a shared libLLVM")


def readelf(library: Path) -> Command:
    return ["readelf", "-wFN", library]


def count_rows(library: Path) -> int:
    """As readelf prints them, so that merging rows counts as a saving and not as fewer rows."""
    return len(re.findall(r"^[0-9a-f]{16} ", run(readelf(library)), re.MULTILINE))


def measure_time(bench: Bench) -> Iterator[Comparison]:
    library, make_table = find_library(), built("bench/make_table")
    ours, theirs = bench.in_turn(lambda: milliseconds([make_table, library]),
                                 lambda: milliseconds(readelf(library)), warm_up=True)
    yield Comparison(f"Making the table of {library.name}", "ms", ours, "`readelf -wFN`", theirs,
                     target=1 / 8, note="each is a whole process, and readelf prints to /dev/null")


def measure_memory(_: Bench) -> Iterator[Comparison]:
    library = find_library()
    table = counters(run([built("bench/make_table"), library]))
    yield Comparison(f"Kernel memory for the table of {library.name}", "bytes",
                     [table["kernel_bytes"]], "`readelf -wFN`", [count_rows(library)], target=5,
                     ratio_unit="bytes a row", peer_unit="rows",
                     note="the table with its index in whole pages, and a page for its map")
