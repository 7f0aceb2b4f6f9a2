"""Builds of tests/cases/plain.c, for the tests of files and linkers."""

import functools
import shlex
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from cases import CASES, CC
from harness import DEFAULT_HZ, IN_GUEST, TIMEOUT, Recorder, Recording, Word, running
from stacks import Stack, assert_share

CHAIN = ("main", "outer", "inner", "burn")
MODES = ["launched", "attached"]
# About 150 samples. Emulation needs the time, and cannot keep up with the rate.
SECONDS, HZ = (0.3, DEFAULT_HZ) if IN_GUEST else (0.1, 1499)


def shell(script: str, directory: Path) -> None:
    subprocess.run(["sh", "-ec", script], cwd=directory, check=True)


@functools.cache
def compiled(flags: str, source: str, compiler: str) -> bytes:
    command = [compiler, *shlex.split(f"{CC} {flags}")[1:], str(CASES / f"{source}.c")]
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(command, cwd=directory, check=True)
        return Path(directory, "a.out").read_bytes()


def build(program: Path, flags: str = "", source: str = "plain", compiler: str = "gcc") -> Path:
    """Each call makes a new file, which the test is free to damage."""
    program.unlink(missing_ok=True)
    program.write_bytes(compiled(flags, source, compiler))
    program.chmod(0o755)
    return program


def build_named(directory: Path, name: str, flags: str = "") -> Path:
    """A program whose `inner` is NAME_inner, and which is otherwise like all the others."""
    return build(directory / name, f"-Dinner={name}_inner {flags}")


def wait_until_busy(pid: int) -> None:
    """Waits for the process to use 20 ms in user mode, which takes it past its preparations."""
    deadline = time.monotonic() + TIMEOUT
    while int(Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11]) < 2:
        assert time.monotonic() < deadline, "the program never got going"
        time.sleep(0.005)


def record_in(mode: str, record: Recorder, command: Sequence[Word]) -> Recording:
    """Records a program that takes its CPU time as a last argument."""
    if mode == "launched":
        return record.launched([*command, SECONDS], "-F", HZ)
    with running([*command, 600]) as target:
        wait_until_busy(target.pid)
        return record("-p", target.pid, "-d", 1.5 * SECONDS, "-F", HZ)


def assert_chain(stacks: Sequence[Stack], chain: Sequence[str] = CHAIN) -> None:
    """Most samples are in `burn`, and all of those are whole and have the right callers."""
    assert_share(stacks, 0.6, lambda s: s.holds(chain[-1]), f"hold {chain[-1]}")
    assert_share([s for s in stacks if s.holds(chain[-1])], 1,
                 lambda s: s.whole and s.holds(*chain), f"are whole and hold {';'.join(chain)}")
