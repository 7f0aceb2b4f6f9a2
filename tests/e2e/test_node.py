"""JavaScript frames, in each Node.js that we support."""

import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

import conda
import cpu_prof
from cases import CASES, CC, Case
from harness import Recorder, Recording, running, unspool
from shares import assert_shares_agree
from stacks import Stack, assert_share, describe, name_of, parse_folded, total

SOURCES = CASES / "runtimes"
KINDS = SOURCES / "kinds.js"
TYPESCRIPT = Path("/usr/share/nodejs/typescript/lib")
MISSING = "[missing node frames]"
OWN = {*re.findall(r"function\*? (\w+)\(", KINDS.read_text()), "area", "Circle", "Square"}
# The flags for each tier, and the intrinsic that compiles a function in it.
TIERS: dict[str, tuple[list[str], str]] = {
    "": ([], ""),
    "interpreter": (["--no-sparkplug", "--no-maglev", "--no-turbofan"], ""),
    "baseline": (["--always-sparkplug", "--no-maglev", "--no-turbofan"], ""),
    "maglev": (["--no-turbofan"], "OptimizeMaglevOnNextCall"),
    "turbofan": (["--no-maglev"], "OptimizeFunctionOnNextCall"),
}


@dataclass
class Node:
    version: int
    home: Path

    def kinds(self, mode: str, *flags: str, tier: str = "", seconds: float = 60) -> list[str]:
        if tier == "maglev" and self.version < 24:
            pytest.skip("this build has no Maglev")
        tier_flags, intrinsic = TIERS[tier]
        return ["env", f"TIER={intrinsic}", str(self.home / "bin/node"), "--allow-natives-syntax",
                *tier_flags, *flags, str(KINDS), mode, str(seconds)]


def node_of(version: int) -> Node:
    return Node(version, conda.environment(f"nodejs={version}"))


@pytest.fixture(scope="module", params=[20, 22, 24])
def node(request: pytest.FixtureRequest) -> Node:
    return node_of(request.param)


def watch(record: Recorder, command: Sequence[str], *options: str,
          seconds: float = 0.5) -> Recording:
    """Records the steady state. Names are read from the process, so it outlives the recording."""
    with running(command, stdout=subprocess.PIPE) as target:
        assert target.stdout and target.stdout.readline() == "ready\n"
        return record("-F", 2999, "-d", seconds, *options, "-p", target.pid)


def own(stack: Stack) -> str:
    """The test program's functions on the stack: `calls;outer`."""
    return ";".join(name_of(frame) for frame in stack.frames if name_of(frame) in OWN)


def check(recording: Recording, truth: str, leaf: str, least: int = 30) -> Sequence[Stack]:
    """Stacks are whole, and none contradicts `truth`. Gives those that match `leaf`."""
    assert_share([s for s in recording.stacks if s.has_user_stack], 0.99, lambda s: s.whole,
                 "are whole")
    named = [s for s in recording.stacks if s.whole and not s.holds(MISSING)]
    wrong = [s for s in named if not re.fullmatch(f"({truth})?(;?running)?", own(s))]
    assert not wrong, f"these never were on the stack:{describe(wrong)}"
    reached = [s for s in named if re.search(leaf, ";".join(s.frames))]
    assert total(reached) >= least, describe(recording.stacks)
    return reached


@pytest.mark.parametrize("attach", [False, True])
def test_inlined_chain(attach: bool, record: Recorder, tmp_path: Path) -> None:
    case = Case(SOURCES / "node_chain.js", tmp_path)
    command = [str(node_of(24 if attach else 20).home / "bin/node"), *case.command(3)[1:]]
    case.judge((record.attached if attach else record.launched)(command).stacks)


@pytest.mark.parametrize("tier", filter(None, TIERS))
def test_no_caller_is_lost_in_prologues_and_builtins(node: Node, tier: str,
                                                     record: Recorder) -> None:
    flags = ["--no-turbo-inlining", "--no-maglev-inlining"]
    recording = watch(record, node.kinds("calls", *flags, tier=tier), seconds=0.8)
    check(recording, "calls(;Square|;outer(;middle(;(area|Circle)(;leaf)?)?|;each(;leaf)?)?)?",
          "leaf")
    assert_share([s for s in recording.stacks if s.holds("calls")], 0.9,
                 lambda s: not s.holds(MISSING), "have all their frames")


@pytest.mark.parametrize("calls", ["--short-builtin-calls", "--no-short-builtin-calls"])
def test_every_form_of_baseline_prologue(calls: str, record: Recorder) -> None:
    """`leaf` has no registers. V8 calls built-ins by a table on a machine with little memory."""
    recording = watch(record, node_of(22).kinds("calls", calls, tier="baseline"), "-F", "9999")
    in_prologue = [s for s in recording.stacks if s.holds("Builtins_BaselineOutOfLinePrologue")]
    assert total(in_prologue) >= 30, describe(recording.stacks)
    assert_share(in_prologue, 0.97, lambda s: not s.holds(MISSING), "have all their frames")


def line_of(comment: str) -> int:
    text = KINDS.read_text()
    return 1 + text.count("\n", 0, text.index(f"// {comment}\n"))


@pytest.mark.parametrize("tier", filter(None, TIERS))
def test_callers_have_the_lines_of_their_calls(node: Node, tier: str, record: Recorder) -> None:
    recording = watch(record, node.kinds("lines", tier=tier))
    stacks = parse_folded(unspool("report", recording.profile, "--format", "folded",
                                  "--lines").stdout)
    marks = {"inliner": "j", "inlinee": "i" if TIERS[tier][1] else "j", "opaque": "j"}
    chain = ";".join(rf"{name}\W[^;]*kinds\.js:{line_of(name + ' calls')}\)?_\[{mark}\]"
                     for name, mark in marks.items())
    burning = [s for s in stacks if ";burn" in ";".join(s.frames)]
    assert total(burning) >= 30, describe(stacks)
    assert_share(burning, 0.85, lambda s: bool(re.search(chain, ";".join(s.frames))), chain)


@pytest.mark.parametrize("tier", ["maglev", "turbofan"])
def test_deoptimised_frames_keep_their_inlined_functions(node: Node, tier: str,
                                                         record: Recorder) -> None:
    recording = watch(record, node.kinds("deoptimised", tier=tier))
    reached = check(recording, "deoptimised.*", "betray.*burn")
    assert_share(reached, 1, lambda s: "assuming_[j];before_[i];betray_[j]" in ";".join(s.frames),
                 "keep the inlined call")


def test_1024_frames(record: Recorder) -> None:
    reached = check(watch(record, node_of(24).kinds("deep"), "-F", "499", seconds=1),
                    "deep(;descend)*(;burn)?", "burn")
    assert {own(stack).count("descend") for stack in reached} == {1101}


def test_an_addon_lies_between_javascript_frames(record: Recorder, tmp_path: Path) -> None:
    node = node_of(22)
    addon = tmp_path / "kinds.node"
    subprocess.run(f"{CC} -shared -fPIC -o {addon} {SOURCES}/kinds_addon.c", shell=True,
                   check=True)
    reached = check(watch(record, [*node.kinds("addons"), str(addon)]),
                    "addons(;up(;burn)?)?", "burn")
    assert_share(reached, 1, lambda s: s.holds("addons", "...", "down", "in_between",
                                               "napi_call_function", "...", "up"), "pass through C")


def test_worker_threads(node: Node, record: Recorder) -> None:
    reached = check(watch(record, node.kinds("workers")),
                    "workers(;inWorker(;burn)?)?", "inWorker.*burn")
    assert_share(reached, 1, lambda s: s.holds("node::worker::Worker::Run", "...", "inWorker"),
                 "are a worker's")


@pytest.mark.parametrize("mode, frame", [("regexps", "regexp"), ("wasm", "wasm")])
@pytest.mark.parametrize("version", [20, 24])
def test_other_generated_code(version: int, mode: str, frame: str, record: Recorder) -> None:
    node = node_of(version)
    check(watch(record, node.kinds(mode)), mode, rf"{mode}_.*\[{frame}\]")


@pytest.mark.parametrize("version", [20, 24])
def test_wasm_lies_between_javascript_frames(version: int, record: Recorder) -> None:
    recording = watch(record, node_of(version).kinds("imports", "--no-turbo-inlining"))
    check(recording, "imports(;imported(;burn)?)?", "burn")
    assert_share([s for s in recording.stacks if s.holds("imported")], 0.9,
                 lambda s: s.holds("imports", "...", "[wasm]", "...", "imported")
                 and not s.holds(MISSING), "pass through wasm")


def test_async_functions_generators_and_exceptions(record: Recorder) -> None:
    recording = watch(record, node_of(24).kinds("awaiting"))
    for leaf in ("generator.*burn", "thrower.*burn"):
        reached = check(recording, "awaiting(;(generator|thrower)(;burn)?)?", leaf)
        assert_share(reached, 1, lambda s: s.holds("Builtins_RunMicrotasks", "...", "awaiting"),
                     "were resumed")


def test_moved_and_freed_functions_never_lend_their_names(node: Node, record: Recorder) -> None:
    flags = ["--expose-gc", "--compact-on-every-full-gc", "--no-compilation-cache"]
    recording = watch(record, node.kinds("churn", *flags), seconds=2.5)
    reached = check(recording, "churn", r"caller\d+.*callee\d+")
    assert_share(reached, 1, lambda s: len(set(re.findall(r"calle[re](\d+)", str(s.frames)))) == 1,
                 "call their own")
    # Analysing the library for the collector's one function without CFI holds up the reader.
    if node.version > 20:
        assert any(s.whole and s.holds("PushAllRegistersAndIterateStack") for s in recording.stacks)
    assert recording.stats["steps"]["code"] < total(recording.stacks) / 100


def test_names_that_are_wide_inferred_or_absent(node: Node, record: Recorder) -> None:
    recording = watch(record, node.kinds("names", tier="interpreter"))
    assert_share(check(recording, "names.*", "burn"), 1, lambda s: s.holds(
        "größe𠮷", "Builtins_ArrayMap", f"(anonymous kinds.js:{line_of('arrow')})",
        "holder.inferred", "burn"), "are named")


def test_hottest_functions_agree_with_cpu_prof(record: Recorder, tmp_path: Path) -> None:
    recording = record.launched(node_of(22).kinds(
        "shares", "--cpu-prof", f"--cpu-prof-dir={tmp_path}", "--cpu-prof-name=theirs",
        "--no-turbo-inlining", seconds=2.5))
    theirs = cpu_prof.read_self_times(tmp_path / "theirs")
    ours: Counter[str] = Counter()
    for stack in recording.stacks:
        ours[own(stack).rpartition(";")[2]] += stack.count
    assert_shares_agree(ours, theirs)


def test_typescript_compiler_is_whole_and_agrees_with_cpu_prof(record: Recorder,
                                                               tmp_path: Path) -> None:
    if not TYPESCRIPT.exists():
        pytest.skip("node-typescript is not installed")
    recording = record.launched([
        node_of(22).home / "bin/node", "--cpu-prof", "--cpu-prof-interval=500",
        f"--cpu-prof-dir={tmp_path}", "--cpu-prof-name=theirs", TYPESCRIPT / "tsc.js", "--noEmit",
        "--lib", "es2015", TYPESCRIPT / "typescript.d.ts"], "-F", 1999)
    stacks = [s for s in recording.stacks if s.has_user_stack]
    assert_share(stacks, 0.99, lambda s: s.whole, "are whole")
    assert_share([s for s in stacks if "executeCommandLine_[j]" in s.frames], 0.98,
                 lambda s: f"{MISSING}_[j]" not in s.frames, "have all their frames")
    ours = cpu_prof.self_times_like_v8(stacks)
    theirs = cpu_prof.read_self_times(tmp_path / "theirs")
    # The profile is flat: most of the first twelve have about 1%, so their order is chance.
    hottest = {name for counts in (ours, theirs) for name, _ in counts.most_common(12)}
    shares = {name: (ours[name] / ours.total(), theirs[name] / theirs.total()) for name in hottest}
    common = sum(min(pair) for pair in shares.values())
    assert common >= 0.6 * sum(max(pair) for pair in shares.values()), shares


def test_builtins_are_not_analysed_for_a_first_sample_in_javascript(record: Recorder) -> None:
    """That would hold up the reader for over half a second, and add a tenth to the rows."""
    command = node_of(24).kinds("shares")[2:]
    launched = record.launched(command, "--delay", "1s", "-d", 0.1)
    attached = watch(record, command, seconds=0.1)
    assert launched.stats["table_rows"] == pytest.approx(attached.stats["table_rows"], rel=0.05)


def test_a_stripped_library(record: Recorder, tmp_path: Path) -> None:
    home = node_of(24).home
    library, = home.glob("lib/libnode.so.*")
    subprocess.run(["strip", "-o", tmp_path / library.name, library], check=True)
    shutil.copy(home / "bin/node", tmp_path)
    command = ["env", f"LD_LIBRARY_PATH={tmp_path}:{home}/lib", str(tmp_path / "node"), str(KINDS),
               "shares", "60"]
    recording = watch(record, command)
    check(recording, "shares(;heavy|;medium|;light)?", "heavy")
    assert not any(stack.holds("Builtins_JSEntry") for stack in recording.stacks)


def test_without_bpf_frames_come_from_the_copied_stack(record: Recorder) -> None:
    check(watch(record, node_of(22).kinds("shares"), "--engine", "user", "-F", "499"),
          "shares(;heavy|;medium|;light)?", "heavy")


def test_an_unreadable_version_gets_native_frames_and_one_message(record: Recorder,
                                                                  tmp_path: Path) -> None:
    program = tmp_path / "future"
    subprocess.run(f"{CC} -rdynamic -o {program} {SOURCES}/false_v8.c", shell=True, check=True)
    recording = record.launched(["sh", "-c", f"{program} 0.2; {program} 0.2"])
    assert recording.stderr.count("no node frames, only native ones: V8 99.1 is not") == 1
    assert_share(recording.stacks, 0.9, lambda s: s.whole and s.holds("main", "burn"), "burn")
