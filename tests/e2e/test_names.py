"""Inlined calls, files and lines from each form of debug information, at once or later."""

import functools
import os
import random
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import pytest

from harness import TIMEOUT, UNSPOOL, Recorder, running, unspool
from programs import shell
from source_frames import (addresses_in, assert_agreement, bare_profile, build_id_of, chains_in,
                           llvm_chains, our_chains, output_of)
from stacks import assert_share, parse_folded

SOURCE = Path(__file__).parent / "names/catalogue.cc"
INLINED = "shop::scramble<>_[i]"
Build = Callable[[str], Path]


@pytest.fixture(scope="module")
def build(tmp_path_factory: pytest.TempPathFactory) -> Build:
    """`build("g++ -g")`, once for all tests, which must leave the result alone."""
    @functools.cache
    def compiled(compiler: str) -> Path:
        directory = tmp_path_factory.mktemp("catalogue")
        shell(f"{compiler} -O2 -c {SOURCE} && g++ -o catalogue catalogue.o", directory)
        return directory / "catalogue"

    return compiled


@pytest.fixture
def program(build: Build, tmp_path: Path) -> Path:
    """A copy with DWARF, in a folder of its own."""
    (tmp_path / "files").mkdir()
    return Path(shutil.copy(build("g++ -g"), tmp_path / "files"))


def folded(profile: Path, *options: str | Path) -> str:
    return unspool("report", profile, "-f", "folded", *options).stdout


def test_libc_agrees_with_llvm_symbolizer(tmp_path: Path) -> None:
    libc = Path(output_of("gcc", "-print-file-name=libc.so.6").strip()).resolve()
    build_id = build_id_of(libc)
    debug = Path(f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug")
    addresses = addresses_in(debug, 10000)
    ours, _ = our_chains(libc, addresses, tmp_path, "--debug-dir", "/usr/lib/debug")
    assert_agreement(ours, llvm_chains(libc, addresses))


@pytest.mark.parametrize("compiler", [
    "g++ -g", "g++ -gdwarf-4", "clang++ -gdwarf-5", "clang++ -gdwarf-5 -gsplit-dwarf",
    "clang++ -gdwarf-4 -gsplit-dwarf"])
def test_cxx_agrees_with_llvm_symbolizer(build: Build, compiler: str, tmp_path: Path) -> None:
    file = build(compiler)
    addresses = addresses_in(file, 10000)
    ours, said = our_chains(file, addresses, tmp_path, "--debug-dir", file.parent)
    assert said == ""
    assert_agreement(ours, llvm_chains(file, addresses))


@pytest.mark.parametrize("version", [4, 5])
def test_gccs_split_units_say_what_its_whole_ones_do(build: Build, version: int,
                                                     tmp_path: Path) -> None:
    file = build(f"g++ -gdwarf-{version} -gsplit-dwarf")
    addresses = addresses_in(file, 2000)
    ours, _ = our_chains(file, addresses, tmp_path, "--debug-dir", file.parent)
    assert_agreement(ours, llvm_chains(build("g++ -g"), addresses))


@pytest.mark.parametrize("script", [
    "objcopy --compress-debug-sections=zlib-gnu catalogue",
    "objcopy --compress-debug-sections=zstd catalogue",
    "objcopy --only-keep-debug catalogue other-name && rm catalogue",
    "mkdir -p .build-id/$HEAD && mv catalogue .build-id/$HEAD/$TAIL.debug",
    "mkdir elsewhere && mv catalogue elsewhere/program",
    "cp catalogue twin && mkdir common && dwz -m common/dwz -r catalogue twin",
    "cp catalogue twin && dwz -m shared -M /gone/renamed catalogue twin",
], ids=["zdebug", "zstd", "flat", "tree", "sysroot", "dwz", "moved dwz"])
def test_each_form_of_debug_file_says_the_same(build: Build, program: Path, script: str,
                                               tmp_path: Path) -> None:
    original, build_id = build("g++ -g"), build_id_of(program)
    addresses = addresses_in(original, 1000)
    shell(f"HEAD={build_id[:2]} TAIL={build_id[2:]}; {script}", program.parent)
    ours, said = our_chains(original, addresses, tmp_path, "--debug-dir", program.parent)
    assert said == ""
    assert_agreement(ours, llvm_chains(original, addresses))


def test_a_file_of_another_build_names_nothing(build: Build, program: Path, tmp_path: Path) -> None:
    program.rename(program.with_name("program"))
    ours, said = our_chains(build("g++ -gdwarf-4"), [0x1800], tmp_path,
                            "--debug-dir", program.parent)
    assert ours == {0x1800: []}
    assert "added no names" in said
    assert "--debug-dir /absent" in unspool("report", "--debug-dir", "/absent", status=2).stderr


@pytest.mark.parametrize("replacement", ["mkfifo", "cp ../other.dwo"])
def test_a_dwo_must_be_the_right_regular_file(build: Build, replacement: str,
                                              tmp_path: Path) -> None:
    shutil.copy(build("g++ -gdwarf-5 -gsplit-dwarf").with_suffix(".dwo"), tmp_path / "other.dwo")
    (tmp_path / "files").mkdir()
    shell("echo 'int main() { return 0; }' > a.c && gcc -g -gsplit-dwarf -c a.c && gcc -o a a.o"
          f" && rm a.dwo && {replacement} a.dwo", tmp_path / "files")
    file = tmp_path / "files/a"
    ours, said = our_chains(file, addresses_in(file, 100), tmp_path, "--debug-dir", file.parent)
    assert "a.dwo is missing, or is of another build" in said
    assert {(f.name, f.line) for chain in ours.values() for f in chain} == {("_start", 0),
                                                                            ("main", 1)}


def test_a_dwo_that_turns_up_later_adds_its_calls(tmp_path: Path) -> None:
    shell(f"mkdir files && g++ -O2 -g -gsplit-dwarf -c {SOURCE} && g++ -o files/a catalogue.o"
          " && mkdir later && mv catalogue.dwo later", tmp_path)
    file, named = tmp_path / "files/a", tmp_path / "named.pb.gz"
    our_chains(file, addresses_in(file, 2000), tmp_path, "--debug-dir", file.parent)
    assert "_[i]" not in folded(named)
    assert INLINED in folded(named, "--debug-dir", file.parent, "--debug-dir", tmp_path / "later")


def test_damaged_dwarf_costs_no_symbol(program: Path, tmp_path: Path) -> None:
    addresses, intact = addresses_in(program, 200), program.read_bytes()
    sections = re.findall(r"\.debug_(?:info|abbrev|line|rnglists) +\w+ +\w+ (\w+) (\w+)",
                          output_of("readelf", "-SW", program))
    expected, _ = our_chains(program, addresses, tmp_path, "--debug-dir", program.parent)
    assert len(sections) == 4
    for seed, (start, size) in enumerate(sections * 2):
        damaged, chance = bytearray(intact), random.Random(seed)
        for _ in range(30):
            damaged[int(start, 16) + chance.randrange(int(size, 16))] = chance.randrange(256)
        program.write_bytes(damaged)
        ours, _ = our_chains(program, addresses, tmp_path, "--debug-dir", program.parent)
        assert all(ours[address][-1].name == expected[address][-1].name for address in addresses)


def test_names_are_short_unless_asked_for(program: Path, tmp_path: Path) -> None:
    our_chains(program, addresses_in(program, 10000), tmp_path, "--debug-dir", program.parent)
    named = tmp_path / "named.pb.gz"
    assert f"shop::stock;{INLINED} " in folded(named)
    assert "shop::audit::{lambda}::operator()_[i]" in folded(named)
    assert "unsigned int shop::scramble<unsigned int>(unsigned int)_[i]" in folded(
        named, "--full-names")
    assert "_[i]" not in folded(named, "--no-inline")


def test_minidebuginfo_names_a_stripped_file(record: Recorder, program: Path) -> None:
    shell("objcopy --only-keep-debug catalogue mini && strip -g mini && xz mini && strip catalogue"
          " && objcopy --add-section .gnu_debugdata=mini.xz catalogue", program.parent)
    stacks = record.launched([program, 0.2]).stacks
    assert_share(stacks, 0.8, lambda s: s.holds("main", "shop::stock")
                 or s.holds("main", "shop::audit"), "are named")


def test_recording_follows_a_debuglink(record: Recorder, program: Path) -> None:
    shell("objcopy --only-keep-debug catalogue c.debug && strip catalogue"
          " && objcopy --add-gnu-debuglink=c.debug catalogue", program.parent)
    recording = record.launched([program, 0.2], "-F", 1499)
    assert_share(recording.stacks, 0.05, lambda s: s.frames[-2:] == ("shop::stock", INLINED),
                 "are in the inlined call")
    assert {frame.file for chain in chains_in(recording.profile).values() for frame in chain
            if frame.name == "shop::scramble<>"} == {str(SOURCE)}
    assert "_[i]" not in folded(record.launched([program, 0.1], "--no-inline").profile)


def test_debug_files_are_found_inside_a_container(record: Recorder, tmp_path: Path) -> None:
    """Its debug file and its .dwo have paths that mean nothing outside it."""
    (tmp_path / "root/build").mkdir(parents=True)
    shell(f"g++ -O2 -g -gsplit-dwarf -fdebug-prefix-map=$PWD=/build -c {SOURCE}"
          " && g++ -static -o ../catalogue catalogue.o", tmp_path / "root/build")
    build_id = build_id_of(tmp_path / "root/catalogue")
    tree = f"usr/lib/debug/.build-id/{build_id[:2]}"
    shell(f"mkdir -p {tree} && objcopy --only-keep-debug catalogue {tree}/{build_id[2:]}.debug"
          " && strip catalogue", tmp_path / "root")
    stacks = record.launched(["unshare", "-rm", "--root", tmp_path / "root", "/catalogue", 0.3],
                             "-F", 1499).stacks
    assert_share(stacks, 0.05, lambda s: s.frames[-2:] == ("shop::stock", INLINED),
                 "are in the inlined call")


def test_a_stripped_recording_is_named_later(record: Recorder, program: Path,
                                             tmp_path: Path) -> None:
    shell("strip -o stripped files/catalogue", tmp_path)
    recording = record.launched([tmp_path / "stripped", 0.2], "-F", 1499)
    assert re.search(rf"[\d.]+% have frames without names in {tmp_path}/stripped\n.*--debug-dir",
                     recording.stderr)
    (tmp_path / "stripped").unlink()
    later = parse_folded(folded(recording.profile, "--debug-dir", program.parent))
    assert_share(later, 0.05, lambda s: s.holds("main", "shop::stock", "shop::scramble<>"),
                 "are in the inlined call")
    assert sum(s.count for s in later) == recording.stats["samples"]


def ask(port: int, program: Path, tmp_path: Path, seconds: int = 30,
        launcher: Sequence[str] = ()) -> "subprocess.CompletedProcess[str]":
    bare = bare_profile(program, addresses_in(program, 2000), tmp_path / "bare.pb.gz")
    environment = {
        "PATH": os.environ["PATH"], "DEBUGINFOD_URLS": f"http://127.0.0.1:{port}",
        "DEBUGINFOD_MAXTIME": str(seconds),
        "DEBUGINFOD_CACHE_PATH": str(tmp_path / f"cache-{time.monotonic()}")}
    return subprocess.run([*launcher, str(UNSPOOL), "report", str(bare), "-f", "folded"],
                          env=environment, capture_output=True, text=True, check=True,
                          timeout=TIMEOUT)


def test_debuginfod_supplies_a_debug_file_and_what_it_shares(program: Path, tmp_path: Path) -> None:
    # debuginfod listens on every interface, so it gets a network that has only loopback.
    if subprocess.run(["unshare", "-rn", "true"], check=False).returncode:
        pytest.skip("cannot make a network namespace")
    shell("cp catalogue twin && dwz -m shared -M /gone/shared catalogue twin", program.parent)
    script = "busybox ip link set lo up && echo up && exec debuginfod -p 8002 -d index -F files"
    with running(["unshare", "-rn", "sh", "-c", script], cwd=tmp_path, stdout=subprocess.PIPE,
                 env={"PATH": os.environ["PATH"], "HOME": str(tmp_path)}) as server:
        assert server.stdout and server.stdout.readline() == "up\n"
        inside = ["nsenter", "-t", str(server.pid), "-U", "-n", "--preserve-credentials"]
        deadline = time.monotonic() + TIMEOUT / 8
        while INLINED not in (done := ask(8002, program, tmp_path, launcher=inside)).stdout:
            assert time.monotonic() < deadline, done.stderr
            time.sleep(0.2)


def test_a_silent_debuginfod_is_given_up(program: Path, tmp_path: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as silent:
        done = ask(silent.getsockname()[1], program, tmp_path, seconds=1)
    assert "asking debuginfod for the debug file of /elsewhere/program" in done.stderr
    assert "gave up after 1 s" in done.stderr
    assert "program+0x" in done.stdout


@pytest.mark.bpf
@pytest.mark.skipif(not shutil.which("rustc"), reason="rustc is absent")
@pytest.mark.parametrize("flag, prefix, generic", [
    ("", "_ZN", "T"), ("-Csymbol-mangling-version=v0", "_R", "u32")], ids=["legacy", "v0"])
def test_rust(flag: str, prefix: str, generic: str, record: Recorder, tmp_path: Path) -> None:
    shell(f"rustc -O -g {flag} {SOURCE.with_name('basket.rs')}", tmp_path)
    if not re.search(rf" {prefix}\S*5price", output_of("nm", tmp_path / "basket")):
        pytest.skip(f"this rustc does not write {prefix} names")
    recording = record.launched([tmp_path / "basket"])
    assert_share(recording.stacks, 0.8, lambda s: s.whole and s.holds(
        "basket::main", "<basket::shop::Basket<> as basket::shop::Priced>::price",
        "basket::shop::scramble"), "have short names")
    assert re.search(rf"::Basket<{generic}> as basket\S*::shop::Priced>::price",
                     folded(recording.profile, "--full-names"))
