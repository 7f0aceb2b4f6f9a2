"""Python frames, in each CPython that we support."""

import re
import subprocess
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pytest

import conda
from cases import CASES, CC, Case
from harness import Recorder, Recording, Word, running, unspool
from stacks import Stack, assert_share, describe, name_of, parse_folded, total

SOURCES = CASES / "runtimes"
KINDS = SOURCES / "python_kinds.py"
MISSING = "[missing python frames]"
PACKAGES = {"3.10": "python=3.10", "3.12": "python=3.12", "3.13": "python=3.13",
            "3.14": "python=3.14", "3.13t": "python-freethreading=3.13",
            "3.14t": "python-freethreading=3.14"}


@dataclass
class Python:
    version: str
    program: Path

    def kinds(self, mode: str, seconds: float = 0.3) -> list[str]:
        return [str(self.program), str(KINDS), mode, str(seconds)]


DEBIAN = Python("3.11", Path("/usr/bin/python3"))


class QuickRecorder(Recorder):
    """conda-forge's builds carry their DWARF, which takes longer to read than a test does."""

    def __call__(self, *arguments: Word, status: int | None = 0) -> Recording:
        return super().__call__("--no-inline", *arguments, status=status)


@pytest.fixture
def record(record: Recorder, tmp_path: Path) -> Recorder:
    return QuickRecorder(tmp_path)


@pytest.fixture(scope="module", params=["3.11", *PACKAGES])
def python(request: pytest.FixtureRequest) -> Python:
    if request.param == DEBIAN.version:
        return DEBIAN
    return Python(request.param, conda.environment(PACKAGES[request.param]) / "bin/python3")


def managed(stack: Stack) -> str:
    return ";".join(name_of(frame) for frame in stack.frames if frame.endswith("_[j]"))


def check(recording: Recording, leaf: str, truth: str) -> list[Stack]:
    """Every stack that holds the function `leaf` is whole, and is `truth` up to there."""
    assert_share([s for s in recording.stacks if s.has_user_stack], 0.99, lambda s: s.whole,
                 "are whole")
    reached = [s for s in recording.stacks if s.holds(leaf) and not s.holds(MISSING)]
    assert total(reached) >= 20, describe(recording.stacks)
    assert_share(reached, 1, lambda s: s.whole and bool(re.match(truth, managed(s))),
                 f"are {truth}")
    return reached


@pytest.mark.parametrize("attach", [False, True])
def test_python_frames_lie_on_both_sides_of_native_ones(attach: bool, record: Recorder,
                                                        tmp_path: Path) -> None:
    case = Case(SOURCES / "python_callback.py", tmp_path)
    case.judge((record.attached if attach else record.launched)(case.command(3)).stacks)


def test_lines_and_order_agree_with_the_traceback(python: Python, record: Recorder) -> None:
    recording = record.launched(python.kinds("lines"))
    folded = unspool("report", recording.profile, "--format", "folded", "--lines").stdout

    def as_traceback(stack: Stack) -> str:
        frames = re.findall(r"([\w<>]+) \(\S+:(\d+)\)_\[j\]", ";".join(stack.frames))
        return ";".join(f"{name}:{line}" for name, line in frames[:3])

    assert_share([s for s in parse_folded(folded) if "tell_and_spin" in str(s)], 1,
                 lambda s: as_traceback(s) == recording.stdout.strip(), f"are {recording.stdout}")
    reached = check(recording, "tell_and_spin", r"<module>;lines;(lines\.<locals>\.)?<lambda>;tell")
    # sorted() is C, so the loop is entered again between `lines` and the lambda.
    assert_share(reached, 1, lambda s: s.holds("lines", "...", "_PyEval_EvalFrameDefault", "...",
                                               "tell_and_spin"), "pass through C")


def test_threads_with_and_without_the_lock(python: Python, record: Recorder) -> None:
    recording = record.launched(python.kinds("threads", 0.5), "-F", 1999)
    for name in ("with_the_lock", "without_the_lock"):
        check(recording, name, rf"(Thread\.)?_bootstrap;.*run;repeat;{name}")


def test_generators_and_coroutines(python: Python, record: Recorder) -> None:
    check(record.launched(python.kinds("generators")), "spin",
          "<module>;generators;repeat;drain;outer_generator;inner_generator;spin$")
    check(record.launched(python.kinds("coroutines")), "spin",
          "<module>;coroutines;run;.*_run;outer_coroutine;inner_coroutine;spin$")


def test_freed_code_never_lends_its_name(python: Python, record: Recorder) -> None:
    recording = record.launched(python.kinds("reuse"), "-F", 1999)
    for name in ("first", "other"):
        check(recording, name, f"<module>;reuse;repeat;take_turns;run_{name};run_afresh;{name}$")


@pytest.fixture(scope="module")
def brief(python: Python, tmp_path_factory: pytest.TempPathFactory) -> Recording:
    return QuickRecorder(tmp_path_factory.mktemp("brief")).launched(python.kinds("brief", 0.1),
                                                                    "-F", 9999)


def test_a_throw_passes_through_the_delegating_generator(brief: Recording) -> None:
    check(brief, "spin", r"<module>;brief;throw;repeat;.*<lambda>;delegate;catcher;spin$")


def test_frames_keep_their_places_while_the_loop_is_entered_and_left(brief: Recording) -> None:
    def is_in_place(stack: Stack) -> bool:
        """C calls each key, so native frames come just before it, and none of those first."""
        places = [i for i, frame in enumerate(stack.frames) if frame.endswith("_key_[j]")]
        return not any(stack.frames[i - 1].endswith("_[j]") for i in places)

    reached = check(brief, "call_keys", "<module>;brief;keys;repeat;call_keys(;outer_key|$)")
    assert_share(reached, 1, is_in_place, "have C between the keys")
    assert len({s.frames[:s.frames.index("<module>_[j]") - 1] for s in reached}) == 1


def test_freed_code_never_lends_its_file(brief: Recording) -> None:
    folded = unspool("report", brief.profile, "--format", "folded", "--lines").stdout
    assert set(re.findall(r";from_(\w+) .*;namesake \((\w+)\.py", folded)) == {
        ("left", "left"), ("right", "right")}


def test_a_subinterpreter_stands_on_its_caller(brief: Recording) -> None:
    check(brief, "guest", "<module>;brief;subinterpreter;<module>;guest$")


def test_names_beyond_ascii(python: Python, record: Recorder) -> None:
    recording = record.launched(python.kinds("unicode"))
    name = "计算" if python.version == "3.10" else "Größe.计算"
    check(recording, "spin", f"<module>;unicode;repeat;{name};spin$")
    assert "(\U0001f40d.py:" in unspool("report", recording.profile, "--format", "folded",
                                        "--lines").stdout


def test_1024_frames(python: Python, record: Recorder) -> None:
    if python.version == "3.10":
        pytest.skip("3.10 has several native frames for each of Python's: over 4,096 in all")
    check(record.launched(python.kinds("deep")), "spin", "<module>;deep;(descend;){1101}repeat")


def test_names_survive_the_exit(python: Python, record: Recorder) -> None:
    # The recorder is stopped for the script's whole life, once it has met the interpreter.
    script = f"""import os, runpy, signal, sys, time
for _ in range(3):
    sum(range(500000)); time.sleep(0.1)
os.kill(int(sys.argv[1]), signal.SIGSTOP)
sys.argv[1:] = ["short", "0"]
runpy.run_path({str(KINDS)!r})"""
    recording = record.launched(
        ["sh", "-c", '"$0" -c "$1" $PPID; kill -CONT $PPID', python.program, script], "-F", 1999)
    check(recording, "spin", ".*<module>;short;spin$")


def test_forked_workers(record: Recorder) -> None:
    check(record.launched(DEBIAN.kinds("processes")), "spin", "<module>;processes;.*worker;mapstar")


@pytest.fixture(scope="module")
def host(tmp_path_factory: pytest.TempPathFactory) -> Path:
    host = tmp_path_factory.mktemp("host") / "host"
    subprocess.run(f"{CC} -s -o {host} -x c - -l:libpython3.11.so.1", shell=True, check=True,
                   input=b"int Py_BytesMain(int, char **);"
                         b"int main(int n, char **words) { return Py_BytesMain(n, words); }")
    return host


def test_libpython_in_a_host(record: Recorder, host: Path) -> None:
    check(record.launched(Python("3.11", host).kinds("generators")), "spin",
          "<module>;generators;repeat;drain;outer_generator;inner_generator;spin$")


@pytest.mark.parametrize("kind", ["program", "script", "launcher"])
def test_the_interpreter_is_made_ready_before_it_runs(kind: str, record: Recorder, host: Path,
                                                      tmp_path: Path) -> None:
    script = tmp_path / "script"
    script.write_text("#!/usr/bin/env -S /usr/bin/python3 -S\n")
    script.chmod(0o755)
    before: dict[str, list[Word]] = {"program": [DEBIAN.program], "script": [], "launcher": [host]}
    # It ends before sampling starts, so no sample leads to its table, libc's or the linker's.
    assert record.launched([*before[kind], script], "--delay", 60).stats["tables"] == 3


def test_a_running_interpreter_is_made_ready_before_it_is_sampled(record: Recorder) -> None:
    with running([DEBIAN.program, "-uc", "import time; print(); time.sleep(60)"],
                 stdout=subprocess.PIPE) as asleep:
        assert asleep.stdout and asleep.stdout.readline()
        assert record("-d", 0.05, "-p", asleep.pid).stats["tables"] >= 2  # With libc's.


def test_nothing_is_made_ready_for_a_native_command(record: Recorder) -> None:
    assert record.launched(["true"], "--delay", 60).stats["tables"] == 0


def test_without_bpf_the_frames_are_marked_missing(record: Recorder) -> None:
    recording = record.launched(DEBIAN.kinds("shares"), "--engine", "user")
    in_loop = [stack for stack in recording.stacks if stack.holds("_PyEval_EvalFrameDefault")]
    assert_share(in_loop, 1, lambda s: set(managed(s).split(";")) == {MISSING}, "say so")
    assert recording.stats["missing_managed"] >= total(in_loop)


def test_the_interpreter_can_be_hidden(record: Recorder) -> None:
    recording = record.launched(DEBIAN.kinds("threads"))
    stacks = parse_folded(
        unspool("report", recording.profile, "--format", "folded", "--hide-runtime").stdout)
    assert total(stacks) == total(recording.stacks)
    assert not any(re.search(r"_PyEval|python3\.11\+", str(stack)) for stack in stacks)
    assert any(re.search(r"repeat_\[j\];without_the_lock_\[j\];_hashlib.*libcrypto", str(stack))
               for stack in stacks)


def test_numpy(record: Recorder) -> None:
    script = """import numpy, time
def solve(m): return numpy.sort(numpy.fft.fft(numpy.linalg.solve(m, m)).real).sum()
while time.process_time() < 1.5: solve(numpy.random.rand(200, 200))"""
    check(record.launched([DEBIAN.program, "-c", script]), "solve", "<module>;solve")


def test_hottest_functions_agree_with_py_spy(record: Recorder, tmp_path: Path) -> None:
    spied = tmp_path / "spied.folded"
    subprocess.run([conda.environment("py-spy") / "bin/py-spy", "record", "--format", "raw",
                    "--rate", "300", "--output", spied, "--", *DEBIAN.kinds("shares", 2)],
                   capture_output=True)

    def shares(stacks: Iterable[Stack]) -> dict[str, float]:
        counts: Counter[str] = Counter()
        for stack in stacks:
            for name in re.findall("heavy|medium|light", str(stack)):
                counts[name] += stack.count
        return {name: count / counts.total() for name, count in counts.items()}

    ours = shares(record.launched(DEBIAN.kinds("shares", 2)).stacks)
    assert ours == pytest.approx(shares(parse_folded(spied.read_text())), abs=0.1)
    assert ours["heavy"] > ours["medium"] > ours["light"]
