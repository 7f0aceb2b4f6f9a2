"""Tracepoints and perf's events, on a program that causes known numbers of them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from cases import TESTS, Case
from harness import TIMEOUT, UNSPOOL, Recorder, running, unspool
from stacks import Stack, assert_share, describe, parse_folded, total
from together import Together

PAGES, CALLS, NAPS = 600, 1000, 50  # As in events/known.c.
GETPPID = "syscalls:sys_enter_getppid"
DEVICES = Path("/sys/bus/event_source/devices")


@pytest.fixture(scope="module")
def known(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return Case(TESTS / "e2e/events/known.c", tmp_path_factory.mktemp("events")).program


def within(stacks: list[Stack], function: str) -> list[Stack]:
    found = [stack for stack in stacks if stack.holds(function)]
    assert all(s.whole and s.holds("main", function) for s in found), describe(found)
    return found


def test_each_event_has_its_known_count(record: Recorder, known: Path) -> None:
    events = [f"tracepoint:{GETPPID}", "faults", "page-faults:u", "minor-faults:k", "cs",
              "sched:sched_switch", "software/config=2/u"]
    mounts = Path("/proc/self/mountinfo").read_text().count("tracefs")
    recording = record.launched([known], *(f"-e{event}" for event in events))
    assert Path("/proc/self/mountinfo").read_text().count("tracefs") == mounts
    assert total(recording.stacks) == total(within(recording.stacks, "ask")) == CALLS
    for event in ("faults", "page-faults:u", "software/config=2/u"):
        assert total(within(recording.column(event), "touch")) == PAGES, event
    assert not any(stack.kernel for stack in recording.column("page-faults:u"))
    assert not within(recording.column("minor-faults:k"), "touch")
    for event in ("cs", "sched:sched_switch"):
        naps = within(recording.column(event), "nap")
        assert NAPS <= total(naps) <= int(recording.stdout), event
        assert_share(naps, 1, lambda s: s.frames[-1].endswith("schedule_[k]"), "end in schedule")
    assert recording.stats["lost"] == 0


def test_events_of_many_busy_threads_are_all_kept_apart(record: Recorder, tmp_path: Path) -> None:
    program = Together(tmp_path, threads=32, rounds=300)
    recording = record.launched(program.command, *program.events, "-e", "cpu-clock", "-F", 4999)
    program.judge(recording)
    program.judge_depths([s for s in recording.column("samples") if s.holds("computes")])


def test_probes_count_only_on_the_chosen_cpus(record: Recorder, tmp_path: Path) -> None:
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("there is only one CPU")
    program = Together(tmp_path, threads=1, rounds=10**9)
    with running(["taskset", "-c", cpus[0], *program.command]) as target:
        chosen, other = (record(*program.events, "-C", cpu, "-d", 0.2, "-p", target.pid)
                         for cpu in cpus[:2])
    for value in program.per_round:
        assert [s for s in chosen.column(value) if s.holds("descend")], value
        assert not [s for s in other.column(value) if s.holds("descend")], value


def test_period_counts_only_the_target(record: Recorder, known: Path) -> None:
    with running(["sh", "-c", f"while {known}; do :; done"], stdout=subprocess.DEVNULL):
        recording = record.launched([known], "-e", GETPPID, "-e", "faults", "-c", 100)
    assert total(recording.stacks) == total(within(recording.stacks, "ask")) == CALLS
    faults = recording.column("faults")
    assert total(within(faults, "touch")) == PAGES
    assert recording.stats["samples"] == (CALLS + total(faults)) / 100


@pytest.mark.bpf
def test_another_tool_still_gets_the_tracepoint(known: Path, tmp_path: Path) -> None:
    if not shutil.which("perf"):
        pytest.skip("perf is not installed")
    script = ("mount -t tracefs none /sys/kernel/tracing; "
              f"{UNSPOOL} record -e {GETPPID} -o out.folded -- perf stat -x, -e {GETPPID} {known}")
    done = subprocess.run(["unshare", "--mount", "sh", "-c", script], cwd=tmp_path, check=True,
                          capture_output=True, text=True, timeout=TIMEOUT)
    assert f"{CALLS},,{GETPPID}," in done.stderr
    assert total(within(parse_folded((tmp_path / "out.folded").read_text()), "ask")) == CALLS


def test_counter_runs_at_the_frequency(record: Recorder) -> None:
    recording = record.launched(["sh", "-c", "i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done"],
                                "-e", "task-clock:u", "-F", 1000)
    assert recording.stats["samples"] > 10
    assert total(recording.stacks) == 1000 * recording.stats["samples"]  # In microseconds.
    assert not any(stack.kernel for stack in recording.stacks)


@pytest.mark.bpf
def test_events_of_a_pmu_are_read_from_sysfs(known: Path, tmp_path: Path) -> None:
    """The made-up PMU has the software type, in which 5 is minor faults."""
    for name, text in {"type": "1", "format/low": "config:0", "format/high": "config:2,8-9",
                       "events/touches": "low,high=0x1"}.items():
        (tmp_path / "devices/made" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "devices/made" / name).write_text(f"{text}\n")
    script = f"""mount --bind devices {DEVICES}
        {UNSPOOL} record -e made/high=8/ true; {UNSPOOL} record -e tuoches true
        {UNSPOOL} record -e touches:u -e made/touches/ -o out.pb.gz {known}"""
    done = subprocess.run(["unshare", "--mount", "sh", "-c", script], cwd=tmp_path, check=True,
                          capture_output=True, text=True, timeout=TIMEOUT)
    assert "the value of 'high' is too large" in done.stderr
    assert "did you mean touches?" in done.stderr
    for event in ("touches:u", "made/touches/"):
        folded = unspool("report", tmp_path / "out.pb.gz", "--format", "folded", "--value", event)
        assert total(within(parse_folded(folded.stdout), "touch")) == PAGES


@pytest.mark.parametrize("event", ["cycles:u", "L1-dcache-load-misses", "r1a8"])
def test_missing_counters_are_explained(record: Recorder, event: str, tmp_path: Path) -> None:
    if list(DEVICES.glob("cpu*")):
        pytest.skip("this machine has hardware counters")
    done = unspool("record", "-e", event, "true", status=125, cwd=tmp_path)
    assert f"{event}: this machine has no hardware counters" in done.stderr


@pytest.mark.parametrize("event, message", [
    ("page-fualts", "unknown event 'page-fualts'; did you mean page-faults?"),
    ("cylces:u", "did you mean cycles?"),
    ("offcpu", "did you mean off-cpu?"),
    ("LLC-load-mises", "did you mean LLC-load-misses?"),
    ("cycles:pp", "the modifier 'pp' is not supported"),
    ("absent/event/", "this machine has no PMU 'absent'"),
    ("software/config=x/", "'config' needs a number"),
    ("software/config=2", "is not of the form PMU/EVENT/"),
    ("tracepoint:sched", "is not of the form tracepoint:GROUP:NAME"),
    ("tracepoint:../x:y", "is not of the form tracepoint:GROUP:NAME"),
    pytest.param("sched:sched_swich", "did you mean sched:sched_switch?", marks=pytest.mark.bpf),
    pytest.param("task:sched_switch", "did you mean sched:sched_switch?", marks=pytest.mark.bpf),
    pytest.param("software/config=999/", "kernel does not have the event", marks=pytest.mark.bpf),
])
def test_bad_event_is_explained(event: str, message: str, tmp_path: Path) -> None:
    done = unspool("record", "-e", event, "touch", "ran", status=125, cwd=tmp_path)
    assert message in done.stderr
    assert not list(tmp_path.iterdir())
