"""-e alloc and --leaks, on programs whose allocations are known."""

import shlex
import subprocess
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import pytest

from harness import IN_GUEST, TIMEOUT, Recorder, Recording, running, unspool
from stacks import Stack, assert_share, name_of, parse_folded, total

SOURCES = Path(__file__).parent / "alloc"
FLAGS = "-O1 -w -fno-builtin -fno-optimize-sibling-calls -pthread"
ALLOCATORS = {
    "glibc": "",
    "glibc-static": "-static",
    "musl": "",
    "musl-static": "-static",
    "jemalloc": "-ljemalloc",
    "jemalloc-static": "-l:libjemalloc_pic.a -lm",
    "tcmalloc": "-ltcmalloc_minimal",
    "tcmalloc-static": "-l:libtcmalloc_minimal.a -lstdc++ -lm",
}
VALUES = ("alloc_objects", "alloc_space", "inuse_objects", "inuse_space")
PAGE, MIB, THREADS = 4096, 2**20, 4

Build = Callable[[str, str], Path]
Table = dict[str, tuple[int, ...]]  # For each function, its VALUES.


@pytest.fixture(scope="module")
def build(tmp_path_factory: pytest.TempPathFactory) -> Build:
    @cache
    def program(source: str, allocator: str) -> Path:
        path = tmp_path_factory.mktemp("alloc") / Path(source).stem
        compiler = ("musl-gcc" if "musl" in allocator
                    else "g++ -std=c++17" if source.endswith(".cc") else "gcc")
        subprocess.run([*shlex.split(f"{compiler} {FLAGS}"), "-o", path, SOURCES / source,
                        *shlex.split(ALLOCATORS[allocator])], check=True)
        return path

    return program


def stacks_of(recording: Recording, value: str) -> list[Stack]:
    return parse_folded(
        unspool("report", recording.profile, "--format", "folded", "--value", value).stdout)


def table_of(recording: Recording, functions: Sequence[str],
             values: Sequence[str] = VALUES) -> Table:
    columns = [stacks_of(recording, value) for value in values]
    return {function: tuple(total(s for s in stacks if s.holds(function)) for stacks in columns)
            for function in functions}


def assert_exact(record: Recorder, program: Path, expected: Table) -> Recording:
    recording = record.launched([program], "--leaks", "--alloc-interval", 0)
    assert table_of(recording, list(expected)) == expected
    assert "alloc:" not in recording.stderr
    return recording


KNOWN: Table = {
    "frees_all": (100, 10000, 0, 0),
    "leaks_half": (10, 2100, 5, 1050),
    "large": (3, 70 * MIB, 1, 20 * MIB),
    "grows": (11, 66000, 1, 11000),
    "aligned": (5, 8940, 2, 2640),
    "fails": (1, 77, 1, 77),
    "unmaps_parts": (2, 14 * PAGE, 2, 5 * PAGE),
    "remaps": (2, 302 * PAGE, 1, 300 * PAGE),
    "maps_a_file": (0, 0, 0, 0),
    "hands_over": (THREADS * 50, THREADS * 50 * 48, THREADS, THREADS * 48),
    "before_fork": (1, 123, 1, 123),
    "in_child": (1, 321, 1, 321),
}


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_every_call_counts_once_at_interval_zero(record: Recorder, build: Build,
                                                 allocator: str) -> None:
    recording = assert_exact(record, build("known.c", allocator), KNOWN)
    # The default value is the bytes in use, and the leaf is what the program called.
    [leak] = [stack for stack in recording.stacks if stack.holds("leaks_half") and stack.count]
    assert leak.count == 1050 and leak.frames[-2] == "leaks_half" and "calloc" in leak.frames[-1]
    assert not leak.truncated


def test_without_leaks_the_value_is_the_bytes_allocated(record: Recorder, build: Build) -> None:
    recording = record.launched([build("known.c", "glibc")], "-e", "alloc", "--alloc-interval", 0)
    assert {name: total(s for s in recording.stacks if s.holds(name)) for name in KNOWN} == {
        name: values[1] for name, values in KNOWN.items()}


@pytest.mark.parametrize("allocator", [name for name in ALLOCATORS if "musl" not in name])
def test_new_counts_once_and_can_throw(record: Recorder, build: Build, allocator: str) -> None:
    recording = assert_exact(record, build("operators.cc", allocator), {
        "deletes_all": (10, 511 + 30 * MIB, 0, 0),
        "leaks_objects": (301, 300500, 301, 300500),
        "after_throw": (1, 99, 1, 99),
    })
    assert all("new" in s.frames[-1] for s in recording.stacks if s.holds("leaks_objects"))
    assert total(stacks_of(recording, "alloc_space")) < 100 * MIB, "a failed new was counted"


def test_jemallocs_own_functions(record: Recorder, build: Build) -> None:
    assert_exact(record, build("extended.c", "jemalloc"), {"extended": (5, 2133, 1, 1010)})


@pytest.mark.parametrize("allocator", ["glibc", "musl", "jemalloc", "tcmalloc"])
def test_sampled_values_are_within_five_percent(record: Recorder, build: Build,
                                                allocator: str) -> None:
    # The least certain figure has a standard deviation of 0.9%.
    calls = 32000
    recording = record.launched([build("known.c", allocator), calls // THREADS], "--leaks",
                                "--alloc-interval", "1K")
    expected = {
        "small_block": (calls, calls * 300, 0, 0),
        "regrown_block": (calls, calls * 600, calls, calls * 600),
        "big_block": (calls // 10, calls * 500, 0, 0),
    }
    for function, values in table_of(recording, list(expected)).items():
        assert values == pytest.approx(expected[function], rel=0.05), function
    assert recording.stats["samples"] < 1.2 * calls


def test_the_cpu_clock_and_allocations_keep_their_own_stacks(record: Recorder,
                                                             build: Build) -> None:
    calls = 4000 if IN_GUEST else 20000
    recording = record.launched([build("known.c", "glibc"), calls // THREADS], "-e", "cpu-clock",
                                "-e", "alloc", "--alloc-interval", 0,
                                "-F", 499 if IN_GUEST else 10000)
    leaves = {"small_block": "malloc", "regrown_block": "realloc", "big_block": "malloc"}
    allocations = stacks_of(recording, "alloc_objects")
    for (function, leaf), count in zip(leaves.items(), (calls, calls, calls // 10)):
        assert total(s for s in allocations
                     if s.whole and s.frames[-3:] == ("churn", function, leaf)) == count
    ticks = [s for s in stacks_of(recording, "samples") if any(map(s.holds, leaves))]
    assert total(ticks) > 100
    # For a few instructions of a uretprobe, the kernel has the return address only in a register.
    assert_share(ticks, 0.99, lambda s: s.whole, "are whole")
    assert_share([s for s in ticks if s.whole], 1, lambda s: sum(map(s.holds, leaves)) == 1
                 and any(s.holds("start_thread", "churn", f) for f in leaves), "have one caller")
    assert_share(ticks, 1, lambda s: not s.holds("small_block", "realloc")
                 and not s.holds("regrown_block", "malloc"), "have the right callee")


def test_python_allocations_have_python_frames(record: Recorder) -> None:
    script = ("import time\n"
              "def hoard(): return [bytes(1 << 20) for _ in range(20)]\n"
              "def warm():\n"
              "    for _ in range(20): bytes(1 << 20); time.sleep(PAUSE)\n"
              "warm(); kept = hoard(); import os; os._exit(0)")
    recording = record.launched(
        ["/usr/bin/python3", "-c", script.replace("PAUSE", "0.5" if IN_GUEST else "0.02")],
        "--leaks")
    hoarded = total(s for s in recording.stacks
                    if s.whole and any("hoard" in name_of(frame) for frame in s.frames))
    assert hoarded == pytest.approx(20 * MIB, rel=0.06)


def test_a_stripped_static_program_gets_a_warning(record: Recorder) -> None:
    recording = record.launched(["/bin/busybox", "true"], "-e", "alloc")
    assert "found no malloc" in recording.stderr or "known allocator" in recording.stderr


def test_redis_has_whole_stacks(record: Recorder, tmp_path: Path) -> None:
    socket = tmp_path / "s"
    with running(["redis-server", "--port", 0, "--unixsocket", socket, "--save", ""],
                 cwd=tmp_path, stdout=subprocess.DEVNULL) as server:
        deadline = time.monotonic() + TIMEOUT
        while not socket.exists():
            assert time.monotonic() < deadline and server.poll() is None
            time.sleep(0.01)
        with running(["redis-benchmark", "-s", socket, "-l", "-q", "-n", 2000, "-r", 10000,
                      "-t", "set,get,lpush,lpop,sadd,hset,zadd"], stdout=subprocess.DEVNULL):
            recording = record("-e", "alloc", "--alloc-interval", "1K", "-p", server.pid,
                               "-d", 10 if IN_GUEST else 1)
        assert server.poll() is None
    assert recording.stats["samples"] > 300
    assert recording.stats["whole"] >= 0.99 * recording.stats["samples"]
    assert_share(recording.stacks, 0.99, lambda s: s.whole, "are whole")
    assert_share(recording.stacks, 0.9, lambda s: s.holds("main", "aeMain"), "are in its loop")
