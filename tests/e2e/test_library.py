"""libunspool as it is installed: the example, and a tool with a program of each kind."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cases import TESTS, Case
from harness import ROOT, TIMEOUT, UNSPOOL, Word, running
from stacks import Stack, assert_share, parse_folded, total

SOURCES = TESTS / "e2e/library"
CALLS = 20
# libbpf finds a tracepoint only in a tracefs that is mounted.
WITH_TRACEFS = ["unshare", "--mount", "sh", "-c",
                'mount -t tracefs none /sys/kernel/tracing 2>/dev/null; exec "$@"', "sh"]


class Installed:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._environment = {**os.environ, "PATH": f"{os.environ['PATH']}:/usr/sbin"}
        self.run("meson", "install", "-C", UNSPOOL.parent, "--no-rebuild", "--destdir", directory)
        self.library = next(directory.rglob("libunspool.so"))
        self._environment.update(PKG_CONFIG_PATH=str(self.library.parent / "pkgconfig"),
                                 PKG_CONFIG_SYSROOT_DIR=str(directory),
                                 LD_LIBRARY_PATH=str(self.library.parent))

    def run(self, *command: Word) -> str:
        with running(command, cwd=self.directory, env=self._environment, stdout=subprocess.PIPE,
                     stderr=subprocess.PIPE) as process:
            out, err = process.communicate(timeout=TIMEOUT)
        assert process.returncode == 0, err
        assert "warning" not in err
        return out

    def compile_bpf(self, name: str, *flags: str) -> None:
        self.run("clang", "-target", "bpf", "-O2", "-g", "-Wall", "-Werror", *flags,
                 *self.run("pkg-config", "--cflags", "libunspool").split(), "-idirafter",
                 f"/usr/include/{self.run('gcc', '-dumpmachine').strip()}", "-c",
                 SOURCES / "kinds.bpf.c", "-o", name)


@pytest.fixture(scope="module")
def installed(tmp_path_factory: pytest.TempPathFactory) -> Installed:
    made = Installed(tmp_path_factory.mktemp("installed"))
    Case(SOURCES / "maze.c", made.directory)
    made.compile_bpf("kinds.o")
    made.run("gcc", "-Wall", "-Werror", "-o", "tool", SOURCES / "tool.c",
             *made.run("pkg-config", "--cflags", "--libs", "libunspool").split())
    shutil.copytree(ROOT / "examples", made.directory / "examples")
    made.run("make", "-C", "examples")
    return made


def stacks_in(output: str) -> list[Stack]:
    """The tool's stacks, which must be the same by id and by callback, and all be counted."""
    lines = parse_folded(output)
    by_id, called = ([s for s in lines if s.comm == how] for how in ("id", "callback"))
    assert sorted(s.frames for s in by_id) == sorted(s.frames for s in called)
    assert total(s for s in lines if s.comm == "counted") == len(by_id)
    return by_id


def paths_of(stacks: list[Stack]) -> list[int]:
    """The numbers that the calls in maze.c spell."""
    assert_share(stacks, 1, lambda s: s.whole and s.holds("main", "turn", "...", "turn", "ask")
                 and "turn_[i]" in s.frames, "are whole")
    turns = ([f == "one" for f in s.frames if f in ("zero", "one")] for s in stacks)
    return sorted(sum(bit << i for i, bit in enumerate(bits)) for bits in turns)


def test_only_the_documented_functions_are_exported(installed: Installed) -> None:
    header = (ROOT / "include/unspool/unspool.h").read_text()
    declared = re.findall(r"^UNSPOOL_API .*?(unspool_\w+)\(", header, re.MULTILINE)
    exported = installed.run("nm", "-D", "--defined-only", "-j", installed.library).split()
    assert "unspool_create" in declared
    assert set(exported) == {"UNSPOOL_0.1", *(f"{name}@@UNSPOOL_0.1" for name in declared)}
    assert "soname: [libunspool.so.0]" in installed.run("readelf", "-d", installed.library)


@pytest.mark.bpf
@pytest.mark.parametrize("kinds", ["on_tracepoint,on_raw_tp", "on_tp_btf,on_uprobe", "on_aimed"])
def test_each_kind_of_program_gets_its_stacks(installed: Installed, kinds: str) -> None:
    stacks = stacks_in(installed.run(*WITH_TRACEFS, "./tool", "kinds.o", kinds, 0, "./maze", CALLS))
    assert paths_of(stacks) == sorted([*range(CALLS)] * len(kinds.split(",")))
    assert not any("bpf" in frame for stack in stacks for frame in stack.kernel)
    saved = parse_folded((installed.directory / "saved.folded").read_text())
    assert {s.frames for s in saved} == {s.frames for s in stacks}
    assert total(saved) == 7 * len(stacks)


@pytest.mark.bpf
def test_perf_event_program_with_the_kernels_own_types(installed: Installed) -> None:
    (installed.directory / "vmlinux.h").write_text("""
        #pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
        typedef unsigned short __u16; typedef unsigned __u32; typedef unsigned long long __u64;
        typedef int __s32; typedef long long __s64; struct task_struct { int pid; };
        typedef __u16 __be16; typedef __u32 __be32; typedef __u32 __wsum;
        enum bpf_map_type { BPF_MAP_TYPE_PROG_ARRAY = 3, BPF_MAP_TYPE_PERCPU_ARRAY = 6,
                            BPF_MAP_TYPE_RINGBUF = 27 };
        #pragma clang attribute pop""")
    installed.compile_bpf("typed.o", "-I.", '-DVMLINUX_H="vmlinux.h"')
    known = Case(TESTS / "e2e/events/known.c", installed.directory).program
    output = installed.run("./tool", "typed.o", "on_perf_event", 0, known)
    lines = parse_folded(output)
    assert total(s for s in lines if s.comm == "id" and s.whole and s.holds("main", "touch")) == 600
    assert total(s for s in lines if s.comm == "deferred") > 0


@pytest.mark.bpf
def test_names_stay_right_while_old_stacks_are_dropped(installed: Installed) -> None:
    """These are enough distinct stacks for the library to start its profile afresh."""
    output = installed.run("./tool", "kinds.o", "on_raw_tp", 1000, "./maze", 12000)
    lines = parse_folded(output)
    assert paths_of([s for s in lines if s.comm == "callback"]) == [*range(12000)]


@pytest.mark.bpf
def test_example_shows_python_frames(installed: Installed) -> None:
    """A new process's first stacks are deferred, and may lack them; hence the pauses."""
    script = ("import time\ndef read_settings(name): open(name)\n"
              "for name in 'zero', 'zero', 'null': time.sleep(0.3); read_settings('/dev/' + name)")
    output = installed.run("examples/whoopens", "--", sys.executable, "-S", "-c", script)
    stack = re.search(r": /dev/null = \d+\n((\t.*\n)+)", output)
    assert stack, output
    assert re.search(r"\tread_settings\n(.*\n)*\t<module>\n(.*\n)*\t_start\n$", stack[1]), stack[1]


@pytest.mark.bpf
def test_example_follows_a_process_and_keeps_names_as_text(installed: Installed) -> None:
    loop = "for i in 1 2 3 4 5 6 7 8 9 10; do sleep 0.2; true <'\x1b[2J'; done"
    with running(["sh", "-c", loop], stderr=subprocess.DEVNULL, cwd=installed.directory) as target:
        output = installed.run("examples/whoopens", target.pid)
    assert f"sh {target.pid}: \\x1b[2J = -2\n" in output and "\x1b" not in output
    assert sum(len(p.read_text().splitlines()) for p in (ROOT / "examples").iterdir()) < 150
