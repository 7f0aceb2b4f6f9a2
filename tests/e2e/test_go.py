"""Go, from Debian's toolchain and from conda-forge's newest."""

import functools
import json
import os
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

import conda
from cases import CASES, CC
from harness import Recorder, Recording, unspool
from source_frames import addresses_in, chains_in, llvm_chains, our_chains
from stacks import Stack, assert_share, describe, name_of, parse_folded, total

SOURCES = CASES / "runtimes"
MAIN = "runtime.goexit;runtime.main;main.main"
STRIP = "-ldflags=-s -w"
LOAD_ADDRESS = 0x400000
FAST = ("-F", 1999)
CALLBACK = ("c_calls_back;goCallback;crosscall2;runtime.cgocallback;runtime.cgocallbackg;...;"
            "main.goCallback")
CALL = "main._Cfunc_c_calls_back;runtime.cgocall;runtime.asmcgocall"


@dataclass(frozen=True)
class Toolchain:
    go: Path
    directory: Path

    @functools.cache
    def build(self, source: str, *flags: str) -> Path:
        """`source` is kinds.go, or the package cgo."""
        program = self.directory / re.sub(r"\W", "", "".join([source, *flags]))
        is_package = (SOURCES / source).is_dir()
        subprocess.run(
            [self.go, "build", "-buildvcs=false", *flags, "-o", program,
             "." if is_package else source], cwd=SOURCES / source if is_package else SOURCES,
            env=os.environ | {"CC": "gcc", "CGO_ENABLED": "1", "GOTOOLCHAIN": "local"}, check=True)
        return program

    @property
    def kinds(self) -> Path:
        return self.build("kinds.go", STRIP)


@pytest.fixture(scope="module")
def debian(tmp_path_factory: pytest.TempPathFactory) -> Toolchain:
    return Toolchain(Path("/usr/bin/go"), tmp_path_factory.mktemp("debian"))


@pytest.fixture(scope="module", params=["debian", "newest"])
def go(request: pytest.FixtureRequest, debian: Toolchain,
       tmp_path_factory: pytest.TempPathFactory) -> Toolchain:
    if request.param == "debian":
        return debian
    return Toolchain(conda.environment("go-nocgo") / "bin/go", tmp_path_factory.mktemp("newest"))


def check(recording: Recording, *chains: str, least: int = 20, whole: float = 0.99) -> None:
    """Stacks are whole, and each that holds a chain's last name holds all of that chain."""
    assert_share([s for s in recording.stacks if s.has_user_stack], whole, lambda s: s.whole,
                 "are whole")
    for chain in chains:
        reached = [s for s in recording.stacks if s.whole and s.holds(chain.split(";")[-1])]
        wrong = [stack for stack in reached if not stack.holds(chain)]
        assert not wrong, f"these do not hold {chain}:{describe(wrong)}"
        assert total(reached) >= least, f"too few hold {chain}:{describe(recording.stacks)}"


def count(recording: Recording, chain: str) -> int:
    return total(stack for stack in recording.stacks if stack.holds(chain))


def line_of(mark: str) -> int:
    lines = (SOURCES / "kinds.go").read_text().splitlines()
    return 1 + next(i for i, line in enumerate(lines) if line.endswith(f"// line: {mark}"))


def places(recording: Recording, function: str) -> list[list[tuple[str, int]]]:
    """The names and lines at each sampled address in `function`, innermost first."""
    return [[(frame.name, frame.line) for frame in chain]
            for chain in chains_in(recording.profile).values() if chain[-1].name == function]


@pytest.mark.parametrize("how", ["launched", "attached"])
def test_a_frameless_leaf_in_a_stripped_program(record: Recorder, go: Toolchain, how: str) -> None:
    recording = getattr(record, how)([go.kinds, "leaf", 0.3 if how == "launched" else 0.8], *FAST)
    check(recording, f"{MAIN};main.leaf;main.burn")
    assert recording.stats["steps"]["code"] == recording.stats["steps"]["frame_pointer"] == 0


def test_inlined_calls_have_their_lines(record: Recorder, go: Toolchain) -> None:
    recording = record.launched([go.kinds, "inlined", 0.1], *FAST)
    check(recording, f"{MAIN};main.inlined;main.middle;main.inner;main.burn")
    assert [(f"main.{name}", line_of(name)) for name in ("inner", "middle", "inlined")] in places(
        recording, "main.inlined")


def test_systemstack_leads_back_to_its_goroutine(record: Recorder, go: Toolchain) -> None:
    recording = record.launched([go.kinds, "allocate", 0.5], *FAST)
    check(recording)
    assert count(recording, "runtime.goexit;...;runtime.gcBgMarkWorker;runtime.systemstack") > 2
    # Called on the thread's own stack, systemstack jumps to its function, and leaves no frame.
    assert_share([s for s in recording.stacks
                  if s.whole and s.holds("runtime.systemstack;runtime.(*mheap).alloc.func1")], 1,
                 lambda s: s.holds("runtime.goexit;...;runtime.(*mheap).alloc;runtime.systemstack"),
                 "come from a goroutine's allocation")


def test_morestack_leads_back_to_the_function_that_grows(record: Recorder, go: Toolchain) -> None:
    recording = record.launched([go.kinds, "grow", 0.3], *FAST)
    check(recording, "runtime.morestack;runtime.newstack")
    assert_share([s for s in recording.stacks if s.holds("runtime.newstack;runtime.copystack")],
                 0.95, lambda s: s.holds("runtime.goexit;...;main.grower;...;main.descend;"
                                         "runtime.morestack"), "lead to main.descend")
    assert recording.stats["walked_in_kernel"] and "cannot walk" not in recording.stderr


def test_the_scheduler_starts_at_mcall(record: Recorder, go: Toolchain) -> None:
    recording = record.launched([go.kinds, "yield", 0.3], *FAST)
    check(recording, "runtime.mcall;runtime.gosched_m")
    assert {s.frames[0] for s in recording.stacks if s.holds("runtime.gosched_m") and s.whole} == {
        "runtime.mcall"}


def test_calls_into_the_vdso(record: Recorder, go: Toolchain) -> None:
    recording = record.launched([go.kinds, "clock", 0.3], *FAST)
    check(recording, f"{MAIN};main.clock")
    for caller in ("time.Now;...;time.now", "time.Since;...;runtime.nanotime1"):
        below = [s for s in recording.stacks if s.holds(f"main.clock;{caller}")]
        assert total(s for s in below if s.user[-1] not in caller.split(";")) > 20


def test_signal_handlers(record: Recorder, go: Toolchain) -> None:
    recording = record.launched([go.kinds, "signals", 0.3], *FAST)
    check(recording)
    assert_share([s for s in recording.stacks if s.holds("runtime.sigtramp")], 0.95,
                 lambda s: s.holds(f"{MAIN};main.signals;syscall.Tgkill;...;runtime.sigtramp"),
                 "lead to the sender")


def test_a_fault_is_shown_at_its_own_line(record: Recorder, go: Toolchain) -> None:
    recording = record.launched([go.kinds, "panics", 0.2], *FAST)
    check(recording, f"{MAIN};main.panics;main.fault;runtime.sigpanic;...;main.rescue;main.burn")
    assert [("main.fault", line_of("fault"))] in places(recording, "main.fault")


def test_vfork(record: Recorder, go: Toolchain) -> None:
    """Newer Go also calls vfork once to probe for pidfd, by another path under StartProcess."""
    check(record.launched([go.kinds, "spawn", 0.1], *FAST),
          f"{MAIN};main.spawn;...;os.StartProcess;...;syscall.rawVforkSyscall", least=5)


@pytest.mark.parametrize("mode, chain", [
    ("call", f"{MAIN};main.call;main._Cfunc_c_burn;runtime.cgocall;runtime.asmcgocall;...;c_burn"),
    ("brief", f"{MAIN};main.brief;main._Cfunc_c_burn"),
    ("callback", f"runtime.goexit;...;main.caller;{CALL};...;{CALLBACK};{CALL};...;{CALLBACK};"
                 "main.burn"),
    ("thread", f"start_thread;c_thread;{CALLBACK};main.burn")],
    ids=["call", "brief", "callback", "thread"])
def test_cgo(record: Recorder, go: Toolchain, mode: str, chain: str) -> None:
    check(record.launched([go.build("cgo"), mode, 0.25], *FAST), chain)


@pytest.mark.parametrize("flags", ["-linkmode=internal", "-linkmode=external",
                                   "-linkmode=external -extldflags=-fuse-ld=lld", "no sections"])
def test_each_way_of_linking(record: Recorder, debian: Toolchain, flags: str,
                             tmp_path: Path) -> None:
    program = debian.build("cgo", "-buildmode=pie",
                           f"{STRIP} {'-linkmode=external' if flags == 'no sections' else flags}")
    if flags == "no sections":
        contents = bytearray(program.read_bytes())
        contents[40:48], contents[60:64] = bytes(8), bytes(4)  # e_shoff; e_shnum and e_shstrndx
        program = Path(shutil.copy(program, tmp_path))
        program.write_bytes(contents)
    check(record.launched([program, "callback", 0.15], *FAST),
          f"runtime.goexit;...;main.caller;{CALL};...;main.goCallback;main.burn")


def test_a_library_in_a_c_program(record: Recorder, debian: Toolchain, tmp_path: Path) -> None:
    library = debian.build("cgo", "-buildmode=c-shared")
    (tmp_path / "host.c").write_text(
        "void c_calls_back(int);\n"
        "int main(void) { for (int i = 0; i < 600; i++) c_calls_back(1); }")
    subprocess.run(f"{CC} -o host host.c {library}", shell=True, check=True, cwd=tmp_path)
    recording = record.launched([tmp_path / "host"], *FAST)
    check(recording, f"main;{CALLBACK};{CALL};...;{CALLBACK};main.burn")
    assert "no go frames" not in recording.stderr


def test_go_build(record: Recorder, go: Toolchain) -> None:
    recording = record.launched([go.go, "build", "-a", "unicode", "math"])
    check(recording, "runtime.main;main.main;cmd/compile/internal/gc.Main")


def shares(stacks: Sequence[Stack]) -> dict[str, float]:
    """Of the samples under main.mixed, by its callee."""
    counts: Counter[str] = Counter()
    for stack in stacks:
        names = [*map(name_of, stack.user), "itself"]
        if "main.mixed" in names:
            counts[names[names.index("main.mixed") + 1]] += stack.count
    return {name: number / sum(counts.values()) for name, number in counts.items()}


def test_the_hottest_functions_are_those_of_gos_profiler(record: Recorder, go: Toolchain,
                                                         tmp_path: Path) -> None:
    recording = record.launched([go.kinds, "mixed", 2, tmp_path / "go.pb.gz"])
    check(recording)
    ours = shares(recording.stacks)
    folded = unspool("report", tmp_path / "go.pb.gz", "--format", "folded").stdout
    theirs = shares(parse_folded(folded))
    print(ours, theirs)
    assert max(ours, key=ours.__getitem__) == max(theirs, key=theirs.__getitem__) == "main.burn"
    # Go takes 200 samples in this time, so a share's standard error is up to 0.035.
    assert all(abs(ours.get(name, 0) - theirs.get(name, 0)) < 0.15 for name in ours | theirs)


def test_lines_and_inlining_agree_with_dwarf(go: Toolchain, tmp_path: Path) -> None:
    full = go.build("kinds.go", "-ldflags=-B=0x0123456789abcdef")
    (tmp_path / "files").mkdir()
    subprocess.run(["strip", "-g", "-o", tmp_path / "files/no-dwarf", full], check=True)
    addresses = addresses_in(full, 2000)
    by_offset, _ = our_chains(full, [address - LOAD_ADDRESS for address in addresses], tmp_path,
                              "--debug-dir", tmp_path / "files")
    ours = {offset + LOAD_ADDRESS: chain for offset, chain in by_offset.items()}
    llvms = llvm_chains(full, addresses)

    def wrong(address: int) -> bool:
        # Before Go 1.21 the table leaves out type arguments.
        a, b = ([(f.name.split("[")[0], f.line) for f in chains[address]]
                for chains in (ours, llvms))
        return a != b

    differing = list(filter(wrong, addresses))
    print(f"{len(differing)} of {len(addresses)} differ")
    assert sum(len(chain) > 1 for chain in ours.values()) > 200
    # DWARF says less than the table about some code that the compiler generates.
    assert len(differing) <= 20, "".join(f"\n{ours[a]}\n{llvms[a]}" for a in differing[:5])


def test_audit_and_sframe_use_the_table(go: Toolchain, tmp_path: Path) -> None:
    coverage = json.loads(unspool("audit", "--json", go.kinds).stdout)["files"][0]["coverage"]
    assert coverage["go_table"]["share"] > 0.99 and coverage["debug_frame"]["bytes"] == 0
    said = unspool("sframe", "generate", go.kinds, "-o", tmp_path / "sframe").stderr
    assert re.search(r"covers \d+ of \d+ bytes .*\(99\.9", said)


def test_the_table_is_found_in_a_file_laid_out_as_a_plugin(debian: Toolchain,
                                                           tmp_path: Path) -> None:
    """A plugin has no section for its table, and none for build information."""
    program = debian.build("cgo", "-buildmode=pie", f"{STRIP} -linkmode=external")
    (tmp_path / "plugin").write_bytes(program.read_bytes().replace(
        b".go.buildinfo", b".no.buildinfo").replace(b".gopclntab", b".nopclntab"))
    audit = json.loads(unspool("audit", "--json", tmp_path / "plugin").stdout)
    assert audit["files"][0]["coverage"]["go_table"]["share"] > 0.95


def test_an_unknown_table_is_named(debian: Toolchain, tmp_path: Path) -> None:
    header = b"\xff\xff\xff\0\0\x01\x08"
    (tmp_path / "old").write_bytes(
        debian.kinds.read_bytes().replace(b"\xf0" + header, b"\xfa" + header))
    assert "old: Go's PC table is damaged, or older than Go 1.18" in unspool(
        "audit", tmp_path / "old").stderr
