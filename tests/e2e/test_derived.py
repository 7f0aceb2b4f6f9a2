"""Recordings of code that has no unwind data."""

import re
import subprocess
from pathlib import Path

import pytest

from harness import Recorder
from programs import MODES, build, record_in, shell
from stacks import Stack, assert_share, total

pytestmark = pytest.mark.bpf
both_modes = pytest.mark.parametrize("mode", MODES)

NO_TABLES = "-fno-asynchronous-unwind-tables -fno-unwind-tables"
BUILDS = [(compiler, f"{level} {pointers}") for compiler in ("gcc", "clang")
          for level in ("-O0", "-O2", "-Os")
          for pointers in ("-fomit-frame-pointer", "-fno-omit-frame-pointer")]
MIDDLE = ("with_alloca", "realigned", "probed", "by_pointer")


def strip(program: Path) -> dict[str, str]:
    """Gives the true name for each frame that a function of the program should now be."""
    symbols = subprocess.check_output(["nm", program], text=True)
    shell(f"strip {program.name}", program.parent)
    return {f"{program.name}+{int(address, 16):#x}": name
            for address, name in re.findall(r"(\w+) [tT] (\S+)", symbols)}


def renamed(stacks: list[Stack], names: dict[str, str]) -> list[Stack]:
    return [Stack(s.comm, tuple(names.get(f, f) for f in s.frames), s.count) for s in stacks]


@pytest.mark.parametrize("compiler, flags, mode", [
    *((*pair, "launched") for pair in BUILDS), *((*pair, "attached") for pair in BUILDS[::5])])
def test_stripped_program(compiler: str, flags: str, mode: str, record: Recorder,
                          tmp_path: Path) -> None:
    program = build(tmp_path / "program", f"{NO_TABLES} -fstack-clash-protection {flags}",
                    "no_tables", compiler)
    names = strip(program)
    stacks = renamed(record_in(mode, record, [program]).stacks, names)
    true = {("main", "choose", *middle, *leaf) for leaf in ((), ("leaf",))
            for middle in ((), *((name,) for name in MIDDLE))}
    assert_share(stacks, 0.9, lambda s: s.holds("choose"), "are named by function")
    assert_share([s for s in stacks if not {"choose", "leaf", *MIDDLE}.isdisjoint(s.user)], 1,
                 lambda s: s.whole and s.user[3:] in true, "are whole and true")


@both_modes
@pytest.mark.parametrize("flags", ["", "-static"])
def test_musl_signal_in_a_thread(flags: str, mode: str, record: Recorder, tmp_path: Path) -> None:
    program = build(tmp_path / "program", flags, "derived/thread_signal", "musl-gcc")
    stacks = record_in(mode, record, [program]).stacks
    assert_share(stacks, 0.8, lambda s: s.holds("burn"), "hold burn")
    # The two outermost frames are musl's clone and its start routine, which may have no names.
    assert_share([s for s in stacks if s.holds("burn")], 1,
                 lambda s: not s.truncated and s.user[2:4] == ("worker", "raise")
                 and s.holds("raise", "...", "handler", "burn"), "cross the signal")
    # These are in assembly, with symbols of no size, and come before clone and the trampoline.
    assert_share(stacks, 1, lambda s: {"memset", "setjmp"}.isdisjoint(s.user), "name no neighbour")


@both_modes
def test_busybox(mode: str, record: Recorder) -> None:
    command = ["busybox", "awk", "function f(n) { return n < 2 ? n : f(n - 1) + f(n - 2) }"
               f"BEGIN {{ f({26 if mode == 'launched' else 99}) }}"]
    recording = record_in(mode, record, command)
    stacks = [s for s in recording.stacks if s.user]
    assert_share(stacks, 0.99, lambda s: s.whole, "are whole")
    assert recording.stats["steps"]["code"] > 10 * total(stacks), recording.stats


@both_modes
def test_both_sides_of_clone(mode: str, record: Recorder, tmp_path: Path) -> None:
    program = build(tmp_path / "program", "-pthread", "derived/thread_churn")
    stacks = [s for s in record_in(mode, record, [program]).stacks
              if s.user and "clone" in s.user[-1]]
    assert any(s.holds("main", "churn") for s in stacks)
    assert_share(stacks, 1, lambda s: s.whole and (s.holds("main", "churn") or len(s.user) == 1),
                 "are the parent's whole stack, or the child's one frame")


@both_modes
def test_anonymous_code_keeps_its_callers(mode: str, record: Recorder, tmp_path: Path) -> None:
    recording = record_in(mode, record, [build(tmp_path / "program", NO_TABLES, "jit_frames")])

    def functions(stack: Stack) -> tuple[int, ...]:
        return tuple(int(f.split("+")[1], 16) % 4096 // 64 for f in stack.user[5:])

    stacks = [s for s in recording.stacks if s.user and s.user[-1].startswith("[anon]")]
    assert total(stacks) >= 0.9 * total(recording.stacks)
    assert_share(stacks, 1, lambda s: s.whole and s.user[3:5] == ("main", "enter")
                 and functions(s) in {(0,), (0, 1), (0, 1, 2), (0, 1, 3)}, "are whole and true")
    # libc has CFI, `main` and `enter` have derived rows, and the rest has neither.
    steps, count = recording.stats["steps"], total(stacks)
    assert min(steps["cfi"], steps["code"]) >= 2 * count, steps
    assert steps["frame_pointer"] == pytest.approx(
        sum(s.count * len(functions(s)) for s in stacks), rel=0.05), steps
