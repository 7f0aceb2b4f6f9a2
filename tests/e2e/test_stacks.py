"""The stacks of small programs that are hard to unwind, and of real ones."""

import functools
import re
import shlex
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

import pytest

from cases import CASES, WORKLOADS, Case
from harness import DEFAULT_HZ, IN_GUEST, Recorder, Recording, Word
from stacks import Stack, assert_share, describe, total

pytestmark = pytest.mark.bpf

# Emulation slows start-up tenfold, so a guest gets a longer run with as many samples.
SECONDS, HZ = (10, 49) if IN_GUEST else (0.8, 999)
WORKLOAD_HZ = HZ if IN_GUEST else DEFAULT_HZ
Build = Callable[[str], Case]
Recorded = Callable[[str], Recording]


def rate_of(name: str) -> int:
    """A megabyte of stack a millisecond would fill the ring before its reader woke."""
    return min(HZ, 199) if name == "too_deep" else HZ


@pytest.fixture(scope="module")
def recorded(build_case: Build, tmp_path_factory: pytest.TempPathFactory) -> Recorded:
    """Launches a case, once for all the tests that look at it."""
    record = Recorder(tmp_path_factory.mktemp("stacks"))
    return functools.cache(
        lambda name: record.launched(build_case(name).command(SECONDS), "-F", rate_of(name)))


def assert_accounts_for(recording: Recording, cpu_seconds: float, hertz: int = HZ) -> None:
    """Dropping the hard samples must not pass for walking them."""
    stacks, stats = recording.stacks, recording.stats
    assert stats["samples"] == total(stacks)
    assert stats["whole"] == total(s for s in stacks if not s.truncated)
    assert stats["walked_in_kernel"] <= stats["whole"]
    # An emulated CPU is charged for the time in which the other has its turn.
    least = 0.2 if IN_GUEST else 0.85
    assert total(stacks) >= least * hertz * cpu_seconds, f"for {cpu_seconds} s: {stats}"


def holding(recording: Recording, *chain: str) -> list[Stack]:
    stacks = [stack for stack in recording.stacks if stack.holds(*chain)]
    assert stacks, f"no sample holds {';'.join(chain)}:{describe(recording.stacks)}"
    return stacks


def callees(recording: Recording, caller: str) -> set[tuple[str, ...]]:
    """The runs of user frames that were seen beneath `caller`."""
    return {s.user[s.user.index(caller) + 1:] for s in holding(recording, caller)}


def assert_true_suffixes(stacks: Sequence[Stack], chain: Sequence[str]) -> None:
    """Each stack is `chain`, up to some function in it, or is marked as having lost its start."""
    def is_true(stack: Stack) -> bool:
        frames = stack.user
        end = max(i for i, frame in enumerate(frames) if frame in chain) + 1
        true = tuple(chain[:chain.index(frames[end - 1]) + 1])
        if stack.truncated:
            return frames[:end] == true[-end:]
        return frames[:end] == true

    assert_share(stacks, 1, is_true, f"are a suffix of {';'.join(chain)}")


@pytest.fixture(scope="module")
def up_to_main(recorded: Recorded) -> tuple[str, ...]:
    """The frames from _start to main, under the names that this machine's libc gives them."""
    frames = max(recorded("big_frame").stacks, key=lambda stack: stack.count).user
    assert frames[0] == "_start" and frames[3] == "main"
    return frames[:4]


@pytest.mark.parametrize("name", sorted(path.stem for path in CASES.glob("*.c")))
def test_launched_case(name: str, build_case: Build, recorded: Recorded) -> None:
    build_case(name).judge(recorded(name).stacks)
    assert_accounts_for(recorded(name), SECONDS, rate_of(name))


@pytest.mark.parametrize("name", ["big_frame", "children", "dlopen", "signal_altstack", "threads"])
def test_attached_case(name: str, build_case: Build, record: Recorder) -> None:
    case = build_case(name)
    recording = record.attached(case.command(2 * SECONDS), "-F", HZ)
    case.judge(recording.stacks)
    assert_accounts_for(recording, SECONDS / 2)


@pytest.mark.parametrize("name", sorted(path.stem for path in WORKLOADS.glob("*.sh")))
def test_real_program_is_walked_whole_in_the_kernel(name: str, record: Recorder,
                                                    tmp_path: Path) -> None:
    workload, times = Case(WORKLOADS / f"{name}.sh", tmp_path), tmp_path / "times"
    timed: list[Word] = ["sh", "-c", '"$@" && times >"$0"', times, *workload.command()]
    recording = record.launched(timed, "-F", WORKLOAD_HZ)
    workload.judge(recording.stacks)
    spent = re.findall(r"(\d+)m([\d.]+)s", times.read_text())
    assert_accounts_for(recording, sum(60 * int(minutes) + float(s) for minutes, s in spent),
                        WORKLOAD_HZ)
    # The first samples of each process are finished in user space, and an `ls` has only a few.
    least = 0.5 if name == "short_commands" else 0.9
    stats = recording.stats
    assert stats["walked_in_kernel"] >= least * stats["samples"], stats


@pytest.mark.parametrize("name", [
    "asm_cfa_expr", "big_frame", "frames_1024", "lazy_bind", "nested_signals", "plt",
    "signal_altstack", "stack_realign", "system_calls", "threads", "vdso"])
def test_kernel_needs_no_help(name: str, recorded: Recorded) -> None:
    stats = recorded(name).stats
    assert stats["walked_in_kernel"] >= 0.9 * stats["samples"], stats


def test_user_space_finishes_a_rare_expression(recorded: Recorded) -> None:
    stats = recorded("rare_expression").stats
    assert stats["whole"] - stats["walked_in_kernel"] >= 0.9 * stats["samples"], stats


def test_deep_stack_has_each_frame_once(recorded: Recorded) -> None:
    stacks = holding(recorded("frames_1024"), "leaf")
    assert {s.frames.count("descend") for s in stacks if not s.truncated} == {1019}


def test_stack_beyond_the_limit_is_cut_and_counted(recorded: Recorded) -> None:
    recording = recorded("too_deep")
    stacks, outcomes = holding(recording, "burn"), recording.stats["outcomes"]
    assert_share(stacks, 1, lambda s: s.truncated, "are cut")
    assert_share(stacks, 0.99, lambda s: s.frames[1] == "descend", "keep the innermost frames")
    # Until the reader has woken, samples are deferred, and only four of these fit in the ring.
    assert outcomes["too_deep"] + outcomes["deferral_limit"] >= total(stacks), outcomes
    assert outcomes["too_deep"] > outcomes["deferral_limit"], outcomes
    assert "more frames than a sample holds" in recording.stderr


def test_innermost_frames_are_kept_when_stacks_outgrow_the_ring(build_case: Build,
                                                                record: Recorder) -> None:
    """The command stops the recorder, so that every sample is deferred and none is read."""
    command = shlex.join(build_case("too_deep").command(0.15))
    recording = record.launched(["sh", "-c", f"kill -STOP $PPID; {command}; kill -CONT $PPID"],
                                "-F", 99)
    assert recording.stats["outcomes"]["deferral_limit"] >= 3, recording.stats
    assert_share(holding(recording, "burn"), 1, lambda s: s.frames.count("descend") >= 500,
                 "keep the innermost frames")


def test_plt_stub_is_a_frame_with_no_neighbours_name(recorded: Recorded) -> None:
    leaves = {run[0] for run in callees(recorded("plt"), "call_through_plt") if len(run) == 1}
    stubs = {leaf for leaf in leaves if re.fullmatch(r"\w+@plt|plt\+0x[0-9a-f]+", leaf)}
    assert stubs, leaves
    assert all(re.search("labs|imaxabs|clock_gettime", leaf) for leaf in leaves - stubs), leaves


def test_vdso_frames_lie_beneath_libc(recorded: Recorded) -> None:
    runs = callees(recorded("vdso"), "read_clock")
    assert any("clock_gettime" in run[0] and "vdso" in run[1] for run in runs if run[1:]), runs


def test_vfork_is_walked_in_parent_and_child(recorded: Recorded) -> None:
    recording = recorded("vfork")
    inside = [s for s in recording.stacks if s.kernel and any("vfork" in f for f in s.user[-1:])]
    assert_share(inside, 0.9, lambda s: s.whole and s.holds("main", "spawn"), "leave vfork")
    assert holding(recording, "main", "spawn", "in_child")


def test_each_generation_of_children_is_sampled(recorded: Recorded) -> None:
    stacks = holding(recorded("children"), "burn")
    assert {s.frames.count("generation") for s in stacks if s.whole} == {1, 2, 3, 4}


@pytest.mark.parametrize("function", ["before_exec", "after_exec"])
def test_both_sides_of_an_exec_are_sampled(function: str, recorded: Recorded) -> None:
    recording = recorded("exec")
    assert total(holding(recording, "main", function, "burn")) >= 0.35 * total(recording.stacks)


@pytest.mark.parametrize("name, leaf, entry", [
    ("system_calls", "getrandom", "entry_SYSCALL_64"),
    ("page_faults", "touch", "asm_exc_page_fault")])
def test_kernel_frames_stand_on_user_frames(name: str, leaf: str, entry: str,
                                            recorded: Recorded) -> None:
    recording = recorded(name)
    assert_share([s for s in recording.stacks if s.whole], 1,
                 lambda s: s.frames == s.user + s.kernel, "have their kernel frames last")
    entered = [s for s in recording.stacks if s.user and s.kernel and leaf in s.user[-1]]
    assert_share(entered, 0.8, lambda s: s.kernel[0].startswith(entry), f"enter through {entry}")


def test_damaged_fde_costs_that_function_alone(recorded: Recorded,
                                               up_to_main: tuple[str, ...]) -> None:
    recording = recorded("damaged_fde")
    for sound in ("sound_before", "sound_after"):
        assert_share(holding(recording, sound), 0.99, lambda s: s.whole, "are whole")
    assert_true_suffixes(holding(recording, "damaged"), (*up_to_main, "damaged", "burn"))
    assert len(re.findall(r"damaged_fde.*\.eh_frame", recording.stderr)) == 1, recording.stderr


def test_stripped_code_groups_by_function(build_case: Build, recorded: Recorded) -> None:
    symbols = subprocess.check_output(["nm", f"{build_case('stripped').program}.full"], text=True)
    frame = {name: f"stripped+{int(address, 16):#x}"
             for address, name in re.findall(r"(\w+) t (hidden_\w+)", symbols)}
    chain = ("main", frame["hidden_caller"], frame["hidden_leaf"])
    assert_share(recorded("stripped").stacks, 0.95, lambda s: s.user[-3:] == chain,
                 f"end in {chain}")


@pytest.mark.parametrize("twin", ["a", "b"])
@pytest.mark.parametrize("name", ["exec_loop", "library_swap"])
def test_replaced_code_never_gives_a_wrong_frame(name: str, twin: str, recorded: Recorded,
                                                 up_to_main: tuple[str, ...]) -> None:
    recording = recorded(name)
    own = (f"{twin}_outer", f"{twin}_inner")
    stacks = [s for s in recording.stacks if not set(own).isdisjoint(s.user)]
    caller = (f"use_{twin}",) if name == "library_swap" else ()
    assert_true_suffixes(stacks, (*up_to_main, *caller, *own))
    assert_share(stacks, 1, lambda s: s.user[-1] in own, "call nothing else")
    assert_share(stacks, 0.25, lambda s: s.whole, "are whole")
    assert_share([s for s in recording.stacks if s.user], 1, lambda s: s.whole or s.truncated,
                 "are whole, or say that they are not")
    if name == "exec_loop":
        assert {stack.comm for stack in stacks} == {f"exec_loop.{twin}"}
