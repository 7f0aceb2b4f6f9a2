"""BPF time for a sample of a large C++ program: cppcheck, built both ways, checking its own source.

Its stacks hold thousands of distinct addresses, and it leaves little of ours in the CPU's caches.
The builds take several minutes, so they are kept.
"""

import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from comparison import Comparison
from debian_source import FRAME_POINTER_FLAGS, unpack
from harness import BUILD, Bench, run
from measures.sample_cost import compare

KEPT = BUILD / "cppcheck"
# Each address is searched for once, which weighs most on a short run.
SHORT = ("mathlib", "tokenlist", "token")
LONG = (*SHORT, "astutils", "library", "checkother", "checkstl")


def build(source: Path, program: Path, flags: list[str]) -> None:
    folders = [source / "lib", source / "cli", *source.glob("externals/*/")]

    def compile_one(file: Path) -> Path:
        run(["g++", "-O2", "-std=c++11", "-DNDEBUG", *flags, *(f"-I{each}" for each in folders),
             "-c", file, "-o", file.with_suffix(".o")])
        return file.with_suffix(".o")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = pool.map(compile_one, sorted(f for each in folders for f in each.glob("*.cpp")))
        run(["g++", "-pthread", "-o", program, *objects])


def measure(bench: Bench) -> Iterator[Comparison]:
    if not all((KEPT / name).exists() for name in FRAME_POINTER_FLAGS):
        source = unpack("cppcheck", bench.scratch)
        for folder in "lib", "cfg":
            shutil.copytree(source / folder, KEPT / folder, dirs_exist_ok=True)
        for name, flags in FRAME_POINTER_FLAGS.items():
            build(source, KEPT / name, flags)
    for files in SHORT, LONG:
        arguments = ["--quiet", "--enable=all", "--max-configs=1",
                     *(f"{KEPT}/lib/{name}.cpp" for name in files)]
        yield compare(bench, f"BPF time a sample of cppcheck on {len(files)} files", 999,
                      [KEPT / "without", *arguments], [KEPT / "with", *arguments], target=1.0,
                      least_frames=8)
