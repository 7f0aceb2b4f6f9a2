"""-e off-cpu and -e wall. Folded values are microseconds; the programs time themselves."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pytest

from cases import Case
from harness import TIMEOUT, Recorder, Recording, Word, running, unspool
from stacks import Stack, assert_share, describe, parse_folded, total

SLEEPING, RUNNABLE = "[sleeping]", "[waiting for a CPU]"
PYTHON = """
import sys, time
def inner(): time.sleep(float(sys.argv[1]))
def outer():
    print(flush=True)
    while True: inner()
outer()
"""
# Both reads are made by one instruction at one depth, and only the kernel's frames differ.
TWO_PATHS = """
import os, socket, time
pipe, sockets = os.pipe(), [each.detach() for each in socket.socketpair()]
turns, pid = [pipe, pipe, sockets] * 10, os.getpid()
if os.fork():
    for ends in turns: os.read(ends[0], 1)
else:
    for ends in turns:
        time.sleep(0.002)
        while open(f"/proc/{pid}/stat").read().split()[2] != "S": time.sleep(0.001)
        os.write(ends[1], b"x")
"""


@pytest.fixture
def program(build_case: Callable[[str], Case]) -> Path:
    return build_case("waits/known_waits").program


def own_times(recording: Recording) -> dict[str, int]:
    return {name: int(value) for name, value in map(str.split, recording.stdout.splitlines())}


def time_in(stacks: Sequence[Stack], *chain: str) -> int:
    return total(s for s in stacks if s.whole and s.holds(*chain))


def reported(recording: Recording, *options: Word) -> list[Stack]:
    return parse_folded(unspool("report", recording.profile, "--format", "folded", *options).stdout)


def assert_near(found: float, expected: float, recording: Recording) -> None:
    assert abs(found - expected) <= 0.05 * expected, describe(recording.stacks, 12)


def assert_lasts(recording: Recording, seconds: float, *chain: str) -> None:
    """The wait fills the recording, whose length the profile gives to a hundredth of a second."""
    headline = unspool("report", recording.profile).stdout.splitlines()[0]
    duration = float(headline.split(" in ")[1].split()[0])
    assert duration >= seconds
    assert_near(time_in(recording.stacks, *chain), duration * 1e6, recording)


@contextmanager
def asleep(command: Sequence[Word], threads: int) -> Iterator["subprocess.Popen[str]"]:
    with running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        deadline = time.monotonic() + TIMEOUT
        while [path.read_text().rsplit(") ", 1)[1][0] for path in
               Path(f"/proc/{target.pid}/task").glob("*/stat")] != ["S"] * threads:
            assert time.monotonic() < deadline, "the program never fell asleep"
            time.sleep(0.01)
        yield target


def test_each_stack_has_the_time_that_the_program_measured(record: Recorder, program: Path) -> None:
    recording = record.launched([program], "-e", "off-cpu")
    stacks, times = recording.stacks, own_times(recording)

    for name in ("nap", "read_pipe", "take_lock", "compete"):
        assert_near(time_in(stacks, "main", name), times[name], recording)
    assert time_in(stacks, "main", "nap", "...", SLEEPING) >= 0.95 * 200_000
    assert time_in(stacks, "main", "nap", "...", RUNNABLE) > 0
    assert_share([s for s in stacks if s.holds("compete")], 0.95, lambda s: s.holds(RUNNABLE),
                 "wait for a CPU")
    assert not [s for s in stacks if s.holds("do_exit") or "bpf_" in str(s)]
    assert_share(reported(recording, "--value", "runnable"), 1, lambda s: s.holds(RUNNABLE),
                 "say so")
    assert time_in(reported(recording, "--value", "waits"), "main", "nap", "...", SLEEPING) == 10


def test_wall_time_of_a_thread_is_its_elapsed_time(record: Recorder, program: Path) -> None:
    recording = record.launched([program], "-e", "wall", "-F", 1999)
    times = own_times(recording)

    assert_near(time_in(recording.stacks, "main"), times["main"], recording)
    assert_near(time_in(recording.stacks, "compete"), times["compete"] + 150_000, recording)
    assert " wall" in unspool("diff", "--absolute", recording.profile, recording.profile).stdout


def test_short_waits_are_left_out(record: Recorder, program: Path) -> None:
    recording = record.launched([program], "-e", "off-cpu", "--min-wait", "19ms")
    counts = reported(recording, "--value", "waits")

    assert time_in(counts, "main", "nap", "...", SLEEPING) == 10
    assert time_in(counts, "main", "blink") < 5  # A busy machine can make one long.


def test_a_remembered_kernel_stack_is_not_taken_for_another(record: Recorder) -> None:
    recording = record.launched(["/usr/bin/python3", "-c", TWO_PATHS], "-e", "off-cpu")
    reads = [s for s in reported(recording, "--value", "waits") if s.holds("vfs_read")
             and s.holds(SLEEPING)]

    assert total(s for s in reads if "pipe_read" in str(s)) in range(19, 23), describe(reads)
    assert total(s for s in reads if "unix_stream" in str(s)) in range(9, 13), describe(reads)


def test_a_hung_program_shows_where_each_thread_waits(record: Recorder, program: Path) -> None:
    with asleep([program, "hang"], 2) as target:
        status = Path(f"/proc/{target.pid}/status")
        switches = status.read_text().split("voluntary_ctxt_switches", 1)[1]
        recording = record("-e", "off-cpu", "-p", target.pid, "-d", 0.3, "--timeline")
        assert switches == status.read_text().split("voluntary_ctxt_switches", 1)[1]
    assert_lasts(recording, 0.3, "main", "hang", "read_pipe", "...", "vfs_read", "...", SLEEPING)
    assert_lasts(recording, 0.3, "stuck", "take_lock", "...", SLEEPING)
    assert time_in(reported(recording, "--time", "0.1,0.2"), "stuck") == 100_000


def test_one_thread_of_a_stopped_program(record: Recorder, program: Path) -> None:
    with asleep([program, "hang"], 2) as target:
        target.send_signal(signal.SIGSTOP)
        os.waitpid(target.pid, os.WUNTRACED)
        recording = record("-e", "wall", "-t", target.pid, "-d", 0.3)
    assert_lasts(recording, 0.3, "hang", "read_pipe", "...", "[stopped]")
    assert not time_in(recording.stacks, "stuck")


def test_a_wait_counts_from_the_end_of_the_delay(record: Recorder) -> None:
    recording = record.launched(["sleep", 60], "-e", "off-cpu", "--delay", 0.3, "-d", 0.8)
    assert_lasts(recording, 0.8, "__libc_start_main", "...", SLEEPING)


def test_only_waits_that_begin_on_the_chosen_cpus_count(record: Recorder, program: Path) -> None:
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("there is only one CPU")
    with running(["taskset", "-c", cpus[0], "sleep", 60]) as other, \
            running(["sh", "-c", f"exec taskset -c {cpus[1]} {program} hang </dev/zero"]) as chosen:
        recording = record("-e", "off-cpu", "-C", cpus[1], "-d", 0.4, "-p",
                           f"{other.pid},{chosen.pid}")
    assert time_in(recording.stacks, "hang")
    assert not [s for s in recording.stacks if s.comm == "sleep"]


@pytest.mark.parametrize("seconds", [0.01, 600])
def test_python_frames_of_new_and_old_waits(record: Recorder, seconds: float) -> None:
    with asleep(["/usr/bin/python3", "-c", PYTHON, seconds], 1) as target:
        assert target.stdout and target.stdout.readline()
        recording = record("-e", "off-cpu", "-p", target.pid, "-d", 0.3)
    assert_share(recording.stacks, 0.9, lambda s: s.whole and s.holds("outer", "inner"),
                 "hold the Python frames")


def test_redis_under_load(record: Recorder, tmp_path: Path) -> None:
    socket = tmp_path / "socket"
    with running(["redis-server", "--port", 0, "--unixsocket", socket, "--save", ""],
                 stdout=subprocess.PIPE, cwd=tmp_path) as server:
        assert server.stdout and any("ready to accept" in line.lower() for line in server.stdout)
        with running(["redis-benchmark", "-s", socket, "-c", 2, "-l", "-t", "set,get,lpush"],
                     stdout=subprocess.DEVNULL):
            recording = record("-e", "off-cpu", "-p", server.pid, "-d", 1)
    stats = recording.stats
    assert stats["samples"] > 500 and stats["whole"] >= 0.99 * (stats["samples"] + stats["lost"])
    assert_share(recording.stacks, 0.99, lambda s: s.whole, "are whole")
    assert time_in(recording.stacks, "main", "aeMain", "...", "epoll_wait")
