"""Files that are deleted, replaced, hidden or damaged while their code is profiled."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

from cases import Case
from harness import Recorder, Recording, running
from programs import MODES, assert_chain, build, build_named, record_in, shell, wait_until_busy
from stacks import Stack, assert_share, describe, total

both_modes = pytest.mark.parametrize("mode", MODES)
build_ids = pytest.mark.parametrize("flags", ["", "-no-pie -Wl,--build-id=none"])


def record_script(record: Recorder, directory: Path, script: str, *wrapper: str) -> Recording:
    return record.launched([*wrapper, "sh", "-ec", f'cd "$0"\n{script}', directory])


def of(recording: Recording, comm: str) -> list[Stack]:
    return [stack for stack in recording.stacks if stack.comm == comm]


def assert_own_names(recording: Recording, least: float) -> None:
    """Processes called a and b have their own names in the share `least`, and never the other's."""
    for name, other in [("a", "b"), ("b", "a")]:
        stacks = of(recording, name)
        wrong = [s for s in stacks if s.holds(f"{other}_inner")]
        assert not wrong, f"{name} has the names of {other}:{describe(wrong)}"
        assert_share(stacks, least, lambda s: s.whole and s.holds(f"{name}_inner"), "have names")


def build_rivals(directory: Path, flags: str) -> None:
    """a and b, to take turns as the file `program`. The links in as/ set the process's name."""
    for name in "ab":
        build_named(directory, name, flags)
    shell("mkdir as; ln -s ../program as/a; ln -s ../program as/b", directory)


@pytest.mark.parametrize("name", [
    "coroutine", "debug_frame_only", "deleted_binary", "deleted_library", "hugepage_text",
    "jit_over_library", "lld_layout", "memfd", "pid_namespace", "short_lived", "static_no_hdr"])
def test_attached_case(name: str, build_case: Callable[[str], Case], record: Recorder) -> None:
    case = build_case(name)
    case.judge(record.attached(case.command(0.6), "-F", 999).stacks)


@both_modes
@pytest.mark.parametrize("flags", [
    "-DREPORTED", "-no-pie", "-DREPORTED -static", "-DREPORTED -fuse-ld=lld", "-fuse-ld=gold",
    "-no-pie -Wl,-z,noseparate-code,-z,max-page-size=0x200000"])
def test_text_moved_onto_anonymous_memory(flags: str, mode: str, record: Recorder,
                                          tmp_path: Path) -> None:
    program = build(tmp_path / "program", flags, source="moved_text")
    assert_chain(record_in(mode, record, [program]).stacks)


def test_text_copied_in_place_keeps_the_walks_under_way(record: Recorder, tmp_path: Path) -> None:
    program = build(tmp_path / "program", "-DLATE", source="hugepage_text")
    stacks = record.launched([program, "0.5"], "-F", 999).stacks
    assert_share([s for s in stacks if s.holds("burn")], 0.99,
                 lambda s: s.whole and s.holds("main", "outer", "inner", "burn"), "are whole")


@build_ids
@pytest.mark.parametrize("put", ["cp $n program", "cp -p $n program", "cp $n new; mv new program",
                                 "rm -f program; cp $n program"])
def test_each_run_keeps_its_names(put: str, flags: str, record: Recorder, tmp_path: Path) -> None:
    build_rivals(tmp_path, flags)
    script = f"for n in a b a b; do {put}; as/$n 0.25; done"
    assert_own_names(record_script(record, tmp_path, script), 0.85)


@build_ids
@pytest.mark.parametrize("put", ["cp $n program", "cp -p $n program",
                                 "rm -f program; cp $n program"])
def test_a_run_too_short_to_catch_never_gets_the_next_ones_names(
        put: str, flags: str, record: Recorder, tmp_path: Path) -> None:
    build_rivals(tmp_path, flags)
    script = f"for _ in $(seq 50); do for n in a b; do {put}; as/$n 0.004; done; done"
    recording = record_script(record, tmp_path, script)
    assert_own_names(recording, 0)
    assert recording.stderr.count(str(tmp_path / "program")) <= 2, recording.stderr


@build_ids
def test_builds_of_one_size_and_time_are_told_apart(flags: str, record: Recorder,
                                                    tmp_path: Path) -> None:
    build_rivals(tmp_path, flags)
    assert (tmp_path / "a").stat().st_size == (tmp_path / "b").stat().st_size
    script = "touch -d @1 a b; for n in a b; do cp -p $n program; as/$n 0.25; done"
    assert_own_names(record_script(record, tmp_path, script), 0.85)


def test_overwriting_a_twin_is_noticed(record: Recorder, tmp_path: Path) -> None:
    build_rivals(tmp_path, "")
    script = "cp -p a program; ./a 0.1; as/a 0.2; cp b program; as/b 0.2"
    assert_own_names(record_script(record, tmp_path, script), 0.85)


@pytest.mark.parametrize("usurp", ["cp b program", "mkfifo program", "mknod program c 1 3",
                                   "ln -s b program", "ln -s program program", "mkdir program"])
def test_something_else_takes_the_path(usurp: str, record: Recorder, tmp_path: Path) -> None:
    build_rivals(tmp_path, "")
    shell("cp a program", tmp_path)
    with running([tmp_path / "as/a", 600]) as target:
        wait_until_busy(target.pid)
        shell(f"rm program; {usurp}", tmp_path)
        assert_chain(record("-p", target.pid, "-d", 0.3).stacks, ["outer", "a_inner", "burn"])
    # With the process gone before its samples are read, the path is all there is to try.
    script = (f"for _ in $(seq 20); do rm -r program; cp a program; as/a 0.004; rm program; {usurp}"
              "; sleep 0.01; done")
    stacks = of(record_script(record, tmp_path, script), "a")
    assert_share(stacks, 1, lambda s: not s.holds("b_inner"), "lack the usurper's names")


MOUNTS = {
    "tmpfs": "mkdir -p in; mount -t tmpfs none in; cp program in",
    "overlay": "mkdir -p in low top; cp program low; mount -t tmpfs none top; mkdir top/u top/w\n"
               "mount -t overlay none -o lowerdir=low,upperdir=top/u,workdir=top/w in",
}


@both_modes
@pytest.mark.parametrize("mount", MOUNTS)
def test_private_mount(mount: str, mode: str, record: Recorder, tmp_path: Path) -> None:
    build(tmp_path / "program")
    script = f'cd "$0"; {MOUNTS[mount]}; exec in/program "$@"'
    assert_chain(record_in(mode, record, ["unshare", "-m", "sh", "-ec", script, tmp_path]).stacks)


@pytest.mark.parametrize("mount", MOUNTS)
def test_short_lives_in_a_private_mount(mount: str, record: Recorder, tmp_path: Path) -> None:
    build(tmp_path / "program")
    script = f"{MOUNTS[mount]}; for _ in $(seq 150); do in/program 0.003; done"
    stacks = of(record_script(record, tmp_path, script, "unshare", "-m"), "program")
    assert_share(stacks, 0.6, lambda s: s.holds("main", "outer", "inner", "burn"), "have names")
    assert_share(stacks, 0.95, lambda s: s.whole or not s.has_user_stack, "are whole")


@both_modes
def test_path_with_spaces_and_newlines(mode: str, record: Recorder, tmp_path: Path) -> None:
    (tmp_path / " a b\nc").mkdir()
    program = build(tmp_path / " a b\nc" / "program (deleted)")
    assert_chain(record_in(mode, record, [program]).stacks)


def test_names_outlast_processes_files_and_images(record: Recorder, tmp_path: Path) -> None:
    """Unused images go after 10 s, or sooner if there are over 128."""
    build(tmp_path / "program", "-Wl,--build-id=none")
    build_named(tmp_path, "a")
    for number in range(160):
        shutil.copy(tmp_path / "program", tmp_path / f"copy{number}")
    script = './a 0.2; rm a; for p in copy*; do "./$p" 0.008; done; sleep 1; rm copy*; sleep 10'
    recording = record_script(record, tmp_path, script)
    assert recording.stats["tables"] > 150
    assert_chain(of(recording, "a"), ["outer", "a_inner", "burn"])
    assert_chain([s for s in recording.stacks if s.comm.startswith("copy")])


@build_ids
def test_one_table_for_each_file(flags: str, record: Recorder, tmp_path: Path) -> None:
    build(tmp_path / "program", f"-static {flags}")
    shell("ln program link; touch bound", tmp_path)
    with running(["unshare", "-m", "sh", "-ec", "mount --bind program bound\n"
                  "for p in program link bound program link; do ./$p 600 & done; exec ./bound 600"],
                 cwd=tmp_path) as target:
        wait_until_busy(target.pid)
        recording = record("-p", target.pid, "-d", 0.5)
    assert {s.comm for s in recording.stacks} >= {"program", "link", "bound"}
    assert recording.stats["tables"] <= 2  # The other is the vdso's.


def test_truncated_file_is_reported_once(record: Recorder, tmp_path: Path) -> None:
    for name in "ab":
        build_named(tmp_path, name)
    shell("truncate -s -1500 a", tmp_path)
    recording = record_script(record, tmp_path, "./a 0.1; ./b 0.2; ./a 0.1")
    assert recording.stderr.count(f"{tmp_path / 'a'}: damaged ELF file") == 1
    assert_share(of(recording, "a"), 0.95, lambda s: s.whole, "are whole")
    assert_chain(of(recording, "b"), ["outer", "b_inner", "burn"])
    assert total(recording.stacks) == recording.stats["samples"]


@pytest.mark.parametrize("offset, damage", [(0x20, b"\xff" * 8), (0x04, b"\x09")])
def test_damaged_file_costs_only_its_own_frames(offset: int, damage: bytes, record: Recorder,
                                                tmp_path: Path) -> None:
    """No loader would take these headers, so they are damaged once the library is loaded."""
    library = build(tmp_path / "library.so", "-shared -fPIC")
    healthy = build_named(tmp_path, "a")
    script = ("import ctypes, os, sys\n"
              "library = ctypes.CDLL(sys.argv[1])\n"
              f"os.pwrite(os.open(sys.argv[1], os.O_WRONLY), {damage!r}, {offset})\n"
              "library.outer(ctypes.c_double(0.2))\n"
              "os.execv(sys.argv[2], [sys.argv[2], '0.2'])")
    recording = record.launched([sys.executable, "-c", script, library, healthy])
    assert recording.stderr.count(f"{library}: damaged ELF file") == 1
    inside = [s for s in recording.stacks if any(f.startswith("library.so+0x") for f in s.user)]
    assert_share(inside, 1, lambda s: s.truncated, "are marked as cut")
    assert_chain(of(recording, "a"), ["outer", "a_inner", "burn"])
