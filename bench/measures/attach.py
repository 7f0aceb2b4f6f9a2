"""Attaching SFrame to every executable and library of a Debian 12 root that debootstrap makes.

The root comes from the mirror in this machine's apt sources. UNSPOOL_BENCH_ROOT names one that is
already made; it is only copied.
"""

import os
import re
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from comparison import Comparison
from harness import Bench, CannotMeasure, Command, built, run

USES = "perl -e 'print 6 * 7' && dpkg -l && apt --version && apt-cache policy bash"


def pristine_root(bench: Bench) -> Path:
    if given := os.environ.get("UNSPOOL_BENCH_ROOT"):
        return Path(given)
    mirrors = run(["apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian",
                   "Codename: bookworm"]).split()
    if not mirrors:
        raise CannotMeasure("apt knows no mirror of Debian 12; run `apt-get update`")
    run(["debootstrap", "bookworm", bench.scratch / "pristine", mirrors[0]])
    return bench.scratch / "pristine"


def elf_files(root: Path) -> list[Path]:
    """One name for each."""
    found = {}
    for directory, _, names in os.walk(root):
        for path in (Path(directory, name) for name in names):
            if path.is_file() and not path.is_symlink():
                with path.open("rb") as file:
                    if file.read(4) == b"\x7fELF":
                        found[path.stat().st_ino] = path
    return sorted(found.values())


def assert_sound(unspool: Path, root: Path, wanted: str) -> None:
    run([unspool, "sframe", "check", root])
    if run(["chroot", root, "bash", "-c", USES]) != wanted:
        raise CannotMeasure("the converted root behaves differently")


def wall_and_cpu(work: Callable[[], object]) -> tuple[float, float]:
    """The milliseconds of the commands that `work` runs."""
    def clocks() -> tuple[float, float]:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), usage.ru_utime + usage.ru_stime

    wall, cpu = clocks()
    work()
    wall_after, cpu_after = clocks()
    return (wall_after - wall) * 1000, (cpu_after - cpu) * 1000


def timed(*commands: Command) -> tuple[float, float]:
    return wall_and_cpu(lambda: [run(command, subprocess.DEVNULL) for command in commands])


def measure(bench: Bench) -> Iterator[Comparison]:
    unspool, pristine, root = built("unspool"), pristine_root(bench), bench.scratch / "root"
    files = elf_files(pristine)
    said = ""

    def empty_root() -> None:
        """Deleting the last one would slow the next run: ext4 searches past fresh holes."""
        if root.exists():
            root.rename(tempfile.mkdtemp(dir=bench.scratch))
        root.mkdir()

    def copy_root() -> None:
        empty_root()
        run(["cp", "-aT", pristine, root])
        run(["sync", "-f", root])

    def convert() -> None:
        nonlocal said
        said = subprocess.run([unspool, "sframe", "attach", "--in-place", root],
                              capture_output=True, text=True, check=False).stderr

    def attach() -> tuple[float, float]:
        copy_root()
        return wall_and_cpu(convert)

    def copy_files() -> tuple[float, float]:
        """The floor: plain copies in an empty directory, with one wait for the disk."""
        empty_root()
        run(["sync", "-f", root])
        return timed(["cp", "--parents", "-t", root, *files], ["sync", "-f", root])

    copy_root()
    wanted = run(["chroot", root, "bash", "-c", USES])
    sides = bench.in_turn(copy_files, attach, lambda: timed(["readelf", "-wFN", *files]))
    floor, ours, theirs = ([wall for wall, _ in side] for side in sides)
    _, our_cpu, their_cpu = ([cpu for _, cpu in side] for side in sides)
    summary = re.search(r"to (\d+) files.*covers (\d+) of (\d+) bytes of code", said, re.DOTALL)
    if not summary:
        raise CannotMeasure(f"attach failed: {said}")
    attached, covered, under_cfi = map(int, summary.groups())
    sizes = [sum(path.stat().st_size for path in side) for side in (elf_files(root), files)]
    assert_sound(unspool, root, wanted)
    run(["strip", *elf_files(root)])
    assert_sound(unspool, root, wanted)

    yield Comparison("Attaching SFrame to a Debian root", "ms", ours, "`readelf -wFN`", theirs,
                     target=1 / 5,
                     note=f"{len(files) / median(ours) * 1000:,.0f} files a second, each checked "
                          "and synced; one readelf prints them all to /dev/null")
    yield Comparison("Attaching SFrame, CPU time", "ms", our_cpu, "`readelf -wFN`", their_cpu)
    yield Comparison("Attaching SFrame, beside only copying", "ms", ours, "`cp` and `sync`", floor)
    yield Comparison("Files left without SFrame", "files", [len(files) - attached], "All",
                     [len(files)], target=0.01,
                     note="no file contradicts its .eh_frame, and bash, perl, dpkg and apt run, "
                          "before and after strip")
    yield Comparison("Code with CFI left without SFrame", "bytes", [under_cfi - covered], "All",
                     [under_cfi], target=0.001)
    yield Comparison("Size added by SFrame", "bytes", [sizes[0] - sizes[1]], "The files",
                     [sizes[1]])
