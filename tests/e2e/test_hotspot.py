"""Java frames, in each HotSpot that we support."""

import json
import re
import signal
import subprocess
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

import conda
from cases import CASES, CC, Case
from harness import TIMEOUT, UNSPOOL, Recorder, Recording, running, unspool
from shares import assert_shares_agree
from stacks import Stack, assert_share, describe, name_of, parse_folded, total
from test_lifetimes import Session, wait_for

SOURCES = CASES / "runtimes"
DEBIAN_JDK = Path("/usr/lib/jvm/default-java")
MISSING = "[missing jvm frames]"
NO_INLINING = ["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Kinds*::*"]


@dataclass
class Jdk:
    version: int
    home: Path
    classes: Path

    def kinds(self, mode: str, seconds: float, *flags: str) -> list[str]:
        return [str(self.home / "bin/java"), *flags, f"-Dlibrary={self.classes}/libkinds.so",
                "-cp", str(self.classes), "Kinds", mode, str(seconds)]


@pytest.fixture(scope="module")
def classes(tmp_path_factory: pytest.TempPathFactory) -> Path:
    directory = tmp_path_factory.mktemp("classes")
    subprocess.run([DEBIAN_JDK / "bin/javac", "-d", directory, SOURCES / "Kinds.java"], check=True)
    subprocess.run(f"{CC} -shared -fPIC -I{DEBIAN_JDK}/include -I{DEBIAN_JDK}/include/linux "
                   f"-o {directory}/libkinds.so {SOURCES}/kinds_jni.c", shell=True, check=True)
    return directory


@pytest.fixture(scope="module", params=[17, 21, 25])
def jdk(request: pytest.FixtureRequest, classes: Path) -> Jdk:
    if request.param == 17:
        return Jdk(17, DEBIAN_JDK, classes)
    return Jdk(request.param, conda.environment(f"openjdk={request.param}") / "lib/jvm", classes)


@pytest.fixture
def debian(classes: Path) -> Jdk:
    return Jdk(17, DEBIAN_JDK, classes)


def own(stack: Stack) -> str:
    """The test program's methods on the stack: `main;calls;outer`."""
    return ";".join(name_of(frame).removeprefix("Kinds").lstrip(".$") for frame in stack.frames
                    if frame.startswith("Kinds"))


def check(recording: Recording, truth: str, leaf: str, least: int = 50,
          whole: float = 0.99) -> Sequence[Stack]:
    """Every stack that holds `leaf` is whole and matches `truth`. None contradicts it."""
    assert_share([s for s in recording.stacks if s.has_user_stack], whole, lambda s: s.whole,
                 "are whole")
    wrong = [s for s in recording.stacks if s.whole and own(s) and not s.holds(MISSING)
             and "<" not in own(s) and not re.fullmatch(f"main|({truth})(;running)?", own(s))]
    assert not wrong, f"these never were on the stack:{describe(wrong)}"
    reached = [s for s in recording.stacks if s.whole and not s.holds(MISSING)
               and re.search(leaf, ";".join(s.frames))]
    assert total(reached) >= least, describe(recording.stacks)
    return reached


@pytest.mark.parametrize("attach", [False, True])
def test_inlined_chain(attach: bool, record: Recorder, tmp_path: Path) -> None:
    case = Case(SOURCES / "Chain.java", tmp_path)
    case.judge((record.attached if attach else record.launched)(case.command(3)).stacks)


@pytest.mark.parametrize("flags", [
    ["-Xint"], ["-XX:TieredStopAtLevel=1"], ["-XX:-TieredCompilation"],
    ["-XX:CompileCommand=exclude,Kinds::middle", "-XX:CompileCommand=exclude,Kinds::leaf"],
], ids=["interpreter", "c1", "c2", "adapters"])
def test_no_caller_is_lost_in_prologues_and_stubs(jdk: Jdk, flags: list[str],
                                                  record: Recorder) -> None:
    recording = record.launched(jdk.kinds("calls", 0.8, *NO_INLINING, *flags), "-F", 1999)
    check(recording, r"main;calls(;outer(;middle(;(Square|Circle|Line)\.area(;leaf)?)?)?)?",
          "Kinds.leaf", 10)
    assert recording.stats["walked_in_kernel"] >= 0.6 * recording.stats["samples"]


@pytest.mark.parametrize("flags", [
    ["-XX:TieredStopAtLevel=1", "-XX:CompileCommand=exclude,Kinds::throwing"],
    ["-XX:-TieredCompilation"],
], ids=["interpreter_and_c1", "c2"])
def test_no_caller_is_lost_while_an_exception_unwinds(jdk: Jdk, flags: list[str],
                                                      record: Recorder) -> None:
    # All the while, rbp is that of the interpreted `exceptions`.
    recording = record.launched(jdk.kinds("exceptions", 0.6, "-Xbatch", *NO_INLINING, *flags,
                                          "-XX:CompileCommand=exclude,Kinds::exceptions"),
                                "-F", 1999)
    unwinding = [s for s in recording.stacks if not s.holds(MISSING) and re.search(
        r"handler_for_return_address|unwind_exception.*\]_\[j\];|rethrow|ExceptionBlob", str(s))]
    assert total(unwinding) >= 10, describe(recording.stacks)
    assert_share([s for s in unwinding if s.whole], 1,
                 lambda s: not own(s) or own(s).startswith("main;exceptions;catching"),
                 "are caught")
    assert_share(unwinding, 0.95, lambda s: s.whole, "are whole")


def test_names_beyond_ascii(debian: Jdk, record: Recorder) -> None:
    check(record.launched(debian.kinds("unicode", 0.3), "-F", 1999),
          "main;größe\U0001d465(;burnToTheEnd(;burn)?)?", "größe\U0001d465", 10)


def test_intrinsic_stubs(jdk: Jdk, record: Recorder) -> None:
    check(record.launched(jdk.kinds("intrinsics", 0.8, *NO_INLINING), "-F", 999),
          "main;intrinsics(;copy)?", r"Kinds.copy.*\[StubRoutines")


@pytest.mark.parametrize("is_interpreted", [False, True], ids=["from_c2", "from_interpreter"])
def test_intrinsics_that_push(jdk: Jdk, is_interpreted: bool, record: Recorder) -> None:
    flags = ["-Xbatch", "-XX:-TieredCompilation", *NO_INLINING,
             *["-XX:CompileCommand=exclude,Kinds::strings"] * is_interpreted]
    recording = record.launched(jdk.kinds("strings", 0.8, *flags), "-F", 999)
    check(recording, "main;strings(;comparing)?", "Kinds.comparing")
    if not is_interpreted:
        assert recording.stats["walked_in_kernel"] >= 0.8 * recording.stats["samples"]


def test_method_handles(jdk: Jdk, record: Recorder) -> None:
    check(record.launched(jdk.kinds("handles", 0.8, *NO_INLINING), "-F", 1999),
          "main;handles(;viaHandle(;leaf)?)?", "Kinds.viaHandle.*LambdaForm.*Kinds.leaf", 20)


def test_deoptimised_frames_keep_their_inlined_methods(jdk: Jdk, record: Recorder) -> None:
    flags = ["-Xbatch", "-XX:TieredStopAtLevel=1", "-XX:CompileCommand=dontinline,Kinds::betray"]
    check(record.launched(jdk.kinds("deoptimised", 0.8, *flags), "-F", 999),
          r"main;deoptimised(;assuming(;inlined(;Base.value|;betray(;burnToTheEnd(;burn)?)?)?)?)?",
          r"Kinds.assuming_\[j\];Kinds.inlined_\[i\];Kinds.betray.*Kinds.burn")


@pytest.mark.parametrize("flags", [["-Xint"], ["-Xbatch"]], ids=["interpreter", "compiled"])
def test_native_frames_lie_between_java_frames(jdk: Jdk, flags: list[str],
                                               record: Recorder) -> None:
    recording = record.launched(jdk.kinds("jni", 0.6, *flags), "-F", 999)
    reached = check(recording, "main;jni(;down(;up(;burn)?)?)?", r"Kinds\.burn")
    assert_share(reached, 1, lambda s: s.holds("Kinds.down", "Java_Kinds_down", "in_between",
                                               "...", "Kinds.up"), "pass through C")


@pytest.mark.parametrize("flags", [["-Xint"], ["-Xcomp", "-XX:CompileOnly=Kinds::*"]],
                         ids=["interpreter", "compiled"])
def test_1024_frames(jdk: Jdk, flags: list[str], record: Recorder) -> None:
    reached = check(record.launched(jdk.kinds("deep", 0.6, *NO_INLINING, *flags)),
                    "main(;descend)+(;burnToTheEnd(;burn)?)?", r"Kinds\.burn")
    assert {own(stack).count("descend") for stack in reached} == {1101}


@pytest.mark.parametrize("collector", ["G1", "Parallel", "Serial", "Z"])
def test_collectors_and_their_threads(jdk: Jdk, collector: str, record: Recorder) -> None:
    recording = record.launched(jdk.kinds("garbage", 0.8, f"-XX:+Use{collector}GC", "-Xmx256m"),
                                "-F", 1999)
    # ZGC's barriers push registers in the middle of a method: see docs/runtimes.md.
    check(recording, "main;garbage(;allocate)?", "Kinds.allocate", 5,
          0.95 if collector == "Z" else 0.99)
    assert any(s.whole and re.match("GC Thread|VM Thread|[XZ]Worker", s.comm)
               for s in recording.stacks)
    assert any(s.whole and "Compiler" in s.comm for s in recording.stacks)


def test_mounted_virtual_threads(jdk: Jdk, record: Recorder) -> None:
    if jdk.version < 21:
        pytest.skip("virtual threads came with JDK 21")
    recording = record.launched(jdk.kinds("virtual", 0.8), "-F", 999)
    check(recording, r"main;virtual|Lambda[^;]*\.run(;onVirtual(;burn)?)?", "", 0)
    # What lies between the carrier and the method that was resumed may still be on the heap.
    assert_share([s for s in recording.stacks if s.holds("Kinds.burn")], 0.99,
                 lambda s: s.whole and s.holds("jdk.internal.vm.Continuation.run", "...",
                                               "Kinds.onVirtual", "Kinds.burn"), "are carried")


def test_freed_code_never_lends_its_name(jdk: Jdk, record: Recorder) -> None:
    recording = record.launched(jdk.kinds("unloading", 1.5, "-XX:+UseSerialGC"), "-F", 999)
    truth = (r"main;unloading(;runFirst(;load|;First.run(;First.first)?)?"
             r"|;runOther(;load|;Other.run(;Other.other)?)?)?")
    check(recording, truth, "First.first")
    check(recording, truth, "Other.other")


def test_methods_and_lines_agree_with_jstack(jdk: Jdk, record: Recorder) -> None:
    with running(jdk.kinds("sleepy", 60), stdout=subprocess.PIPE) as java:
        assert java.stdout and java.stdout.readline() == "ready\n"
        recording = record("-F", 4999, "-d", 1, "-p", java.pid)
        for _ in range(10):  # Until it is caught asleep.
            dump = subprocess.run([jdk.home / "bin/jstack", str(java.pid)], check=True,
                                  capture_output=True, text=True).stdout
            main = dump[dump.index('"main"'):].split("\n\n")[0]
            if "Unsafe.park" in main:
                break
    expected = re.findall(r"at ([\w.$]+)\((?:\S+/)?(?:Native Method|\w+\.java:(\d+))\)", main)[::-1]
    assert [name for name, _ in expected[:4]] == ["Kinds.main", "Kinds.sleepy", "Kinds.doze",
                                                  "Kinds.nap"]
    lines = unspool("report", recording.profile, "--format", "folded", "--lines").stdout

    def java_frames(stack: Stack) -> list[tuple[str, str]]:
        frames = (re.fullmatch(r"([\w$]+\.[\w.$]+)(?: \(\w+\.java(?::(\d+))?\))?_\[[ij]\]", frame)
                  for frame in stack.frames)
        return [(frame[1], frame[2] or "") for frame in frames if frame]

    asleep = [stack for stack in parse_folded(lines) if "Unsafe_Park" in str(stack)
              and "Kinds.nap" in str(stack)]
    assert_share(asleep, 0.99, lambda s: java_frames(s) == expected, f"are {expected}")


def test_hottest_methods_agree_with_flight_recorder(jdk: Jdk, record: Recorder,
                                                    tmp_path: Path) -> None:
    flight = tmp_path / "flight.jfr"
    recording = record.launched(jdk.kinds(
        "shares", 4, *NO_INLINING, f"-XX:StartFlightRecording=settings=profile,filename={flight}"))
    events = json.loads(subprocess.run(
        [jdk.home / "bin/jfr", "print", "--json", "--events", "jdk.ExecutionSample", flight],
        check=True, capture_output=True).stdout)["recording"]["events"]
    theirs = Counter(e["values"]["stackTrace"]["frames"][0]["method"]["name"] for e in events)
    ours: Counter[str] = Counter()
    for stack in recording.stacks:
        ours[own(stack).rpartition(";")[2]] += stack.count
    assert_shares_agree(ours, theirs)


def test_without_bpf_java_frames_come_from_the_copied_stack(debian: Jdk, record: Recorder) -> None:
    check(record.launched(debian.kinds("shares", 1), "--engine", "user"),
          "main;shares(;heavy|;medium|;light)?", "Kinds.heavy")


def test_the_last_samples_are_walked_when_the_vm_has_gone(debian: Jdk, tmp_path: Path) -> None:
    def let_burn(ticks: int) -> None:
        def used() -> int:
            return int(Path(f"/proc/{java.pid}/stat").read_text().rsplit(")", 1)[1].split()[11])

        goal = used() + ticks
        wait_for(lambda: used() >= goal, "the VM had run")

    with running(debian.kinds("shares", TIMEOUT, "-Xbatch", "-XX:TieredStopAtLevel=1")) as java:
        let_burn(30)
        with running([UNSPOOL, "record", *Recording.options(tmp_path), "--engine", "user",
                      "-F", 999, "-p", java.pid]) as recorder:
            session = Session(recorder, java, tmp_path)
            session.await_idle_recorder()
            let_burn(40)
            session.await_idle_recorder()
            recorder.send_signal(signal.SIGSTOP)
            let_burn(3)
            java.kill()
            java.wait()
            recorder.send_signal(signal.SIGCONT)
            assert recorder.wait(TIMEOUT) == 0
    check(Recording.read(tmp_path), "main;shares(;heavy|;medium|;light)?", "Kinds.heavy")


def test_an_unreadable_version_gets_native_frames_and_one_message(record: Recorder,
                                                                  tmp_path: Path) -> None:
    program = tmp_path / "future"
    subprocess.run(f"{CC} -rdynamic -o {program} {SOURCES}/false_jvm.c", shell=True, check=True)
    recording = record.launched(["sh", "-c", f"{program} 0.2; {program} 0.2"])
    assert recording.stderr.count("no jvm frames, only native ones: HotSpot 0 does not") == 1
    assert_share(recording.stacks, 0.9, lambda s: s.whole and s.holds("main", "burn"), "burn")
    assert not any("_[j]" in str(stack) for stack in recording.stacks)
